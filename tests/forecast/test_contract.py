"""What every forecaster must do."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from volmotion.errors import InputError
from volmotion.forecast import FORECASTERS, Forecast, make_forecaster

HORIZON_S = 0.4


@pytest.fixture(params=FORECASTERS)
def make(request):
    return lambda horizon_s=HORIZON_S: make_forecaster(request.param, horizon_s=horizon_s)


class Leaky:
    """Reads the next sample out of the array that its own sample is a view of."""

    def __init__(self):
        self.n_seen = 0

    def step(self, time_s, values):
        self.n_seen += 1
        return Forecast(values.base[min(self.n_seen, len(values.base) - 1)].copy(), np.ones(values.shape))


def is_causal(make, breathing, replay):
    times_s = np.arange(60) / 5
    values = breathing(times_s)
    changed = values.copy()
    changed[50:] += 5
    one, other = np.array(replay(make(), times_s, values)), np.array(replay(make(), times_s, changed))
    return np.array_equal(one[:, :50], other[:, :50])


def test_forecast_ignores_samples_that_have_not_arrived(make, breathing, replay):
    assert is_causal(make, breathing, replay)


def test_a_leaky_forecaster_fails_the_causality_test(breathing, replay):
    assert not is_causal(Leaky, breathing, replay)


@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (50,)])
def test_forecast_is_finite_and_shaped_like_the_sample_from_the_first_on(make, shape):
    forecaster, rng = make(), np.random.default_rng(0)
    for step in range(4):
        forecast = forecaster.step(step / 5, rng.normal(size=shape).tolist())
        for array in (forecast.mean, forecast.std):
            assert array.shape == shape
            assert array.dtype == np.float64
            assert np.isfinite(array).all()
        assert (forecast.std > 0).all()


def test_a_sample_at_the_same_time_replaces_the_last(make, breathing, replay):
    times_s = np.arange(50) / 5
    values = breathing(times_s)
    twice = np.repeat(values, 2, axis=0)
    twice[::2] += 30
    replaced = np.array(replay(make(), np.repeat(times_s, 2), twice))[:, 1::2]
    np.testing.assert_array_equal(replaced, replay(make(), times_s, values))


def test_clock_origin_units_and_offset_do_not_matter(make, breathing, replay):
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.15, 0.25, 70))
    values = breathing(times_s)
    mean, std = replay(make(), times_s, values)
    other_mean, other_std = replay(make(), times_s + 1.8e9, 400 + values / 1000)
    np.testing.assert_allclose((other_mean - 400) * 1000, mean, atol=0.01)
    np.testing.assert_allclose(other_std * 1000, std, atol=0.01)


def test_reusing_the_arrays_does_not_change_later_forecasts(make, breathing, replay):
    times_s = np.arange(45) / 5
    values = breathing(times_s)
    expected, _ = replay(make(), times_s, values)
    forecaster, buffer = make(), np.empty(3)
    for time_s, sample, mean in zip(times_s, values, expected, strict=True):
        buffer[:] = sample
        forecast = forecaster.step(time_s, buffer)
        np.testing.assert_array_equal(forecast.mean, mean)
        forecast.mean[:] = forecast.std[:] = np.nan


def test_constant_channels_stay_where_they_are(make, breathing, replay):
    times_s = np.arange(50) / 5
    for moving in (0, 1):
        mean, std = replay(make(), times_s, breathing(times_s) * [moving, 0, 0] + [0, 0, 7])
        assert (mean[:, 1:] == [0, 7]).all()
        assert std[:, 1:].max() < 1e-9


def test_no_horizon_gives_the_sample_back(make, breathing, replay):
    times_s = np.arange(10) / 5
    np.testing.assert_array_equal(replay(make(0), times_s, breathing(times_s))[0], breathing(times_s))


def test_forecasts_stay_near_the_breath_through_gaps(make, breathing, replay):
    times_s = np.concatenate([np.arange(0, 15, 0.2), np.arange(19, 23, 0.2), np.arange(1e5, 1e5 + 4, 0.2)])
    mean, std = replay(make(), times_s, breathing(times_s))
    assert np.abs(mean - breathing(times_s + HORIZON_S)).max() < 15
    assert std.max() < 15


def test_intervals_hold_the_truth_about_95_times_in_100(make, breathing, replay):
    times_s = np.arange(400) / 5
    values = breathing(times_s) + np.random.default_rng(0).normal(0, 0.2, (400, 3))
    mean, std = replay(make(), times_s, values)
    assert 0.92 <= (np.abs(mean[:-2] - values[2:]) < 1.96 * std[:-2])[100:].mean() <= 0.985


def test_memory_stays_flat(make, breathing):
    forecaster, used = make(), []
    tracemalloc.start()
    try:
        for step in range(191):
            forecaster.step(step / 2, np.tile(breathing(step / 2), 2))
            if step in (142, 190):
                gc.collect()
                arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
                used.append(
                    sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
                )
    finally:
        tracemalloc.stop()
    assert used[1] - used[0] < 1000


@pytest.mark.parametrize(
    ("time_s", "values", "message"),
    [
        (0.9, [1, 2], "backwards"),
        (np.nan, [1, 2], "finite time"),
        (2, [1, np.nan], "NaN"),
        (2, [1, np.inf], "unbounded"),
        (2, [1, 2, 3], "shape"),
        (2, [], "empty"),
        (2, ["up", "down"], "not numeric"),
    ],
)
def test_a_bad_sample_is_refused_and_leaves_no_trace(make, time_s, values, message):
    forecaster, untouched = make(), make()
    forecaster.step(1, [0, 1])
    untouched.step(1, [0, 1])
    with pytest.raises(InputError, match=message):
        forecaster.step(time_s, values)
    np.testing.assert_array_equal(forecaster.step(1.2, [1, 3]).mean, untouched.step(1.2, [1, 3]).mean)


@pytest.mark.parametrize("horizon_s", [-0.1, 1.6, np.nan])
def test_a_horizon_out_of_range_is_refused(make, horizon_s):
    with pytest.raises(InputError, match="horizon"):
        make(horizon_s)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="transformer, ridge, none"):
        make_forecaster("oracle", horizon_s=0.5)


def test_ridge_does_not_wait_for_torch():
    code = (
        "import sys; from volmotion.forecast import make_forecaster;"
        "make_forecaster('ridge', horizon_s=0.5); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
