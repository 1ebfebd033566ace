"""What the monitor says of frames that it should not trust, and how it comes back."""

from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm

AT = 40


def moved(frame, shift_mm):
    affine = frame.grid.affine.copy()
    affine[:3, 3] += shift_mm
    return replace(frame, grid=vm.Grid(frame.grid.shape, affine))


def statuses(steps):
    return [step.status for step in steps]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda cine: replace(cine[AT], array=0 * cine[AT].array), "blank"),
        (lambda cine: replace(cine[AT], array=cine[AT].array + np.inf), "NaN"),
        (lambda cine: replace(cine[AT], array=cine[AT - 2].array), "repeats"),
        (lambda cine: replace(cine[AT], time_s=cine[AT - 3].time_s), "after a later one"),
        (lambda cine: replace(cine[AT], array=cine[AT].array[:, ::-1]), "does not look like"),
        (lambda cine: moved(cine[AT], (900, 0, 0)), "misses the patient"),
    ],
)
def test_a_useless_frame_is_flagged_and_leaves_no_trace(follow, cine, liver_points, spoil, reason):
    before, after = cine[:AT], cine[AT + 1 : AT + 4]
    steps, without = (
        follow([*before, *between, *after], forecaster="ridge") for between in ([spoil(cine)], [])
    )
    assert statuses(steps[AT - 1 :]) == ["ok", "unreliable", "ok", "ok", "ok"]
    assert reason in steps[AT].ahead.reason
    assert steps[AT].ahead.uncertainty_mm(liver_points).min() > 15
    np.testing.assert_array_equal(steps[-1].ahead.coefficients, without[-1].ahead.coefficients)


def test_every_frame_of_a_cough_is_flagged_and_it_is_over_within_a_second(follow, cine, phantom, breathing):
    frames = cine[: AT + 12]
    for n, jolt in enumerate((0.9, 0.2, -0.6, 0.5), AT):
        pose = breathing.pose(cine[n].time_s)
        pose = replace(pose, depth=pose.depth + jolt, chest=0.9, drift_mm=(0, 4 * (-1) ** n, 0))
        frames[n] = phantom.frame(pose, cine[n].grid, cine[n].time_s)
    found = statuses(follow(frames))
    assert found[AT - 1 : AT + 4] == ["ok"] + ["unreliable"] * 4
    assert found[AT + 8 :] == ["ok"] * 4


@pytest.mark.parametrize("jolt", [0.9, 1.2, 1.5])
def test_a_jolt_in_another_contrast_leaves_no_lock_on_the_wrong_depth(
    follow, cine, phantom, liver_points, jolt
):
    poses = [vm.Pose(0.1 + jolt * (n >= 30)) for n in range(40)]
    frames = [
        phantom.frame(pose, frame.grid, frame.time_s, contrast="bssfp")
        for pose, frame in zip(poses, cine, strict=False)
    ]
    steps, truth = follow(frames)[30:], phantom.move_points(liver_points, poses[-1])
    errors = [vm.target_registration_error(step.now.move_points(liver_points), truth) for step in steps]
    assert np.mean(errors, axis=1).max() < 4
    assert (steps[0].status, steps[-1].status) == ("unreliable", "ok")


def test_a_bulk_move_is_flagged_and_then_followed(follow, cine, phantom, breathing, liver_points):
    poses = [replace(breathing.pose(frame.time_s), shift_mm=(7, -5, 6)) for frame in cine[AT : AT + 8]]
    later = [
        phantom.frame(pose, frame.grid, frame.time_s) for pose, frame in zip(poses, cine[AT:], strict=False)
    ]
    steps = follow([*cine[:AT], *later])
    assert "has moved" in steps[AT].reason
    for step, pose in zip(steps[AT + 5 :], poses[5:], strict=True):
        errors = vm.target_registration_error(
            step.now.move_points(liver_points), phantom.move_points(liver_points, pose)
        )
        assert (step.status, errors.mean() < 1) == ("ok", True)


@pytest.mark.parametrize("seed", [5, 6])
def test_another_patient_is_never_trusted_at_the_start_or_later(follow, cine, breathing, seed):
    other = vm.Phantom(seed)
    strange = [other.frame(breathing.pose(frame.time_s), frame.grid, frame.time_s) for frame in cine[30:42]]
    assert set(statuses(follow(strange))) == {"unreliable"}
    assert set(statuses(follow([*cine[:30], *strange])[30:])) == {"unreliable"}


@pytest.mark.parametrize("shift_mm", [(12, 0, 0), (0, 0, 10)])
def test_planes_that_disagree_on_the_patients_place_are_never_ok(follow, cine, shift_mm):
    frames = [frame if n % 2 else moved(frame, shift_mm) for n, frame in enumerate(cine[:60])]
    assert "ok" not in statuses(follow(frames))


def test_planes_on_different_clocks_are_seldom_ok(follow, cine):
    frames = [replace(cine[n + 10 * (n % 2)], time_s=cine[n].time_s) for n in range(100)]
    assert statuses(follow(frames)).count("ok") < 5
