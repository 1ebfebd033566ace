"""Turning traces, simulated or recorded, into tokens and targets for training."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from volmotion.forecast import features
from volmotion.forecast.network import N_SLOTS, SLOT_S
from volmotion.forecast.protocol import MAX_HORIZON_S, FloatArray
from volmotion.forecast.simulator import observe, simulate_motion
from volmotion.forecast.trace import Trace

# More than the context, so that the network also learns from a full and sliding one.
N_TOKENS = N_SLOTS + 16
# Small counts are the cheapest way to see many people; a few large ones teach the pooling.
CHANNEL_COUNTS = (1, 1, 1, 1, 1, 2, 2, 3, 3, 3, 3, 4, 6, 8, 12)
# Most examples start well into a trace, where the running sums have settled as in a long treatment.
COLD_START_SHARE = 0.3
MAX_LEAD_IN_S = 50.0


@dataclass(frozen=True)
class Batch:
    """Rows of tokens. Changes and scales are in units of each row's deviation over the whole trace."""

    features: Tensor  # (rows, tokens, features)
    times_s: Tensor  # (rows, tokens)
    scales: Tensor  # (rows, tokens)
    changes: Tensor  # (rows, tokens, horizons)
    valid: Tensor  # (rows, tokens): 1 for tokens with targets, 0 for padding
    importance: Tensor  # (rows,)
    peers: Tensor  # (rows, rows)

    def mirrored(self) -> "Batch":
        """The same traces upside down."""
        mirror = torch.from_numpy(features.MIRROR)
        return replace(self, features=self.features * mirror, changes=-self.changes)

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(getattr(self, field.name).to(device) for field in fields(self)))


def make_example(rng: Generator, observed: Trace, truth: Trace, *, start_s: float = 0.0) -> Batch:
    """One trace's tokens from `start_s` on. For a recording, the truth is the observed trace itself."""
    # Live, the newest token can be any sample of its slot.
    slots = observed.times_s // SLOT_S
    edges = np.flatnonzero(np.diff(slots, prepend=-np.inf, append=np.inf))
    wanted = rng.integers(edges[:-1], edges[1:])
    wanted = wanted[min(int(np.searchsorted(observed.times_s[wanted], start_s)), len(wanted) - 1) :][
        :N_TOKENS
    ]

    n_channels = observed.values.shape[1]
    tokens = np.zeros((n_channels, N_TOKENS, features.N_FEATURES), np.float32)
    scales = np.zeros((n_channels, N_TOKENS))
    sums = features.empty_statistics(n_channels)
    features.describe(observed.times_s, observed.values, 0, wanted, sums, tokens, scales)

    valid = np.arange(N_TOKENS) < len(wanted)
    wanted = wanted[np.minimum(np.arange(N_TOKENS), len(wanted) - 1)]
    times_s = observed.times_s[wanted]
    valid &= times_s + MAX_HORIZON_S <= truth.times_s[-1]
    changes = truth.at(times_s[:, None] + features.HORIZONS_S) - observed.values[wanted, None]
    spread = observed.values.std(axis=0)
    unit = np.maximum(spread, features.TINY)
    # Large channels make most of the error in millimetres, but small ones must be forecast too.
    importance = np.sqrt(n_channels) * unit / unit.sum()
    arrays = (
        tokens,
        np.tile(times_s - times_s[0], (n_channels, 1)),
        scales / unit[:, None],
        np.where(spread > 0, changes / unit, 0).transpose(2, 0, 1),
        valid & (scales > features.TINY),
        importance,
        np.ones((n_channels, n_channels)),
    )
    return Batch(*(torch.from_numpy(np.ascontiguousarray(array, np.float32)) for array in arrays))


def join(examples: Sequence[Batch]) -> Batch:
    """Stack the rows of several traces, which stay unaware of each other."""
    names = [field.name for field in fields(Batch) if field.name != "peers"]
    rows = {name: torch.cat([getattr(example, name) for example in examples]) for name in names}
    return Batch(**rows, peers=torch.block_diag(*(example.peers for example in examples)))


def simulate_batch(rng: Generator, n_rows: int, recordings: Sequence[FloatArray] = ()) -> Batch:
    """New simulated people, with `n_rows` channels among them."""
    examples = []
    while n_rows > 0:
        n_channels = min(CHANNEL_COUNTS[rng.integers(len(CHANNEL_COUNTS))], n_rows)
        start_s = 0.0 if rng.random() < COLD_START_SHARE else rng.uniform(0, MAX_LEAD_IN_S)
        motion = simulate_motion(rng, start_s + N_TOKENS * SLOT_S + MAX_HORIZON_S, n_channels, recordings)
        examples.append(make_example(rng, observe(rng, motion), motion, start_s=start_s))
        n_rows -= n_channels
    return join(examples)
