from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from volmotion.errors import InputError
from volmotion.evaluation.breathing import describe_breathing
from volmotion.evaluation.forecasts import ForecastScore, replay, score_replay, scored_samples
from volmotion.evaluation.league import Result, standings
from volmotion.forecast import Trace, make_forecaster

TIMES_S = np.arange(2201) / 20
SINE = Trace(TIMES_S, np.outer(np.sin(np.pi * TIMES_S / 2), [3, 4]))


def test_the_last_value_of_a_sine_scores_as_the_closed_form():
    score = score_replay(replay(make_forecaster("none", horizon_s=0.5), SINE), SINE, 0.5)
    peak = 10 * np.sin(np.pi / 8)
    expected = 2 * peak / np.pi, peak / np.sqrt(2), peak / 5, peak, 5 / 20
    assert (score.mae, score.rmse, score.nrmse, score.max, score.jitter) == pytest.approx(expected, rel=0.01)


def test_a_forecaster_cannot_reach_later_samples_or_answer_nonsense():
    def step(time_s, values):
        assert values.base is None
        return SimpleNamespace(mean=values, std=values[:1] if time_s > 1 else values)

    with pytest.raises(InputError, match=r"at 1\.05 s lacks"):
        replay(SimpleNamespace(step=step), SINE)


def test_targets_in_a_gap_are_not_scored_and_a_short_trace_is_refused():
    kept = (TIMES_S <= 50) | (TIMES_S >= 60)
    gappy = Trace(TIMES_S[kept], SINE.values[kept])
    scored_s = gappy.times_s[scored_samples(gappy, 0.5)]
    assert (scored_s[0], scored_s[scored_s < 55].max(), scored_s[-1]) == (30, 49.5, 109.5)
    with pytest.raises(InputError, match="nothing to score"):
        scored_samples(SINE.between(0, 20), 0.5)


def test_lowering_the_rate_takes_no_later_sample_and_cannot_raise_it():
    clock = Trace(TIMES_S, TIMES_S[:, None]).lowered(3)
    assert (np.abs(clock.times_s - clock.values[:, 0] - 0.025) < 0.0251).all()
    with pytest.raises(InputError, match="cannot be lowered"):
        SINE.lowered(30)


def test_a_drifting_sine_is_described_by_its_closed_form():
    found = describe_breathing(replace(SINE, values=SINE.values + np.outer(TIMES_S / 60, [0.6, 0.8])))
    figures = found.amplitude, found.period_s, found.speed_per_s, found.drift_per_min
    assert figures == pytest.approx((10, 4, 5, 1), rel=0.03)
    assert found.regularity == "regular"


def test_uneven_breaths_are_irregular_and_a_flat_trace_is_refused():
    wild = (1.6 + np.sin(TIMES_S / 2.3)) * np.sin(1.5 * TIMES_S + 2 * np.sin(TIMES_S / 3))
    assert describe_breathing(Trace(TIMES_S, wild[:, None])).regularity == "irregular"
    with pytest.raises(InputError, match="fewer than two whole breaths"):
        describe_breathing(Trace(TIMES_S, np.ones((len(TIMES_S), 1))))
    with pytest.raises(InputError, match="unit of its time"):
        describe_breathing(Trace(TIMES_S * 1e6, SINE.values))


def test_people_count_once_and_the_interval_is_that_of_their_mean():
    errors = np.random.default_rng(0).normal(5, 1, 100)
    people = [*range(100), *[int(errors.argmax())] * 300]
    (row,) = standings([Result("a", 0.5, 0, n, (), ForecastScore(*[errors[n]] * 7)) for n in people])
    assert row.mean.rmse == pytest.approx(errors.mean())
    assert row.high.rmse - row.low.rmse == pytest.approx(2 * 1.96 * errors.std() / 10, rel=0.1)
