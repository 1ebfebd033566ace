from itertools import islice

import numpy as np
import pytest
import torch

from volmotion.forecast import features
from volmotion.forecast.batches import N_TOKENS, join, make_example, simulate_batch
from volmotion.forecast.network import SLOT_S, Network, Size, load_network
from volmotion.forecast.trace import Trace
from volmotion.forecast.training import load_checkpoint, predict, save_checkpoint, train
from volmotion.forecast.transformer import TransformerForecaster
from volmotion.pretrained import FORECASTER_WEIGHTS


@pytest.fixture(autouse=True)
def one_thread():
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(n_threads)


def example_of(times_s, values, start_s=0.0):
    trace = Trace(times_s, values)
    return make_example(np.random.default_rng(0), trace, trace, start_s=start_s)


def small_learner():
    torch.manual_seed(0)
    network = Network(Size(width=16, n_layers=1, n_heads=2))
    return network, [torch.optim.AdamW(network.parameters(), 0.01)]


def test_live_steps_equal_the_pass_used_in_training(breathing, replay):
    # One sample per slot, with a gap, and more of them than the context holds.
    times_s = np.delete(np.arange(N_TOKENS + 12), np.s_[30:42]) * SLOT_S * 1.01
    values = breathing(times_s)
    live, _ = replay(TransformerForecaster(horizon_s=0.5, adapt=False), times_s, values)

    example, stranger = example_of(times_s, values), example_of(times_s, breathing(1.3 * times_s))
    with torch.no_grad():
        change, _ = predict(load_network(FORECASTER_WEIGHTS), join([example, stranger]))
    change = change[:3, :, 4] * example.scales
    np.testing.assert_allclose(live, values + change.numpy().T * values.std(axis=0), atol=1e-3)


def test_training_tokens_do_not_see_their_targets(breathing):
    times_s = np.arange(200) / 5
    values = breathing(times_s)
    one, other = example_of(times_s, values), example_of(times_s, values + (times_s >= 20)[:, None])
    assert torch.equal(one.features[:, :50], other.features[:, :50])
    assert not torch.equal(one.changes[:, :50], other.changes[:, :50])


def test_a_mirrored_batch_is_the_batch_of_the_mirrored_trace(breathing):
    times_s = np.arange(200) / 5
    mirrored, direct = (
        example_of(times_s, breathing(times_s)).mirrored(),
        example_of(times_s, -breathing(times_s)),
    )
    torch.testing.assert_close(mirrored.features, direct.features)
    torch.testing.assert_close(mirrored.changes, direct.changes)


def test_the_linear_filter_among_the_features_continues_a_sine():
    times_s = np.arange(800) / 10
    example = example_of(times_s, np.sin(1.5 * times_s)[:, None], start_s=35)
    forecast = example.features[..., : features.N_HORIZONS] * example.scales[..., None]
    torch.testing.assert_close(forecast, example.changes, atol=0.03, rtol=0)


def test_simulated_batches_are_finite_and_follow_their_seed():
    recordings = [np.sin(np.arange(5000) / 12)]
    one, same, other = (simulate_batch(np.random.default_rng(seed), 120, recordings) for seed in (0, 0, 1))
    assert all(tensor.isfinite().all() for tensor in vars(one).values())
    assert torch.equal(one.features, same.features)
    assert not torch.equal(one.features, other.features)


def test_training_on_a_short_recording_lowers_the_loss(breathing):
    times_s = np.arange(100) / 5
    batch = example_of(times_s, breathing(times_s))
    losses = list(train(*small_learner(), lambda step: batch, n_steps=30))
    assert losses[-1] < losses[0] - 0.3


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    def batch_at(step):
        return simulate_batch(np.random.default_rng(step), 3)

    unbroken = list(train(*small_learner(), batch_at, n_steps=6))
    stopped, resumed = small_learner(), small_learner()
    list(islice(train(*stopped, batch_at, n_steps=6), 3))
    save_checkpoint(tmp_path / "checkpoint", *stopped, n_done=3)
    n_done = load_checkpoint(tmp_path / "checkpoint", *resumed)
    assert list(train(*resumed, batch_at, n_steps=6, first_step=n_done)) == unbroken[3:]
