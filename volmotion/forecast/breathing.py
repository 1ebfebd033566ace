"""One simulated person's depth of breath over time, for pretraining.

The numbers are the bounds of a deliberately wide prior, in seconds or in typical breaths. None is a fit:
the network should find any real patient somewhere inside it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from volmotion.forecast.protocol import FloatArray

# Resolves the heartbeat's harmonics, and is the rate of the recordings that are mixed in.
RATE_HZ = 25.0
# Shares of people who breathe as a recording does, and as a smooth oscillator. The rest go breath by breath.
RECORDED_SHARE = 0.12
OSCILLATOR_SHARE = 0.13


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A draw that is even in the logarithm."""
    return low * (high / low) ** rng.random()


def delay(signal: FloatArray, time_constant_s: float) -> FloatArray:
    """A first-order lag along the last axis, as of tissue following a muscle."""
    keep = np.exp(-1 / (RATE_HZ * time_constant_s))
    start = signal[..., :1]
    return lfilter([1 - keep], [1, -keep], signal - start) + start


def wander(rng: Generator, n_samples: int, time_s: float) -> FloatArray:
    """Smooth noise of about unit deviation that forgets itself in about `time_s`."""
    stride = max(int(time_s * RATE_HZ / 8), 1)
    keep = np.exp(-2 * stride / (RATE_HZ * time_s))
    gain = np.sqrt((1 - keep**2) ** 3 / (1 + keep**2))
    n_settling = 24
    white = rng.standard_normal(n_samples // stride + 2 + n_settling)
    coarse = lfilter([gain], [1, -2 * keep, keep**2], white)[n_settling:]
    if stride == 1:
        return coarse[:n_samples]
    return np.interp(np.arange(n_samples) / stride, np.arange(len(coarse)), coarse)


def simulate_breathing(rng: Generator, n_samples: int, recordings: Sequence[FloatArray] = ()) -> FloatArray:
    """Depth of breath at RATE_HZ, with zero mean and unit deviation. `recordings` are at that rate too."""
    period_s = 4.0 * np.exp(0.3 * rng.standard_normal()) if rng.random() < 0.9 else log_uniform(rng, 1.6, 22)
    unrest = log_uniform(rng, 0.035, 0.35)
    kind = rng.random()
    if kind < RECORDED_SHARE and recordings:
        depth = _replay(rng, n_samples, recordings[rng.integers(len(recordings))])
    elif kind > 1 - OSCILLATOR_SHARE:
        depth = _oscillate(rng, n_samples, period_s, unrest)
    else:
        depth = _breathe(rng, n_samples, period_s, unrest)
    depth = depth - depth.mean()
    return depth / (depth.std() + 1e-9)


def _replay(rng: Generator, n_samples: int, recording: FloatArray) -> FloatArray:
    # Mostly slowed down, because people in intensive care breathe fast.
    speed = min(log_uniform(rng, 0.5, 1.15), (len(recording) - 1) / n_samples)
    start = rng.uniform(0, max(len(recording) - 1 - speed * n_samples, 0))
    piece = recording[int(start) : int(start + speed * n_samples) + 2]
    depth = np.interp(speed * np.arange(n_samples), np.arange(len(piece)), piece)
    return delay(depth, log_uniform(rng, 0.02, 0.3))


def _oscillate(rng: Generator, n_samples: int, period_s: float, unrest: float) -> FloatArray:
    """A power of a cosine, whose pace and depth wander."""
    unrest *= rng.uniform(0.1, 1.2)
    pace = np.exp(unrest * wander(rng, n_samples, period_s * log_uniform(rng, 0.3, 3)))
    phase = np.pi * (np.cumsum(pace) / (RATE_HZ * period_s) + rng.random())
    phase += rng.uniform(0, 0.25) * np.sin(2 * phase + rng.uniform(0, 2 * np.pi))
    size = np.exp(unrest * wander(rng, n_samples, period_s * log_uniform(rng, 0.5, 4)))
    return size * (np.cos(phase) ** 2) ** max(rng.uniform(0.7, 3), 1)


def _breathe(rng: Generator, n_samples: int, period_s: float, unrest: float) -> FloatArray:
    """Breath by breath: in, hold, out and rest, each with its own duration, level and shape."""
    n = int(2.5 * n_samples / RATE_HZ / period_s) + 6
    # Each trait varies from breath to breath, partly as it did the breath before.
    keep = rng.uniform(0, 0.85)
    traits = lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.standard_t(6, (10, n)) * 0.85)
    # Calm and restless spells, and now and then a lasting change of pace and depth.
    spells = np.exp(rng.uniform(0, 0.6) * traits[9].clip(-2, 2))
    traits = (traits * unrest * spells * np.exp(0.35 * rng.standard_normal((10, 1)))).clip(-1.2, 1.2)
    if rng.random() < 0.2:
        traits[:2, rng.integers(n // 2) :] += 0.3 * rng.standard_normal((2, 1))

    depth = np.exp(1.2 * traits[0])
    pace = period_s * np.exp(0.6 * traits[1] + rng.uniform(0, 0.6) * traits[0])
    inhale_share = rng.uniform(0.28, 0.52)
    rest_share = rng.uniform(0, 0.3) * (rng.random() < 0.6)
    inhale_s = pace * inhale_share * np.exp(0.5 * traits[2])
    hold_s = pace * log_uniform(rng, 0.01, 0.15) * (rng.random() < 0.2) * np.exp(2 * traits[3]) + 1e-3
    exhale_s = pace * (1 - inhale_share - rest_share) * np.exp(0.5 * traits[4])
    rest_s = pace * rest_share * np.exp(2 * traits[5]) + 1e-3
    floor = traits[6] * rng.uniform(0.1, 0.7)

    # Sighs, aborted breaths, pauses after breathing out, holds after breathing in, and half exhalations.
    rates = np.array([0.03, 0.05, 0.05, 0.02, 0.04]) * (rng.random(5) < 0.35) * (0.3 + 6 * unrest)
    sigh, aborted, pause, hold, halfway = rng.random((5, n)) < rates[:, None]
    extent = rng.random(n)
    depth *= np.where(sigh, 1.5 + 1.8 * extent, 1) * np.where(aborted, 0.1 + 0.5 * extent, 1)
    stretch = np.where(sigh, 1.1 + 0.6 * extent, 1) * np.where(aborted, 0.4 + 0.5 * extent, 1)
    inhale_s, exhale_s = inhale_s * stretch, exhale_s * stretch
    rest_s += pause * 0.7 * 25**extent
    hold_s += hold * 0.7 * 30**extent
    floor += halfway * depth * (0.2 + 0.5 * extent)

    peak = depth + rng.random() * np.append(0, floor[:-1])
    creep = rng.uniform(0, 0.1) * (rest_share > 0) * np.exp(traits[3])
    levels = np.append(0, np.column_stack([peak, peak - 0.1 * hold * extent, floor + creep, floor]))
    durations_s = np.column_stack([inhale_s, hold_s, exhale_s, rest_s]).ravel()
    # A stroke follows 1 - (1 - u^onset)^landing: low powers start or end abruptly, high ones gently.
    onset = np.array([rng.uniform(1.3, 2.6), 1, rng.uniform(1.3, 2.3), 1]) * np.exp(0.6 * traits[7, :, None])
    landing = np.array([rng.uniform(1.4, 3), 1, rng.uniform(1.8, 5), 1.5]) * np.exp(0.6 * traits[8, :, None])

    clock = np.exp(
        unrest * rng.uniform(0, 1) * wander(rng, n_samples, period_s * log_uniform(rng, 0.08, 0.5))
    )
    times_s = np.cumsum(clock) / RATE_HZ + rng.uniform(0, 2 * period_s)
    position = np.interp(times_s, np.append(0, np.cumsum(durations_s)), np.arange(4 * n + 1))
    stroke = np.minimum(position.astype(np.int64), 4 * n - 1)
    progress = 1 - (1 - (position - stroke) ** onset.ravel()[stroke]) ** landing.ravel()[stroke]
    drive = levels[stroke] + progress * np.diff(levels)[stroke]
    return delay(drive, log_uniform(rng, 0.02, 0.3))
