import numpy as np
import pytest

from volmotion.geometry import Volume
from volmotion.geometry.surface import TARGET_COLOUR, structure_colours, surface


@pytest.fixture(params=[1, -1], ids=["oblique", "mirrored"])
def grid(request, oblique_grid):
    return oblique_grid.window(start=0, step=(1, request.param, 1), size=oblique_grid.size)


def ball(grid, index, radius_mm):
    return np.linalg.norm(grid.points() - grid.to_world(index), axis=1).reshape(grid.shape) <= radius_mm


def enclosed_ml(mesh):
    """Negative if the faces look inwards."""
    return np.linalg.det(mesh.points[mesh.regular_faces] - np.array(mesh.center)).sum() / 6000


@pytest.mark.parametrize(
    ("index", "radius_mm", "hole_mm"), [((30, 14, 12), 20, -1), ((30, 14, 12), 20, 10), ((2, 40, 28), 20, -1)]
)
def test_a_mesh_is_closed_faces_outwards_and_sits_on_its_mask(grid, index, radius_mm, hole_mm):
    mask = Volume(ball(grid, index, radius_mm) & ~ball(grid, index, hole_mm), grid)
    mesh, points = surface(mask), grid.points()[mask.array.ravel()]
    assert mesh.n_open_edges == 0
    assert enclosed_ml(mesh) == pytest.approx(mask.volume_ml, rel=0.05)
    np.testing.assert_allclose(mesh.bounds, np.c_[points.min(axis=0), points.max(axis=0)].ravel(), atol=2)
    assert grid.contains(mesh.points).all()


def test_one_voxel_has_a_surface_and_none_has_none(grid):
    mesh = surface(Volume(ball(grid, (9, 8, 7), 0.1), grid))
    assert mesh.n_open_edges == 0 and enclosed_ml(mesh) > 0
    np.testing.assert_allclose(mesh.center, grid.to_world([9, 8, 7]), atol=0.1)
    assert surface(Volume(np.zeros(grid.shape, bool), grid)).n_points == 0


def test_targets_have_their_own_colour():
    colours = structure_colours(["liver", "GTV", "heart"])
    assert colours["GTV"] == TARGET_COLOUR and len(set(colours.values())) == 3
