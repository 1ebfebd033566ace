import csv
import json
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage

import volmotion as vm
from volmotion.io import cine_masks
from volmotion.io.specs import CentroidRow
from volmotion.io.stored import Drawing

N_FRAMES = 12
SAGITTAL, CORONAL = [[0, 0, -1], [1, 0, 0], [0, -1, 0]], [[1, 0, 0], [0, 0, 1], [0, -1, 0]]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two crossing planes of a disc that drifts a pixel a frame, of which frame 6 is blank."""
    root = tmp_path_factory.mktemp("cine")
    _, y, x = np.indices((1, 64, 56))
    masks = [np.hypot(x - 28, y - 24 - n) < 9 for n in range(N_FRAMES)]
    images = [(3 + np.sin(x / 3) * np.cos((y - n) / 4) + 2 * masks[n]) * (n != 6) for n in range(N_FRAMES)]
    sagittal, coronal = (
        vm.Grid.from_axes((1, 64, 56), spacing_mm=(1.8, 2, 5), origin_mm=origin, direction=direction)
        for origin, direction in (((0, -50, 60), SAGITTAL), ((-50, 0, 60), CORONAL))
    )
    for name, arrays, grid in [
        ("coronal", images, coronal),
        ("sagittal", images, sagittal),
        ("truth", masks, sagittal),
        ("second", [np.roll(mask, 1, axis=2) & (n < 5) for n, mask in enumerate(masks)], sagittal),
    ]:
        frames = [vm.Frame(array, grid, 2 + 0.25 * n) for n, array in enumerate(arrays)]
        vm.write_cine(frames, root / f"{name}.nii.gz")
    for name, array in {"first": masks[0], "fourth": masks[4], "empty": masks[0] & False}.items():
        vm.write_volume(vm.Volume(array, sagittal), root / f"{name}.nii.gz")
    vm.write_volume(vm.Volume(images[0], sagittal), root / "image.nii.gz")
    paths = {path.name.removesuffix(".nii.gz"): path for path in root.iterdir()}
    return SimpleNamespace(**paths, masks=masks, grid=sagittal)


def rows(path):
    with path.open() as file:
        return [CentroidRow(**row) for row in csv.DictReader(file)]


def test_interleaved_cine_is_tracked_forecast_and_scored_in_the_plane_of_its_mask(files, figures, tmp_path):
    out = tmp_path / "out"
    options = ["--horizon", 0.5, "--forecaster", "extrapolation", "--second-observer", files.second]
    report = figures(
        "track", files.coronal, files.sagittal, "--mask", files.first, "--truth", files.truth, "--out", out,
        *options, "--movie", "gif",
    )  # fmt: skip
    schema = Path(__file__).parents[2] / "data_specs" / "track-report.schema.json"
    jsonschema.validate(report, json.loads(schema.read_text()))
    assert report == json.loads((out / "track.json").read_text())
    assert (report["plane"], report["n_lost"], report["scored_ahead_s"]) == ("sagittal", 1, 0.5)
    scores = report["scores"]
    assert [row["n_frames"] for row in scores.values()] == [11, 10, 10, 4, 4]
    assert scores["tracked"]["dice"] > 0.95
    assert scores["forecast"]["centroid_mm"] < scores["last_contour"]["centroid_mm"]
    assert scores["between_observers"]["centroid_mm"] == pytest.approx(1.8)

    masks, trace = vm.read_cine(out / "masks.nii.gz"), rows(out / "centroids.csv")
    assert masks[11].grid.difference(files.grid) is None
    assert (masks[11].array != files.masks[11]).sum() < 10
    assert masks.times_s.tolist() == [row.time_s for row in trace]
    true_mm = vm.Volume(files.masks[11], files.grid).centroid_mm
    assert (trace[11].x_mm, trace[11].y_mm, trace[11].z_mm) == pytest.approx(true_mm, abs=0.3)
    assert [row.frame for row in rows(out / "forecasts.csv") if row.status == "lost"] == [6]
    assert vm.read_cine(out / "forecast_masks.nii.gz").times_s[0] == 2.5
    assert sitk.ReadImage(out / "masks.nii.gz").GetSize() == (56, 64, 1, N_FRAMES)
    with Image.open(out / "overlay.gif") as movie:
        assert movie.n_frames == N_FRAMES


def test_labelled_frames_are_never_scored(files, figures, tmp_path):
    for n, masks in enumerate([[files.first, files.fourth], [files.truth]]):
        options = ["--labelled-frames", 0, 4, "--truth", files.truth, "--movie", "none"]
        report = figures("track", files.sagittal, "--mask", *masks, *options, "--out", tmp_path / str(n))
        assert report["scores"]["tracked"]["n_frames"] == N_FRAMES - 2


@pytest.mark.parametrize("suffix", [".png", ".mha", ".nii.gz"])
def test_2d_mask_needs_a_plane_only_among_several(suffix, files, text, fails, tmp_path, monkeypatch):
    mask = tmp_path / f"flat{suffix}"
    sitk.WriteImage(sitk.GetImageFromArray(files.masks[0][0].astype(np.uint8) * 255), mask)
    words = ["track", files.sagittal, files.coronal, "--mask", mask, "--movie", "none"]
    monkeypatch.chdir(tmp_path)
    fails(words, "--plane")
    assert "12 coronal frames" in text(*words, "--plane", "coronal")
    assert (tmp_path / "sagittal-track" / "masks.nii.gz").is_file()
    fails([*words, "--plane", "coronal"], "--overwrite")


def test_structure_is_the_one_named_or_the_only_target(files, monkeypatch, tmp_path):
    path, (plane,) = tmp_path / "RS.dcm", vm.read_cine(files.sagittal).planes
    path.write_bytes(bytes(128) + b"DICM")
    drawings = [Drawing("Liver", lambda _: files.masks[0]), Drawing("GTV", lambda _: files.masks[3])]
    monkeypatch.setattr(cine_masks, "drawings_in", lambda _: drawings)
    assert np.array_equal(cine_masks.read_masks(path, plane).read(0), files.masks[3][0])
    assert np.array_equal(cine_masks.read_masks(path, plane, "liver").read(0), files.masks[0][0])
    with pytest.raises(vm.InputError, match="Liver, GTV"):
        cine_masks.read_masks(path, plane, "kidney")


def test_trackrad_case_is_taken_as_it_is(data_dir, text, tmp_path):
    case = data_dir / "formats" / "trackrad_example" / "Z_001"
    assert "TrackRAD scores" in text("track", case, "--out", tmp_path / "out", "--scoring", "trackrad")
    found, true = (
        sitk.ReadImage(path) for path in (tmp_path / "out/masks.mha", case / "targets/Z_001_labels.mha")
    )
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(found, true)
    assert overlap.GetDiceCoefficient() > 0.95


def test_horizon_between_frames_is_pointed_out(files, text, tmp_path):
    options = ["--horizon", 0.3, "--forecaster", "last", "--truth", files.truth, "--movie", "none"]
    assert "0.250 s" in text(
        "track", files.sagittal, "--mask", files.first, *options, "--out", tmp_path / "a"
    )


def test_bad_input_gives_one_line_and_no_output(files, fails, tmp_path, monkeypatch):
    start, first = ["track", files.sagittal, "--out", tmp_path / "out"], ["--mask", files.first]
    Image.new("L", (9, 9)).save(tmp_path / "small.png")
    (tmp_path / "cut.png").write_bytes(b"no")
    (tmp_path / "many").mkdir()
    for name in "ab":
        (tmp_path / "many" / f"{name}.nii.gz").write_bytes(files.truth.read_bytes())
    for words, expected in [
        ([], "--mask"),
        (["--mask", files.empty], "marks nothing"),
        (["--mask", files.image], "not a mask"),
        (["--mask", tmp_path / "small.png"], "9 x 9"),
        (["--mask", tmp_path / "cut.png"], "damaged"),
        (["--mask", tmp_path / "many", "--labelled-frames", 0, 1], "its own file"),
        ([*first, files.fourth], "--labelled-frames"),
        ([*first, "--labelled-frames", 12], "0 to 11"),
        ([*first, "--labelled-frames", 1, 1], "twice"),
        ([*first, "--truth", files.first], "12 frames"),
        ([*first, "--second-observer", files.second], "--truth"),
        ([*first, "--scoring", "mine"], "no scoring"),
        ([*first, "--plane", "axial"], "sagittal"),
        ([*first, "--roi", "GTV"], "DICOM"),
        ([*first, "--tracker", "eye"], "no tracker"),
        ([*first, "--forecaster", "pca"], "--horizon"),
        ([*first, "--horizon", 9], "horizon"),
        ([*first, "--horizon", 1, "--forecaster", "last:ridge"], "takes no"),
        ([*first, "--device", "cuda"], "unet"),
        ([*first, "--movie", "avi"], "mp4"),
    ]:
        fails([*start, *words], expected)
    fails(["track", files.coronal, *first, "--out", tmp_path / "out"], "not on the coronal")
    fails(["track", files.sagittal, *first, "--out", files.first.parent], "replace the input")
    monkeypatch.setattr(cine_masks, "MAX_SIZE", 5)
    fails([*start, *first], "Split it")


def test_volumes_and_single_frames_are_not_tracked(files, fails, tmp_path):
    thick = files.grid.window(start=0, step=1, size=(8, 8, 8))
    vm.write_cine([vm.Frame(np.ones(thick.shape), thick, n / 4) for n in range(2)], tmp_path / "3d.nii.gz")
    rest = ["--mask", files.first, "--out", tmp_path / "out"]
    fails(["track", tmp_path / "3d.nii.gz", *rest], "single slice")
    fails(["track", files.image, "--rate", 4, *rest], "one frame")


def test_dicom_cine_is_tracked_from_a_structure_set(data_dir, figures, tmp_path):
    folder = data_dir / "liver-cine" / "a-dicom"
    grid, turn = vm.read_cine(folder)[0].grid, np.linspace(0, 2 * np.pi, 40, endpoint=False)
    ring_mm = grid.to_world(np.c_[grid.size[0] / 2 + 11 * np.cos(turn), 85 + 11 * np.sin(turn), 0 * turn])
    contour, roi, outlines, structures = Dataset(), Dataset(), Dataset(), Dataset()
    contour.update(
        {"ContourGeometricType": "CLOSED_PLANAR", "ContourData": ring_mm.round(3).ravel().tolist()}
    )
    contour.NumberOfContourPoints = len(ring_mm)
    roi.update({"ROINumber": 1, "ROIName": "GTV"})
    outlines.update({"ReferencedROINumber": 1, "ContourSequence": [contour]})
    structures.update(
        {"SOPClassUID": RTStructureSetStorage, "SOPInstanceUID": "1.2.3", "Modality": "RTSTRUCT"}
    )
    structures.update({"StructureSetROISequence": [roi], "ROIContourSequence": [outlines]})
    structures.save_as(tmp_path / "RS.dcm", implicit_vr=True, enforce_file_format=True)
    report = figures("track", folder, "--mask", tmp_path / "RS.dcm", "--out", tmp_path / "out")
    first = rows(tmp_path / "out" / "centroids.csv")[0]
    assert report["n_frames"] == len(vm.read_cine(tmp_path / "out" / "masks.nii.gz")) == 60
    assert (first.x_mm, first.y_mm, first.z_mm) == pytest.approx(ring_mm.mean(axis=0), abs=0.5)
