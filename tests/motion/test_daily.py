from dataclasses import replace

import numpy as np
import pytest
import torch

import volmotion as vm

SETUP = {"shift_mm": (10, -6, 8), "rotation_deg": (2, 0, -2)}


@pytest.mark.parametrize(("depth", "origin_mm"), [(0.0, 0.0), (0.6, 150.0)])
def test_a_carried_model_moves_the_days_anatomy(phantom, phantom_model, liver_points, depth, origin_mm):
    day, grid = vm.Pose(depth, **SETUP), phantom.grid((56, 72, 88))
    elsewhere = grid.window(start=origin_mm / grid.spacing_mm, step=1, size=grid.size)
    model = vm.carry_over(phantom_model, vm.Volume(phantom.volume(day, grid).array, elsewhere))
    centre = phantom.move_points([phantom_model.structures["tumour"].centroid_mm], day) + origin_mm
    assert np.linalg.norm(model.structures["tumour"].centroid_mm - centre) < 1
    start, end = (phantom.move_points(liver_points, pose) + origin_mm for pose in (day, vm.Pose(1, **SETUP)))
    assert vm.target_registration_error(model.at_depth(1).move_points(start), end).mean() < 2.5
    frames = []
    for plane in map(phantom.plane, ("sagittal", "coronal")):
        there = plane.window(
            start=plane.inverse_affine[:3, :3].sum(axis=1) * origin_mm, step=1, size=plane.size
        )
        frames.append(vm.Frame(phantom.frame(vm.Pose(1, **SETUP), plane, 0).array, there, 0))
    assert (
        vm.target_registration_error(vm.estimate_motion(model, frames).move_points(start), end).mean() < 1.2
    )


def test_a_daily_scan_of_something_else_or_without_the_target_is_refused(phantom_model):
    reference = phantom_model.reference
    with pytest.raises(vm.InputError, match="daily scan failed to register"):
        vm.carry_over(
            phantom_model, vm.Volume(np.random.default_rng(0).random(reference.grid.shape), reference.grid)
        )
    chest = reference.within(reference.grid.window(start=(0, 0, 24), step=1, size=(80, 64, 24)))
    with pytest.raises(vm.InputError, match="'tumour' lies"):
        vm.carry_over(phantom_model, chest)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_tensors_equal_the_arrays(phantom_model, device):
    if device == "cuda" and not torch.cuda.is_available():
        with pytest.raises(vm.InputError, match="no CUDA device"):
            vm.TensorDecoder(phantom_model, device)
        pytest.skip("needs a GPU")
    decoder, state = vm.TensorDecoder(phantom_model, device), phantom_model.at_depth(1.2)
    field, volume = decoder.field(state), decoder.volume(state)
    assert field.device.type == volume.device.type == device
    np.testing.assert_allclose(field.cpu(), state.field().itk_field(), atol=1e-3)
    assert np.percentile(np.abs(volume.cpu().numpy() - state.volume().array), 99.99) < 0.1
    with pytest.raises(vm.InputError, match="another model"):
        decoder.field(replace(phantom_model).at_depth(1))
