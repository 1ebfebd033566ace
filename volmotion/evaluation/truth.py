"""True positions between the moments at which they were measured."""

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Track

# A straight line across this gap is at most 0.4 mm off a 20 mm breath of 4 s.
MAX_GAP_S = 0.35
# Covers times printed with two decimals. In this time a tumour moves about 0.1 mm.
SAME_TIME_S = 0.006


def positions_at(track: Track, times_s: FloatArray, *, max_gap_s: float = MAX_GAP_S) -> Points:
    """(n, 3) positions, which are NaN beyond the track's ends and in its long gaps."""
    if not len(track.times_s):
        return np.full((len(times_s), 3), np.nan)
    padded_s = np.r_[-np.inf, track.times_s, np.inf]
    after = np.searchsorted(padded_s, times_s)
    since_s, until_s = times_s - padded_s[after - 1], padded_s[after] - times_s
    known = (since_s + until_s <= max_gap_s + SAME_TIME_S) | (np.minimum(since_s, until_s) <= SAME_TIME_S)
    points_mm = np.column_stack([np.interp(times_s, track.times_s, axis) for axis in track.points_mm.T])
    points_mm[~known] = np.nan
    return points_mm
