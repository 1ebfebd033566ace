import errno
import shutil
from dataclasses import replace
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

import volmotion as vm
from volmotion.io.run_folder import RunWriter


def spoil(path, out, change):
    """Copy a NIfTI file, with a change to its voxels or header."""
    image = nibabel.load(path)
    image = nibabel.Nifti1Image(image.get_fdata(dtype=np.float32), image.affine, image.header)
    change(image)
    nibabel.save(image, out)
    return out


def move_away(image):
    affine = image.affine.copy()
    affine[:3, 3] += 900
    image.set_sform(affine)
    image.set_qform(affine)


def put_nan(image):
    image.dataobj[5, 5, 0, ...].flat[-1] = np.nan


def reverse_time(image):
    image.header["pixdim"][4] *= -1


@pytest.fixture
def scan(chain, tmp_path):
    return shutil.copytree(chain.data / "scan", tmp_path / "scan")


@pytest.fixture
def forecast(chain, tmp_path):
    def words(*more, model=chain.model, horizon_s=0.4):
        cine = chain.data / "cine" / "sagittal.nii.gz"
        return ["forecast", model, cine, *more, "--horizon", horizon_s, "--out", tmp_path / "new" / "run"]

    return words


@pytest.mark.parametrize(("change", "word"), [(move_away, "grid"), (put_nan, "NaN")])
def test_a_bad_phase_is_named(scan, fails, tmp_path, change, word):
    spoil(scan / "phase_01.nii.gz", scan / "phase_01.nii.gz", change)
    fails(["fit", scan, "--out", tmp_path / "m.vmm"], "phase_01.nii.gz", word)


def test_an_option_with_nothing_to_act_on_is_refused(chain, fails, forecast, tmp_path):
    fails(["info", chain.model, "--rate", 4], "Leave --rate out")
    fails(["info", chain.data / "scan", "--series", 3], "not DICOM")
    fails(forecast("--series", 3), "not DICOM")
    fails(["evaluate", chain.run, "--rate", 4], "Give --cine")
    fails(["view", chain.run, "--rate", 4, "--out", tmp_path / "a.png"], "Give --cine")
    fails(["report", chain.run, "--series", 3, "--out", tmp_path / "a.html"], "Give --scan")
    fails(["report", chain.run, "--phase-key", "TriggerTime", "--out", tmp_path / "a.html"], "Give --scan")
    fails(["trace", chain.data / "truth.csv", "--rate", 4, "--time-column", "time_s"], "no times")


def test_a_truncated_phase_is_named(scan, fails, tmp_path):
    path = scan / "phase_01.nii.gz"
    path.write_bytes(path.read_bytes()[:-5000])
    fails(["fit", scan, "--out", tmp_path / "m.vmm"], path.name, "truncated")


def test_phases_and_structures_are_not_taken_for_each_other(chain, scan, fails, tmp_path):
    first, second, third, _ = sorted(scan.iterdir())
    out = ["--out", tmp_path / "m.vmm"]
    fails(["fit", first, second, "--structures", chain.masks[0], third, *out], third.name, "masks hold")
    fails(["fit", first, "--structures", chain.masks[0], *out], first.name, "at least 2")
    fails(["fit", scan, "--structures", scan, *out], "both as the scan and as a structure")


@pytest.mark.parametrize(
    ("change", "word"), [(move_away, "misses"), (reverse_time, "backwards"), (put_nan, "NaN")]
)
def test_a_bad_cine_is_named(chain, forecast, fails, tmp_path, change, word):
    cine = spoil(chain.data / "cine" / "coronal.nii.gz", tmp_path / "bad.nii", change)
    fails(forecast(cine), "bad.nii", word)


def test_a_landmark_outside_the_scan_is_named(chain, scan, forecast, fails, tmp_path):
    far, other = tmp_path / "far.csv", tmp_path / "other.csv"
    far.write_text("name,x_mm,y_mm,z_mm\nclip,0,0,900\n")
    other.write_text("name,x_mm,y_mm,z_mm\nclip,0,0,0\n")
    fails(forecast("--points", far), "far.csv", "'clip'", "outside")
    register = ["register", *sorted(scan.iterdir())[:2], "--out", tmp_path / "field.nii", "--landmarks"]
    fails([*register, far, far], "far.csv", "outside")
    fails([*register, chain.data / "landmarks.csv", other], "other.csv", "no name in common")


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: data[:-9999] + bytes([data[-9999] ^ 1]) + data[-9998:], "checksum"),
        (lambda data: data.replace(b'format_version\\":1', b'format_version\\":7'), "newer"),
    ],
)
def test_a_damaged_or_newer_model_is_named(chain, forecast, fails, tmp_path, change, word):
    model = tmp_path / "bad.vmm"
    model.write_bytes(change(chain.model.read_bytes()))
    fails(forecast(model=model), "bad.vmm", word)
    fails(["info", model], "bad.vmm", word)


def test_truth_that_cannot_score_the_run_is_named(chain, fails, tmp_path):
    truth = tmp_path / "truth.csv"
    words = ["evaluate", chain.run, "--truth", truth]
    truth.write_text("time_s,name,x_mm,y_mm,z_mm\n2,tumour,0,0,0\n1,tumour,0,0,0\n")
    fails(words, "truth.csv", "backwards")
    truth.write_text("time_s,name,x_mm,y_mm,z_mm\n500,tumour,0,0,0\n")
    fails(words, "truth.csv", "clock")
    fails([*words, "--start", 99], "no step from 99 s")


def test_bad_settings_are_refused(chain, forecast, fails, tmp_path):
    fails(forecast(horizon_s=400), "horizon")
    fails(forecast("--forecaster", "oracle"), "oracle", "ridge")
    fails(["phantom", tmp_path / "p", "--duration", 0.2], "too short")
    fails(["phantom", tmp_path / "p", "--subjects", 0], "subjects")
    export = ["export", chain.run, "--out", tmp_path / "e"]
    fails([*export, "--time", 1], "not ok")
    fails([*export, "--no-fields", "--no-volumes", "--no-masks", "--no-markups"], "Choose what")


def test_outputs_are_checked_before_any_input_is_read(chain, scan, fails, tmp_path):
    taken, missing, free = tmp_path / "taken.nii", tmp_path / "missing.nii", tmp_path / "free.nii"
    taken.write_text("mine")
    fails(["fit", scan, "--out", taken], "taken.nii", "--overwrite")
    fails(["register", missing, missing, "--out", free, "--warped", taken], "taken.nii", "--overwrite")
    fails(["register", missing, missing, "--out", tmp_path / "field.png"], "suffix")
    fails(["register", missing, missing, "--out", free, "--warped", free], "two names")
    fails(
        ["forecast", missing, missing, "--horizon", 0.4, "--out", scan, "--overwrite"], "leaves those alone"
    )
    assert taken.read_text() == "mine"


def test_overwrite_never_replaces_an_input(chain, fails, tmp_path):
    run = shutil.copytree(chain.run, tmp_path / "run")
    cine = shutil.copy(chain.data / "cine" / "coronal.nii.gz", run)
    fails(["forecast", chain.model, cine, "--horizon", 0.4, "--out", run, "--overwrite"], "replace the input")


def test_an_export_that_would_fill_the_disk_is_refused(chain, fails, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    fails(["export", chain.run, "--out", tmp_path / "e"], "10 states", "--count")


def test_masks_alone_need_structures(chain, text, fails, tmp_path):
    model, run = tmp_path / "bare.vmm", tmp_path / "run"
    vm.save_model(replace(vm.load_model(chain.model), structures={}), model)
    vm.write_cine(list(vm.read_cine(chain.data / "cine" / "coronal.nii.gz"))[:2], tmp_path / "cine.nii")
    text("forecast", model, tmp_path / "cine.nii", "--horizon", 0, "--out", run)
    only_masks = ["--no-fields", "--no-volumes", "--include-untrusted"]
    fails(["export", run, "--out", tmp_path / "e", *only_masks], "no structures")


@pytest.mark.parametrize(
    ("error", "word", "code"),
    [
        (KeyboardInterrupt(), "Interrupted", 130),
        (OSError(errno.ENOSPC, "No space left on device"), "No space", 1),
        (MemoryError(), "memory", 1),
    ],
)
def test_a_job_that_is_stopped_leaves_nothing(forecast, fails, monkeypatch, error, word, code):
    def stop(*args, **options):
        raise error

    monkeypatch.setattr(RunWriter, "append", stop)
    fails(forecast(), word, code=code)
