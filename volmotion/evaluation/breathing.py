"""What kind of breathing a trace shows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage, signal

from volmotion.errors import InputError
from volmotion.forecast import Trace

RATE_HZ = 10.0
# Takes out the heartbeat and noise, and under 2% of a breath's depth.
SMOOTHING_S = 0.1
# A peak is a breath if it stands out by this share of the trace's usual range.
LEAST_DEPTH_SHARE = 0.25
# The mean of the depth's and the period's coefficients of variation.
MOST_REGULAR_VARIATION = 0.2
MAX_DURATION_S = 1e6

Regularity = Literal["regular", "irregular"]


@dataclass(frozen=True)
class BreathingPattern:
    """Along the channels' main direction, in the trace's unit. Variations are SD over mean, by breath."""

    n_breaths: int
    amplitude: float
    period_s: float
    speed_per_s: float
    drift_per_min: float
    amplitude_variation: float
    period_variation: float
    regularity: Regularity


def describe_breathing(trace: Trace) -> BreathingPattern:
    """The amplitude and period are medians, and the drift is the slope of the breaths' middles."""
    if trace.duration_s > MAX_DURATION_S:
        raise InputError(f"The trace lasts {trace.duration_s:g} s. Check the unit of its time.")
    times_s = np.arange(trace.times_s[0], trace.times_s[-1], 1 / RATE_HZ)
    values = trace.at(times_s)
    direction = np.linalg.eigh(np.atleast_2d(np.cov(np.diff(values, axis=0, prepend=values[:1]).T)))[1][:, -1]
    direction *= np.sign(direction[np.abs(direction).argmax()])
    depth = ndimage.gaussian_filter1d(values @ direction, SMOOTHING_S * RATE_HZ, mode="nearest")
    swing = np.ptp(np.percentile(signal.detrend(depth), [5, 95]))
    peaks, _ = signal.find_peaks(depth, prominence=max(LEAST_DEPTH_SHARE * swing, 1e-9 * np.abs(depth).max()))
    if len(peaks) < 3:
        raise InputError("The trace holds fewer than two whole breaths. Check its columns and its time unit.")
    tops, bottoms = (depth[peaks[:-1]] + depth[peaks[1:]]) / 2, np.minimum.reduceat(depth, peaks)[:-1]
    # Each stroke counts on its own, or a shallow breath between deep ones would be averaged away.
    amplitudes = np.concatenate([depth[peaks[:-1]] - bottoms, depth[peaks[1:]] - bottoms])
    periods_s = np.diff(times_s[peaks])
    variations = [float(part.std() / part.mean()) for part in (amplitudes, periods_s)]
    return BreathingPattern(
        n_breaths=len(periods_s),
        amplitude=float(np.median(amplitudes)),
        period_s=float(np.median(periods_s)),
        speed_per_s=float(np.abs(np.diff(depth)).mean() * RATE_HZ),
        drift_per_min=float(60 * np.polyfit(times_s[peaks[1:]] - times_s[0], (tops + bottoms) / 2, 1)[0]),
        amplitude_variation=variations[0],
        period_variation=variations[1],
        regularity="regular" if np.mean(variations) <= MOST_REGULAR_VARIATION else "irregular",
    )
