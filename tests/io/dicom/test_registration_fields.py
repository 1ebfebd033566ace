import numpy as np
import pytest

from volmotion.io.images import read_vectors


@pytest.fixture
def vectors(noise, small_grid):
    return noise(*small_grid.shape, 3)


def test_each_vector_keeps_its_voxel(export, vectors, small_grid):
    found, grid = read_vectors(export.registration(vectors, small_grid))
    assert np.array_equal(found, vectors)
    assert grid.difference(small_grid) is None


def test_offsets_are_added_between_the_two_matrices(export, vectors, small_grid):
    before = [[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
    after = [[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 10], [0, 0, 0, 1]]
    found, _ = read_vectors(export.registration(vectors, small_grid, Pre=before, Post=after))
    (x, y, z), (u, v, w) = small_grid.points().T, vectors.reshape(-1, 3).T
    expected = np.column_stack([1 - y + u, -(z + 3 + w), x + 2 + v + 10])
    assert np.allclose(small_grid.points() + found.reshape(-1, 3), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"n_grids": 0}, "0 deformation"), ({"n_grids": 2}, "2 deformation"), ({"size": [2**31] * 3}, "ends")],
)
def test_registration_without_one_whole_grid_is_refused(export, vectors, small_grid, refused, options, words):
    refused(lambda: read_vectors(export.registration(vectors, small_grid, **options)), words)
