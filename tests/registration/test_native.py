import numpy as np
import pytest

import volmotion as vm
from volmotion.kernels.jacobian import least_jacobian

INHALE = vm.Pose(1)


@pytest.fixture(scope="module")
def masks(phantom):
    return phantom.masks()


@pytest.fixture(scope="module")
def motion(phantom):
    return vm.register(phantom.volume(), phantom.volume(INHALE))


def errors_mm(phantom, motion, mask, pose=INHALE):
    points = mask.sample_points(5000)
    return vm.target_registration_error(motion.move_points(points), phantom.move_points(points, pose))


def test_the_liver_slides_along_a_still_spine(phantom, motion, masks):
    assert np.median(errors_mm(phantom, motion, masks["liver"])) < 0.6
    assert errors_mm(phantom, motion, masks["spine"]).mean() < 0.7
    assert (errors_mm(phantom, motion, masks["body"]) < 2).mean() > 0.93


def test_nothing_folds_and_the_inverse_holds_at_sliding_surfaces(motion, masks):
    assert least_jacobian(motion.vectors_mm, motion.nodes.affine).min() > 0
    points = masks["body"].sample_points(20_000)
    back = motion.inverse().move_points(motion.move_points(points))
    assert np.percentile(np.linalg.norm(back - points, axis=1), 99) < 0.1


def test_motion_of_40_mm_is_followed(phantom, masks):
    pose = vm.Pose(2.6)
    centre = phantom.landmarks().points_mm[:1]
    assert np.linalg.norm(phantom.move_points(centre, pose) - centre) > 39
    motion = vm.register(phantom.volume(), phantom.volume(pose))
    assert np.median(errors_mm(phantom, motion, masks["liver"], pose)) < 1


def test_real_liver_landmarks_are_met(data_dir):
    folder = data_dir / "liver-4dmri" / "subject23"
    volumes = [vm.read_volume(folder / "volumes" / f"{name}.nii.gz") for name in ("exhale", "inhale_a")]
    start, end = (vm.read_landmarks(folder / "landmarks" / f"{name}.csv") for name in ("exhale", "inhale_a"))
    moved = vm.register(*volumes).move_points(start.points_mm)
    assert vm.target_registration_error(moved, end.points_mm).mean() < 1.5
