"""Standard deviations from a forecaster's own past errors."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.waiting import GAP_S, Waiting

# Several breaths, so that the estimate follows the patient but not the phase.
ERROR_MEMORY_S = 30.0

MISS_RATE = 0.05
Z_95 = 1.96
# Missing every target for a second widens an interval by about this share: a few breaths to settle.
GAIN_RATE_PER_S = 0.15
# A long hold or a burst of coughs must not leave the intervals useless for the breaths after it.
GAIN_RANGE = (0.7, 2.5)


@dataclass(frozen=True)
class RecentError:
    """The root mean square of recent errors, for forecasters with no deviation of their own."""

    waiting: Waiting
    squares: FloatArray
    count: float

    @classmethod
    def start(cls, n_channels: int) -> Self:
        return cls(Waiting(0.0, np.zeros(n_channels)), np.zeros(n_channels), 0.0)

    def advance(self, time_s: float, values: FloatArray, due_s: float, mean: FloatArray) -> "RecentError":
        """Score the forecasts that are due, and remember the new one."""
        waiting, arrivals = self.waiting.receive(time_s, values)
        decay = math.exp(-min(time_s - self.waiting.time_s, GAP_S) / ERROR_MEMORY_S)
        squares = decay * self.squares + sum((arrival.truth - arrival.note) ** 2 for arrival in arrivals)
        return RecentError(waiting.add(due_s, mean), squares, decay * self.count + len(arrivals))

    @property
    def std(self) -> FloatArray:
        return np.sqrt(self.squares / max(self.count, 1.0))


@dataclass(frozen=True)
class Calibration:
    """A gain on each channel's deviation that rises with each miss and sinks with each hit, to 95% hits."""

    waiting: Waiting
    gain: FloatArray

    @classmethod
    def start(cls, n_channels: int) -> Self:
        return cls(Waiting(0.0, np.zeros(n_channels)), np.ones(n_channels))

    def advance(
        self, time_s: float, values: FloatArray, due_s: float, mean: FloatArray, std: FloatArray
    ) -> "Calibration":
        """Score the intervals that are due, and remember the new one. `std` is without the gain."""
        waiting, arrivals = self.waiting.receive(time_s, values)
        rate = GAIN_RATE_PER_S * min(time_s - self.waiting.time_s, GAP_S)
        gain = self.gain
        for arrival in arrivals:
            centre, radius = arrival.note
            missed = np.abs(arrival.truth - centre) > radius
            gain = (gain * np.exp(rate * (missed - MISS_RATE))).clip(*GAIN_RANGE)
        return Calibration(waiting.add(due_s, np.array([mean, Z_95 * gain * std])), gain)
