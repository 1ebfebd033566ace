from itertools import product

import numpy as np
import pytest

from volmotion.phantom import Breathing, Phantom, Pose

INHALE = Pose(depth=1)


def points_in(phantom, structure, n=1000):
    mask = phantom.masks(grid=phantom.grid((31, 37, 49)))[structure]
    points = mask.grid.points()[mask.array.ravel()]
    return np.random.default_rng(0).permutation(points)[:n]


def displacement(phantom, points, pose):
    return phantom.move_points(points, pose) - points


def named(phantom, prefix):
    landmarks = phantom.landmarks()
    return landmarks.points_mm[[name.startswith(prefix) for name in landmarks.names]]


def jacobian(phantom, points, pose, step_mm=1e-4):
    moved = phantom.move_points(points, pose)
    columns = [(phantom.move_points(points + step, pose) - moved) / step_mm for step in step_mm * np.eye(3)]
    return np.linalg.det(np.stack(columns, axis=2))


def test_nothing_moves_at_rest(phantom):
    assert np.abs(displacement(phantom, points_in(phantom, "body"), Pose())).max() < 1e-6


def test_liver_moves_down_and_a_little_forward_by_an_amount_that_differs_between_subjects():
    subjects = [Phantom(seed) for seed in range(8)]
    x, y, z = np.transpose([displacement(s, named(s, "liver"), INHALE).mean(axis=0) for s in subjects])
    assert (z < -8).all() and (z > -23).all() and np.ptp(z) > 5
    assert (y < 0).all() and (-y < -0.5 * z).all() and (np.abs(x) < -y).all()


def test_motion_fades_towards_apex_and_pelvis(phantom):
    column = np.array([[-50.0, 0, z] for z in (155, 80, 0, -150, -300)])
    apex, lung, dome, kidney, pelvis = -displacement(phantom, column, INHALE)[:, 2]
    assert apex < 0.5 < lung < dome and pelvis < 0.4 * dome < kidney < dome


def test_spine_is_still_and_ribs_barely_move(phantom):
    assert np.abs(displacement(phantom, points_in(phantom, "spine"), Pose(2, 1, chest=1))).max() < 1e-6
    ribs = displacement(phantom, named(phantom, "wall"), INHALE)
    assert -6 < ribs[:, 1].min() < -1 and np.abs(ribs[:, 2]).max() < 1


def test_liver_slides_along_the_wall_without_leaving_it(phantom):
    line = np.column_stack([np.arange(-170, -100, 0.01), np.zeros(7000), np.full(7000, -60)])
    steps = np.diff(phantom.move_points(line, INHALE), axis=0)
    (surface,) = np.flatnonzero(np.linalg.norm(steps, axis=1) > 0.1)
    assert steps[surface, 2] < -8 and np.abs(steps[surface, :2]).max() < 0.1 * -steps[surface, 2]


def test_tumour_takes_another_path_out_than_in(phantom):
    poses, tumour = phantom.phase_poses(8), named(phantom, "tumour")
    assert poses[0] == Pose() and poses[4].depth == 1 and poses[2].depth == pytest.approx(poses[6].depth)
    apart_mm = np.linalg.norm(phantom.move_points(tumour, poses[2]) - phantom.move_points(tumour, poses[6]))
    assert 0.5 < apart_mm < 4


@pytest.mark.parametrize("seed", range(3))
def test_no_tissue_folds_at_the_limits_of_the_pose(seed):
    phantom = Phantom(seed)
    points = points_in(phantom, "body")
    for depth, flow, drift_mm in product((-1, 3), (-3, 3), ((0, 0, -10), (7, -7, 0))):
        pose = Pose(depth, flow, chest=seed / 2, drift_mm=drift_mm)
        assert jacobian(phantom, points, pose).min() > 0.3


def test_lungs_fill_while_the_liver_keeps_its_volume(phantom):
    assert jacobian(phantom, points_in(phantom, "lungs"), INHALE).mean() > 1.08
    assert jacobian(phantom, points_in(phantom, "liver"), INHALE).mean() == pytest.approx(1, abs=0.06)


def test_three_modes_of_the_scan_do_not_explain_free_breathing(phantom):
    points, breathing = points_in(phantom, "liver", 300), Breathing.simulate(0, 60)
    scan, treatment = (
        np.array([displacement(phantom, points, pose).ravel() for pose in poses])
        for poses in (phantom.phase_poses(), map(breathing.pose, np.arange(60)))
    )
    modes = np.linalg.svd(scan - scan.mean(axis=0), full_matrices=False)[2][:3]
    treatment -= scan.mean(axis=0)
    residual_mm = np.linalg.norm((treatment - treatment @ modes.T @ modes).reshape(60, -1, 3), axis=2)
    assert 0.1 < residual_mm.mean() < 1 and residual_mm.max() > 0.5


def test_chest_breathing_lifts_the_sternum_more_and_the_liver_less(phantom):
    points = np.vstack([[0, -100, 40], named(phantom, "tumour")])
    belly, chest = (displacement(phantom, points, Pose(1, chest=share)) for share in (0, 1))
    assert chest[0, 1] < belly[0, 1] - 2 and chest[1, 2] > belly[1, 2] + 3


def test_drift_moves_the_organs_but_not_the_wall(phantom):
    pose = Pose(drift_mm=(0, 0, 5))
    assert displacement(phantom, named(phantom, "liver"), pose)[:, 2].mean() == pytest.approx(5, abs=0.5)
    assert np.abs(displacement(phantom, named(phantom, "wall"), pose)).max() < 1e-6


def test_setup_turns_the_whole_body_and_then_shifts_it(phantom):
    points = phantom.landmarks().points_mm
    x, y, z = phantom.move_points(points, INHALE).T
    moved = phantom.move_points(points, Pose(1, shift_mm=(1, 2, 3), rotation_deg=(0, 0, 90)))
    np.testing.assert_allclose(moved, np.column_stack([1 - y, 2 + x, 3 + z]), atol=1e-6)
