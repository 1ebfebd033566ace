"""One simulated person's depth of breath over time, for pretraining.

The numbers are the bounds of a deliberately wide prior, in seconds or in typical breaths. None is a fit:
the network should find any real patient somewhere inside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

from volmotion.forecast.protocol import FloatArray

# Resolves the heartbeat's harmonics, and is the rate of the recordings that are mixed in.
RATE_HZ = 25.0
# Shares of people who breathe as a recording does, and as a smooth oscillator. The rest go breath by breath.
RECORDED_SHARE = 0.12
OSCILLATOR_SHARE = 0.28
# The share whose breathing also varies as a linear system does.
RINGING_SHARE = 0.35
# Of those who go breath by breath, the share who keep to a given pace.
COACHED_SHARE = 0.25
# Where in a stroke in and a stroke out the airflow is drawn, and its typical size there.
INHALE_FLOW = np.array([[0, 0.12, 0.35, 0.62, 0.88, 1], [0, 0.55, 0.95, 1, 0.7, 0]])
EXHALE_FLOW = np.array([[0, 0.08, 0.22, 0.45, 0.68, 0.9, 1], [0, 0.85, 1, 0.65, 0.35, 0.15, 0]])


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
        depth = _replay(rng, n_samples, recordings[int(rng.integers(len(recordings)))])
    elif kind > 1 - OSCILLATOR_SHARE:
        depth = _oscillate(rng, n_samples, period_s, unrest)
    else:
        depth = _breathe(rng, n_samples, period_s, unrest)
    if rng.random() < RINGING_SHARE:
        depth = depth + depth.std() * unrest * rng.uniform(0.3, 2) * _ring(rng, n_samples, period_s)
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
    """One waveform, round or pointed, whose pace and depth wander without regard to where a breath ends."""
    unrest *= rng.uniform(0.15, 1.3)
    slow, fast = (
        wander(rng, n_samples, period_s * log_uniform(rng, *span)) for span in ((0.5, 3), (0.05, 0.4))
    )
    pace = np.exp(unrest * (0.7 * rng.random() * slow + 2 * rng.random() * fast))
    phase = np.pi * (np.cumsum(pace) / (RATE_HZ * period_s) + rng.random())
    phase += rng.uniform(0, 0.25) * np.sin(2 * phase + rng.uniform(0, 2 * np.pi))
    size = np.exp(unrest * wander(rng, n_samples, period_s * log_uniform(rng, 0.2, 3)))
    if rng.random() < 0.4:
        return size * (np.cos(phase) ** 2) ** max(rng.uniform(0.7, 3), 1)
    pointed = 1 - (np.sin(phase) ** 2 + 1e-3) ** rng.uniform(0.4, 0.9)
    return delay(size * pointed, log_uniform(rng, 0.02, 0.25))


def _ring(rng: Generator, n_samples: int, period_s: float) -> FloatArray:
    """A damped resonance kicked by noise, of unit deviation: variation that is purely linear."""
    keep = np.exp(-1 / (RATE_HZ * period_s * log_uniform(rng, 0.2, 2)))
    feedback = [1, -2 * keep * np.cos(2 * np.pi / (RATE_HZ * period_s)), keep**2]
    ringing = lfilter([1], feedback, wander(rng, 2 * n_samples, log_uniform(rng, 0.05, 0.4)))[n_samples:]
    return ringing / ringing.std()


@dataclass(frozen=True)
class _Breaths:
    """One entry per breath. A breath is four strokes: in, hold, out and rest."""

    depth: FloatArray
    floor: FloatArray
    durations_s: FloatArray  # (breaths, 4)
    quirks: FloatArray  # (3, breaths): log factors on the shape of the strokes


def _plan_breaths(rng: Generator, duration_s: float, period_s: float, unrest: float) -> _Breaths:
    n = int(2.5 * duration_s / period_s) + 6
    # Each trait varies from breath to breath, partly as it did the breath before.
    keep = rng.uniform(0, 0.85)
    traits = lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.standard_t(6, (10, n)) * 0.85)
    # Calm and restless spells, and now and then a lasting change of pace and depth.
    spells = np.exp(rng.uniform(0, 0.6) * traits[9].clip(-2, 2))
    traits = (traits * unrest * spells * np.exp(0.35 * rng.standard_normal((10, 1)))).clip(-1.2, 1.2)
    if rng.random() < 0.2:
        traits[:2, rng.integers(n // 2) :] += 0.3 * rng.standard_normal((2, 1))

    pace = period_s * np.exp(0.6 * traits[1] + rng.uniform(0, 0.4) * traits[0])
    inhale_share = rng.uniform(0.28, 0.52)
    rest_share = rng.uniform(0, 0.3) * (rng.random() < 0.5)
    inhale_s = pace * inhale_share * np.exp(0.6 * traits[2])
    hold_s = pace * log_uniform(rng, 0.01, 0.15) * (rng.random() < 0.15) * np.exp(2 * traits[3]) + 1e-3
    exhale_s = pace * (1 - inhale_share - rest_share) * np.exp(0.6 * traits[4])
    rest_s = pace * rest_share * np.exp(2 * traits[5]) + 1e-3
    if rng.random() < COACHED_SHARE:
        # Following a voice or a ventilator, a late stroke is made up for by the next ones.
        usual_s = np.tile([inhale_s.mean(), exhale_s.mean()], n)
        late_s = np.column_stack([inhale_s, exhale_s]).ravel() - usual_s
        late_s = lfilter([1, -1], [1, -rng.uniform(0.1, 0.8)], late_s)
        inhale_s, exhale_s = np.maximum(usual_s + late_s, usual_s / 3).reshape(n, 2).T
    # Breathing in for longer goes deeper.
    depth = np.exp(rng.uniform(0.5, 1) * traits[0] + rng.uniform(0.2, 1) * np.log(inhale_s / inhale_s.mean()))
    floor = traits[6] * rng.uniform(0.1, 0.7)

    # Sighs, aborted breaths, pauses after breathing out, holds after breathing in, and half exhalations.
    rates = np.array([0.03, 0.05, 0.05, 0.02, 0.04]) * (rng.random(5) < 0.35) * (0.3 + 6 * unrest)
    sigh, aborted, pause, hold, halfway = rng.random((5, n)) < rates[:, None]
    extent = rng.random(n)
    depth *= np.where(sigh, 1.5 + 1.8 * extent, 1) * np.where(aborted, 0.1 + 0.5 * extent, 1)
    stretch = np.where(sigh, 1.1 + 0.6 * extent, 1) * np.where(aborted, 0.4 + 0.5 * extent, 1)
    durations_s = np.column_stack(
        [
            inhale_s * stretch,
            hold_s + hold * 0.7 * 30**extent,
            exhale_s * stretch,
            rest_s + pause * 0.7 * 25**extent,
        ]
    )
    return _Breaths(depth, floor + halfway * depth * (0.2 + 0.5 * extent), durations_s, traits[[3, 7, 8]])


def _locate(times_s: FloatArray, durations_s: FloatArray) -> tuple[NDArray[np.int64], FloatArray]:
    """The stroke that each time falls in, and how far through it, from 0 to 1."""
    position = np.interp(times_s, np.append(0, np.cumsum(durations_s)), np.arange(durations_s.size + 1))
    stroke = np.minimum(position.astype(np.int64), durations_s.size - 1)
    return stroke, position - stroke


def _glide(rng: Generator, times_s: FloatArray, breaths: _Breaths) -> FloatArray:
    """Strokes that aim at their end and slow down towards it, as in deliberate breathing."""
    peak = breaths.depth + rng.random() * np.append(0, breaths.floor[:-1])
    sag = 0.1 * np.tanh(breaths.durations_s[:, 1] / 10)
    creep = rng.uniform(0, 0.1) * np.tanh(3 * breaths.durations_s[:, 3]) * np.exp(breaths.quirks[0])
    levels = np.append(0, np.column_stack([peak, peak - sag, breaths.floor + creep, breaths.floor]))
    # A stroke follows 1 - (1 - u^onset)^landing: low powers start or end abruptly, high ones gently.
    onset = np.outer(np.exp(0.6 * breaths.quirks[1]), [rng.uniform(1.3, 2.6), 1, rng.uniform(1.3, 2.3), 1])
    landing = np.outer(np.exp(0.6 * breaths.quirks[2]), [rng.uniform(1.2, 3), 1, rng.uniform(1.5, 4.5), 1.5])
    stroke, through = _locate(times_s, breaths.durations_s)
    progress = 1 - (1 - through ** onset.ravel()[stroke]) ** landing.ravel()[stroke]
    return delay(levels[stroke] + progress * np.diff(levels)[stroke], log_uniform(rng, 0.02, 0.3))


def _ramp(rng: Generator, times_s: FloatArray, breaths: _Breaths) -> FloatArray:
    """Quiet breathing: a ramp in that stops without warning, then a passive fall until the next one."""
    inhale_s, hold_s = breaths.durations_s[:, :2].T
    exhale_s = breaths.durations_s[:, 2:].sum(axis=1)
    fall_s = np.median(exhale_s) * rng.uniform(0.25, 0.65) * np.exp(0.7 * breaths.quirks[0])
    fall_power = rng.uniform(1, 2) * np.exp(0.4 * breaths.quirks[1])
    rise_power = rng.uniform(0.75, 1.6) * np.exp(0.5 * breaths.quirks[2])
    left = np.exp(-((exhale_s / fall_s) ** fall_power))
    peak = breaths.depth + rng.uniform(0.3, 1) * np.append(0, (breaths.floor + left * breaths.depth)[:-1])
    start = np.append(0, (breaths.floor + left * (peak - breaths.floor))[:-1])

    stroke, through = _locate(times_s, np.column_stack([inhale_s, hold_s, exhale_s]))
    breath, part = np.divmod(stroke, 3)
    rise = start[breath] + (peak - start)[breath] * np.where(part == 0, through, 1) ** rise_power[breath]
    fallen = 1 - np.exp(-((through * (exhale_s / fall_s)[breath]) ** fall_power[breath]))
    drive = rise - (part == 2) * fallen * (peak - breaths.floor)[breath]
    return delay(delay(drive, log_uniform(rng, 0.06, 0.45)), log_uniform(rng, 0.02, 0.2))


def _flow(rng: Generator, times_s: FloatArray, breaths: _Breaths) -> FloatArray:
    """The integral of a personal airflow profile, which every breath follows loosely."""
    inhale_s, hold_s, exhale_s, rest_s = breaths.durations_s.T
    # A short rest is only the tail of the stroke out, and a longer stroke out empties the lungs further.
    exhale_s, rest_s = exhale_s + np.minimum(rest_s, 0.8), np.maximum(rest_s - 0.8, 1e-3)
    floor = breaths.floor - rng.uniform(0, 0.4) * np.log(exhale_s / exhale_s.mean())
    start = np.append(0, floor[:-1])
    peak = breaths.depth + rng.uniform(0.5, 1) * start
    onset_s = np.append(0, np.cumsum(inhale_s + hold_s + exhale_s + rest_s)[:-1])
    looseness = rng.uniform(0.05, 0.2) + breaths.quirks.std() * rng.random()
    knots_s, flows = [], []
    for (where, typical), begin_s, duration_s, volume in (
        (INHALE_FLOW, onset_s, inhale_s, peak - start),
        (EXHALE_FLOW, onset_s + inhale_s + hold_s, exhale_s, floor - peak),
    ):
        personal = typical * np.exp(rng.normal(0, 0.25, len(where)) + rng.normal(0, 0.7) * where)
        flow = personal * np.exp(rng.normal(0, looseness, (len(start), len(where))))
        knots_s.append(begin_s[:, None] + duration_s[:, None] * where)
        flows.append(flow * (volume / duration_s / np.trapezoid(flow, where))[:, None])
    flow = np.interp(times_s, np.hstack(knots_s).ravel(), np.hstack(flows).ravel())
    return delay(np.cumsum(flow * np.gradient(times_s)), log_uniform(rng, 0.01, 0.15))


# Unlike accounts of a breath, so that the network cannot lean on the habits of any one of them.
STYLES = (_glide, _ramp, _ramp, _flow, _flow)


def _breathe(rng: Generator, n_samples: int, period_s: float, unrest: float) -> FloatArray:
    """Breath by breath, on a clock that hurries and hesitates within each stroke."""
    breaths = _plan_breaths(rng, n_samples / RATE_HZ, period_s, unrest)
    hurry = wander(rng, n_samples, period_s * log_uniform(rng, 0.06, 0.5))
    clock = np.exp((unrest + 0.08) * rng.random() * hurry)
    times_s = np.cumsum(clock) / RATE_HZ + rng.uniform(0, 2 * period_s)
    return STYLES[rng.integers(len(STYLES))](rng, times_s, breaths)
