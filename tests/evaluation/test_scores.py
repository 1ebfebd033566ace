from dataclasses import dataclass, replace

import numpy as np
import pytest

from volmotion import InputError, Landmarks, MotionState, Step, Track
from volmotion.evaluation import Targets, Tre, evaluate_steps, target_registration_error
from volmotion.evaluation.truth import positions_at

SPEED_MM_S = 10.0


@dataclass
class Shifted:
    """A state whose answer is known: everything is this far up, give or take 1.5 mm."""

    time_s: float
    up_mm: float
    status: str

    @property
    def coefficients(self):
        """The first shape, after the modes, moves the whole body."""
        return self.up_mm * np.eye(self.model.n_coefficients)[self.model.n_modes + 2]

    def uncertainty_mm(self, points_mm):
        return np.full(len(points_mm), 1.5)


def steps(statuses):
    """The present is 1 mm too high and the forecast 2 mm too low, for a point that rises steadily."""
    return [
        Step(
            Shifted(t, SPEED_MM_S * t + 1, status), Shifted(t + 0.5, SPEED_MM_S * (t + 0.5) - 2, status), 1.0
        )
        for t, status in enumerate(statuses)
    ]


def rising(times_s):
    return Track(times_s, np.outer(times_s, [0, 0, SPEED_MM_S]))


@pytest.fixture
def targets(phantom_model, monkeypatch):
    monkeypatch.setattr(Shifted, "model", phantom_model, raising=False)
    return Targets(phantom_model, Landmarks(("a",), [[0, 0, 0]]))


def test_tre_statistics_match_a_worked_example():
    tre = Tre.between([[3, 4, 0], [0, 0, -1], [-3, 0, 0]], np.zeros((3, 3)))
    assert (tre.mean_mm, tre.sd_mm, tre.p95_mm, tre.max_mm) == pytest.approx((3, 2, 4.8, 5))
    assert tre.axis_mean_mm == pytest.approx((2, 4 / 3, 1 / 3))
    assert tre.axis_bias_mm == pytest.approx((0, 4 / 3, -1 / 3))


def test_points_that_do_not_pair_up_are_refused():
    with pytest.raises(InputError, match="1 predicted points for 2"):
        target_registration_error(np.zeros((1, 3)), np.zeros((2, 3)))
    with pytest.raises(InputError, match="no points"):
        Tre.between(np.zeros((0, 3)), np.zeros((0, 3)))


@pytest.mark.parametrize("start_s", [0, 1.8e9])
def test_truth_is_interpolated_only_across_short_gaps(start_s):
    track = Track(start_s + np.array([0, 0.2, 2.0]), [[0, 0, 0], [0, 0, 2], [0, 0, 20]])
    z_mm = positions_at(track, start_s + np.array([-0.1, -0.004, 0.05, 0.2001, 1.0, 2.004, 2.1]))[:, 2]
    np.testing.assert_allclose(z_mm, [np.nan, 0, 0.5, 2, np.nan, 20, np.nan], atol=0.01)


def test_each_method_is_held_against_the_truth_of_its_own_moment(targets):
    run = steps(["warming_up", "ok", "unreliable", "ok", "ok"])
    result = evaluate_steps(run, targets, {"a": rising(np.arange(0, 4.2, 0.1)), "b": rising([0.0])})
    scores = result.overall
    assert (result.n_steps, result.n_scored, result.horizon_s) == (5, 2, 0.5)
    assert result.left_out == {"warming_up": 1, "unreliable": 1, "no_truth": 1}
    assert result.not_scored == ("tumour", "b")
    means_mm = [tre.mean_mm for tre in (scores.now, scores.ahead, scores.no_forecast, scores.no_motion_model)]
    assert means_mm == pytest.approx([1, 2, 4, 25])
    assert (scores.now_coverage, scores.ahead_coverage) == (1, 0)


def test_untrusted_steps_are_scored_only_on_request(targets):
    run, truth = steps(["warming_up", "unreliable"]), {"a": rising(np.arange(0, 3, 0.1))}
    with pytest.raises(InputError, match="1 warming_up, 1 unreliable"):
        evaluate_steps(run, targets, truth)
    assert evaluate_steps(run, targets, truth, include_untrusted=True).n_scored == 2


@pytest.mark.parametrize(
    ("truth", "options", "words"),
    [
        ({"b": rising([0.0])}, {}, "names 'b' but the run follows 'a'"),
        ({"a": rising([100.0, 100.1])}, {}, "Check its clock"),
        ({"a": Track([], np.empty((0, 3)))}, {}, "Check its clock"),
        ({"a": rising([0.0])}, {"max_gap_s": -1}, "0 s or more"),
    ],
)
def test_truth_that_scores_nothing_is_refused(targets, truth, options, words):
    with pytest.raises(InputError, match=words):
        evaluate_steps(steps(["ok"]), targets, truth, **options)


def test_a_paired_organ_moves_with_its_tissue_not_with_the_spine_between(phantom, phantom_model):
    kidneys = phantom.masks(grid=phantom_model.reference.grid)["kidneys"]
    model = replace(phantom_model, structures={"kidneys": kidneys})
    coefficients = np.zeros(model.n_coefficients)
    coefficients[: model.n_modes] = model.phase_coefficients[2]
    state = MotionState(model, coefficients, np.eye(model.basis.n_channels), 0.0, "ok")
    tissue_mm = state.move_points(kidneys.grid.points()[kidneys.array.ravel()]).mean(axis=0)
    assert np.linalg.norm(state.move_points([kidneys.centroid_mm]) - tissue_mm) > 1
    assert np.linalg.norm(Targets(model).move(state) - tissue_mm) < 0.1
