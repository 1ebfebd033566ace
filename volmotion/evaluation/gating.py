"""What a run would have meant for the beam."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.evaluation.truth import MAX_GAP_S, positions_at
from volmotion.geometry import Track
from volmotion.monitor import Step
from volmotion.monitor.gating import Gate, stale_after_s

SAMPLE_S, MAX_SAMPLES = 0.02, 400_000
MAX_LATENCY_S = 5.0


@dataclass(frozen=True)
class Beam:
    """`accuracy` is the share of time in which the beam is on if and only if the target is inside.

    The last two are for a beam that follows the target while the status is ok: its RMS miss, and the margin
    that covers the miss 95% of the time.
    """

    duty_cycle: float
    accuracy: float
    on_while_out_s: float
    tracking_error_mm: float
    covering_margin_mm: float


@dataclass(frozen=True)
class GatingScores:
    """`no_forecast_same_duty` has its gate widened or narrowed to the forecast's duty cycle."""

    target: str
    latency_s: float
    duration_s: float
    inside_share: float
    forecast: Beam
    no_forecast: Beam
    no_forecast_same_duty: Beam


def score_gating(
    steps: Iterable[Step], gate: Gate, truth: Track, latency_s: float, *, max_gap_s: float = MAX_GAP_S
) -> GatingScores:
    """A decision takes effect `latency_s` after its frame, and holds until the next. Warm-up is left out."""
    if not 0 <= latency_s <= MAX_LATENCY_S:
        raise InputError(f"The latency must be from 0 to {MAX_LATENCY_S:g} s, not {latency_s}.")
    rows = [
        [
            (step.now.time_s, gate.spare_mm(state), *gate.target.move(state)[0])
            for state in (step.ahead, step.now)
        ]
        for step in steps
    ]
    table = np.reshape(rows, (-1, 2, 5))
    # A late frame's answer comes after that of the frame before it.
    effect_s = np.maximum.accumulate(table[:, 0, 0]) + latency_s
    if not (trusted := np.isfinite(table[:, 0, 1])).any():
        raise InputError("No step is ok, so the beam was never on. See the reasons in steps.csv.")
    sample_s = max(SAMPLE_S, (effect_s[-1] - effect_s[trusted][0]) / MAX_SAMPLES)
    times_s = np.arange(effect_s[trusted][0] + sample_s / 2, effect_s[-1], sample_s)
    true_mm = positions_at(truth, times_s, max_gap_s=max_gap_s)
    known = np.isfinite(true_mm[:, 0])
    times_s, true_mm = times_s[known], true_mm[known]
    latest = effect_s.searchsorted(times_s, "right") - 1
    stale_s = stale_after_s(np.diff(np.unique(effect_s)).tolist())
    spare_mm = np.where((times_s - effect_s[latest] <= stale_s)[:, None], table[latest, :, 1], -np.inf)
    if not (live := np.isfinite(spare_mm[:, 0])).any():
        raise InputError(f"The truth of {gate.name!r} never covers an ok step. Check its clock.")
    inside = gate.clearance_mm(true_mm) >= 0
    misses_mm = np.linalg.norm(table[latest, :, 2:] - true_mm[:, None], axis=-1)[live]

    def beam(on: BoolArray, miss_mm: FloatArray) -> Beam:
        tracking = np.sqrt(np.mean(miss_mm**2)), np.percentile(miss_mm, 95)
        return Beam(
            *map(float, (on.mean(), (on == inside).mean(), sample_s * (on & ~inside).sum(), *tracking))
        )

    forecast, late = spare_mm.T >= 0
    matched = np.zeros_like(late)
    matched[np.argsort(-spare_mm[:, 1], kind="stable")[: forecast.sum()]] = True
    return GatingScores(
        gate.name,
        latency_s,
        sample_s * len(times_s),
        float(inside.mean()),
        beam(forecast, misses_mm[:, 0]),
        beam(late, misses_mm[:, 1]),
        beam(matched, misses_mm[:, 1]),
    )
