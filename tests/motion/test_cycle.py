import numpy as np
import pytest

import volmotion as vm


@pytest.fixture(scope="module")
def true_places(phantom, phantom_model):
    centre = [phantom_model.structures["tumour"].centroid_mm]
    return centre, np.vstack([phantom.move_points(centre, pose) for pose in phantom.phase_poses(4)])


def test_mid_position_and_range_are_those_of_the_true_path(phantom_model, true_places):
    centre, path = true_places
    assert np.linalg.norm(phantom_model.mid_position().move_points(centre) - path.mean(axis=0)) < 0.8
    np.testing.assert_allclose(vm.motion_range_mm(phantom_model, "tumour"), np.ptp(path, axis=0), atol=1)


def test_depth_runs_from_exhale_to_inhale_whichever_is_the_reference(
    phantom_scan, phantom_model, true_places
):
    centre, path = true_places
    from_inhale = vm.fit_subject_model(phantom_scan[::2], reference=1)
    for model, start in ((phantom_model, centre), (from_inhale, path[2:3])):
        for depth, expected in ((0, path[0]), (0.5, path[::2].mean(axis=0)), (1, path[2])):
            assert np.linalg.norm(model.at_depth(depth).move_points(start) - expected) < 1.5


def test_a_phase_between_the_last_and_the_first_lies_between_them(phantom_model, true_places):
    last, between, first = (phantom_model.at_phase(n).move_points(true_places[0]) for n in (3, 3.5, 0))
    np.testing.assert_allclose(between, (last + first) / 2, atol=1e-6)


def test_the_envelope_is_the_true_sweep_of_the_tumour(phantom, phantom_model):
    grid = phantom_model.reference.grid
    sweep = np.any([phantom.masks(pose, grid)["tumour"].array for pose in phantom.phase_poses(16)], axis=0)
    envelope = vm.motion_envelope(phantom_model, "tumour").array
    assert 2 * (envelope & sweep).sum() / (envelope.sum() + sweep.sum()) > 0.85


def test_states_beyond_the_model_are_refused(phantom_model):
    with pytest.raises(vm.InputError, match="no phase 5"):
        phantom_model.at_phase(5)
    with pytest.raises(vm.InputError, match="depth is nan"):
        phantom_model.at_depth(np.nan)
