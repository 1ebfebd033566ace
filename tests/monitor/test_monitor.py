from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import volmotion as vm


def test_the_forecast_beats_the_late_estimate(phantom, breathing, steps, liver_points):
    errors = []
    for step in steps[60:]:
        now, ahead = (
            phantom.move_points(liver_points, breathing.pose(s.time_s)) for s in (step.now, step.ahead)
        )
        pairs = (step.now, now), (step.ahead, ahead), (step.now, ahead)
        errors.append([vm.target_registration_error(s.move_points(liver_points), at) for s, at in pairs])
    present, forecast, late = np.mean(errors, axis=(0, 2))
    assert present < 0.8
    assert forecast < 0.7 * late


def test_the_monitor_warms_up_once_and_is_then_ok(steps):
    statuses = [step.status for step in steps]
    n_warming = statuses.index("ok")
    assert 0 < steps[n_warming].now.time_s <= 15
    assert statuses == ["warming_up"] * n_warming + ["ok"] * (len(steps) - n_warming)


def test_a_step_holds_blas_to_one_thread_and_then_lets_go(phantom_model, cine, monkeypatch):
    blas, invert, during = ThreadpoolController().select(user_api="blas"), np.linalg.inv, []
    if not blas.info():
        pytest.skip("this BLAS has no thread control")

    def counts():
        return [library["num_threads"] for library in blas.info()]

    monitor = vm.MotionMonitor(phantom_model, horizon_s=0.4)
    monkeypatch.setattr(np.linalg, "inv", lambda matrix: during.append(min(counts())) or invert(matrix))
    with blas.limit(limits=2):
        monitor.step(cine[0])
        assert (set(during), set(counts())) == ({1}, {2})


def test_a_step_never_changes_with_later_frames(follow, cine, steps):
    other = follow([*cine[:30], *(replace(frame, array=frame.array[:, ::-1]) for frame in cine[30:34])])
    for one, two in zip(steps[:30], other, strict=False):
        np.testing.assert_array_equal(one.ahead.coefficients, two.ahead.coefficients)


def test_a_clock_near_1_8e9_gives_the_same_positions(follow, cine, steps, liver_points):
    last = follow([replace(frame, time_s=frame.time_s + 1.8e9) for frame in cine[:40]])[-1]
    expected = steps[39].ahead.move_points(liver_points)
    np.testing.assert_allclose(last.ahead.move_points(liver_points), expected, atol=0.02)


def test_the_forecast_mask_lands_on_the_forecast_point(phantom_model, steps):
    state = max(steps, key=lambda step: step.ahead.coefficients[0]).ahead
    moved = state.move_points(phantom_model.structures["tumour"].sample_points(1000))
    assert np.linalg.norm(state.mask("tumour").centroid_mm - moved.mean(axis=0)) < 0.75


def test_time_running_backwards_is_refused(follow, cine):
    with pytest.raises(vm.InputError, match="backwards"):
        follow([cine[50], cine[0]])
