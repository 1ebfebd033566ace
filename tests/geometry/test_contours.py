import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from volmotion.geometry import Grid
from volmotion.geometry.contours import fill_contours, trace_contours
from volmotion.geometry.lattice import paste

AXES = {
    "axial": np.eye(3),
    "prone": np.diag([-1, -1, 1]),
    "feet first": np.diag([1, 1, -1]),
    "sagittal": np.roll(np.eye(3), 1, axis=0),
    "oblique": Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix(),
}


def centred(direction):
    origin_mm = direction @ (-20.13, -21.07, -19.21)
    return Grid.from_axes((17, 22, 28), spacing_mm=(1.5, 2, 2.5), origin_mm=origin_mm, direction=direction)


def square(half_mm, z_mm):
    return np.array([(x * half_mm, y * half_mm, z_mm) for x, y in [(-1, -1), (1, -1), (1, 1), (-1, 1)]])


@pytest.mark.parametrize("step_mm", [1, 2.5, 5])
@pytest.mark.parametrize("drawn", ["axial", "sagittal", "oblique"])
@pytest.mark.parametrize("scan", AXES)
def test_tube_is_filled_whatever_planes_it_was_drawn_on(scan, drawn, step_mm):
    grid, heights = centred(AXES[scan]), np.arange(-10 + step_mm / 2, 10, step_mm)
    contours = [square(half_mm, z) @ AXES[drawn].T for z in heights for half_mm in (9, 4)]
    local = np.abs(grid.points() @ AXES[drawn])
    across = local[:, :2].max(axis=1)
    expected, clear = (across > 4) & (across < 9) & (local[:, 2] < 10), np.abs(local[:, 2] - 10) > 1e-3
    assert np.array_equal(fill_contours(contours, grid).ravel()[clear], expected[clear])


@pytest.mark.parametrize("slices", [[3], [3, 4], [2, 3, 4, 7, 8], [2, 5], [1, 7, 13], [2, 5, 9]])
def test_slices_without_a_contour_stay_empty(slices):
    grid = centred(AXES["axial"])
    mask = fill_contours([square(5, grid.origin_mm[2] + 2.5 * k) for k in slices], grid)
    assert np.flatnonzero(mask.any(axis=(1, 2))).tolist() == slices


def test_contour_larger_than_the_scan_is_clipped():
    assert fill_contours([square(500, z) for z in range(-50, 50, 5)], centred(AXES["axial"])).all()


@pytest.mark.parametrize("scan", AXES)
def test_traced_mask_is_filled_voxel_for_voxel(scan):
    grid = centred(AXES[scan])
    mask = np.random.default_rng(0).random(grid.shape) < 0.7
    assert np.array_equal(fill_contours([points for _, points in trace_contours(mask, grid)], grid), mask)


@pytest.mark.parametrize(("start", "fits"), [(2, True), (2.5, False), (-1, False), (27, False)])
def test_mask_is_pasted_only_where_its_voxels_coincide(start, fits):
    grid = centred(AXES["oblique"])
    out, part = np.zeros(grid.shape, bool), grid.window(start=(start, 0, 0), step=1, size=(2, 2, 2))
    assert paste(np.ones(part.shape, bool), part, out, grid) == fits
    assert not fits or out[:2, :2, 2:4].sum() == out.sum() == 8
