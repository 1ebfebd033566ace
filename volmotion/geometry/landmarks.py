"""Named points, at rest or over time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry.grid import Grid, as_points


@dataclass(frozen=True, eq=False)
class Landmarks:
    """Points with distinct names."""

    names: tuple[str, ...]
    points_mm: Points

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.names))
        object.__setattr__(self, "points_mm", as_points(self.points_mm))
        if len(self.names) != len(self.points_mm):
            raise InputError(f"There are {len(self.names)} names for {len(self.points_mm)} points.")
        for name, count in Counter(self.names).items():
            if count > 1:
                raise InputError(f"The name {name!r} is used {count} times. Give each point its own.")

    def __len__(self) -> int:
        return len(self.names)

    def require_inside(self, grid: Grid) -> None:
        """Refuse points that the scan does not cover, by name."""
        for index in np.flatnonzero(~grid.contains(self.points_mm)):
            where = ", ".join(f"{mm:.1f}" for mm in self.points_mm[index])
            raise InputError(
                f"Landmark {self.names[index]!r} at ({where}) is outside the scan. "
                "Check that the coordinates are LPS mm."
            )


@dataclass(frozen=True, eq=False)
class Track:
    """Where one point was, (n, 3), at n increasing times."""

    times_s: FloatArray
    points_mm: Points

    def __post_init__(self) -> None:
        object.__setattr__(self, "times_s", np.asarray(self.times_s, dtype=np.float64))
        object.__setattr__(self, "points_mm", as_points(self.points_mm))
        if self.times_s.shape != (len(self.points_mm),) or not np.isfinite(self.times_s).all():
            raise InputError("A track needs one finite time for each position.")
        for index in np.flatnonzero(np.diff(self.times_s) <= 0):
            before_s, after_s = self.times_s[index : index + 2]
            raise InputError(f"Time must increase, but {after_s} s follows {before_s} s.")
