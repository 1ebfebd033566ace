"""What every forecaster promises, and the one online loop that keeps those promises."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from volmotion.errors import InputError

FloatArray = NDArray[np.float64]
State = TypeVar("State")

# Beyond about a third of a breath, the next breath is mostly a guess.
MAX_HORIZON_S = 1.5
# Callers divide by the deviation, so even a constant channel gets a positive one.
MIN_STD = 1e-12
# Sums of squares of larger values can overflow.
MAX_VALUE = 1e100


@dataclass(frozen=True)
class Forecast:
    """The values expected one horizon ahead. `mean` +/- 1.96 `std` is a 95% interval."""

    mean: FloatArray
    std: FloatArray


class Forecaster(Protocol):
    """Takes samples in time order and answers each with a forecast."""

    horizon_s: float

    def step(self, time_s: float, values: ArrayLike) -> Forecast:
        """Forecast for `time_s + horizon_s`. A sample at the time of the last one replaces it."""
        ...


class OnlineForecaster(ABC, Generic[State]):
    """Checks each sample, then hands it to `_advance` with the state left by the samples before it.

    States are never changed in place, so replacing a sample is advancing from the same state again.
    """

    def __init__(self, *, horizon_s: float) -> None:
        if not 0 <= horizon_s <= MAX_HORIZON_S:
            raise InputError(f"The horizon is {horizon_s} s. Choose one from 0 to {MAX_HORIZON_S} s.")
        self.horizon_s = float(horizon_s)
        self._shape: tuple[int, ...] | None = None
        self._first_time_s = 0.0
        self._last_time_s = -math.inf
        self._before: State
        self._after: State

    @abstractmethod
    def _start(self, n_channels: int) -> State:
        """The state before any sample."""

    @abstractmethod
    def _advance(self, state: State, time_s: float, values: FloatArray) -> tuple[State, Forecast]:
        """Take in one flat sample, whose time counts from the first sample."""

    def step(self, time_s: float, values: ArrayLike) -> Forecast:
        """Forecast for `time_s + horizon_s`. A sample at the time of the last one replaces it."""
        time_s = float(time_s)
        sample = self._checked(time_s, values)
        if self._shape is None:
            self._shape, self._first_time_s = sample.shape, time_s
            self._after = self._start(sample.size)
        if time_s > self._last_time_s:
            self._before, self._last_time_s = self._after, time_s
        if self.horizon_s == 0:
            return Forecast(sample, np.full(self._shape, MIN_STD))
        self._after, flat = self._advance(self._before, time_s - self._first_time_s, sample.ravel())
        std = np.maximum(flat.std, MIN_STD)
        return Forecast(flat.mean.reshape(self._shape).copy(), std.reshape(self._shape))

    def _checked(self, time_s: float, values: ArrayLike) -> FloatArray:
        if not math.isfinite(time_s):
            raise InputError(f"A sample has the time {time_s}. Give every sample a finite time in seconds.")
        if time_s < self._last_time_s:
            raise InputError(
                f"Time runs backwards, from {self._last_time_s} s to {time_s} s. Give samples in time order."
            )
        try:
            sample = np.array(values, dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError(f"The sample at {time_s} s is not numeric. Give a number or an array.") from None
        if sample.size == 0:
            raise InputError(f"The sample at {time_s} s is empty. Give at least one value.")
        if not np.abs(sample).max() < MAX_VALUE:
            raise InputError(f"The sample at {time_s} s holds NaN or an unbounded value. Leave it out.")
        if self._shape is not None and sample.shape != self._shape:
            raise InputError(
                f"The sample at {time_s} s has shape {sample.shape} but earlier ones had {self._shape}. "
                "Make a new forecaster for other channels."
            )
        return sample
