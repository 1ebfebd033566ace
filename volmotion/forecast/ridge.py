"""Online ridge regression, the linear forecaster that every other is held against."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from volmotion.forecast.protocol import FloatArray, Forecast, OnlineForecaster
from volmotion.forecast.spread import RecentError
from volmotion.forecast.waiting import Waiting

# About one breath at the usual cine rates.
N_LAGS = 16
# As a share of the normal matrix's mean diagonal, so that units do not matter.
PENALTY = 1e-3
# With fewer targets than unknowns the filter is wild, so the last value is repeated until then.
MIN_TARGETS = N_LAGS


@dataclass(frozen=True)
class RidgeFilter:
    """The latest samples, newest first, and the normal equations of all targets so far."""

    recent: FloatArray
    normal: FloatArray
    moment: FloatArray
    n_targets: int
    waiting: Waiting

    @classmethod
    def start(cls, n_channels: int) -> Self:
        waiting = Waiting(0.0, np.zeros(n_channels))
        return cls(np.empty((0, n_channels)), np.zeros((N_LAGS, N_LAGS)), np.zeros(N_LAGS), 0, waiting)

    def advance(self, time_s: float, values: FloatArray, due_s: float) -> tuple["RidgeFilter", FloatArray]:
        """Refit on the targets that have arrived, and forecast the values at `due_s`."""
        waiting, arrivals = self.waiting.receive(time_s, values)
        normal, moment = self.normal, self.moment
        for arrival in arrivals:
            last = arrival.note[0]
            lags = arrival.note[1:] - last
            normal = normal + lags @ lags.T
            moment = moment + lags @ (arrival.truth - last)
        n_targets = self.n_targets + len(arrivals)

        recent = np.concatenate([values[None], self.recent[:N_LAGS]])
        if len(recent) > N_LAGS:
            waiting = waiting.add(due_s, recent)
        mean = values
        penalty = PENALTY * normal.trace() / N_LAGS
        if n_targets >= MIN_TARGETS and penalty > 0:
            weights = np.linalg.solve(normal + penalty * np.eye(N_LAGS), moment)
            mean = values + weights @ (recent[1:] - values)
        return RidgeFilter(recent, normal, moment, n_targets, waiting), mean


RidgeState = tuple[RidgeFilter, RecentError]


class RidgeForecaster(OnlineForecaster[RidgeState]):
    """One filter for all channels, from 16 lags relative to the last value, refitted at every sample."""

    def _start(self, n_channels: int) -> RidgeState:
        return RidgeFilter.start(n_channels), RecentError.start(n_channels)

    def _advance(self, state: RidgeState, time_s: float, values: FloatArray) -> tuple[RidgeState, Forecast]:
        ridge, error = state
        due_s = time_s + self.horizon_s
        ridge, mean = ridge.advance(time_s, values, due_s)
        error = error.advance(time_s, values, due_s, mean)
        return (ridge, error), Forecast(mean, error.std)
