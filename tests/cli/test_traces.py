import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

import volmotion as vm
from volmotion.forecast import finetuning

SPECS = Path(__file__).parents[2] / "data_specs"
OWN = """
import volmotion as vm

class Still:
    def __init__(self, *, horizon_s):
        self.horizon_s = horizon_s

    def step(self, time_s, values):
        return vm.Forecast(values, 0 * values + 1)

class Bare:
    step = None
"""


def validate(report, verb):
    jsonschema.validate(report, json.loads((SPECS / f"{verb}-report.schema.json").read_text()))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    for seed in range(3):
        breathing = vm.Breathing.simulate(seed, 50)
        table = np.column_stack([breathing.times_s, 12 * breathing.depths])[::5]
        np.savetxt(folder / f"Doe{seed}.csv", table, delimiter=",", header="time_s,SI_mm", comments="")
    (folder / "all.csv").write_text("Path;Person;Set\nDoe0.csv;Doe;a\nDoe1.csv;doe;\nDoe2.csv;Roe;a\n")
    (folder / "own.py").write_text(OWN)
    return folder


def test_trace_writes_the_forecasts_that_it_scores(folder, figures, text, tmp_path):
    report = figures("trace", folder / "Doe0.csv", "--horizon", 0.4, "--out", tmp_path / "out.csv")
    validate(report, "trace")
    times_s, _, values, means, _ = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1).T
    errors = (means[:-2] - values[2:])[times_s[:-2] >= report["scored_from_s"]]
    assert np.abs(errors).mean() == pytest.approx(report["scores"]["transformer"]["mae"])
    assert "amplitude" in text("trace", folder / "Doe0.csv", "--horizon", 0.4, "--forecaster", "kalman")


def test_benchmark_ranks_built_in_and_own_forecasters_and_names_no_one(folder, figures, text, tmp_path):
    options = ["--forecaster", "ridge", "none", f"{folder / 'own.py'}:Still", "--horizon", 0.4]
    report = figures("benchmark", folder / "all.csv", "--out", tmp_path / "clean", *options)
    validate(report, "benchmark")
    best, none, own = report["standings"][:3]
    assert (best["forecaster"], best["n_people"], own["forecaster"]) == ("ridge", 2, "Still")
    assert own["mean"]["rmse"] == none["mean"]["rmse"]
    for path in (tmp_path / "clean").iterdir():
        assert b"Doe" not in path.read_bytes() or path.suffix == ".png"
    said = text("benchmark", folder / "all.csv", "--out", tmp_path / "noisy", *options, "--noise", 1)
    noisy = json.loads((tmp_path / "noisy" / "benchmark.json").read_text())["standings"][0]
    assert noisy["mean"]["rmse"] > 1.5 * best["mean"]["rmse"]
    assert "set a, 2 people" in said


def test_each_person_is_forecast_by_weights_tuned_on_the_others(folder, figures, tmp_path, monkeypatch):
    taught, tune = [], finetuning.finetune
    monkeypatch.setattr(
        finetuning, "finetune", lambda traces: taught.append(len(traces)) or tune(traces, n_steps=1)
    )
    figures(
        "benchmark", folder / "all.csv", "--out", tmp_path / "b", "--forecaster", "finetuned", "--horizon", 1
    )
    assert taught == [2, 1]


def test_fine_tuned_weights_drive_the_monitor_under_no_file_name(folder, chain, figures, tmp_path):
    weights = tmp_path / "Doe.safetensors"
    validate(figures("finetune", folder / "Doe0.csv", "--out", weights, "--steps", 2), "finetune")
    options = ["--horizon", 0.4, "--forecaster", weights, "--out", tmp_path / "run"]
    assert figures("forecast", chain.model, chain.data / "cine", *options)["statuses"]["ok"]
    assert "Doe" not in (tmp_path / "run" / "run.json").read_text()


def test_bad_requests_get_one_line(folder, fails, tmp_path):
    trace, out = folder / "Doe0.csv", tmp_path / "out"
    (folder / "twice.csv").write_text("path,person\nDoe0.csv,a\nDoe0.csv,b\n")
    (folder / "one.csv").write_text("path,person\nDoe0.csv,a\n")
    fails(["trace", trace, "--out", out], "Give --horizon")
    fails(["trace", trace, "--horizon", 1, "--forecaster", "no.py:A"], "no such file")
    fails(["trace", trace, "--horizon", 1, "--forecaster", f"{folder / 'own.py'}:A"], "no class A")
    fails(
        ["trace", trace, "--horizon", 1, "--forecaster", f"{folder / 'own.py'}:Bare"], "must take horizon_s"
    )
    fails(["finetune", trace, "--out", out], "must end in .safetensors")
    fails(["benchmark", folder / "twice.csv", "--out", out, "--forecaster", "none"], "line 3", "listed twice")
    fails(["benchmark", folder / "one.csv", "--out", out, "--forecaster", "finetuned"], "two or more")
    fails(["benchmark", folder / "one.csv", "--out", out, "--noise", -1], "0 or more")
