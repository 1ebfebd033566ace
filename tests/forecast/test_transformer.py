"""The shipped weights, on closed-form breathing that they were not trained on."""

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from volmotion.errors import InputError
from volmotion.forecast import Forecast, make_forecaster
from volmotion.forecast.blend import Blend
from volmotion.forecast.spread import Calibration
from volmotion.forecast.transformer import TransformerForecaster
from volmotion.pretrained import FORECASTER_WEIGHTS


@pytest.fixture
def rmse(breathing, replay):
    def of(name, times_s, horizon_s, from_s):
        noise = np.random.default_rng(0).normal(0, 0.1, (len(times_s), 3))
        mean, _ = replay(make_forecaster(name, horizon_s=horizon_s), times_s, breathing(times_s) + noise)
        return np.sqrt(((mean - breathing(times_s + horizon_s))[times_s >= from_s] ** 2).mean())

    return of


def test_it_beats_ridge(rmse):
    times_s = np.arange(0, 60, 0.2)
    assert rmse("transformer", times_s, 0.5, 30) < 0.8 * rmse("ridge", times_s, 0.5, 30)


def test_it_helps_from_the_second_breath(rmse):
    times_s = np.arange(0, 10, 0.2)
    assert rmse("transformer", times_s, 0.4, 4) < 0.6 * rmse("none", times_s, 0.4, 4)


@pytest.mark.parametrize(("rate_hz", "horizon_s"), [(2, 0.75), (30, 0.25), (6, 1.5)])
def test_it_halves_the_lag_error_at_any_uneven_rate_and_horizon(rmse, rate_hz, horizon_s):
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.6, 1.4, max(14 * rate_hz, 200)) / rate_hz)
    from_s = times_s[-1] / 2
    assert rmse("transformer", times_s, horizon_s, from_s) < 0.5 * rmse("none", times_s, horizon_s, from_s)


def test_it_holds_still_in_a_breath_hold_and_picks_up_afterwards(breathing, replay):
    times_s = np.arange(0, 55, 0.2)
    values = breathing(times_s - np.clip(times_s - 20.5, 0, 20))[:, 0]
    mean, _ = replay(make_forecaster("transformer", horizon_s=0.4), times_s, values)
    error, lag = mean[:-2] - values[2:], values[:-2] - values[2:]
    assert np.abs(error[125:200]).max() < 0.1 * np.ptp(values)
    assert error[225:].std() < 0.5 * lag[225:].std()


def test_the_order_of_the_channels_does_not_matter(breathing, replay):
    times_s = np.arange(40) / 5
    one, other = (
        replay(make_forecaster("transformer", horizon_s=0.5), times_s, values)[0]
        for values in (breathing(times_s), breathing(times_s)[:, ::-1])
    )
    np.testing.assert_allclose(one, other[:, ::-1], atol=1e-4)


def test_the_sign_of_a_mode_hardly_matters(breathing, replay):
    times_s = np.arange(120) / 5
    one, other = (
        replay(make_forecaster("transformer", horizon_s=0.4), times_s, sign * breathing(times_s))[0]
        for sign in (1, -1)
    )
    assert (one + other)[50:].std() < 0.1 * one.std()


def test_calibration_widens_intervals_that_are_half_as_wide_as_they_should_be():
    calibration, rng = Calibration.start(40), np.random.default_rng(0)
    for step in range(500):
        truth = rng.normal(0, 2, 40)
        calibration = calibration.advance(step / 2, truth, step / 2 + 0.5, np.zeros(40), np.ones(40))
    assert calibration.gain.mean() == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(("second_error", "share"), [(0.0, 1.0), (-1.0, 0.5), (2.0, 0.0)])
def test_the_blend_finds_the_share_that_cancels_the_error(second_error, share):
    blend, truth = Blend.start(1), np.zeros(1)
    for step in range(400):
        first = Forecast(truth + 1, np.ones(1))
        blend, mean = blend.advance(step / 2, truth, step / 2 + 0.5, first, truth + second_error)
    assert mean[0] == pytest.approx(1 + share * (second_error - 1), abs=0.05)


def test_torch_keeps_its_threads_and_its_random_state():
    n_threads, random_state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(2)
    try:
        make_forecaster("transformer", horizon_s=0.5).step(0, 1)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(n_threads)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_the_weights_stay_under_5_mb():
    assert FORECASTER_WEIGHTS.stat().st_size < 5e6


@pytest.mark.parametrize("name", ["missing", "truncated", "foreign"])
def test_unusable_weights_are_named(tmp_path, name):
    (tmp_path / "truncated").write_bytes(FORECASTER_WEIGHTS.read_bytes()[:9000])
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign")
    with pytest.raises(InputError, match=f"{name} is missing, damaged"):
        TransformerForecaster(horizon_s=0.5, weights=tmp_path / name)
