"""Whether a match is the target. Some patch always correlates best, even in pure noise."""

from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray

# The correlation that the target must reach alone, and in surroundings that match.
LEAST_ALONE, LEAST_SUPPORTED = 0.45, 0.3
# It must also reach this share of its usual correlation, or of its surroundings' if noise has lowered both.
LEAST_SHARE = 0.5
# The surroundings of chance matches stay below this correlation, even after registration.
LEAST_CONTEXT = 0.45
# A target that correlates this close to usual needs no support from its surroundings: in place, after a jump.
SLACK_NEAR, SLACK_FAR = 0.2, 0.06
# After a jump it must also reach this, as the best of thousands of places was taken.
CONVINCING = 0.85
# A target under 20 mm across is a blob like many vessels, so after a jump only its surroundings can convince.
BLOB_MM2 = np.pi * 10.0**2
# Target and surroundings may fall short of 1 by these multiples of the usual, plus a margin.
TARGET_SHORTFALL, CONTEXT_SHORTFALL, MARGIN = 3.0, 2.0, 0.1
# A deep breath deforms more than the usual ones do.
JUMP_MARGIN = 0.15
# Usual correlations start here, and move at least this share of the way to each trusted frame's.
FIRST_USUAL, USUAL_RATE = 0.8, 0.05
# The visible area of a target changes by less than this factor while it stays in the plane and in view.
AREA_FACTOR = 1.6
# A label stands out if it has this many pixels, which differ from its rim by this many mean deviations.
N_DISTINCT, DISTINCT_DEVIATIONS = 12, 1.5
# Such a target must keep this share of its usual step in brightness.
LEAST_STEP = 0.35
# After this many frames, a steady step may fall by at most these deviations, or by this share.
N_STEADY, STEP_DEVIATIONS, STEP_SLACK = 8, 4.0, 0.3
# At most this share of the target and its rim may newly lack signal.
MOST_EMPTY = 0.15


@dataclass(frozen=True)
class Evidence:
    """`target` and `context` correlate with the label. `step` is the target's brightness less its rim's."""

    target: float
    context: float
    area_mm2: float
    step: float
    is_distinct: bool
    empty_share: float

    def step_share(self, label: "Evidence") -> float:
        return self.step / label.step if label.step else 1.0


def weigh(
    patch: FloatArray,
    warped: FloatArray,
    brightness: FloatArray,
    distance_mm: FloatArray,
    rim_mm: float,
    area_mm2: float,
) -> Evidence:
    """From patches of the frame, of the label carried onto it, and of the distance from the target."""
    near, is_inside = distance_mm <= rim_mm, distance_mm <= rim_mm / 8
    seen = (patch != 0) & (warped != 0)
    target, context = (_correlation(patch[part], warped[part]) for part in (seen & near, seen & ~near))
    inside, rim = brightness[is_inside], brightness[near & ~is_inside]
    # Means, as a median would leap where the rim is half lung and half liver.
    step, deviation = _mean(inside) - _mean(rim), _mean(np.abs(inside - _mean(inside)))
    is_distinct = len(inside) >= N_DISTINCT and abs(step) > DISTINCT_DEVIATIONS * deviation
    empty_share = _mean((brightness[near] == 0).astype(np.float32))
    return Evidence(target, context, area_mm2, step, is_distinct, empty_share)


class Judge:
    """Learns from trusted frames how well this cine usually matches its labels."""

    def __init__(self) -> None:
        self._target = self._context = FIRST_USUAL
        self._step_share, self._step_variance, self._n_trusted = 1.0, 0.0, 1

    def doubt(self, found: Evidence, label: Evidence, *, jumped: bool) -> str:
        """Why this is not the target, or nothing."""
        floor = LEAST_SUPPORTED if found.context >= LEAST_CONTEXT else LEAST_ALONE
        expected = min(self._target, found.context)
        floor = max(floor, LEAST_SHARE * expected, 1 - TARGET_SHORTFALL * (1 - expected) - MARGIN)
        needed, context = self._target - SLACK_NEAR, min(LEAST_CONTEXT, self._context)
        if jumped:
            floor = max(floor, 1 - TARGET_SHORTFALL * (1 - self._target) - JUMP_MARGIN)
            needed = np.inf if label.area_mm2 < BLOB_MM2 else max(CONVINCING, self._target - SLACK_FAR)
            context = max(context, 1 - CONTEXT_SHORTFALL * (1 - self._context) - JUMP_MARGIN)
        if not found.target >= floor:
            return f"Nothing within reach looks like the target: the best correlation is {found.target:.2f}."
        if found.target < needed and found.context < context:
            return f"The best match is in other surroundings, which correlate at {found.context:.2f}."
        if found.empty_share > label.empty_share + MOST_EMPTY:
            return "Part of the target is outside the frame, or has no signal."
        if not 1 / AREA_FACTOR < (growth := found.area_mm2 / label.area_mm2) < AREA_FACTOR:
            return f"The target shows {growth:.0%} of its labelled area."
        if found.target < self._target - SLACK_FAR and self._has_faded(found, label):
            return "The target no longer stands out from its surroundings. It may have left the plane."
        return ""

    def trust(self, found: Evidence, label: Evidence) -> None:
        self._n_trusted += 1
        rate = max(1 / self._n_trusted, USUAL_RATE)
        self._target += rate * (found.target - self._target)
        self._context += rate * (found.context - self._context)
        change = found.step_share(label) - self._step_share
        self._step_share += rate * change
        self._step_variance = (1 - rate) * (self._step_variance + rate * change**2)

    def _has_faded(self, found: Evidence, label: Evidence) -> bool:
        share, usual = found.step_share(label), self._step_share
        if label.is_distinct and share < LEAST_STEP * usual:
            return True
        room = max(STEP_DEVIATIONS * np.sqrt(self._step_variance), STEP_SLACK * usual)
        return bool(self._n_trusted >= N_STEADY and room < usual and share < usual - room)


def _mean(values: FloatArray) -> float:
    return float(values.sum()) / max(len(values), 1)


def _correlation(one: FloatArray, other: FloatArray) -> float:
    one, other = one - _mean(one), other - _mean(other)
    return float(one @ other / np.sqrt((one @ one) * (other @ other) + 1e-6))
