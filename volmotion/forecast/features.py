"""What the network is told about one channel at one sample. Training and live use share this code.

Values are read at fixed times before the sample, so that any rate and any gap look alike, and divided by
the channel's running deviation, so that units do not matter. Nothing here reads a later sample.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from volmotion.forecast.protocol import MAX_HORIZON_S, FloatArray
from volmotion.forecast.waiting import GAP_S

# Close enough that a straight line between two of them is off by under 1% of a breath.
N_HORIZONS = 15
HORIZONS_S = np.arange(1, N_HORIZONS + 1) * MAX_HORIZON_S / N_HORIZONS
# Near lags resolve the heartbeat and feed the linear filter; far ones reach the breath before.
NEAR_LAGS_S = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0, 1.2, 1.4, 1.6, 1.8, 2.0, 2.25, 2.5, 2.75, 3.0)
FAR_LAGS_S = (3.4, 3.8, 4.2, 4.6, 5.0, 5.5, 6.0, 7.0)
LAGS_S = np.array((0.0, *NEAR_LAGS_S, *FAR_LAGS_S))
N_NEAR, N_FAR = len(NEAR_LAGS_S), len(FAR_LAGS_S)
# Lags at which the other channels, the sampling and the typical change are reported.
N_BRIEF = 8
# Steps between the latest samples as they came, which show noise and alternating planes.
N_STEPS = 5
# The level and deviation follow drift over a few breaths; the filter needs more data than they do.
LEVEL_MEMORY_S = 20.0
FILTER_MEMORY_S = 60.0
# The filter's penalty as a share of its mean diagonal: a fixed part, and one that fades as data arrives.
PENALTY, EARLY_PENALTY_S = 1e-3, 0.1
# In deviations. Only glitches go further.
LIMIT = 8.0
# Stands in for the deviation of a constant channel.
TINY = 1e-100

# The first N_SIGNED features change sign with the trace, and begin with the filter's forecasts.
N_SIGNED = N_HORIZONS + 1 + N_NEAR + N_FAR + 1 + N_BRIEF + N_STEPS
N_FEATURES = N_SIGNED + N_STEPS + 2 * N_BRIEF + 6
# Times the features of a trace, this gives those of the trace upside down.
MIRROR = np.where(np.arange(N_FEATURES) < N_SIGNED, -1, 1).astype(np.float32)


def horizon_shares(horizon_s: float) -> FloatArray:
    """The share of each trained horizon in any other. At zero, nothing changes."""
    knots_s = np.append(0.0, HORIZONS_S)
    return np.array([np.interp(horizon_s, knots_s, unit) for unit in np.eye(len(knots_s))[1:]])


class Statistics(NamedTuple):
    """Running sums over a trace so far. A named tuple, because numba takes those."""

    weights: FloatArray  # seconds of data behind the level, and behind the filter
    mean: FloatArray  # (channels,)
    covariance: FloatArray  # (channels, channels)
    products: FloatArray  # (channels, near lags + horizons, near lags): the filters' normal equations


def empty_statistics(n_channels: int) -> Statistics:
    """The sums before any sample."""
    products = np.zeros((n_channels, N_NEAR + N_HORIZONS, N_NEAR))
    return Statistics(np.zeros(2), np.zeros(n_channels), np.zeros((n_channels, n_channels)), products)


@njit(fastmath=True, error_model="numpy", inline="always")
def _read(
    times_s: FloatArray, values: FloatArray, start: int, last: int, at_s: float, rows: FloatArray, k: int
) -> float:
    """Interpolate all channels into `rows[k]`, from samples up to `last`. Returns the interval bridged."""
    after = start
    while after < last and times_s[after] < at_s:
        after += 1
    while after > 0 and times_s[after - 1] >= at_s:
        after -= 1
    before = max(after - 1, 0)
    interval_s = times_s[after] - times_s[before]
    share = (times_s[after] - at_s) / interval_s if interval_s > 0 else 0.0
    for c in range(values.shape[1]):
        rows[k, c] = values[after, c] + share * (values[before, c] - values[after, c])
    return interval_s if after > 0 else LAGS_S[-1]


@njit(cache=True, fastmath=True, error_model="numpy")
def _absorb(times_s: FloatArray, values: FloatArray, now: int, sums: Statistics, rows: FloatArray) -> None:
    """Add a sample to the level, and teach the filters the samples whose last target it completes."""
    n_channels = values.shape[1]
    # Capped, so that a gap does not erase the patient.
    step_s = min(times_s[now] - times_s[now - 1], GAP_S) if now > 0 else NEAR_LAGS_S[0]
    sums.weights[0] = sums.weights[0] * np.exp(-step_s / LEVEL_MEMORY_S) + step_s
    share = step_s / sums.weights[0]
    for c in range(n_channels):
        for d in range(n_channels):
            product = (values[now, c] - sums.mean[c]) * (values[now, d] - sums.mean[d])
            sums.covariance[c, d] = (1 - share) * (sums.covariance[c, d] + share * product)
    for c in range(n_channels):
        sums.mean[c] += share * (values[now, c] - sums.mean[c])

    row, products = np.empty(N_NEAR + N_HORIZONS), sums.products
    for past in range(now - 1, 0, -1):
        if times_s[past] + MAX_HORIZON_S <= times_s[now - 1]:
            break
        if times_s[past] + MAX_HORIZON_S > times_s[now]:
            continue
        widest_s = 0.0
        for k in range(len(row)):
            offset_s = -LAGS_S[k + 1] if k < N_NEAR else HORIZONS_S[k - N_NEAR]
            widest_s = max(widest_s, _read(times_s, values, past, now, times_s[past] + offset_s, rows, k))
        if widest_s > GAP_S:
            continue
        weight_s = times_s[past] - times_s[past - 1]
        decay = np.exp(-weight_s / FILTER_MEMORY_S)
        sums.weights[1] = decay * sums.weights[1] + weight_s
        for c in range(n_channels):
            for k in range(N_NEAR + N_HORIZONS):
                row[k] = rows[k, c] - values[past, c]
            for k in range(N_NEAR + N_HORIZONS):
                factor = weight_s * row[k]
                for j in range(N_NEAR):
                    products[c, k, j] = decay * products[c, k, j] + factor * row[j]


@njit(cache=True, fastmath=True, error_model="numpy")
def _solve_filter(products: FloatArray, weight_s: float, lags: FloatArray, lower: FloatArray) -> None:
    """Replace `lags` by the penalised normal matrix's inverse times them, by Cholesky's method."""
    penalty = 0.0
    for j in range(N_NEAR):
        penalty += products[j, j] / N_NEAR * (PENALTY + EARLY_PENALTY_S / max(weight_s, TINY))
    for j in range(N_NEAR):
        for k in range(j + 1):
            total = products[j, k]
            for m in range(k):
                total -= lower[j, m] * lower[k, m]
            lower[j, k] = total * lower[k, k] if k < j else 1 / np.sqrt(total + penalty + TINY)
        for m in range(j):
            lags[j] -= lower[j, m] * lags[m]
        lags[j] *= lower[j, j]
    for j in range(N_NEAR - 1, -1, -1):
        lags[j] *= lower[j, j]
        for m in range(j):
            lags[m] -= lower[j, m] * lags[j]


@njit(cache=True, fastmath=True, error_model="numpy")
def describe(
    times_s: FloatArray,
    values: FloatArray,
    first: int,
    wanted: NDArray[np.int64],
    sums: Statistics,
    features: NDArray[np.float32],
    scales: FloatArray,
) -> None:
    """Add the samples from `first` on to `sums`, and describe those in `wanted`.

    Fills `features` (channels, wanted, N_FEATURES) and their unit, `scales` (channels, wanted).
    """
    n_channels = values.shape[1]
    rows = np.empty((N_NEAR + N_HORIZONS, n_channels))
    lower, solved = np.empty((N_NEAR, N_NEAR)), np.empty(N_NEAR)
    bridged_s, peers, out = np.empty(len(LAGS_S)), np.empty(N_BRIEF + 1), np.empty(N_FEATURES)
    for token in range(len(wanted)):
        now = wanted[token]
        for sample in range(first, now + 1):
            _absorb(times_s, values, sample, sums, rows)
        first = now + 1
        for k in range(len(LAGS_S)):
            bridged_s[k] = _read(times_s, values, now, now, times_s[now] - LAGS_S[k], rows, k)
        largest = TINY
        for c in range(n_channels):
            scales[c, token] = max(np.sqrt(sums.covariance[c, c]), TINY)
            largest = max(largest, scales[c, token])

        for c in range(n_channels):
            per_scale = 1 / scales[c, token]
            products = sums.products[c]
            for j in range(N_NEAR):
                solved[j] = rows[j + 1, c] - rows[0, c]
            _solve_filter(products, sums.weights[1], solved, lower)
            for k in range(N_FEATURES):
                out[k] = 0.0
            novelty = 0.0
            for j in range(N_NEAR):
                novelty += solved[j] * (rows[j + 1, c] - rows[0, c])
                for k in range(N_HORIZONS):
                    out[k] += solved[j] * products[N_NEAR + k, j] * per_scale

            # The other channels, each turned to this one's sign and weighted by its likeness to it.
            for k in range(N_BRIEF + 1):
                peers[k] = 0.0
            likeness = 0.0
            for d in range(n_channels):
                if d != c:
                    correlation = sums.covariance[c, d] * per_scale / scales[d, token]
                    likeness += correlation**2
                    factor = correlation * abs(correlation) / scales[d, token]
                    for k in range(N_BRIEF + 1):
                        peers[k] += factor * (rows[k, d] - sums.mean[d])
            per_likeness = 1 / (likeness + 0.05)

            at = N_HORIZONS
            out[at] = (rows[0, c] - sums.mean[c]) * per_scale
            out[at + 1] = peers[0] * per_likeness
            at += 2
            for k in range(N_NEAR):
                out[at + k] = (rows[k, c] - rows[k + 1, c]) * per_scale / (LAGS_S[k + 1] - LAGS_S[k]) / 2
            at += N_NEAR
            for k in range(N_FAR):
                out[at + k] = (rows[N_NEAR + 1 + k, c] - sums.mean[c]) * per_scale
            at += N_FAR
            for k in range(N_BRIEF):
                out[at + k] = (peers[k] - peers[k + 1]) * per_likeness / (LAGS_S[k + 1] - LAGS_S[k]) / 2
            at += N_BRIEF
            for k in range(N_STEPS):
                later, earlier = max(now - k, 0), max(now - k - 1, 0)
                step_s = times_s[later] - times_s[earlier] + 0.03
                if times_s[now] - times_s[later] < LAGS_S[-1]:
                    out[at + k] = (values[later, c] - values[earlier, c]) * per_scale / step_s / 2
                    out[N_SIGNED + k] = np.log(min(step_s, LAGS_S[-1]) * 4)

            # The constants below only bring each feature near zero mean and unit spread.
            at = N_SIGNED + N_STEPS
            for k in range(N_BRIEF):
                out[at + k] = min(bridged_s[2 * k + 2], 2.0)
                change = products[2 * k, 2 * k] * per_scale**2 / max(sums.weights[1], TINY)
                out[at + N_BRIEF + k] = np.log(change + 1e-3) / 2
            at += 2 * N_BRIEF
            out[at] = np.log(sums.weights[0] / 10)
            out[at + 1] = np.log(sums.weights[1] / 20 + 0.05)
            out[at + 2] = np.log(abs(novelty) * sums.weights[1] / N_NEAR + 0.05) / 2
            out[at + 3] = np.log(scales[c, token] / largest + 0.02) / 2
            out[at + 4] = min(likeness, 3.0)
            out[at + 5] = 1.0 if n_channels == 1 else 0.0
            for k in range(N_FEATURES):
                features[c, token, k] = min(max(out[k], -LIMIT), LIMIT)
