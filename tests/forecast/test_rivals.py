import numpy as np
import pytest
import torch

from volmotion.errors import InputError
from volmotion.forecast import FORECASTERS, Trace, make_forecaster
from volmotion.forecast.finetuning import finetune


@pytest.mark.parametrize("name", [name for name in FORECASTERS if name != "none"])
def test_each_forecaster_beats_the_last_value_on_a_closed_form_breath(name, breathing, replay):
    times_s = np.arange(200) / 5
    values, later = breathing(times_s), breathing(times_s + 0.4)
    mean, _ = replay(make_forecaster(name, horizon_s=0.4), times_s, values)
    assert (mean - later)[150:].std() < 0.8 * (values - later)[150:].std()


@pytest.mark.parametrize("name", ["extrapolation", "kernel"])
def test_a_steady_drift_is_continued(name, replay):
    times_s = np.arange(150) / 5
    mean, _ = replay(make_forecaster(name, horizon_s=0.5), times_s, 0.3 * times_s)
    np.testing.assert_allclose(mean[-10:], 0.3 * (times_s[-10:] + 0.5), atol=0.01)


@pytest.mark.parametrize(("offline", "online"), [("ridge-offline", "autoregressive"), ("mlp", "mlp-online")])
def test_only_the_online_learner_takes_up_a_new_rhythm(offline, online, replay):
    times_s = np.arange(550) / 5
    values = np.where(times_s < 32, np.sin(1.4 * times_s), np.sin(2 * times_s) + np.sin(7 * times_s))
    errors = [
        (replay(make_forecaster(name, horizon_s=0.4), times_s, values)[0][:-2] - values[2:])[-50:].std()
        for name in (offline, online)
    ]
    assert errors[1] < 0.7 * errors[0]


def test_fine_tuning_learns_a_rhythm_that_no_one_breathes():
    times_s = np.arange(500) / 5
    sawtooth = Trace(times_s, (times_s % 3.0 + (times_s % 6.0 > 3))[:, None])
    tuning = finetune([sawtooth], n_steps=20)
    assert tuning.best_step > 0
    assert tuning.error_share < 0.95


def test_bad_fine_tuning_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    long, short = (Trace(np.arange(n) / 5, np.sin(np.arange(n))[:, None]) for n in (300, 100))
    for traces, options, message in [
        ([short], {}, "at least 40 s"),
        ([long], {"n_steps": 0}, "at least 1 step"),
        ([long], {"device": "cuda"}, "no device 'cuda'"),
    ]:
        with pytest.raises(InputError, match=message):
            finetune(traces, **options)
