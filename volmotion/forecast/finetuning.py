"""Fit the transformer to a user's own traces, without making it worse."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch

from volmotion.errors import InputError
from volmotion.forecast.batches import N_TOKENS, Batch, join, make_example, simulate_batch
from volmotion.forecast.network import SLOT_S, Network, load_network
from volmotion.forecast.trace import Trace
from volmotion.forecast.training import forecast_loss, train
from volmotion.pretrained import FORECASTER_WEIGHTS

N_STEPS, N_CHECKS = 200, 10
RATE = 2e-4
# Simulated rows keep what the network knows of breathing that the user's traces do not show.
N_OWN_ROWS, N_SIMULATED_ROWS = 12, 6
CHECKED_SHARE = 0.25
SHORTEST_S = 40.0
MAX_CHECKED_TRACES = 64
# Each example is a little faster or slower than it was recorded.
PACE_SPREAD = 0.08
# The running sums forget what came before this.
LEAD_IN_S = 120.0


@dataclass(frozen=True)
class Tuning:
    """`error_share` is the error on the traces' last quarter, which chose the step, beside that at step 0."""

    network: Network
    best_step: int
    error_share: float


def finetune(
    traces: Sequence[Trace],
    *,
    n_steps: int = N_STEPS,
    device: str = "cpu",
    seed: int = 0,
    watch: Callable[[Iterable[float]], Iterable[float]] = iter,
) -> Tuning:
    """Learn from the first three quarters of each trace, and keep the step that does best on the rest."""
    if n_steps < 1:
        raise InputError(f"Fine-tuning needs at least 1 step, not {n_steps}.")
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise InputError(
            f"There is no device {device!r} here. Choose cpu, or cuda with a CUDA build of torch."
        )
    for trace in traces:
        require_long_enough(trace)
    cuts_s = [trace.times_s[-1] - CHECKED_SHARE * trace.duration_s for trace in traces]
    taught = [trace.between(-np.inf, cut_s) for trace, cut_s in zip(traces, cuts_s, strict=True)]
    rng = np.random.default_rng(seed)
    some = rng.permutation(len(traces))[:MAX_CHECKED_TRACES]
    checked = join([_example(rng, traces[n], cuts_s[n], 1.0) for n in some]).to(torch.device(device))

    def batch_at(step: int) -> Batch:
        examples = [simulate_batch(rng, N_SIMULATED_ROWS)]
        while sum(len(example.scales) for example in examples) < N_SIMULATED_ROWS + N_OWN_ROWS:
            trace = taught[rng.integers(len(taught))]
            start_s = trace.times_s[0] + rng.uniform(0, max(trace.duration_s - N_TOKENS * SLOT_S, 0))
            examples.append(_example(rng, trace, start_s, float(np.exp(rng.normal(0, PACE_SPREAD)))))
        return join(examples)

    def checked_loss() -> float:
        with torch.no_grad():
            return forecast_loss(network, checked).item()

    network = load_network(FORECASTER_WEIGHTS).to(device)
    best, first_loss = Tuning(deepcopy(network), 0, 1.0), checked_loss()
    losses = train(network, [torch.optim.AdamW(network.parameters(), RATE)], batch_at, n_steps=n_steps)
    for step, _ in enumerate(watch(losses), 1):
        if step % max(n_steps // N_CHECKS, 1) == 0:
            # The loss is the logarithm of the error.
            share = float(np.exp(checked_loss() - first_loss))
            best = Tuning(deepcopy(network), step, share) if share < best.error_share else best
    return best


def require_long_enough(trace: Trace) -> None:
    if trace.duration_s < SHORTEST_S or not np.ptp(trace.values, axis=0).any():
        raise InputError(f"Fine-tuning needs at least {SHORTEST_S:g} s of breathing in each trace.")


def _example(rng: np.random.Generator, trace: Trace, start_s: float, pace: float) -> Batch:
    part = trace.between(start_s - LEAD_IN_S, start_s + 2 * N_TOKENS * SLOT_S)
    paced = Trace((part.times_s - part.times_s[0]) * pace, part.values)
    return make_example(rng, paced, paced, start_s=(start_s - part.times_s[0]) * pace)
