"""Branching trees that fill an organ."""

from dataclasses import dataclass

import numpy as np

from volmotion.arrays import Points

# A branch runs this share of the way to the middle of the tissue that it feeds, then splits.
BRANCH_SHARE = 0.5
# Murray's law has 1/3. A little less keeps the small vessels visible, as partial volume with flow does.
RADIUS_EXPONENT = 0.28
FEWEST_TARGETS = 4


@dataclass(frozen=True)
class Segment:
    start_mm: np.ndarray
    end_mm: np.ndarray
    radius_mm: float


def grow_tree(root_mm: np.ndarray, targets_mm: Points, radius_mm: float) -> list[Segment]:
    """Halve the targets along their longest axis again and again, with a branch to each half."""
    middle = targets_mm.mean(axis=0)
    if len(targets_mm) < FEWEST_TARGETS:
        return [Segment(root_mm, middle, radius_mm)]
    fork = root_mm + BRANCH_SHARE * (middle - root_mm)
    offsets = targets_mm - middle
    side = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1] > 0
    # The sign of an eigenvector differs between linear algebra libraries, and the order must not.
    side ^= side[0]
    segments = [Segment(root_mm, fork, radius_mm)]
    for half in (side, ~side):
        segments += grow_tree(fork, targets_mm[half], radius_mm * float(half.mean()) ** RADIUS_EXPONENT)
    return segments
