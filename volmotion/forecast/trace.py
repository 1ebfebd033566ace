"""A recording of some channels over time."""

from dataclasses import dataclass

import numpy as np

from volmotion.errors import InputError
from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.waiting import GAP_S


@dataclass(frozen=True)
class Trace:
    """Values (samples, channels) at strictly rising times."""

    times_s: FloatArray
    values: FloatArray

    @property
    def duration_s(self) -> float:
        return float(self.times_s[-1] - self.times_s[0])

    def between(self, start_s: float, stop_s: float) -> "Trace":
        kept = (self.times_s >= start_s) & (self.times_s <= stop_s)
        return Trace(self.times_s[kept], self.values[kept])

    def lowered(self, rate_hz: float) -> "Trace":
        """The latest sample at or before each tick from 0, stamped with the tick. A filter would leak."""
        own_hz = 1 / np.median(np.diff(self.times_s))
        if not 0 < rate_hz <= 1.1 * own_hz:
            raise InputError(f"The trace has {own_hz:.3g} Hz, so it cannot be lowered to {rate_hz:g} Hz.")
        # Some files round their times to a tenth of a millisecond.
        times_s = self.times_s - self.times_s[0] - 1e-4
        ticks_s = np.arange(int((times_s[-1] + 2e-4) * rate_hz) + 1) / rate_hz
        latest = np.searchsorted(times_s, ticks_s, side="right") - 1
        # A gap stays a gap.
        fresh = ticks_s - times_s[latest] <= GAP_S
        return Trace(ticks_s[fresh], self.values[latest[fresh]])

    def at(self, times_s: FloatArray) -> FloatArray:
        """The values at other times, by linear interpolation, with the channels on a new last axis."""
        position = np.interp(times_s, self.times_s, np.arange(len(self.times_s)))
        before = np.minimum(position.astype(np.int64), len(self.times_s) - 2)
        earlier, later = self.values.take(before, axis=0), self.values.take(before + 1, axis=0)
        return earlier + (position - before)[..., None] * (later - earlier)
