"""A run's structures against true masks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from volmotion.errors import InputError
from volmotion.evaluation.overlap import Overlap
from volmotion.geometry import Volume
from volmotion.monitor import Step

# In this time a tumour moves under 1 mm, which is less than a mask can show.
SAME_MOMENT_S = 0.05


@dataclass(frozen=True)
class StructureScores:
    """Means over the true masks that an "ok" step forecast."""

    n_masks: int
    no_motion_model: Overlap
    no_forecast: Overlap
    ahead: Overlap


def score_structures(
    steps: Sequence[Step], truth: Iterable[tuple[float, str, Volume]]
) -> dict[str, StructureScores]:
    """`truth` yields a time, a structure's name and its mask then."""
    due_s = np.array([step.ahead.time_s if step.status == "ok" else np.inf for step in steps])
    found = defaultdict(list)
    for time_s, name, mask in truth:
        apart_s = np.abs(due_s - time_s)
        if apart_s.min(initial=np.inf) <= SAME_MOMENT_S:
            step = steps[int(np.flatnonzero(apart_s == apart_s.min())[-1])]
            guesses = step.now.model.structure(name), step.now.mask(name), step.ahead.mask(name)
            found[name].append([astuple(Overlap.between(guess, mask)) for guess in guesses])
    if not found:
        raise InputError(
            f"No ok step forecast a moment within {SAME_MOMENT_S} s of a true mask. Check their times."
        )
    return {
        name: StructureScores(len(rows), *(Overlap(*mean) for mean in np.mean(rows, axis=0).tolist()))
        for name, rows in found.items()
    }
