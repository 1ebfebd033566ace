from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm
from volmotion.evaluation.gating import score_gating
from volmotion.geometry import Track
from volmotion.monitor import Step
from volmotion.monitor.gating import Gate, stale_after_s

PERIOD_S, LATENCY_S, STEP_S, REACH_MM = 4.0, 0.4, 0.02, 10.0


class Swing:
    """A gate on a target that lies at its first coefficient, in mm along z, and has a fixed radius."""

    name, margin_mm = "target", 5.0
    clearance_mm, spare_mm = Gate.clearance_mm, Gate.spare_mm

    def __init__(self, radius_mm=0.0):
        self.target, self.reference_mm, self._radius_mm = self, np.zeros((1, 3)), radius_mm

    def move(self, state):
        return np.array([[0, 0, state.coefficients[0]]])

    def uncertainty_mm(self, state):
        return np.array([self._radius_mm])


def height_mm(time_s):
    return REACH_MM * np.sin(np.pi * time_s / PERIOD_S) ** 2


def perfect_steps(status="ok"):
    def state(time_s):
        return vm.MotionState(None, [height_mm(time_s)], None, time_s, status)

    return [Step(state(t), state(t + LATENCY_S), 1.0) for t in np.linspace(0, 40, 2001)]


@pytest.fixture(scope="module")
def truth():
    times_s = np.arange(0, 42, 0.01)
    return Track(times_s, np.outer(height_mm(times_s), (0, 0, 1)))


@pytest.fixture(scope="module")
def model(phantom_model):
    tumour = phantom_model.structure("tumour")
    grid = tumour.grid
    box = (np.abs(grid.points() - tumour.centroid_mm) < 50).all(axis=1).reshape(grid.shape)
    return replace(phantom_model, structures={"tumour": tumour, "box": vm.Volume(box, grid)})


def test_late_beam_is_wrong_for_the_latency_at_each_crossing(truth):
    scores = score_gating(perfect_steps(), Swing(), truth, LATENCY_S)
    assert (scores.duration_s, scores.inside_share) == pytest.approx((40, 0.5), abs=0.02)
    late, forecast = scores.no_forecast, scores.forecast
    assert (late.duty_cycle, forecast.duty_cycle) == pytest.approx((0.5, 0.5), abs=0.01)
    assert late.on_while_out_s == pytest.approx(10 * LATENCY_S, abs=11 * STEP_S)
    assert late.accuracy == pytest.approx(1 - 2 * LATENCY_S / PERIOD_S, abs=0.01)
    peak_mm = REACH_MM * np.sin(np.pi * (LATENCY_S + STEP_S / 2) / PERIOD_S)
    assert late.tracking_error_mm == pytest.approx(peak_mm / np.sqrt(2), rel=0.01)
    assert late.covering_margin_mm == pytest.approx(peak_mm * np.sin(0.95 * np.pi / 2), rel=0.01)
    assert forecast.on_while_out_s <= 11 * STEP_S
    assert forecast.covering_margin_mm < 0.1


def test_uncertainty_narrows_the_gate_and_the_rival_is_held_to_the_same_duty(truth):
    scores = score_gating(perfect_steps(), Swing(2.5), truth, LATENCY_S)
    assert scores.forecast.duty_cycle == pytest.approx(1 / 3, abs=0.01)
    assert scores.forecast.on_while_out_s == 0
    assert scores.no_forecast_same_duty.duty_cycle == scores.forecast.duty_cycle


def test_beam_is_off_while_steps_are_unreliable_or_missing(truth):
    good, bad, wide = perfect_steps(), perfect_steps("unreliable"), Swing(-100)
    flagged = score_gating(good[:500] + bad[500:1000] + good[1000:], wide, truth, LATENCY_S)
    assert flagged.forecast.duty_cycle == pytest.approx(30 / 40, abs=0.002)
    paused = score_gating(good[:500] + good[1000:], wide, truth, LATENCY_S)
    assert paused.forecast.duty_cycle == pytest.approx(30.75 / 40, abs=0.002)
    assert score_gating(good[::50], wide, truth, LATENCY_S).forecast.duty_cycle == 1


def test_decision_holds_longer_in_a_slow_cine():
    assert [stale_after_s(intervals) for intervals in ([], [0.2], [1, 1, 0.1], [2.5])] == [0.75, 0.75, 2.5, 3]


def test_what_cannot_be_scored_is_refused(truth):
    with pytest.raises(vm.InputError, match="latency"):
        score_gating([], Swing(), truth, np.nan)
    with pytest.raises(vm.InputError, match="No step is ok"):
        score_gating(perfect_steps("warming_up"), Swing(), truth, LATENCY_S)
    with pytest.raises(vm.InputError, match="clock"):
        score_gating(perfect_steps(), Swing(), replace(truth, times_s=truth.times_s + 1e3), LATENCY_S)


def test_beam_is_on_only_if_ok_and_the_radius_fits_in_the_margin(model):
    state = replace(model.at_depth(0.5), status="ok")
    target = Gate(model).target
    needed_mm = np.linalg.norm(target.move(state) - target.reference_mm) + target.uncertainty_mm(state)[0]
    assert Gate(model, margin_mm=needed_mm + 0.01).is_open(state)
    assert not Gate(model, margin_mm=needed_mm - 0.01).is_open(state)
    for status in ("warming_up", "unreliable"):
        assert not Gate(model, margin_mm=1000).is_open(replace(state, status=status))


def test_clearance_in_a_boundary_is_the_gap_to_its_wall(model):
    gate, grid = Gate(model, boundary="box"), model.reference.grid
    tops_mm = [grid.points()[model.structure(name).array.ravel(), 2].max() for name in ("box", "tumour")]
    gap_mm = tops_mm[0] - tops_mm[1]
    shifts_mm = np.outer([gap_mm - 10, gap_mm + 5, 500], (0, 0, 1))
    inside, outside, far = gate.clearance_mm(gate.target.reference_mm + shifts_mm)
    assert (inside, outside) == pytest.approx((10, -5), abs=0.5)
    assert far < 0


def test_gate_takes_a_given_point(model):
    points = vm.Landmarks(("clip",), [model.reference.grid.centre_mm])
    gate = Gate(model, "clip", points=points)
    assert gate.clearance_mm(points.points_mm + np.array([3, 0, 0])) == pytest.approx([2])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"margin_mm": 3, "boundary": "box"}, "not both"),
        ({"margin_mm": 0}, "above 0"),
        ({"margin_mm": np.nan}, "above 0"),
        ({"target": "spleen"}, "spleen"),
        ({"boundary": "spleen"}, "spleen"),
        ({"target": "box", "boundary": "box"}, "its own boundary"),
        ({"points": vm.Landmarks(("GTV",), [[0, 0, 0]])}, "--gate"),
    ],
)
def test_unclear_gate_is_refused(model, options, words):
    with pytest.raises(vm.InputError, match=words):
        Gate(model, **options)
