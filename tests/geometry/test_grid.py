import numpy as np
import pytest

from volmotion import Frame, Grid, InputError, Landmarks, Track, Volume
from volmotion.geometry import as_points


def test_indices_map_to_the_world_as_in_itk(oblique_grid):
    image = oblique_grid.sitk_image(np.zeros(oblique_grid.shape, np.float32))
    index = (3.5, 40.25, 7.0)
    point = image.TransformContinuousIndexToPhysicalPoint(index)
    np.testing.assert_allclose(oblique_grid.to_world(index), point)
    np.testing.assert_allclose(oblique_grid.to_index(point), index)


@pytest.mark.parametrize("stride", [2, 2.7, (3, 1, 4)])
def test_nodes_reach_the_last_voxel_and_no_farther_than_needed(oblique_grid, stride):
    nodes = oblique_grid.nodes(stride)
    last = nodes.to_index(oblique_grid.points()[-1])
    assert ((last <= nodes.size - 1 + 1e-6) & (last > nodes.size - 2)).all()


def test_rounding_leaves_a_grid_the_same_but_a_shift_or_spacing_does_not(oblique_grid):
    assert Grid(oblique_grid.shape, oblique_grid.affine.round(4)).difference(oblique_grid) is None
    shifted = oblique_grid.window(start=(0, 0, 1), step=1, size=oblique_grid.size)
    assert "3.0 mm apart" in shifted.difference(oblique_grid)
    thicker = oblique_grid.window(start=0, step=(1, 1, 2), size=oblique_grid.size)
    assert "2.2 x 6 mm rather than" in thicker.difference(oblique_grid)


def test_grid_cannot_be_changed(oblique_grid):
    with pytest.raises(ValueError, match="read-only"):
        oblique_grid.affine[0, 3] = 0


CUBE = Grid((2, 2, 2), np.eye(4))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Grid((0, 2, 2), np.eye(4)), "positive sizes"),
        (lambda: Grid((2, 2, 2), np.full((4, 4), np.nan)), "finite 4x4"),
        (lambda: Grid((2, 2, 2), np.diag([1, 0, 1, 1])), "zero spacing"),
        (lambda: as_points([1, 2, 3]), "shape"),
        (lambda: as_points([[1, 2, np.nan]]), "NaN"),
        (lambda: Volume(np.zeros((2, 2, 3)), CUBE), "shape"),
        (lambda: Volume(np.zeros((2, 2, 2), complex), CUBE), "real numbers"),
        (lambda: Volume(np.full((2, 2, 2), np.nan), CUBE), "NaN or infinity fills 8"),
        (lambda: Volume(np.zeros((2, 2, 2), bool), CUBE).centroid_mm, "empty"),
        (lambda: Frame(np.zeros((2, 2, 2)), CUBE, np.nan), "finite number"),
        (lambda: Landmarks(("a",), np.zeros((2, 3))), "1 names for 2"),
        (lambda: Landmarks(("a", "a"), np.zeros((2, 3))), "used 2 times"),
        (lambda: Landmarks(("a",), [[9, 0, 0]]).require_inside(CUBE), "'a' at .* outside"),
        (lambda: Track([0.0], np.zeros((2, 3))), "one finite time"),
        (lambda: Track([1.0, 0.5], np.zeros((2, 3))), "must increase"),
    ],
)
def test_invalid_values_cannot_be_built(make, message):
    with pytest.raises(InputError, match=message):
        make()
