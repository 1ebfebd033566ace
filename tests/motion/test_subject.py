from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm


def test_model_reproduces_the_true_motion_of_each_phase(phantom, phantom_model, liver_points):
    for phase, pose in enumerate(phantom.phase_poses(4)):
        moved = phantom_model.at_phase(phase).move_points(liver_points)
        assert np.linalg.norm(moved - phantom.move_points(liver_points, pose), axis=1).mean() < 1.7


def test_decoded_tumour_lands_on_its_moved_centre(phantom_model):
    state, centre = phantom_model.at_phase(2), phantom_model.structures["tumour"].centroid_mm
    assert np.linalg.norm(state.move_points([centre]) - centre) > 5
    assert np.linalg.norm(state.move_points([centre]) - state.mask("tumour").centroid_mm) < 1.5
    np.testing.assert_allclose(state.field().move_points([centre]), state.move_points([centre]), atol=1e-3)


def test_decoded_volume_looks_like_the_phase(phantom_model, phantom_scan):
    inhale, inner = phantom_scan[2].array, np.s_[4:-4]
    decoded = phantom_model.at_phase(2).volume().array
    assert np.std((decoded - inhale)[inner]) < 0.5 * np.std((phantom_scan[0].array - inhale)[inner])


def test_end_exhale_is_found_wherever_it_is_and_however_the_scan_is_stored(phantom_scan):
    grid = phantom_scan[0].grid
    upside_down = grid.window(start=(0, 0, grid.size[2] - 1), step=(1, 1, -1), size=grid.size)
    scan = [vm.Volume(phantom_scan[n].array[::-1], upside_down) for n in (2, 3, 0)]
    assert vm.fit_subject_model(scan).reference_phase == 2


def test_two_phases_are_enough_and_the_reference_can_be_chosen(phantom, phantom_scan, liver_points):
    model = vm.fit_subject_model(phantom_scan[::2], reference=1)
    inhaled = phantom.move_points(liver_points, phantom.phase_poses(4)[2])
    assert (model.n_modes, model.reference_phase) == (1, 1)
    assert np.linalg.norm(model.at_phase(0).move_points(inhaled) - liver_points, axis=1).mean() < 1.7


def test_bad_scans_and_options_are_refused(phantom_scan):
    first, other = phantom_scan[0], phantom_scan[0].cropped()
    shifted = vm.Volume(first.array, first.grid.window(start=1, step=1, size=first.grid.size))
    blank = vm.Volume(np.zeros(first.grid.shape), first.grid)
    for scan, options, message in [
        ([first], {}, "at least 2 phases"),
        ([first, shifted], {}, "phase 1 has another origin"),
        ([first, blank], {}, "phase 1: The image is blank"),
        ([first, first], {}, "Nothing moves"),
        (phantom_scan, {"reference": 4}, "from 0 to 3"),
        (phantom_scan, {"n_modes": 4}, "from 1 to 3 modes"),
        (phantom_scan, {"engine": "best", "reference": 0}, "no engine named"),
        (phantom_scan, {"structures": {"GTV": shifted}}, "'GTV' has another origin"),
        (phantom_scan, {"structures": {"GTV": other}}, "bool mask"),
    ]:
        with pytest.raises(vm.InputError, match=message):
            vm.fit_subject_model(scan, **options)


def test_inconsistent_model_cannot_be_built(phantom_model):
    with pytest.raises(vm.InputError, match="modes are not"):
        replace(phantom_model, modes_mm=phantom_model.modes_mm * np.nan)
    with pytest.raises(vm.InputError, match="phase 9 of only 4"):
        replace(phantom_model, reference_phase=9)


def test_state_refuses_unknown_structures_and_points_outside_the_scan(phantom_model):
    state = phantom_model.at_phase(1)
    with pytest.raises(vm.InputError, match="It has 'tumour'"):
        state.mask("GTV")
    with pytest.raises(vm.InputError, match="outside the scan"):
        state.move_points([[0, 0, 5000]])
