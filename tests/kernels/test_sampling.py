import numpy as np
import pytest
from scipy import ndimage

from volmotion.kernels.channels import combine, project_terms
from volmotion.kernels.interpolate import sample
from volmotion.kernels.smooth import blur, smooth, tent_taps
from volmotion.kernels.warp import warp

SHAPES = [(7, 9, 13), (1, 20, 35), (19, 1, 6), (5, 8, 1), (1, 1, 1)]


def random(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def interpolated(array, indices_xyz):
    return ndimage.map_coordinates(array, indices_xyz.T[::-1], order=1, mode="nearest")


@pytest.mark.parametrize("shape", SHAPES)
def test_sample_matches_scipy_inside_and_past_the_edges(shape):
    table, indices = random(0, *shape, 5), 8 * random(1, 200, 3)
    expected = np.stack([interpolated(table[..., c], indices) for c in range(5)], axis=1)
    np.testing.assert_allclose(sample(table, indices), expected, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_warp_matches_scipy(shape):
    source, field, out_shape = random(0, *shape), random(1, 4, 3, 5, 3), (11, 6, 17)
    to_node = np.array([[0.3, 0, 0, -0.4], [0, 0.5, 0, 0], [0, 0, 0.25, 0.2], [0, 0, 0, 1]])
    to_source, turn = np.eye(4) + 0.1 * random(2, 4, 4), random(3, 3, 3)
    voxels = np.c_[np.indices(out_shape).reshape(3, -1)[::-1].T, np.ones(np.prod(out_shape))]
    vectors = np.stack([interpolated(field[..., c], voxels @ to_node[:3].T) for c in range(3)], axis=1)
    expected = interpolated(source, voxels @ to_source[:3].T + vectors @ turn.T)
    result = warp(
        source, field, out_shape, to_node=to_node, to_source=to_source, vector_to_source=turn, extend=True
    )
    np.testing.assert_allclose(result.ravel(), expected, atol=2e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_blur_matches_scipy(shape):
    image = random(0, *shape)
    expected = ndimage.gaussian_filter(image, (0.6, 0, 2.0), mode="nearest", truncate=2.5)
    np.testing.assert_allclose(blur(image, (2.0, 0, 0.6)), expected, atol=1e-5)


def test_thinning_keeps_every_nth_filtered_voxel():
    image, strides = random(0, 7, 9, 13), (3, 4, 2)
    expected = image
    for axis, stride in zip((2, 1, 0), strides, strict=True):
        expected = ndimage.correlate1d(expected, tent_taps(stride), axis, mode="nearest")
    result = smooth(image, [tent_taps(stride) for stride in strides], strides)
    np.testing.assert_allclose(result, expected[::2, ::4, ::3], atol=1e-5)


def test_combine_is_a_matrix_product():
    table, weights = random(0, 3, 4, 5, 24), random(1, 3, 24)
    np.testing.assert_allclose(combine(table, weights), table @ weights.T, atol=1e-4)


def test_projected_terms_are_the_normal_equations_of_the_weights():
    gradients, residuals, channels = random(0, 50, 3), random(1, 50), random(2, 50, 8)
    pairs = [gradients[:, a] * gradients[:, b] for a in range(3) for b in range(a, 3)]
    matrix, gradient = project_terms(np.vstack([*pairs, gradients.T * residuals]), channels)
    jacobian = (gradients[:, :, None] * channels[:, None, :]).reshape(50, -1)
    np.testing.assert_allclose(matrix.reshape(24, 24), jacobian.T @ jacobian, atol=1e-3)
    np.testing.assert_allclose(gradient.ravel(), jacobian.T @ residuals, atol=1e-3)
