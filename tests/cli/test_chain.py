import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import SimpleITK as sitk
from safetensors import safe_open

import volmotion as vm
from volmotion.cli.schemas import schemas
from volmotion.workflows import demo

SPECS = Path(__file__).parents[2] / "data_specs"
TEXT_COLUMNS = ("name", "status", "reason", "content", "structure", "file")


def rows(path):
    return [
        {key: cell if key in TEXT_COLUMNS else json.loads(cell) for key, cell in row.items()}
        for row in csv.DictReader(path.read_text().splitlines())
    ]


def validate(content, name):
    jsonschema.validate(content, json.loads((SPECS / f"{name}.schema.json").read_text()))


def itk_transform(path):
    return sitk.DisplacementFieldTransform(sitk.ReadImage(str(path), sitk.sitkVectorFloat64))


def assert_itk_repeats(image_path, field_path, warped_path):
    image, warped = sitk.ReadImage(str(image_path)), sitk.ReadImage(str(warped_path))
    ours = sitk.GetArrayFromImage(warped)
    theirs = sitk.GetArrayFromImage(sitk.Resample(image, warped, itk_transform(field_path)))
    assert np.percentile(np.abs(ours - theirs), 99.99) < 1e-4 * ours.max()
    assert np.abs(ours - sitk.GetArrayFromImage(image)).max() > 0.1 * ours.max()


def test_the_forecast_beats_no_forecast_which_beats_no_model(chain):
    scores = chain.reports["evaluate"]["tre"]["overall"]
    assert scores["ahead"]["mean_mm"] < 0.7 * scores["no_forecast"]["mean_mm"]
    assert scores["no_forecast"]["mean_mm"] < scores["no_motion_model"]["mean_mm"]


def test_evaluate_agrees_with_points_csv_held_against_the_phantom(chain, phantom):
    breathing, centre_mm = vm.Breathing.simulate(0, 30), phantom.landmarks().points_mm[:1]
    errors_mm = [
        np.linalg.norm(
            phantom.move_points(centre_mm, breathing.pose(row["target_time_s"]))
            - [row["x_mm"], row["y_mm"], row["z_mm"]]
        )
        for row in rows(chain.run / "points.csv")
        if (row["name"], row["status"]) == ("tumour", "ok")
    ]
    reported_mm = chain.reports["evaluate"]["tre"]["points"]["tumour"]["ahead"]["mean_mm"]
    assert reported_mm == pytest.approx(np.mean(errors_mm), abs=0.01)
    assert chain.reports["forecast"]["shadowed"] == ["tumour"]


def test_evaluate_scores_other_points_from_a_later_time(chain, text, tmp_path):
    points = tmp_path / "points.csv"
    points.write_text("\n".join((chain.data / "landmarks.csv").read_text().splitlines()[:3]))
    truth = chain.data / "truth.csv"
    out = text("evaluate", chain.run, "--truth", truth, "--points", points, "--start", 18, "--each")
    for words in ("TRE of 2 points", "10 of 10 steps", "No motion model", "No forecast", "\ntumour "):
        assert words in out


def test_simpleitk_reproduces_the_exported_volume_from_the_field_and_reference(chain):
    files = {row["content"]: chain.export / row["file"] for row in rows(chain.export / "index.csv")}
    assert_itk_repeats(chain.export / "reference.nii.gz", files["field"], files["volume"])
    warped = vm.read_field(files["field"]).warp(vm.read_volume(chain.export / "reference.nii.gz"))
    np.testing.assert_allclose(warped.array, vm.read_volume(files["volume"]).array, atol=0.1)


def test_exported_mask_and_opposite_field_land_on_the_forecast_point(chain, phantom):
    index = [row for row in rows(chain.export / "index.csv") if row["target_time_s"] == 19]
    files = {(row["content"], row["structure"]): chain.export / row["file"] for row in index}
    (row,) = (r for r in rows(chain.run / "points.csv") if (r["name"], r["target_time_s"]) == ("tumour", 19))
    forecast_mm = np.array([row["x_mm"], row["y_mm"], row["z_mm"]])
    moved_mm = itk_transform(files["opposite_field", ""]).TransformPoint(phantom.landmarks().points_mm[0])
    assert np.linalg.norm(moved_mm - forecast_mm) < 0.1
    assert np.linalg.norm(vm.read_volume(files["mask", "tumour"]).centroid_mm - forecast_mm) < 2


def test_untrusted_states_are_left_out_or_named_so(chain, text, tmp_path):
    only_fields = ["--now", "--no-volumes", "--no-masks", "--no-markups", "--out", tmp_path / "out"]
    ok_s = next(step.now.time_s for step in vm.read_run(chain.run) if step.status == "ok")
    span = ["--start", ok_s - 0.2, "--stop", ok_s]
    assert "left out: 1 state" in text("export", chain.run, *span, *only_fields)
    first, second = rows(tmp_path / "out" / "index.csv")
    assert (first["content"], first["file"], second["target_time_s"]) == ("left_out", "", ok_s)
    text("export", chain.run, *span, *only_fields, "--include-untrusted", "--overwrite")
    assert len(list((tmp_path / "out").glob("field_*_warming_up.nii.gz"))) == 1


def test_register_writes_the_field_that_pulls_moving_onto_fixed(chain, figures, phantom, tmp_path):
    fixed, moving = (chain.data / "scan" / f"phase_0{n}.nii.gz" for n in (0, 2))
    landmarks = phantom.landmarks()
    true_mm = phantom.move_points(landmarks.points_mm, phantom.phase_poses(4)[2])
    vm.write_landmarks(vm.Landmarks(landmarks.names[::-1], true_mm[::-1]), tmp_path / "moving.csv")
    field, warped = tmp_path / "field.nii", tmp_path / "warped.mha"
    tables = chain.data / "landmarks.csv", tmp_path / "moving.csv"
    report = figures("register", fixed, moving, "--out", field, "--warped", warped, "--landmarks", *tables)
    validate(report, "register-report")
    assert_itk_repeats(moving, field, warped)
    moved_mm = list(map(itk_transform(field).TransformPoint, landmarks.points_mm))
    error_mm = np.linalg.norm(moved_mm - true_mm, axis=1).mean()
    assert report["after"]["mean_mm"] == pytest.approx(error_mm, abs=0.1)
    assert error_mm < 0.3 * report["before"]["mean_mm"]


def test_structures_among_the_phases_are_never_phases(chain, text, tmp_path):
    phases = [shutil.copy(chain.data / "scan" / f"phase_0{n}.nii.gz", tmp_path) for n in (2, 0)]
    tumour, liver = (shutil.copy(path, tmp_path) for path in chain.masks)
    structures = [f"--structures=GTV={tumour}", liver, "--structures", f"again={liver}"]
    out = text("fit", liver, *phases, tumour, *structures, "--out", tmp_path / "m.vmm")
    model = vm.load_model(tmp_path / "m.vmm")
    assert (model.n_phases, list(model.structures)) == (2, ["GTV", "liver", "again"])
    assert "phase 1, phase_00.nii.gz" in out


def test_unreliable_frames_are_counted_with_their_reason(chain, text, tmp_path):
    frames = list(vm.read_cine(chain.data / "cine" / "sagittal.nii.gz"))[:5]
    frames[3] = replace(frames[3], array=np.zeros_like(frames[3].array))
    vm.write_cine(frames, tmp_path / "cine.nii")
    options = ["--horizon", 0.4, "--forecaster", "ridge", "--out", tmp_path / "run"]
    out = text("forecast", chain.model, tmp_path / "cine.nii", *options)
    for words in ("1 unreliable", f"1 x {vm.read_run(tmp_path / 'run')[3].reason}", "No frame is ok"):
        assert words in out


def test_no_input_path_is_stored(chain):
    for path in [chain.model, *chain.run.iterdir(), *chain.export.iterdir()]:
        assert b"Jane_Doe" not in path.read_bytes()
        assert b"phase_00" not in path.read_bytes()


def test_info_describes_models_and_runs(chain, text, figures, tmp_path):
    assert "reference_phase: 0" in text("info", chain.run)
    assert chain.reports["info"]["facts"]["n_steps"] == 100
    assert figures("info", shutil.copy(chain.model, tmp_path / "renamed"))["kind"] == "model"


def test_a_cohort_has_a_different_patient_in_each_folder(figures, tmp_path):
    small = ["--phases", 2, "--size", 32, 24, 24, "--duration", 1, "--simultaneous"]
    report = figures("phantom", tmp_path / "c", "--subjects", 2, "--seed", 3, *small)
    folders = [tmp_path / "c" / subject["folder"] for subject in report["subjects"]]
    for seed, folder in enumerate(folders, 3):
        points_mm = vm.read_landmarks(folder / "landmarks.csv").points_mm
        np.testing.assert_allclose(points_mm, vm.Phantom(seed).landmarks().points_mm, atol=1e-4)
    assert [frame.time_s for frame in vm.read_cine(folders[1] / "cine")][:4] == [0, 0, 0.2, 0.2]


def test_the_demo_says_it_is_simulated_and_leaves_a_run(text, fails, tmp_path, monkeypatch):
    monkeypatch.setattr(
        demo, "SETTINGS", replace(demo.SETTINGS, n_phases=2, size=(64, 48, 40), duration_s=16)
    )
    out = text("demo", "--out", tmp_path / "demo")
    assert out.startswith("Simulated") and "No motion model" in out and "No forecast" in out
    assert len(vm.read_run(tmp_path / "demo" / "run")) == 80
    validate(json.loads((tmp_path / "demo" / "demo.json").read_text()), "demo-report")
    assert (tmp_path / "demo" / "animation.gif").exists() or "apt install" in out
    fails(["demo", "--out", tmp_path / "demo"], "--overwrite")


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "volmotion", "fit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--structures" in done.stdout and "typer" in loaded
    assert not loaded & {"numpy", "numba", "torch", "nibabel", "SimpleITK"}


def test_version_is_the_installed_one(text):
    assert text("--version") == f"volmotion {version('volmotion')}\n"


def test_the_schemas_are_current():
    stored = {path.name: json.loads(path.read_text()) for path in SPECS.glob("*.json")}
    assert stored == schemas(), "Run: make schemas"


def test_real_outputs_fit_their_schemas(chain):
    for verb, report in chain.reports.items():
        validate(report, f"{verb}-report")
    validate(json.loads((chain.run / "run.json").read_text()), "run")
    with safe_open(chain.model, "numpy") as file:
        validate(json.loads(file.metadata()["volmotion"]), "model")
    tables = {
        "points": chain.run / "points.csv",
        "steps": chain.run / "steps.csv",
        "export": chain.export / "index.csv",
        "landmarks": chain.data / "landmarks.csv",
        "tracks": chain.data / "truth.csv",
    }
    for name, path in tables.items():
        first, *_, last = rows(path)
        validate(first, f"{name}-row")
        validate(last, f"{name}-row")
