import json

import numpy as np
import pytest

from volmotion.geometry import Grid
from volmotion.io.describe import describe


def facts_of(path, kind):
    description = describe(path)
    assert description.kind == kind
    return json.loads(json.dumps(description.facts, allow_nan=False))


def test_volumes_masks_and_fields(save_itk, small_grid, noise):
    image = noise(*small_grid.shape).astype("u1")
    image[0, 0, 0] = 0
    volume = facts_of(save_itk("a.nii", image, small_grid), "volume")
    assert (volume["format"], volume["size"], volume["range"]) == ("NIfTI", [9, 7, 5], [0, image.max()])
    mask = np.zeros(small_grid.shape, "u1")
    mask[1, 2, 3:5] = 1
    (structure,) = facts_of(save_itk("gtv.mha", mask, small_grid), "mask")["structures"]
    assert structure["volume_ml"] == pytest.approx(2 * 1.8 * 2.2 * 3.0 / 1000)
    field = facts_of(save_itk("u.nrrd", np.ones((5, 7, 9, 3)) * [3, 0, 4], small_grid), "field")
    assert field["max_displacement_mm"] == 5


def test_a_folder_shows_its_phase_order_and_what_is_skipped(tmp_path, save_itk, small_grid, noise):
    for name in ("p10.nii", "p9.nii"):
        save_itk(name, noise(5, 7, 9), small_grid)
    (tmp_path / "notes.txt").touch()
    facts = facts_of(tmp_path, "scan")
    assert (facts["phases"], facts["skipped"]) == (["p9.nii", "p10.nii"], ["notes.txt"])


@pytest.mark.parametrize(
    ("shape", "tilt", "orientation"),
    [
        ((4, 3, 1), 0, "sagittal"),
        ((4, 1, 3), 0, "coronal"),
        ((1, 4, 3), 0, "axial"),
        ((1, 4, 3), 30, "oblique axial"),
    ],
)
def test_a_cine_shows_its_plane_and_rate(save_nifti, noise, shape, tilt, orientation):
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    grid = Grid.from_axes(
        shape, spacing_mm=(1, 2, 3), origin_mm=0, direction=[1, 0, 0, 0, cos, -sin, 0, sin, cos]
    )
    (plane,) = facts_of(save_nifti("a.nii", noise(5, *shape), grid, interval=0.25), "cine")["planes"]
    assert (plane["orientation"], plane["rate_hz"], plane["duration_s"]) == (orientation, 4, 1)


def test_a_rate_makes_volumes_a_cine(save_nifti, small_grid, noise):
    description = describe(save_nifti("a.nii", noise(4, 5, 7, 9), small_grid), rate_hz=2)
    assert (description.kind, description.facts["planes"][0]["rate_hz"]) == ("cine", 2)


def test_tables(tmp_path):
    (tmp_path / "a.csv").write_text("name,x_mm,y_mm,z_mm\na,1,2,3")
    (tmp_path / "b.csv").write_text("time_s,name,x_mm,y_mm,z_mm\n1,a,1,2,3\n3,a,1,2,3")
    assert facts_of(tmp_path / "a.csv", "landmarks")["names"] == ["a"]
    assert facts_of(tmp_path / "b.csv", "tracks")["duration_s"] == 2


def test_a_damaged_last_phase_is_found(save_nifti, small_grid, noise, refused):
    path = save_nifti("a.nii.gz", noise(4, 5, 7, 9), small_grid)
    path.write_bytes(path.read_bytes()[:-20])
    refused(lambda: describe(path), path, "truncated")


def test_real_files(data_dir):
    assert facts_of(data_dir / "abdomen-mri/image_1.nii.gz", "volume")["axes_towards"] == "LAS"
    assert len(facts_of(data_dir / "abdomen-mri/label_1.nii.gz", "mask")["structures"]) == 4
    assert facts_of(data_dir / "liver-4dmri/subject18/volumes", "scan")["n_phases"] == 3
    assert facts_of(data_dir / "liver-cine/a.nii.gz", "cine")["planes"][0]["orientation"] == "sagittal"
    assert facts_of(data_dir / "thorax-4dct", "scan")["n_phases"] == 10
