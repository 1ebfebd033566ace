"""From a simulated breath to what an instrument reports: channels, heartbeat, drift, noise and timing.

As in `breathing`, the numbers bound a wide prior. Sizes are in deviations of the breath.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from volmotion.forecast.breathing import RATE_HZ, delay, log_uniform, simulate_breathing, wander
from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.trace import Trace


def simulate_motion(
    rng: Generator, duration_s: float, n_channels: int, recordings: Sequence[FloatArray] = ()
) -> Trace:
    """Channels that follow one person's breathing, as markers, axes or PCA modes do, densely sampled."""
    n = int(duration_s * RATE_HZ) + 2
    breath = simulate_breathing(rng, n, recordings)

    # Chest and belly take turns and lag each other, paths loop, and tissue does not move linearly.
    lagged = delay(breath, log_uniform(rng, 0.08, 0.8))
    bent = np.tanh(breath * rng.uniform(0.3, 1) + rng.standard_normal() / 2) ** 2
    shifting = (breath - breath.min()) * wander(rng, n, log_uniform(rng, 2, 15))
    shapes = np.array([breath - lagged, bent, shifting])
    shapes -= shapes.mean(axis=1, keepdims=True)
    shapes /= shapes.std(axis=1, keepdims=True) + 1e-9
    sizes = [log_uniform(rng, 0.02, 0.4), log_uniform(rng, 0.02, 0.3), log_uniform(rng, 0.01, 0.2)]

    heart = log_uniform(rng, 0.005, 0.15) if rng.random() < 0.93 else log_uniform(rng, 0.15, 0.6)
    sources = np.vstack(
        [
            shapes * np.array(sizes)[:, None],
            _heartbeat(rng, breath) * heart * (rng.random() < 0.7),
            wander(rng, n, log_uniform(rng, 8, 100)) * log_uniform(rng, 0.02, 0.8),
            wander(rng, n, log_uniform(rng, 0.4, 4)) * log_uniform(rng, 0.005, 0.12),
            _upsets(rng, n),
        ]
    )
    if rng.random() < 0.45:
        # Modes: the breath fills the first, and the later ones are what is left.
        loading = np.append(1, rng.standard_normal(n_channels - 1) * log_uniform(rng, 0.02, 0.3))
        mixing = rng.standard_normal((n_channels, len(sources))) * log_uniform(rng, 0.5, 0.9) ** np.arange(
            n_channels
        ).reshape(-1, 1)
        mixing[0] *= 0.6
    else:
        loading = np.append(1, np.exp(-2.5 * rng.random(n_channels - 1)))
        mixing = rng.standard_normal((n_channels, len(sources))) * loading[:, None] ** rng.uniform(0.3, 1)
    values = loading[:, None] * breath + mixing @ sources
    values += _noise(rng, breath, n_channels)
    values *= rng.choice([-1.0, 1.0], (n_channels, 1))
    if n_channels > 1 and rng.random() < 0.08:
        values[rng.integers(1, n_channels) :] = 0
    return Trace(np.arange(n) / RATE_HZ, np.ascontiguousarray(values.T))


def _heartbeat(rng: Generator, breath: FloatArray) -> FloatArray:
    """Two views of a pulse that quickens on breathing in."""
    variation = log_uniform(rng, 0.005, 0.06) * wander(rng, len(breath), log_uniform(rng, 1, 10))
    rate_hz = rng.uniform(0.8, 1.7) * np.exp(variation + rng.uniform(0, 0.04) * breath)
    turn = np.exp(2j * np.pi * np.cumsum(rate_hz) / RATE_HZ)
    harmonics = np.array([[1], [rng.uniform(0, 0.7)], [rng.uniform(0, 0.35)]])
    mixing = np.exp(2j * np.pi * rng.random((2, 3)))
    pulses = (mixing @ (harmonics * np.array([turn, turn * turn, turn * turn * turn]))).real
    return pulses * np.exp(-rng.uniform(-0.2, 0.5) * breath.clip(-2, 2))


def _upsets(rng: Generator, n: int) -> FloatArray:
    """Two sources that are silent but for coughs, talk, laughter and shifts on the couch."""
    upsets = np.zeros((2, n))
    if rng.random() < 0.22:
        for _ in range(1 + rng.poisson(n / RATE_HZ / 40)):
            length = min(int(log_uniform(rng, 0.6, 12) * RATE_HZ), n)
            start = rng.integers(n - length + 1)
            burst = wander(rng, length, log_uniform(rng, 0.12, 1)) * np.hanning(length) ** 0.5
            upsets[rng.integers(2), start : start + length] += burst * log_uniform(rng, 0.1, 1.3)
    if rng.random() < 0.1:
        since_s = (np.arange(n) - rng.integers(n)) / RATE_HZ
        upsets[0] += log_uniform(rng, 0.2, 3) * np.tanh(since_s / log_uniform(rng, 0.05, 2)) / 2
    return upsets


def _noise(rng: Generator, breath: FloatArray, n_channels: int) -> FloatArray:
    """Each channel's own noise: white or smoothed, and sometimes worse in some phases or spells."""
    noise = rng.standard_normal((n_channels, len(breath)))
    if rng.random() < 0.5:
        time_constant_s = log_uniform(rng, 0.03, 0.4)
        coloured = delay(noise, time_constant_s)
        if rng.random() < 0.5:
            coloured = delay(coloured, time_constant_s / 2)
        noise = coloured - coloured.mean(axis=1, keepdims=True)
        noise /= noise.std()
    if rng.random() < 0.45:
        noise *= np.exp(
            0.6 * wander(rng, len(breath), log_uniform(rng, 0.5, 8)) + rng.normal(0, 0.2) * breath
        )
    size = log_uniform(rng, 0.003, 0.1) if rng.random() < 0.85 else log_uniform(rng, 0.08, 0.35)
    return noise * size * np.exp(0.35 * rng.standard_normal((n_channels, 1)))


def observe(rng: Generator, motion: Trace) -> Trace:
    """Sample motion as instruments do: at any rate, unevenly, with gaps, glitches and rounding."""
    rate_hz = log_uniform(rng, 3.5, 8.5) if rng.random() < 0.75 else log_uniform(rng, 2, 30)
    steps_s = np.full(int(motion.times_s[-1] * rate_hz), 1 / rate_hz)
    if rng.random() < 0.3:
        steps_s *= 1 + log_uniform(rng, 0.02, 0.6) * rng.uniform(-1, 1, len(steps_s))
    if rng.random() < 0.05:
        steps_s *= 1 + rng.uniform(0, 0.9) * (-1) ** np.arange(len(steps_s))
    times_s = np.cumsum(steps_s) - steps_s[0]
    kept = times_s < motion.times_s[-1]
    if rng.random() < 0.1:
        kept &= rng.random(len(times_s)) > rng.uniform(0, 0.25)
    if rng.random() < 0.15:
        for start_s in rng.uniform(0, times_s[-1], rng.integers(1, 4)):
            kept &= (times_s < start_s) | (times_s > start_s + log_uniform(rng, 0.5, 8))
    kept[0] = True
    parity = (-1.0) ** np.flatnonzero(kept)[:, None]
    times_s = times_s[kept]

    # A timestamp can be later than its sample by a frame of the camera.
    staleness_s = (rng.random(len(times_s)) - 0.5) * rng.uniform(0, 0.05) * (rng.random() < 0.35)
    values = motion.at(times_s + staleness_s)
    n_channels = values.shape[1]
    spread = values.std(axis=0)
    if rng.random() < 0.15:
        # Interleaved planes disagree, by an offset and in how much of the breath they see.
        offset, gain = rng.standard_normal((2, n_channels)) * np.sqrt(spread * spread[0])
        breath = (values[:, :1] - values[:, 0].mean()) / (spread[0] + 1e-9)
        values += parity * log_uniform(rng, 0.005, 0.1) * (offset + gain * breath / 2)
    if rng.random() < 0.05:
        values += (rng.random((len(values), 1)) < 0.01) * rng.standard_normal(values.shape) * spread
    if rng.random() < 0.15:
        resolution = log_uniform(rng, 0.01, 0.1)
        values = np.round(values / resolution) * resolution
    return Trace(times_s, values)
