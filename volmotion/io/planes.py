"""The frames of a cine by plane, whatever files they come from."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Frame, Grid

# No scanner is faster, and nothing slower can follow a breath: outside this range the unit is wrong.
MIN_INTERVAL_S, MAX_INTERVAL_S = 0.001, 10.0
# Rounding to nanoseconds makes 3 x 0.1 s and 0.3 s the same moment.
TIME_DECIMALS = 9
PLANE_NAMES = ("sagittal", "coronal", "axial")


@dataclass(frozen=True, eq=False)
class Plane:
    """Frames on one grid. `read` gives the file and the pixels of one, and `path` is the first one's file."""

    path: Path
    stored_grid: Grid
    times_s: FloatArray
    read: Callable[[int], tuple[Path, np.ndarray]]

    @cached_property
    def grid(self) -> Grid:
        """That of its frames, whose thin axis comes first."""
        return Frame(np.zeros(self.stored_grid.shape, np.float32), self.stored_grid, 0.0).grid

    @property
    def name(self) -> str:
        """The nearest of the patient's three planes."""
        return PLANE_NAMES[np.abs(np.cross(*self.grid.direction.T[:2])).argmax()]


@dataclass(frozen=True, eq=False, slots=True)
class Shot:
    """A frame that carries its own grid and time."""

    path: Path
    grid: Grid
    time_s: float
    read: Callable[[], np.ndarray]


def planes_of(shots: Iterable[Shot]) -> list[Plane]:
    groups = defaultdict(list)
    for shot in sorted(shots, key=lambda shot: shot.time_s):
        groups[shot.grid.shape, (shot.grid.affine.round(3) + 0.0).tobytes()].append(shot)
    return list(map(_plane, groups.values()))


def _plane(shots: list[Shot]) -> Plane:
    times_s = rounded_times([shot.time_s for shot in shots])
    for n in np.flatnonzero(np.diff(times_s) == 0):
        raise InputError(f"{shots[n].path} and {shots[n + 1].path.name} have one plane and time. Keep one.")
    if len(shots) > 2 and not MIN_INTERVAL_S <= (usual_s := np.median(np.diff(times_s))) <= MAX_INTERVAL_S:
        raise InputError(
            f"{shots[0].path}: The frames of its plane are {usual_s:g} s apart, but a cine has "
            f"{MIN_INTERVAL_S:g} to {MAX_INTERVAL_S:g} s. Check the unit of time."
        )
    return Plane(shots[0].path, shots[0].grid, times_s, lambda n: (shots[n].path, shots[n].read()))


def rounded_times(times_s: Iterable[float]) -> FloatArray:
    return np.array([round(float(time_s), TIME_DECIMALS) for time_s in times_s])
