"""The windowing and the online loop that the learning rivals share.

A window is one channel's last seconds, newest first, read at fixed lags so that any rate looks alike, less
the channel's level and over its deviation. One learner serves all channels.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from volmotion.forecast.protocol import FloatArray, Forecast, OnlineForecaster
from volmotion.forecast.spread import RecentError
from volmotion.forecast.trace import Trace
from volmotion.forecast.waiting import GAP_S, TIME_TOLERANCE_S

LAG_S, N_LAGS = 0.2, 30
LAGS_S = LAG_S * np.arange(N_LAGS)
LEVEL_S = 20.0
FEWEST_EXAMPLES = 20
# In deviations. No breath moves this far, but a filter fitted to a breath-hold can.
MAX_CHANGE = 5.0


@dataclass(frozen=True)
class Examples:
    """Windows, (n, N_LAGS), the changes that followed, and weights that make errors count in true units."""

    windows: FloatArray
    changes: FloatArray
    weights: FloatArray

    def at_most(self, n: int, rng: np.random.Generator) -> "Examples":
        """A draw in which large channels are as frequent as their weight."""
        if len(self.weights) <= n:
            return self
        size = np.sqrt(self.weights)
        rows = rng.choice(len(size), n, replace=False, p=size / size.sum())
        return Examples(self.windows[rows], self.changes[rows], size[rows] / size[rows].mean())


def standardised(trace: Trace, until_s: float) -> tuple[Trace, FloatArray]:
    """The trace in units of its deviation over the seconds up to a time, and that unit."""
    recent = trace.values[(trace.times_s > until_s - LEVEL_S - TIME_TOLERANCE_S) & (trace.times_s <= until_s)]
    scale = np.where(np.ptp(recent, axis=0) > 0, recent.std(axis=0), 0)
    return Trace(trace.times_s, (trace.values - recent.mean(axis=0)) / np.where(scale > 0, scale, 1)), scale


def windows_at(trace: Trace, times_s: FloatArray) -> FloatArray:
    """(times, channels, N_LAGS). Before the first sample, the trace holds its first value."""
    return trace.at(times_s[:, None] - LAGS_S).swapaxes(1, 2)


@dataclass(frozen=True)
class WindowState:
    history: Trace
    model: Any
    fitted_s: float
    error: RecentError


class WindowForecaster(OnlineForecaster[WindowState]):
    """Refits every `refit_s` on the last `memory_s`, until `frozen_from_s`. With no model it repeats."""

    refit_s, memory_s, frozen_from_s = 1.0, 60.0, np.inf
    initial_model: Any = None

    @property
    def lead_s(self) -> float:
        """How far after a window its example's change is taken."""
        return self.horizon_s

    def _fit(self, model: Any, examples: Examples, rng: np.random.Generator) -> Any:
        """A new model. The old one must stay as it is."""
        return model

    @abstractmethod
    def _predict(self, model: Any, windows: FloatArray) -> FloatArray:
        """The change of each of (channels, N_LAGS) windows over the horizon."""

    def _split(self, history: Trace) -> tuple[Trace, FloatArray | float]:
        """What to learn from, and the change over the horizon of whatever was taken out of it."""
        return history, 0.0

    def _start(self, n_channels: int) -> WindowState:
        history = Trace(np.empty(0), np.empty((0, n_channels)))
        return WindowState(history, self.initial_model, 0.0, RecentError.start(n_channels))

    def _advance(self, state: WindowState, time_s: float, values: FloatArray) -> tuple[WindowState, Forecast]:
        kept = state.history.times_s > time_s - self.memory_s - LAGS_S[-1] - self.lead_s
        history = Trace(
            np.append(state.history.times_s[kept], time_s), np.vstack([state.history.values[kept], values])
        )
        model, fitted_s, mean = state.model, state.fitted_s, values
        if kept.any():
            rest, drift = self._split(history)
            unit, scale = standardised(rest, time_s)
            if fitted_s + self.refit_s - TIME_TOLERANCE_S <= time_s < self.frozen_from_s:
                examples, fitted_s = self._examples(unit, scale), time_s
                if len(examples.changes) >= FEWEST_EXAMPLES:
                    model = self._fit(model, examples, np.random.default_rng(len(history.times_s)))
            if model is not None:
                change = self._predict(model, windows_at(unit, np.array([time_s]))[0])
                mean = values + scale * change.clip(-MAX_CHANGE, MAX_CHANGE) + (scale > 0) * drift
        error = state.error.advance(time_s, values, time_s + self.horizon_s, mean)
        return WindowState(history, model, fitted_s, error), Forecast(mean, error.std)

    def _examples(self, unit: Trace, scale: FloatArray) -> Examples:
        """Every window whose target has arrived, with no gap in either."""
        times_s = unit.times_s
        gaps_s = times_s[np.diff(times_s, prepend=-np.inf) > GAP_S]
        run = gaps_s.searchsorted(times_s, side="right") - 1
        run_ends_s = times_s[np.diff(times_s, append=np.inf) > GAP_S][run]
        whole = times_s - gaps_s[run] >= LAGS_S[-1] / 2 - TIME_TOLERANCE_S
        at_s = times_s[whole & (times_s + self.lead_s <= run_ends_s + TIME_TOLERANCE_S)]
        moving = scale > 0
        windows = windows_at(unit, at_s)[:, moving]
        changes = unit.at(at_s + self.lead_s)[:, moving] - windows[..., 0]
        weights = np.tile((scale[moving] / (scale.max() or 1)) ** 2, len(at_s))
        return Examples(windows.reshape(-1, N_LAGS), changes.ravel(), weights)
