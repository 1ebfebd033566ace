"""What every engine must do."""

import tempfile

import numpy as np
import pytest

import volmotion as vm
from volmotion.registration import ENGINES


def pattern(points_mm):
    rng = np.random.default_rng(0)
    return np.sin(points_mm @ rng.normal(0, 0.13, (3, 30)) + rng.uniform(0, 6, 30)).sum(axis=1)


def image(grid, shift_mm=0):
    return vm.Volume(pattern(grid.points() - shift_mm).reshape(grid.shape), grid)


@pytest.fixture(scope="module")
def grid(oblique_grid):
    return vm.Grid((24, 30, 34), oblique_grid.affine)


@pytest.fixture(scope="module")
def inner_points(grid):
    return grid.to_world(np.random.default_rng(1).uniform(0.3, 0.7, (50, 3)) * grid.size)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_shift_is_found_between_oblique_grids_and_no_file_is_left(
    engine, grid, inner_points, tmp_path, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    shift_mm = np.array([1.5, -2.0, 3.5])
    other = grid.window(start=(-2.3, -1.1, 0.4), step=(1.1, 1.1, 1), size=grid.size)
    deformation = vm.register(image(grid), image(other, shift_mm), engine=engine)
    assert (
        np.linalg.norm(deformation.move_points(inner_points) - inner_points - shift_mm, axis=1).mean() < 0.5
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("engine", ENGINES)
def test_tissue_outside_the_mask_is_not_matched(engine, grid, inner_points):
    outer = np.indices(grid.shape)[2] >= 20
    moving = vm.Volume(np.where(outer, image(grid, [0, 0, 3]).array, image(grid).array), grid)
    mask = vm.Volume(np.indices(grid.shape)[2] < 12, grid)
    points = grid.to_world([[27, 15, 12], [26, 12, 10]])
    free, masked = (vm.register(image(grid), moving, engine=engine, mask=m) for m in (None, mask))
    assert np.linalg.norm(free.move_points(points) - points, axis=1).min() > 2
    assert np.linalg.norm(masked.move_points(points) - points, axis=1).max() < 1


def test_bad_requests_are_refused(grid):
    fixed = image(grid)
    far = grid.window(start=500, step=1, size=grid.size)
    with pytest.raises(vm.InputError, match="does not overlap"):
        vm.register(fixed, image(far))
    with pytest.raises(vm.InputError, match="no engine named"):
        vm.register(fixed, fixed, engine="magic")
    with pytest.raises(vm.InputError, match="blank"):
        vm.register(fixed, vm.Volume(np.zeros(grid.shape), grid))
    with pytest.raises(vm.InputError, match="registration mask has another origin"):
        vm.register(fixed, fixed, mask=vm.Volume(np.ones(grid.shape, bool), far))
