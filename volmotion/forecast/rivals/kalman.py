"""A bank of Kalman filters, each an oscillator about a wandering level, of which the best answers."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from volmotion.forecast.protocol import FloatArray, Forecast, OnlineForecaster
from volmotion.forecast.spread import ERROR_MEMORY_S, RecentError
from volmotion.forecast.waiting import GAP_S

# Periods in seconds, the oscillator's unrest, and the level's, as variances per second beside the noise's.
PERIODS_S, UNREST, WANDER = np.transpose(list(product((2, 2.7, 3.5, 4.5, 6, 9), (3, 30, 500), (0.1, 10))))
FADE_S = 6.0
# The state is the level, the swing about it, and the swing a quarter period on.
SEEN = np.array([1.0, 1.0, 0.0])


@dataclass(frozen=True)
class KalmanState:
    time_s: float
    means: FloatArray | None  # (filters, 3, channels)
    covariances: FloatArray  # (filters, 3, 3), in units of the noise
    misses: FloatArray  # (filters,)
    error: RecentError


def _transitions(elapsed_s: float) -> FloatArray:
    turn = np.exp(2j * np.pi * elapsed_s / PERIODS_S - elapsed_s / FADE_S)
    one, zero = np.ones(len(turn)), np.zeros(len(turn))
    rows = [[one, zero, zero], [zero, turn.real, turn.imag], [zero, -turn.imag, turn.real]]
    return np.moveaxis(np.array(rows), -1, 0)


class KalmanForecaster(OnlineForecaster[KalmanState]):
    def _start(self, n_channels: int) -> KalmanState:
        covariances = np.tile(100 * np.eye(3), (len(PERIODS_S), 1, 1))
        return KalmanState(0.0, None, covariances, np.zeros(len(PERIODS_S)), RecentError.start(n_channels))

    def _advance(self, state: KalmanState, time_s: float, values: FloatArray) -> tuple[KalmanState, Forecast]:
        elapsed_s, means = time_s - state.time_s, state.means
        if means is None:
            means = np.tile(np.outer([1, 0, 0], values), (len(PERIODS_S), 1, 1))
        move = _transitions(elapsed_s)
        unrest = np.column_stack([WANDER, 0 * UNREST, UNREST])[:, None] * np.eye(3) * min(elapsed_s, FADE_S)
        means, covariances = move @ means, move @ state.covariances @ move.mT + unrest
        miss, shared = values - SEEN @ means, covariances @ SEEN
        gain = shared / (shared @ SEEN + 1)[:, None]
        means, covariances = (
            means + gain[..., None] * miss[:, None],
            covariances - gain[..., None] * shared[:, None],
        )
        misses = state.misses * np.exp(-min(elapsed_s, GAP_S) / ERROR_MEMORY_S)
        misses += (miss**2).sum(axis=1) * (elapsed_s <= GAP_S)
        # Filters that have seen next to nothing tie, and rounding must not choose among them.
        best = np.argmax(misses <= misses.min() * (1 + 1e-4))
        mean = SEEN @ _transitions(self.horizon_s)[best] @ means[best]
        error = state.error.advance(time_s, values, time_s + self.horizon_s, mean)
        return KalmanState(time_s, means, covariances, misses, error), Forecast(mean, error.std)
