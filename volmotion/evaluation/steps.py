"""A monitor's steps against true tracks, beside what one would get without the model or the forecast."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation.tre import Tre, target_registration_error
from volmotion.evaluation.truth import MAX_GAP_S, positions_at
from volmotion.geometry import Track
from volmotion.monitor import Step
from volmotion.motion.targets import Targets

NO_TRUTH = "no_truth"


@dataclass(frozen=True)
class Scores:
    """All on the same positions. `now` is held against the truth at the frame, the rest one horizon on.

    `no_forecast` is the present estimate used late, and `no_motion_model` the position on the reference.
    The coverages are the shares of errors within `uncertainty_mm`, and should be near 0.95.
    """

    n_positions: int
    no_motion_model: Tre
    no_forecast: Tre
    ahead: Tre
    now: Tre
    ahead_coverage: float
    now_coverage: float


@dataclass(frozen=True)
class Evaluation:
    """`left_out` counts steps by their status, or as "no_truth". `not_scored` names points of either side."""

    horizon_s: float
    n_steps: int
    n_scored: int
    left_out: dict[str, int]
    not_scored: tuple[str, ...]
    overall: Scores
    points: dict[str, Scores]


def evaluate_steps(
    steps: Iterable[Step],
    targets: Targets,
    truth: Mapping[str, Track],
    *,
    include_untrusted: bool = False,
    max_gap_s: float = MAX_GAP_S,
) -> Evaluation:
    """Score each target on the "ok" steps at which its truth is known both now and ahead."""
    if not 0 <= max_gap_s < np.inf:
        raise InputError(f"The longest gap to interpolate across must be 0 s or more, not {max_gap_s}.")
    if not set(targets.names) & set(truth):
        raise InputError(
            f"The truth names {_some(truth)} but the run follows {_some(targets.names)}. "
            "Give their positions on the reference, under the same names, with --points."
        )
    left_out: Counter[str] = Counter()
    times, places, radii = [], [], []
    for step in steps:
        if step.status != "ok" and not include_untrusted:
            left_out[step.status] += 1
            continue
        times.append((step.now.time_s, step.ahead.time_s))
        places.append(np.array([targets.move(step.now), targets.move(step.ahead)]))
        radii.append(np.array([targets.uncertainty_mm(step.now), targets.uncertainty_mm(step.ahead)]))
    if not times:
        counts = ", ".join(f"{count} {status}" for status, count in left_out.items()) or "there are none"
        raise InputError(f"Nothing can be scored, as no step is ok ({counts}). See the reasons in steps.csv.")
    # Each array is (now or ahead, step, target, ...).
    times_s, places_mm, radii_mm = (np.stack(parts, axis=1) for parts in (times, places, radii))
    true_mm = np.full_like(places_mm, np.nan)
    for n, name in enumerate(targets.names):
        if name in truth:
            true_mm[:, :, n] = [positions_at(truth[name], when, max_gap_s=max_gap_s) for when in times_s]
    known = np.isfinite(true_mm).all(axis=(0, 3))
    if not known.any():
        raise InputError(
            f"Nothing can be scored: the steps span {times_s.min():.2f} to {times_s.max():.2f} s, but the "
            f"truth never covers a step and its forecast. Check its clock, and gaps over {max_gap_s:g} s."
        )
    n_steps, n_scored = left_out.total() + len(times), int(known.any(axis=1).sum())
    left_out += Counter({NO_TRUTH: len(times) - n_scored})

    def scores(rows: np.ndarray, columns: np.ndarray) -> Scores:
        parts = (array[:, rows, columns] for array in (places_mm, radii_mm, true_mm))
        return _scores(targets.reference_mm[columns], *parts)

    points = {
        name: scores(rows, np.full(len(rows), n))
        for n, name in enumerate(targets.names)
        if len(rows := np.flatnonzero(known[:, n]))
    }
    return Evaluation(
        horizon_s=round(float(times_s[1, 0] - times_s[0, 0]), 6),
        n_steps=n_steps,
        n_scored=n_scored,
        left_out=dict(left_out),
        not_scored=tuple(name for name in dict.fromkeys([*targets.names, *truth]) if name not in points),
        overall=scores(*np.nonzero(known)),
        points=points,
    )


def _scores(
    reference_mm: FloatArray, places_mm: FloatArray, radii_mm: FloatArray, true_mm: FloatArray
) -> Scores:
    (now, ahead), (true_now, true_ahead) = places_mm, true_mm
    return Scores(
        n_positions=len(now),
        no_motion_model=Tre.between(reference_mm, true_ahead),
        no_forecast=Tre.between(now, true_ahead),
        ahead=Tre.between(ahead, true_ahead),
        now=Tre.between(now, true_now),
        ahead_coverage=float(np.mean(target_registration_error(ahead, true_ahead) <= radii_mm[1])),
        now_coverage=float(np.mean(target_registration_error(now, true_now) <= radii_mm[0])),
    )


def _some(names: Iterable[str]) -> str:
    shown = list(map(repr, names))
    return ", ".join(shown[:3]) + ", ..." * (len(shown) > 3) or "no points"
