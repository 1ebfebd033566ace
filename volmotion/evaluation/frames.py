"""States against frames that had no part in them, which needs no ground truth."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation.truth import SAME_TIME_S
from volmotion.geometry import Frame
from volmotion.geometry.intensity import unit_range
from volmotion.monitor import Step
from volmotion.motion import MotionModel
from volmotion.motion.shapes import N_SETUP_SHAPES
from volmotion.surrogate.views import Views

# The views, 0 being the finest, on which the leftover shift is sought.
VIEWS = (2, 2, 1, 1, 0, 0)
# A state is interpolated between steps up to this far apart, as when one of two planes is held out at 4 Hz.
MAX_GAP_S = 0.55
SYMMETRIC = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]


@dataclass(frozen=True)
class Agreement:
    """The mean share of a frame's contrast that a state explains, and the organs' mean in-plane miss."""

    match: float
    miss_mm: float


@dataclass(frozen=True)
class FrameScores:
    """`now` is the estimate for a frame's own time, which is a fair test only if that frame was held out."""

    n_frames: int
    no_motion_model: Agreement
    no_forecast: Agreement
    ahead: Agreement
    now: Agreement


def score_frames(model: MotionModel, steps: Sequence[Step], frames: Iterable[Frame]) -> FrameScores:
    """Each frame against what the "ok" steps said of its time."""
    trusted = {step.now.time_s: step for step in steps if step.status == "ok"}.values()
    times_s, due_s = np.reshape([(s.now.time_s, s.ahead.time_s) for s in trusted], (-1, 2)).T
    now, ahead = (
        np.array([getattr(step, when).coefficients for step in trusted]) for when in ("now", "ahead")
    )
    views, rows = Views(model.reference), []
    for frame in frames:
        said = [_at(frame.time_s, *pair) for pair in ((due_s, now), (due_s, ahead), (times_s, now))]
        states = [state for state in said if state is not None]
        if len(states) == len(said) and np.ptp(frame.array) > 0:
            rows.append(_agreements(model, views, frame, [np.zeros(model.n_coefficients), *states]))
    if not rows:
        raise InputError("No frame falls where ok steps made a forecast. Check that this is the run's cine.")
    return FrameScores(len(rows), *(Agreement(*mean) for mean in np.mean(rows, axis=0).tolist()))


def _at(time_s: float, times_s: FloatArray, coefficients: FloatArray) -> FloatArray | None:
    after = int(times_s.searchsorted(time_s - SAME_TIME_S))
    if after < len(times_s) and times_s[after] <= time_s + SAME_TIME_S:
        return coefficients[after]
    if not 0 < after < len(times_s) or times_s[after] - times_s[after - 1] > MAX_GAP_S:
        return None
    share = (time_s - times_s[after - 1]) / (times_s[after] - times_s[after - 1])
    return (1 - share) * coefficients[after - 1] + share * coefficients[after]


def _agreements(
    model: MotionModel, views: Views, frame: Frame, states: Sequence[FloatArray]
) -> list[tuple[float, float]]:
    basis, levels, pixels = model.basis, views.of(frame.grid), unit_range(frame.array)
    seen = [view.prepare(pixels) for view in levels]
    axes = frame.grid.direction[:, : 2 + (frame.grid.shape[0] > 1)]
    # The first correction is a uniform shift of the tissue that breathes.
    mobile, first = 3 * model.n_modes + N_SETUP_SHAPES, model.n_modes + 3 * N_SETUP_SHAPES
    found = []
    for state in states:
        shifted, match = state.copy(), levels[0].compare(seen[0], basis, state).match
        for level in VIEWS:
            part = levels[level].terms(seen[level], basis.table, basis.nodes, basis.weights(shifted))
            total = part.terms.dot(basis.channels(part.origins_mm)[:, mobile])
            matrix = axes.T @ total[SYMMETRIC] @ axes
            shifted[first : first + 3] -= axes @ np.linalg.lstsq(matrix, total[6:] @ axes)[0]
        found.append((match, float(np.linalg.norm(shifted - state))))
    return found
