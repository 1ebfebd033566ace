"""A recording of some channels over time."""

from dataclasses import dataclass

import numpy as np

from volmotion.forecast.protocol import FloatArray


@dataclass(frozen=True)
class Trace:
    """Values (samples, channels) at strictly rising times."""

    times_s: FloatArray
    values: FloatArray

    def at(self, times_s: FloatArray) -> FloatArray:
        """The values at other times, by linear interpolation, with the channels on a new last axis."""
        position = np.interp(times_s, self.times_s, np.arange(len(self.times_s)))
        before = np.minimum(position.astype(np.int64), len(self.times_s) - 2)
        earlier, later = self.values.take(before, axis=0), self.values.take(before + 1, axis=0)
        return earlier + (position - before)[..., None] * (later - earlier)
