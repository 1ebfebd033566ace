from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import volmotion as vm

INHALE = vm.Pose(depth=1.3, flow=0.3)


def tilted(plane, degrees):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    turn[:3, 3] = plane.centre_mm - turn[:3, :3] @ plane.centre_mm
    return vm.Grid(plane.shape, turn @ plane.affine)


def error_mm(state, phantom, points, pose):
    return vm.target_registration_error(state.move_points(points), phantom.move_points(points, pose)).mean()


@pytest.mark.parametrize(
    ("orientations", "tilt"), [(["sagittal", "coronal"], 0), (["sagittal", "coronal"], 20), (["sagittal"], 0)]
)
def test_a_breath_deeper_than_the_scan_is_found_from_a_cold_start(
    phantom, phantom_model, liver_points, orientations, tilt
):
    planes = [tilted(phantom.plane(name), [tilt / 2, -tilt / 2, tilt]) for name in orientations]
    state = vm.estimate_motion(phantom_model, [phantom.frame(INHALE, plane, 0) for plane in planes])
    assert state.status == "ok"
    assert error_mm(state, phantom, liver_points, INHALE) < 1.5


def test_slices_of_the_reference_give_no_motion(phantom, phantom_model, liver_points):
    frames = [phantom.frame(vm.Pose(), phantom.plane(name), 0) for name in ("sagittal", "coronal")]
    assert error_mm(vm.estimate_motion(phantom_model, frames), phantom, liver_points, vm.Pose()) < 0.4


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda a: a * np.nan, np.random.default_rng(0).permuted])
def test_a_useless_frame_is_unreliable(phantom, phantom_model, spoil):
    frame = phantom.frame(INHALE, phantom.plane("coronal"), 0)
    state = vm.estimate_motion(phantom_model, [replace(frame, array=spoil(frame.array))])
    assert state.status == "unreliable"
    assert state.reason


def test_frames_that_miss_the_patient_or_are_absent_are_refused(phantom, phantom_model):
    frame = phantom.frame(INHALE, phantom.plane("coronal"), 0)
    far = replace(frame, grid=frame.grid.window(start=(0, 0, 100), step=1, size=frame.grid.size))
    with pytest.raises(vm.InputError, match="misses the patient"):
        vm.estimate_motion(phantom_model, [far])
    with pytest.raises(vm.InputError, match="no frames"):
        vm.estimate_motion(phantom_model, [])


def test_free_form_registration_finds_the_motion_in_its_planes(phantom, phantom_scan, liver_points):
    pose = vm.Pose(0.6)
    frames = [phantom.frame(pose, phantom.plane(name), 0) for name in ("sagittal", "coronal")]
    assert error_mm(vm.register_slices(phantom_scan[0], frames), phantom, liver_points[:1], pose) < 2
    noise = replace(frames[0], array=np.random.default_rng(0).permuted(frames[0].array))
    for given, message in (([], "at least one frame"), ([noise], "does not look like")):
        with pytest.raises(vm.InputError, match=message):
            vm.register_slices(phantom_scan[0], given)
