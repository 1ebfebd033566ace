import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from volmotion.geometry import Grid, Volume
from volmotion.phantom import Breathing, Phantom, Pose

CLEAN = {"noise": 0, "shading": 0}
AWKWARD = Pose(1.8, 0.7, chest=0.6, shift_mm=(4, -6, 9), rotation_deg=(2, -3, 1), drift_mm=(1, 2, -3))
OBLIQUE = Rotation.from_euler("xyz", (25, -35, 50), degrees=True).as_matrix()


def grid_around(centre_mm, shape, spacing_mm):
    origin_mm = centre_mm - OBLIQUE @ ((np.array(shape[::-1]) - 1) / 2 * spacing_mm)
    return Grid.from_axes(shape, spacing_mm=spacing_mm, origin_mm=origin_mm, direction=OBLIQUE)


def signal_at(phantom, points, pose, contrast="t1"):
    voxels = (grid_around(point, (1, 1, 1), np.ones(3)) for point in points)
    return np.array([phantom.volume(pose, v, contrast=contrast, **CLEAN).array.item() for v in voxels])


@pytest.mark.parametrize("pose", [Pose(), AWKWARD])
def test_rendered_tumour_and_its_mask_land_on_its_moved_centre(phantom, pose):
    centre = phantom.move_points(phantom.landmarks().points_mm[:1], pose)[0]
    grid = grid_around(centre + np.array([2, -3, 1]), (44, 52, 60), np.array([0.9, 1.0, 1.2]))
    assert np.linalg.norm(phantom.masks(pose, grid)["tumour"].centroid_mm - centre) < 0.1

    # Opening removes the vessels, which are as dark as the tumour but thinner.
    dark = phantom.volume(pose, grid, **CLEAN).array < 420
    core = ndimage.distance_transform_edt(np.pad(dark, 1))[1:-1, 1:-1, 1:-1] > 6
    dark = ndimage.distance_transform_edt(~core) <= 6
    assert np.linalg.norm(Volume(dark, grid).centroid_mm - centre) < 0.5


def test_tissue_carries_its_texture_along(phantom):
    points = np.random.default_rng(0).uniform((-160, -110, -150), (160, 110, 120), (400, 3))
    before = signal_at(phantom, points, Pose())
    carried = np.abs(signal_at(phantom, phantom.move_points(points, AWKWARD), AWKWARD) - before)
    # Voxels on the sliding surface mix wall and organs, and so have no one origin.
    assert np.percentile(carried, 90) < 0.1
    assert np.median(np.abs(signal_at(phantom, points, AWKWARD) - before)) > 10


def test_liver_vessels_are_dark_in_t1_and_bright_in_bssfp(phantom):
    landmarks = phantom.landmarks()
    forks = landmarks.points_mm[[name.startswith("liver") for name in landmarks.names]]
    liver = phantom.masks()["liver"].array
    t1, bssfp = (
        signal_at(phantom, forks, Pose(), name)
        / np.median(phantom.volume(contrast=name, **CLEAN).array[liver])
        for name in ("t1", "bssfp")
    )
    assert len(forks) == 20 and t1.max() < 0.6 and bssfp.min() > 1.5


def test_thick_slice_is_the_mean_of_thin_ones(phantom):
    centre = phantom.landmarks().points_mm[0]
    thick = phantom.frame(AWKWARD, grid_around(centre, (1, 50, 60), np.array([2, 2, 10])), 0, **CLEAN).array[
        0
    ]
    thin = phantom.volume(
        AWKWARD, grid_around(centre, (21, 50, 60), np.array([2, 2, 10 / 21])), **CLEAN
    ).array
    assert np.abs(thick - thin.mean(axis=0)).mean() < 0.15 * np.abs(thick - thin[10]).mean()


def test_noise_is_rayleigh_in_air_and_fresh_in_every_image(phantom):
    air = grid_around(np.array([0, -400, 0]), (1, 100, 100), np.ones(3))
    first, again, later = (phantom.frame(Pose(), air, t, noise=0.05).array.ravel() for t in (0, 0, 0.2))
    assert first.mean() == pytest.approx(50 * np.sqrt(np.pi / 2), rel=0.02)
    assert first.std() == pytest.approx(50 * np.sqrt(2 - np.pi / 2), rel=0.03)
    assert np.array_equal(first, again) and abs(np.corrcoef(first, later)[0, 1]) < 0.05
    assert not np.array_equal(phantom.volume(grid=air).array, phantom.volume(grid=air, repeat=1).array)


def test_coil_shading_stays_with_the_scanner(phantom):
    plane = phantom.plane("axial")
    shaded, flat = (
        np.array([phantom.frame(pose, plane, 0, noise=0, shading=power).array for pose in (Pose(), AWKWARD)])
        for power in (0.5, 0)
    )
    tissue = (flat > 50).all(axis=0)
    gain = shaded[:, tissue] / flat[:, tissue]
    np.testing.assert_allclose(gain[0], gain[1], rtol=1e-4)
    assert gain.max() > 1.3 * gain.min()


def test_same_seed_gives_the_same_subject_and_another_seed_another(phantom):
    grid, twin = phantom.grid((8, 24, 32)), Phantom(0)
    assert np.array_equal(twin.scan(2, grid)[1].array, phantom.volume(Pose(1), grid).array)
    assert np.array_equal(twin.landmarks().points_mm, phantom.landmarks().points_mm)
    assert np.linalg.norm(Phantom(1).landmarks().points_mm[0] - phantom.landmarks().points_mm[0]) > 5


@pytest.mark.parametrize("seed", range(3))
def test_organs_have_adult_sizes_and_do_not_overlap(seed):
    phantom = Phantom(seed)
    grid = phantom.grid((48, 64, 80))
    masks = {name: mask.array for name, mask in phantom.masks(grid=grid).items()}
    ml = {name: mask.sum() * grid.spacing_mm.prod() / 1000 for name, mask in masks.items()}
    assert 1200 < ml["liver"] < 2200 and 2400 < ml["lungs"] < 4000 and 200 < ml["kidneys"] < 400
    assert (sum(masks[name] for name in ("liver", "lungs", "kidneys", "spine")) <= masks["body"]).all()
    assert masks["tumour"].any() and masks["liver"][masks["tumour"]].all()
    assert not masks["body"][:, [0, -1]].any() and not masks["body"][:, :, [0, -1]].any()


def test_landmarks_lie_in_their_structures(phantom):
    landmarks, masks = phantom.landmarks(), phantom.masks()
    structure = {"tumour": "tumour", "liver": "liver", "lung": "lungs", "kidney": "kidneys", "wall": "body"}
    for name, index in zip(landmarks.names, phantom.grid().to_index(landmarks.points_mm), strict=True):
        x, y, z = np.rint(index).astype(int)
        assert masks[structure[name.rstrip("0123456789")]].array[z, y, x], name


@pytest.mark.parametrize(("orientation", "axis"), [("sagittal", 0), ("coronal", 1), ("axial", 2)])
def test_planes_pass_through_the_tumour(phantom, orientation, axis):
    plane = phantom.plane(orientation, pixel_mm=3, thickness_mm=5)
    assert plane.spacing_mm.tolist() == [3, 3, 5] and abs(plane.direction[axis, 2]) == 1
    assert plane.to_index(phantom.landmarks().points_mm[0])[2] == pytest.approx(0)


def test_cine_takes_planes_in_turn_or_together(phantom):
    breathing = Breathing.simulate(0, 1)
    planes = [phantom.plane(name, pixel_mm=4) for name in ("sagittal", "coronal")]
    in_turn = list(phantom.cine(breathing, planes, duration_s=0.6))
    together = list(phantom.cine(breathing, planes, duration_s=0.4, interleaved=False))
    assert [(f.time_s, planes.index(f.grid)) for f in in_turn] == [(0, 0), (0.2, 1), (0.4, 0)]
    assert [(f.time_s, planes.index(f.grid)) for f in together] == [(0, 0), (0, 1), (0.2, 0), (0.2, 1)]
    assert np.array_equal(in_turn[2].array, phantom.frame(breathing.pose(0.4), planes[0], 0.4).array)
