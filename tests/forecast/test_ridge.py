import numpy as np
import pytest

from volmotion.forecast import make_forecaster
from volmotion.forecast.waiting import Waiting


@pytest.mark.parametrize("horizon_s", [0.6, 0.5])
def test_ridge_equals_a_batch_fit_on_the_targets_that_have_arrived(breathing, replay, horizon_s):
    times_s = np.arange(120) / 5
    values = breathing(times_s) + np.random.default_rng(0).normal(0, 0.1, (120, 3))
    mean, _ = replay(make_forecaster("ridge", horizon_s=horizon_s), times_s, values)

    def lags(now):
        return (values[now - 16 : now] - values[now]).T

    for now in (40, 119):
        known = range(16, now - 2)
        design = np.vstack([lags(past) for past in known])
        targets = [
            np.interp(times_s[past] + horizon_s, times_s, channel) - channel[past]
            for past in known
            for channel in values.T
        ]
        damping = np.sqrt(0.001 * (design**2).sum(axis=0).mean()) * np.eye(16)
        weights = np.linalg.lstsq(np.vstack([design, damping]), np.append(targets, np.zeros(16)))[0]
        np.testing.assert_allclose(mean[now], values[now] + lags(now) @ weights, atol=1e-8)


def test_no_prediction_repeats_a_ramp_and_knows_how_far_behind_it_is(replay):
    times_s = np.arange(20) / 5
    mean, std = replay(make_forecaster("none", horizon_s=0.5), times_s, 3 * times_s)
    np.testing.assert_array_equal(mean, 3 * times_s)
    np.testing.assert_allclose(std[3:], 1.5)


def test_a_target_inside_a_gap_teaches_nothing():
    waiting, arrivals = Waiting(0.0, np.zeros(1)).add(0.5, np.zeros(1)).receive(3.0, np.ones(1))
    assert not arrivals
    assert not waiting.notes
