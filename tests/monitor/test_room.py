"""The patient on the day is not the patient in the scan."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import volmotion as vm

TIMES_S = np.arange(40) / 5


def mean_error_mm(steps, points, true_places):
    assert [step.status for step in steps[-10:]] == ["ok"] * 10
    pairs = zip(steps[-10:], true_places[-10:], strict=True)
    return np.mean([vm.target_registration_error(step.now.move_points(points), at) for step, at in pairs])


@pytest.mark.parametrize(
    ("setup", "contrast"),
    [({"shift_mm": (9, -8, 9), "rotation_deg": (1.7, -1.7, 1.7)}, "t1"), ({"drift_mm": (1, 2, 4)}, "bssfp")],
)
def test_set_up_drift_and_inverted_vessels(follow, cine, phantom, breathing, liver_points, setup, contrast):
    poses = [replace(breathing.pose(time_s), **setup) for time_s in TIMES_S]
    frames = [
        phantom.frame(p, f.grid, f.time_s, contrast=contrast) for p, f in zip(poses, cine, strict=False)
    ]
    truth = [phantom.move_points(liver_points, pose) for pose in poses]
    assert mean_error_mm(follow(frames), liver_points, truth) < 1


def test_another_brightness_curve_is_undone(follow, cine, phantom, breathing, liver_points):
    truth = [phantom.move_points(liver_points, breathing.pose(time_s)) for time_s in TIMES_S]
    plain, bent = (
        mean_error_mm(follow([replace(f, array=f.array**power) for f in cine[:40]]), liver_points, truth)
        for power in (1, 0.5)
    )
    assert bent < plain + 0.1


def test_the_target_follows_motion_that_no_mode_holds(follow, cine, phantom_model):
    centre = phantom_model.structures["tumour"].centroid_mm
    frames = []
    for frame in cine[:40]:
        points = frame.grid.points()
        lift_mm = 3 * np.exp(-((points - centre + (0, 0, 5)) ** 2).sum(axis=1) / (2 * 25**2))
        source = frame.grid.to_index(points - np.outer(lift_mm, (0, 0, 1))).T[::-1]
        pixels = ndimage.map_coordinates(frame.array, source, order=1, mode="nearest")
        frames.append(replace(frame, array=pixels.reshape(frame.grid.shape)))
    lifted, plain = (follow(part)[-1].now.move_points([centre])[0] for part in (frames, cine[:40]))
    np.testing.assert_allclose(lifted - plain, (0, 0, 2.9), atol=0.8)


def test_coarse_volumes_take_the_place_of_slices(phantom, phantom_model, liver_points, tmp_path):
    poses, grid = [vm.Pose(0.9, shift_mm=(3, 0, -2))] * 2, phantom.grid((40, 40, 48))
    frames = [
        vm.Frame(phantom.volume(pose, grid, repeat=n).array, grid, n / 2) for n, pose in enumerate(poses)
    ]
    vm.write_cine(frames, tmp_path / "volumes.nii")
    state = vm.estimate_motion(phantom_model, list(vm.read_cine(tmp_path / "volumes.nii"))[:1])
    errors = vm.target_registration_error(
        state.move_points(liver_points), phantom.move_points(liver_points, poses[0])
    )
    assert (state.status, errors.mean() < 1.2) == ("ok", True)


def test_the_radius_is_honest_in_the_liver_and_wide_at_the_sliding_wall(
    steps, phantom, breathing, liver_points
):
    body = phantom.masks()["body"].sample_points(2000)
    for points in (liver_points, body):
        errors, radii = [], []
        for state in (step.now for step in steps[30::6]):
            errors.append(
                vm.target_registration_error(
                    state.move_points(points), phantom.move_points(points, breathing.pose(state.time_s))
                )
            )
            radii.append(state.uncertainty_mm(points))
        errors, radii = np.array(errors), np.array(radii)
        assert (errors <= radii).mean() > 0.85
        assert np.median(radii) < 4 * errors.mean()
    assert np.median(radii[errors > 4]) > 4
