import json
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from volmotion.cli import app


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="session")
def text():
    def run(*words):
        result = invoke(*words)
        assert (result.exit_code, result.stderr) == (0, "")
        return result.stdout

    return run


@pytest.fixture(scope="session")
def figures(text):
    return lambda *words: json.loads(text(*words, "--json"))


@pytest.fixture
def fails(tmp_path):
    """Check that a command gives one line that holds some words, and changes nothing in `tmp_path`."""

    def check(words, *expected, code=1):
        before = sorted(tmp_path.rglob("*"))
        result = invoke(*words)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (code, "", 1)
        for word in expected:
            assert word in result.stderr
        assert sorted(tmp_path.rglob("*")) == before

    return check


@pytest.fixture(scope="session")
def chain(figures, tmp_path_factory):
    """A small patient, taken through the verbs in turn."""
    root = tmp_path_factory.mktemp("Jane_Doe")
    data, model, run, export = (root / name for name in ("data", "Jane_Doe.vmm", "run", "export"))
    masks = [data / "structures" / f"{name}.nii.gz" for name in ("tumour", "liver")]
    points = data / "landmarks.csv"
    more_truth = [
        "--masks",
        data / "true_masks.csv",
        "--phase-landmarks",
        data / "phase_landmarks",
    ]
    reports = {
        "phantom": figures("phantom", data, "--phases", 4, "--size", 80, 64, 48, "--duration", 20),
        "fit": figures("fit", data / "scan", "--structures", *masks, "--out", model),
        "forecast": figures(
            "forecast", model, data / "cine", "--horizon", 0.4, "--out", run, "--points", points
        ),
        "evaluate": figures("evaluate", run, "--truth", data / "truth.csv", *more_truth),
        "export": figures("export", run, "--out", export, "--time", 17, 19, "--opposite"),
        "info": figures("info", run),
    }
    return SimpleNamespace(data=data, model=model, run=run, export=export, masks=masks, reports=reports)
