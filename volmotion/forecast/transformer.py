"""The pretrained transformer in live use: one new token per channel and step, against remembered ones."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from volmotion.forecast import features
from volmotion.forecast.blend import Blend
from volmotion.forecast.network import N_SLOTS, SLOT_S, Memory, load_network
from volmotion.forecast.protocol import FloatArray, Forecast, OnlineForecaster
from volmotion.forecast.ridge import RidgeFilter
from volmotion.forecast.spread import Calibration
from volmotion.forecast.threads import one_thread
from volmotion.pretrained import FORECASTER_WEIGHTS

# Keeps a sample on a slot's edge in one slot, however its large timestamp was rounded.
SLOT_OFFSET_S = 1e-4


@dataclass(frozen=True)
class Context:
    """The last seconds of the trace, its running sums, and the time of each remembered token."""

    times_s: FloatArray
    values: FloatArray
    sums: features.Statistics
    slot: int
    slot_times_s: FloatArray
    # Written in place, but only in the current slot, which a replaced sample overwrites again.
    keys_values: torch.Tensor
    peers: torch.Tensor


@dataclass(frozen=True)
class TransformerState:
    """What the network remembers, and what has been learned of this patient beside it."""

    context: Context
    ridge: RidgeFilter
    blend: Blend
    calibration: Calibration


class TransformerForecaster(OnlineForecaster[TransformerState]):
    """Reads the patient from the last half minute.

    With `adapt`, it also leans towards online ridge as far as that pays, and calibrates its own intervals.
    """

    def __init__(self, *, horizon_s: float, weights: Path = FORECASTER_WEIGHTS, adapt: bool = True) -> None:
        super().__init__(horizon_s=horizon_s)
        self._adapt = adapt
        self._network = load_network(weights)
        self._shares = features.horizon_shares(horizon_s)
        # Compiles the features and starts torch and LAPACK, so that no real step pays for them.
        self._advance(self._start(2), 0.0, np.zeros(2))
        np.linalg.solve(np.eye(2), np.ones(2))

    def _start(self, n_channels: int) -> TransformerState:
        with one_thread():
            context = Context(
                times_s=np.empty(0),
                values=np.empty((0, n_channels)),
                sums=features.empty_statistics(n_channels),
                slot=0,
                slot_times_s=np.full(N_SLOTS, -np.inf),
                keys_values=self._network.empty_memory(n_channels),
                peers=torch.ones(n_channels, n_channels),
            )
        return TransformerState(
            context, RidgeFilter.start(n_channels), Blend.start(n_channels), Calibration.start(n_channels)
        )

    def _advance(
        self, state: TransformerState, time_s: float, values: FloatArray
    ) -> tuple[TransformerState, Forecast]:
        context, own = self._attend(state.context, time_s, values)
        if not self._adapt:
            return replace(state, context=context), own
        due_s = time_s + self.horizon_s
        ridge, linear = state.ridge.advance(time_s, values, due_s)
        blend, mean = state.blend.advance(time_s, values, due_s, own, linear)
        calibration = state.calibration.advance(time_s, values, due_s, mean, own.std)
        return TransformerState(context, ridge, blend, calibration), Forecast(
            mean, calibration.gain * own.std
        )

    def _attend(self, context: Context, time_s: float, values: FloatArray) -> tuple[Context, Forecast]:
        """The network's own forecast."""
        previous_s = context.times_s[-1] if len(context.times_s) else time_s
        oldest = max(int(np.searchsorted(context.times_s, previous_s - features.LAGS_S[-1])) - 1, 0)
        times_s = np.append(context.times_s[oldest:], time_s)
        history = np.concatenate([context.values[oldest:], values[None]])
        sums = features.Statistics(*(array.copy() for array in context.sums))
        token = np.empty((len(values), 1, features.N_FEATURES), np.float32)
        scales = np.empty((len(values), 1))
        now = len(times_s) - 1
        features.describe(times_s, history, now, np.array([now]), sums, token, scales)

        new_slot = (time_s + SLOT_OFFSET_S) // SLOT_S > (previous_s + SLOT_OFFSET_S) // SLOT_S
        slot = (context.slot + int(new_slot)) % N_SLOTS
        slot_times_s = context.slot_times_s.copy()
        slot_times_s[slot] = time_s
        with one_thread(), torch.inference_mode():
            change, log_std = self._network(
                torch.from_numpy(token),
                torch.from_numpy((time_s - slot_times_s).astype(np.float32)[None, None]),
                context.peers,
                Memory(context.keys_values, slot),
            )
        # A channel that has never moved stays exactly where it is.
        scale = np.where(scales[:, 0] > features.TINY, scales[:, 0], 0.0)
        mean = values + scale * (change.numpy()[:, 0] @ self._shares)
        std = scale * (np.exp(log_std.numpy()[:, 0]) @ self._shares)

        context = Context(times_s, history, sums, slot, slot_times_s, context.keys_values, context.peers)
        return context, Forecast(mean, std)
