import json
import os
import shutil
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest

import volmotion as vm
from volmotion.io.cohort import Member
from volmotion.workflows import cohort as fitting


@pytest.fixture(scope="module")
def cohort(figures, tmp_path_factory):
    root = tmp_path_factory.mktemp("Jane_Doe")
    data, out = root / "data", root / "cohort.vmp"
    figures("phantom", data, "--subjects", 3, "--phases", 4, "--size", 48, 40, 32, "--duration", 1)
    report = figures("population", data, "--out", out)
    first = data / "subject_0000"
    return SimpleNamespace(
        data=data,
        out=out,
        report=report,
        models=sorted(Path(report["work_folder"]).iterdir()),
        first=first,
        phases=sorted((first / "scan").iterdir()),
        liver=first / "structures" / "liver.nii.gz",
    )


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{held.getsockname()[1]}"


def test_phantoms_give_a_population_with_their_organs_and_no_names(cohort, figures):
    schema = Path(__file__).parents[2] / "data_specs" / "population-report.schema.json"
    jsonschema.validate(cohort.report, json.loads(schema.read_text()))
    assert cohort.report["n_used"] == 3
    assert all(subject["left_out_error_mm"] > 0 for subject in cohort.report["subjects"])
    assert "liver" in figures("info", cohort.out)["facts"]["organs"]
    assert not any(word in cohort.out.read_bytes() for word in (b"Jane_Doe", b"subject_0"))


def test_only_changed_or_damaged_subjects_are_fitted_again(cohort, tmp_path):
    members = fitting.find_members([shutil.copytree(cohort.data, tmp_path / "data")])
    (work := tmp_path / "work").mkdir()
    first = fitting.fit_members(members, work)
    os.utime(members[0].scan / "phase_01.nii.gz", (1, 1))
    first[1].model.write_bytes(b"cut short")
    assert [outcome.reused for outcome in fitting.fit_members(members, work)] == [False, False, True]
    assert len(list(work.iterdir())) == 3


def test_bad_subjects_of_a_manifest_are_named_and_left_out(cohort, text, tmp_path):
    shutil.copy(cohort.liver, tmp_path / "a.nii.gz")
    (tmp_path / "broken.nii.gz").write_bytes(b"no image")
    rows = [f"{cohort.first / 'scan'},liver=a.nii.gz,0", *(f"{model},," for model in cohort.models[:2])]
    rows += ["broken.nii.gz,,", "absent,,", f"{cohort.models[2]},,1"]
    (tmp_path / "c.csv").write_text("\n".join(["scan,structures,reference", *rows]))
    shown = text("population", tmp_path / "c.csv", "--out", tmp_path / "p")
    for words in ("3 of 6", "broken.nii.gz is left out", "absent is left out", "already a model"):
        assert words in shown


def test_unforeseen_failure_costs_one_subject(monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "fit_files", lambda *_, **__: 1 / 0)
    assert "ZeroDivisionError" in fitting.fit_member(Member(tmp_path), tmp_path / "m.vmm")


def test_neural_method_is_given_the_models(cohort, figures, monkeypatch, tmp_path):
    def train_files(models, out, work, *, n_steps, device, progress):
        assert (len(models), models[0].n_phases, n_steps, device, work.is_dir()) == (3, 4, 5, "cpu", True)
        out.write_bytes(b"weights")
        return 1.5

    monkeypatch.setitem(sys.modules, "volmotion.workflows.neural", SimpleNamespace(train_files=train_files))
    report = figures(
        "population", *cohort.models, "--out", tmp_path / "p", "--method", "neural", "--steps", 5
    )
    assert (report["error_mm"], (tmp_path / "p").read_bytes()) == (1.5, b"weights")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--method magic", "no method"),
        ("--alignment magic", "no alignment"),
        ("--steps 5", "for --method neural"),
        ("--method neural --steps 0", "1 or more"),
        ("--method neural --alignment native", "statistical"),
    ],
)
def test_options_are_checked_before_any_fit(cohort, fails, tmp_path, options, words):
    fails(["population", cohort.data, "--out", tmp_path / "p", *options.split()], words)


def test_bad_cohorts_are_refused(cohort, fails, tmp_path):
    out = ["--out", tmp_path / "p"]
    fails(["population", cohort.first, *out], "at least 2 subjects")
    fails(["population", cohort.data, cohort.first, *out], "given twice")
    fails(["population", cohort.models[0], cohort.phases[0], *out], "Only 1 of 2", "one volume")
    fails(["population", cohort.data, "--out", cohort.out], "--overwrite")
    fails(["population", *cohort.models, "--out", cohort.models[0], "--overwrite"], "replace the input")
    (tmp_path / "c.csv").write_text("scan,reference\na,exhale\n")
    fails(["population", tmp_path / "c.csv", *out], "line 2", "'exhale'")
    (tmp_path / "p.work").touch()
    fails(["population", cohort.data, *out], "p.work is a file")


def test_absent_scheduler_is_named(cohort, fails, closed_port, monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "CONNECT_TIMEOUT_S", 0.2)
    fails(["population", cohort.data, "--out", tmp_path / "p", "--scheduler", closed_port], closed_port)


def test_model_that_a_worker_wrote_elsewhere_is_missed(cohort, fails, closed_port, monkeypatch, tmp_path):
    monkeypatch.setattr(fitting, "_on_cluster", lambda jobs, _: ((n, "") for n in jobs))
    fails(["population", cohort.data, "--out", tmp_path / "p", "--scheduler", closed_port], "all share")


@pytest.mark.parametrize(("allowed_failures", "n_used"), [(3, 3), (0, 2)])
def test_cluster_outlives_a_killed_worker(cohort, figures, tmp_path, allowed_failures, n_used):
    distributed = pytest.importorskip("distributed")
    # With no failure allowed, every subject in the worker's queue is lost, so there it is given one.
    scans = [cohort.data] if allowed_failures else [cohort.first, *cohort.models[:2]]
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=str(tmp_path),
            scheduler_kwargs={"allowed_failures": allowed_failures, "dashboard": False},
        ) as cluster,
        ThreadPoolExecutor(1) as pool,
    ):
        pids = {nanny.worker_address: nanny.pid for nanny in cluster.workers.values()}
        words = ["population", *scans, "--out", tmp_path / "p", "--scheduler", cluster.scheduler_address]
        job, busy = pool.submit(figures, *words), []
        while not busy and not job.done():
            time.sleep(0.05)
            with suppress(RuntimeError):
                busy = [address for address, state in cluster.scheduler.workers.items() if state.processing]
        os.kill(pids[busy[0]], signal.SIGKILL)
        report = job.result()
        assert busy[0] not in cluster.scheduler.workers
    assert report["n_used"] == n_used
    assert ("was lost" in report["subjects"][0]["problem"]) == (not allowed_failures)


def test_default_says_at_every_step_that_it_is_simulated(cohort, text, tmp_path):
    model = tmp_path / "m.vmm"
    for words in (
        ["fit", cohort.phases[0], "--population", "default", "--structures", cohort.liver, "--out", model],
        ["info", model],
        ["forecast", model, cohort.first / "cine", "--horizon", 0.2, "--out", tmp_path / "run"],
    ):
        assert "learned from simulation" in text(*words)


def test_exhale_of_a_pair_is_found(cohort, figures, tmp_path):
    pair = cohort.phases[2], cohort.phases[0]
    report = figures("fit", *pair, "--population", cohort.out, "--out", tmp_path / "m.vmm")
    assert (report["reference_phase"], report["quality"]["engine"]) == (1, "population")
    assert (vm.load_model(tmp_path / "m.vmm").reference.array == vm.read_volume(pair[1]).array).all()


def test_fit_refuses_what_a_population_cannot_do(cohort, fails, tmp_path):
    one = ["fit", cohort.phases[0], "--out", tmp_path / "m.vmm"]
    fails(one, "one volume", "--population default")
    fails([*one, "--population", "default"], "liver")
    fails([*one, "--population", cohort.models[0]], "not a population")
    fails([*one, "--population", cohort.out, "--modes", 1], "not for --population")
    fails([*one, "--population", cohort.out, "--reference", 1], "no phase 1")
    fails([*one, *cohort.phases[1:], "--population", cohort.out], "the scan has 4")
    fails([*one[:3], cohort.out, "--overwrite", "--population", cohort.out], "replace the input")
