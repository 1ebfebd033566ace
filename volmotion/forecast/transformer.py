"""The pretrained transformer in live use: one new token per channel and step, against remembered ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from volmotion.forecast import features
from volmotion.forecast.network import N_SLOTS, SLOT_S, Memory, load_network
from volmotion.forecast.protocol import FloatArray, Forecast, OnlineForecaster
from volmotion.forecast.spread import Calibration
from volmotion.pretrained import FORECASTER_WEIGHTS

# The network also sees the trace upside down. The average is better, and blind to a mode's arbitrary sign.
MIRROR = np.where(np.arange(features.N_FEATURES) < features.N_SIGNED, -1, 1).astype(np.float32)
# Keeps a sample on a slot's edge in one slot, however its large timestamp was rounded.
SLOT_OFFSET_S = 1e-4


@dataclass(frozen=True)
class TransformerState:
    """The last seconds of the trace, its running sums, and the time of each remembered token."""

    times_s: FloatArray
    values: FloatArray
    sums: features.Statistics
    slot: int
    slot_times_s: FloatArray
    calibration: Calibration
    # Written in place, but only in the current slot, which a replaced sample overwrites again.
    keys_values: torch.Tensor
    peers: torch.Tensor


@contextmanager
def _one_thread() -> Iterator[None]:
    """The work is too small to share, and idle torch threads would spin against numba's."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)


class TransformerForecaster(OnlineForecaster[TransformerState]):
    """Reads the patient from the last half minute, and calibrates its intervals on its own errors."""

    def __init__(self, *, horizon_s: float, weights: Path = FORECASTER_WEIGHTS) -> None:
        super().__init__(horizon_s=horizon_s)
        self._network = load_network(weights)
        # The share of each trained horizon in the one asked for. At zero, nothing changes.
        knots_s = np.append(0.0, features.HORIZONS_S)
        self._shares = np.array([np.interp(horizon_s, knots_s, unit) for unit in np.eye(len(knots_s))[1:]])
        # Compiles the features and starts torch, so that the first real step pays for neither.
        self._advance(self._start(2), 0.0, np.zeros(2))

    def _start(self, n_channels: int) -> TransformerState:
        with _one_thread():
            return TransformerState(
                times_s=np.empty(0),
                values=np.empty((0, n_channels)),
                sums=features.empty_statistics(n_channels),
                slot=0,
                slot_times_s=np.full(N_SLOTS, -np.inf),
                calibration=Calibration.start(n_channels),
                keys_values=self._network.empty_memory(2 * n_channels),
                peers=torch.block_diag(*torch.ones(2, n_channels, n_channels)),
            )

    def _advance(
        self, state: TransformerState, time_s: float, values: FloatArray
    ) -> tuple[TransformerState, Forecast]:
        previous_s = state.times_s[-1] if len(state.times_s) else time_s
        oldest = max(int(np.searchsorted(state.times_s, previous_s - features.LAGS_S[-1])) - 1, 0)
        times_s = np.append(state.times_s[oldest:], time_s)
        history = np.vstack([state.values[oldest:], values])
        sums = features.Statistics(*(array.copy() for array in state.sums))
        token = np.empty((len(values), 1, features.N_FEATURES), np.float32)
        scales = np.empty((len(values), 1))
        now = len(times_s) - 1
        features.describe(times_s, history, now, np.array([now]), sums, token, scales)

        new_slot = (time_s + SLOT_OFFSET_S) // SLOT_S > (previous_s + SLOT_OFFSET_S) // SLOT_S
        slot = (state.slot + int(new_slot)) % N_SLOTS
        slot_times_s = state.slot_times_s.copy()
        slot_times_s[slot] = time_s
        with _one_thread(), torch.inference_mode():
            change, log_std = self._network(
                torch.from_numpy(np.concatenate([token, token * MIRROR])),
                torch.from_numpy((time_s - slot_times_s).astype(np.float32)[None, None]),
                state.peers,
                Memory(state.keys_values, slot),
            )
        upright, mirrored = (change.numpy() @ self._shares).reshape(2, -1)
        # A channel that has never moved stays exactly where it is.
        scale = np.where(scales[:, 0] > features.TINY, scales[:, 0], 0.0)
        mean = values + scale * (upright - mirrored) / 2
        std = scale * (np.exp(log_std.numpy()) @ self._shares).reshape(2, -1).mean(axis=0)

        calibration = state.calibration.advance(time_s, values, time_s + self.horizon_s, mean, std)
        state = TransformerState(
            times_s, history, sums, slot, slot_times_s, calibration, state.keys_values, state.peers
        )
        return state, Forecast(mean, calibration.gain * std)
