"""Breathing over time, simulated or from a recorded trace."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.phantom.checks import require_between, require_positive, require_whole
from volmotion.phantom.pose import MAX_DEPTH, MAX_FLOW, MIN_DEPTH, USUAL_CHEST, Pose

USUAL_PERIOD_S = 4.0
# A sinusoidal breath of depth 1 and that period changes depth at most this fast, which is a flow of 1.
UNIT_FLOW_PER_S = np.pi / USUAL_PERIOD_S
# Flow is the slope over this much time either side, so that noise in a trace does not shake the organs.
FLOW_WINDOW_S = 0.2
# A trace is scaled in stretches that hold about two breaths, so that its drift does not count as depth.
SCALING_WINDOW_S = 10.0
SAMPLE_S = 0.04
# Ranges between subjects. The spreads are coefficients of variation from breath to breath.
PERIOD_S = (3.2, 5.2)
PERIOD_SPREAD = (0.08, 0.18)
DEPTH_SPREAD = (0.10, 0.22)
# Correlation between one breath and the next: the rhythm forgets quickly, the baseline slowly.
RHYTHM_MEMORY, BASELINE_MEMORY = 0.5, 0.9
BASELINE_SPREAD = 0.07
SIGH_CHANCE, SIGH_DEPTH, SIGH_LENGTH = 0.02, 1.7, 1.4
DEEPEST_BREATH = 2.1


def breath(phase: FloatArray, *, inhale_share: float = 0.45, dwell: float = 1.3) -> FloatArray:
    """Depth over one breath, as phase goes from 0 to 1. `dwell` above 1 lengthens the pause at exhale."""
    angle = np.interp(phase, [0, inhale_share, 1], [0, np.pi, 2 * np.pi])
    return np.asarray(((1 - np.cos(angle)) / 2) ** dwell)


def _wander(rng: np.random.Generator, n: int, memory: float) -> FloatArray:
    """Correlated standard normal numbers."""
    values = rng.standard_normal(n)
    for i in range(1, n):
        values[i] = memory * values[i - 1] + np.sqrt(1 - memory**2) * values[i]
    return values


def _checked_trace(times_s: ArrayLike, values: ArrayLike) -> tuple[FloatArray, FloatArray]:
    times, samples = np.array(times_s, dtype=np.float64), np.array(values, dtype=np.float64)
    if times.ndim != 1 or times.shape != samples.shape or len(times) < 2:
        raise InputError(
            f"A trace needs two or more times and one value for each, not {times.shape} and {samples.shape}."
        )
    if not (np.isfinite(times).all() and np.isfinite(samples).all()):
        raise InputError("The trace holds NaN or infinity. Leave those samples out.")
    for index in np.flatnonzero(np.diff(times) <= 0):
        raise InputError(f"Time must increase, but {times[index + 1]} s follows {times[index]} s.")
    return times, samples


@dataclass(frozen=True, eq=False, repr=False)
class Breathing:
    """Depth of breathing at increasing times. The constructor takes depths as they are, without scaling."""

    times_s: FloatArray
    depths: FloatArray
    chest: float = USUAL_CHEST

    def __post_init__(self) -> None:
        times_s, depths = _checked_trace(self.times_s, self.depths)
        require_between(MIN_DEPTH, MAX_DEPTH, depth=depths.min())
        require_between(MIN_DEPTH, MAX_DEPTH, depth=depths.max())
        require_between(0, 1, chest=self.chest)
        object.__setattr__(self, "times_s", times_s)
        object.__setattr__(self, "depths", depths)

    @classmethod
    def simulate(cls, seed: int, duration_s: float) -> Self:
        """Irregular free breathing from time 0. A longer run of a seed starts with the shorter one."""
        require_whole(0, seed=seed)
        require_positive(duration_s=duration_s)
        subject, *streams = np.random.default_rng(seed).spawn(7)
        period_s, period_spread, depth_spread, inhale_share, dwell = (
            subject.uniform(*limits)
            for limits in (PERIOD_S, PERIOD_SPREAD, DEPTH_SPREAD, (0.38, 0.48), (1.1, 1.7))
        )
        n = int(2 * duration_s / period_s) + 4
        pace, effort, skew, pause = (_wander(rng, n, RHYTHM_MEMORY) for rng in streams[:4])
        baselines = BASELINE_SPREAD * _wander(streams[4], n + 1, BASELINE_MEMORY)
        sighs = streams[5].random(n) < SIGH_CHANCE
        periods_s = period_s * np.exp(period_spread * pace) * np.where(sighs, SIGH_LENGTH, 1)
        # Slow breaths tend to be deep ones.
        depths = np.exp(depth_spread * (0.5 * pace + 0.87 * effort)) * np.where(sighs, SIGH_DEPTH, 1)
        starts_s = np.concatenate([[0], np.cumsum(periods_s)])

        times_s = SAMPLE_S * np.arange(np.ceil(duration_s / SAMPLE_S) + 2)
        values = np.interp(times_s, starts_s, baselines - baselines[0])
        edges = np.searchsorted(times_s, starts_s)
        for i in range(n):
            span = slice(edges[i], edges[i + 1])
            values[span] += min(depths[i], DEEPEST_BREATH) * breath(
                (times_s[span] - starts_s[i]) / periods_s[i],
                inhale_share=inhale_share + 0.03 * skew[i],
                dwell=max(1, dwell + 0.15 * pause[i]),
            )
        return cls(times_s, values)

    @classmethod
    def from_trace(cls, times_s: ArrayLike, values: ArrayLike) -> Self:
        """From a signal in any unit that rises on inhaling, scaled so that a typical breath spans 0 to 1."""
        times, samples = _checked_trace(times_s, values)
        n_windows = np.clip((times[-1] - times[0]) // SCALING_WINDOW_S, 1, len(times) // 2)
        windows = np.array_split(samples, int(n_windows))
        lows, highs = np.transpose([np.percentile(window, [2, 98]) for window in windows])
        swing = np.median(highs - lows)
        if swing == 0:
            raise InputError("The trace is flat for most of its length, so it has no typical breath.")
        return cls(times, np.clip((samples - np.median(lows)) / swing, MIN_DEPTH, MAX_DEPTH))

    def pose(self, time_s: float) -> Pose:
        first_s, last_s = self.times_s[[0, -1]]
        if not first_s <= time_s <= last_s:
            raise InputError(f"The breathing runs from {first_s} to {last_s} s, so it has no {time_s} s.")
        around_s = np.clip(time_s + np.array([-FLOW_WINDOW_S, 0, FLOW_WINDOW_S]), first_s, last_s)
        before, depth, after = self._curve(around_s)
        flow = (after - before) / (around_s[2] - around_s[0]) / UNIT_FLOW_PER_S
        return Pose(np.clip(depth, MIN_DEPTH, MAX_DEPTH), np.clip(flow, -MAX_FLOW, MAX_FLOW), self.chest)

    @cached_property
    def _curve(self) -> PchipInterpolator:
        return PchipInterpolator(self.times_s, self.depths)


def regular_cycle(n_phases: int) -> list[Pose]:
    """Poses at equal times through a usual breath, from rest. Depth is 1 halfway."""
    require_whole(1, n_phases=n_phases)
    phases = np.arange(n_phases) / n_phases
    step = FLOW_WINDOW_S / USUAL_PERIOD_S
    # The breath is symmetric, so only the distance to the nearest exhale counts.
    from_exhale = (np.abs(phases + d - np.rint(phases + d)) for d in (-step, 0, step))
    before, depths, after = (breath(phase, inhale_share=0.5) for phase in from_exhale)
    flows = (after - before) / (2 * FLOW_WINDOW_S) / UNIT_FLOW_PER_S
    return [Pose(depth, flow) for depth, flow in zip(depths, flows, strict=True)]
