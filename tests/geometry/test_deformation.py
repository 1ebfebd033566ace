import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from volmotion import Deformation, InputError, Volume


def deformation_of(function, grid, stride=2):
    nodes = grid.nodes(stride)
    return Deformation(function(nodes.points() - grid.centre_mm).reshape(*nodes.shape, 3), nodes, grid, grid)


def wavy(grid, seed):
    rng = np.random.default_rng(seed)
    waves, offset = rng.normal(size=(3, 3)) / 45, 3 * rng.normal(size=3)
    return deformation_of(lambda points: 5 * np.sin(points @ waves) + offset, grid)


def distance_from(grid, centre_mm):
    return np.linalg.norm(grid.points() - centre_mm, axis=1).reshape(grid.shape)


def inner_points(grid):
    return grid.centre_mm + np.random.default_rng(0).uniform(-20, 20, (500, 3))


def test_affine_motion_and_its_inverse_match_their_closed_forms(oblique_grid):
    strain = np.array([[0.1, 0.2, 0], [-0.15, 0, 0.1], [0, 0.3, -0.1]])
    motion, points = deformation_of(lambda p: p @ strain.T, oblique_grid), inner_points(oblique_grid)
    offsets = points - oblique_grid.centre_mm
    np.testing.assert_allclose(motion.move_points(points), points + offsets @ strain.T, atol=1e-3)
    expected = oblique_grid.centre_mm + offsets @ np.linalg.inv(np.eye(3) + strain).T
    np.testing.assert_allclose(motion.inverse().move_points(points), expected, atol=1e-3)


def test_inverse_holds_across_a_sliding_surface(oblique_grid):
    normal, along = oblique_grid.direction[:, 0], oblique_grid.direction[:, 2]
    motion = deformation_of(lambda p: 20 * np.outer(p @ normal > 0, along), oblique_grid)
    points = inner_points(oblique_grid)
    np.testing.assert_allclose(motion.inverse().move_points(motion.move_points(points)), points, atol=0.1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("inverted", [False, True])
def test_warped_blob_and_mask_land_on_their_moved_centre(oblique_grid, seed, inverted):
    motion = wavy(oblique_grid, seed).inverse() if inverted else wavy(oblique_grid, seed)
    centre = oblique_grid.centre_mm + np.array([6, -9, 4])
    distance, moved = distance_from(oblique_grid, centre), motion.move_points([centre])[0]
    blob = motion.warp(Volume(np.exp(-0.5 * (distance / 3) ** 2), oblique_grid))
    mask = motion.warp(Volume(distance < 8, oblique_grid))
    assert np.linalg.norm(moved - centre) > 2
    assert np.linalg.norm(blob.centroid_mm - moved) < 0.15
    assert mask.is_mask
    start = Volume(distance < 8, oblique_grid).centroid_mm
    assert np.linalg.norm(mask.centroid_mm - motion.move_points([start])) < 0.25


def test_simpleitk_repeats_the_warp_from_the_itk_field(oblique_grid):
    noise = np.random.default_rng(0).random(oblique_grid.shape)
    volume, motion = Volume(ndimage.gaussian_filter(noise, 1), oblique_grid), wavy(oblique_grid, 1)
    transform = sitk.DisplacementFieldTransform(
        oblique_grid.sitk_image(motion.itk_field().astype(np.float64))
    )
    expected = sitk.GetArrayFromImage(sitk.Resample(volume.to_sitk(), transform))
    assert (expected == 0).any()
    assert np.mean(np.abs(motion.warp(volume).array - expected) > 1e-4) < 1e-4


def test_mask_is_warped_like_its_image_even_at_the_edge(oblique_grid):
    inside, motion = distance_from(oblique_grid, oblique_grid.origin_mm) < 25, wavy(oblique_grid, 2)
    expected = motion.warp(Volume(inside.astype(float), oblique_grid)).array
    mask = motion.warp(Volume(inside, oblique_grid)).array
    assert mask[expected > 0.8].all()
    assert not mask[expected < 0.2].any()
    assert mask.sum() == pytest.approx(expected.sum(), abs=2)
    assert not motion.warp(Volume(inside & False, oblique_grid)).array.any()


def test_point_outside_the_scan_is_refused_rather_than_left_unmoved(oblique_grid):
    motion = wavy(oblique_grid, 0)
    for direction in (motion, motion.inverse()):
        with pytest.raises(InputError, match="outside the scan"):
            direction.move_points([oblique_grid.centre_mm + 500])


def test_bad_field_is_refused(oblique_grid):
    with pytest.raises(InputError, match="shape"):
        Deformation.from_vectors(np.zeros((2, 2, 2, 3)), oblique_grid)
    with pytest.raises(InputError, match="NaN"):
        Deformation.from_vectors(np.full((*oblique_grid.shape, 3), np.nan), oblique_grid)


def test_mask_at_rest_is_unchanged(oblique_grid):
    mask = Volume(np.random.default_rng(0).random(oblique_grid.shape) < 0.1, oblique_grid)
    np.testing.assert_array_equal(deformation_of(np.zeros_like, oblique_grid).warp(mask).array, mask.array)
