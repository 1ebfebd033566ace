import csv
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import pyvista
from scipy.spatial.transform import Rotation

import volmotion as vm
from volmotion.io.dicom.template import Images, Template, item, new_uid
from volmotion.io.dicom.writing import write_series, write_structure_set

ONLY_POINTS = ["--no-fields", "--no-volumes", "--no-masks"]


def files_of(folder):
    rows = csv.DictReader((folder / "index.csv").read_text().splitlines())
    return {(row["content"], row["structure"]): folder / row["file"] for row in rows}


@pytest.fixture(scope="module")
def dicom(chain, tmp_path_factory):
    """Two phases of the patient, and the tumour drawn on the one that is the reference."""
    root, scan = tmp_path_factory.mktemp("dicom"), vm.read_scan(chain.data / "scan")
    header = item(PatientID="p1", Modality="MR", StudyInstanceUID=new_uid(), FrameOfReferenceUID=new_uid())
    template = Template(header, Images("", scan.grid, ()))
    images = {n: write_series(scan[n], template, root / str(n), f"{25 * n}%") for n in (0, 2)}
    tumour = vm.read_structures(chain.masks[0], grid=scan.grid)
    write_structure_set(tumour, template, root / "RS.dcm", "drawn", images[0])
    return root


def test_fit_takes_its_reference_from_the_structure_set(dicom, text, fails, tmp_path):
    fit = ["fit", dicom, "--structures", dicom / "RS.dcm", "--out", tmp_path / "m.vmm"]
    fails([*fit, "--reference", 1], "was drawn on phase 0")
    assert "on which the structures were drawn" in text(*fit, "--roi", "Tumour")


def test_a_dicom_export_holds_the_state_and_its_objects_name_their_images(chain, dicom, text, tmp_path):
    options = ["--format", "dicom", "--reference-series", dicom, "--time", 19, "--opposite"]
    said = text("export", chain.run, "--out", tmp_path / "out", *options)
    assert "identity" in said and "the reference and" not in said
    ours, files = files_of(chain.export), files_of(tmp_path / "out")
    volume, reference = vm.read_volume(files["volume", ""]), vm.read_volume(dicom / "0")
    np.testing.assert_allclose(volume.array, vm.read_volume(ours["volume", ""]).array, atol=0.6)
    np.testing.assert_allclose(
        vm.read_field(files["field", ""]).warp(reference).array, volume.array, atol=1.5
    )
    for name, mask in vm.read_structures(files["mask", "liver"], grid=volume.grid).items():
        np.testing.assert_array_equal(mask.array, vm.read_volume(ours["mask", name]).array)
    for content, series in [("field", dicom / "0"), ("opposite_field", files["volume", ""])]:
        (named,) = pydicom.dcmread(files[content, ""]).ReferencedSeriesSequence
        assert named.SeriesInstanceUID == pydicom.dcmread(series / "0001.dcm").SeriesInstanceUID


def test_export_refuses_what_it_cannot_write(chain, dicom, fails, tmp_path, monkeypatch):
    export = ["export", chain.model, "--out", tmp_path / "out"]
    fails([*export, "--format", "dicom"], "--reference-series")
    fails([*export, "--reference-series", dicom], "--format dicom")
    fails([*export, "--format", "png"], "nifti, mha, nrrd, dicom")
    fails([*export, "--meshes", "obj"], "stl, ply, vtp")
    fails([*export, *ONLY_POINTS, "--no-markups"], "Choose what to export")
    for wrong, cause in [(dicom / "2", "reference"), (chain.data, "no DICOM"), (tmp_path / "x", "x")]:
        fails([*export, "--format", "dicom", "--reference-series", wrong], cause)
    fails(["export", chain.model, "--out", dicom, "--format", "dicom", "--reference-series", dicom], "input")


def test_meshes_need_structures(chain, fails, tmp_path):
    vm.save_model(replace(vm.load_model(chain.model), structures={}), bare := tmp_path / "bare.vmm")
    fails(["export", bare, "--out", tmp_path / "out", "--meshes", "stl"], "no structures")
    fails(["export", bare, "--out", tmp_path / "out", *ONLY_POINTS], "no structures")


@pytest.mark.parametrize(("suffix", "meshes"), [("mha", "stl"), ("nrrd", "ply"), ("nii.gz", "vtp")])
def test_meshes_masks_and_points_agree_whatever_the_structure_is_called(
    chain, text, tmp_path, suffix, meshes
):
    model, out = vm.load_model(chain.model), tmp_path / "out"
    model = replace(model, structures=dict.fromkeys(["../x", "=X{0}"], model.structures["tumour"]))
    vm.save_model(model, tmp_path / "m.vmm")
    options = ["--format", suffix.replace("nii.gz", "nifti"), "--meshes", meshes, "--depth", 1]
    text("export", tmp_path / "m.vmm", "--out", out, *options, "--no-fields", "--no-volumes")
    assert {path.parent for path in tmp_path.rglob("*")} == {tmp_path, out}
    table, markups = (vm.read_landmarks(out / f"points_depth_1.{end}") for end in ("csv", "mrk.json"))
    assert table.names == markups.names == ("../x", "=X{0}")
    np.testing.assert_array_equal(table.points_mm, markups.points_mm)
    masks, surfaces = (sorted(out.glob(f"{kind}_*_depth_1.*")) for kind in ("mask", "mesh"))
    for mask, path, point in zip(masks, surfaces, table.points_mm, strict=True):
        mesh = pyvista.read(path)
        assert mask.name.endswith(suffix) and mesh.n_open_edges == 0
        np.testing.assert_allclose([vm.read_volume(mask).centroid_mm, mesh.center], [point] * 2, atol=2)


def test_a_plane_is_held_out_by_its_name(chain, figures):
    evaluate = ["evaluate", chain.run, "--cine", chain.data / "cine", "--start", 18, "--hold-out"]
    by_file = figures(*evaluate, chain.data / "cine" / "coronal.nii.gz")["held_out"]
    assert figures(*evaluate, "coronal")["held_out"] == by_file


@pytest.mark.parametrize("layout", ["flipped", "permuted", "ras", "oblique"])
def test_motion_hardly_depends_on_how_the_scan_is_stored(chain, figures, tmp_path, layout):
    """An oblique header turns the patient, and so must turn the motion with it."""
    turn = np.eye(4)
    if layout == "oblique":
        turn[:3, :3] = Rotation.from_euler("xyz", [8, -10, 15], degrees=True).as_matrix()
    for n, phase in enumerate(vm.read_scan(chain.data / "scan")):
        image = vm.Volume(phase.array, vm.Grid(phase.grid.shape, turn @ phase.grid.affine)).to_nibabel()
        axes = {"flipped": [[0, 1], [1, 1], [2, -1]], "permuted": [[2, 1], [0, 1], [1, 1]]}
        axes["ras"] = [[0, -1], [1, -1], [2, 1]]
        image = image.as_reoriented(np.array(axes[layout])) if layout in axes else image
        image.to_filename(tmp_path / f"phase_{n}.nii")
    figures("fit", tmp_path, "--out", tmp_path / "m.vmm")
    plain, other = vm.load_model(chain.model), vm.load_model(tmp_path / "m.vmm")
    assert other.reference_phase == plain.reference_phase
    # Sliding is expected along the head-to-foot axis, which an oblique header turns within the patient.
    limit_mm = 0.15 if layout == "oblique" else 0.01
    for name, summary in [("tumour", np.max), ("liver", np.mean)]:
        points = plain.structures[name].sample_points(500)
        moved = other.at_phase(2).move_points(points @ turn[:3, :3].T) @ turn[:3, :3]
        assert summary(np.linalg.norm(moved - plain.at_phase(2).move_points(points), axis=1)) < limit_mm
