"""One image of a cine."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry.grid import Grid
from volmotion.geometry.volume import checked_pixels


@dataclass(frozen=True, eq=False, repr=False)
class Frame:
    """A (1, y, x) float32 array on a one-slice grid, whose third spacing is the slice thickness.

    A coarse, fast 3D image is a frame of several slices. A slice cut along another array axis is turned so
    that its thin axis comes first. Pixels may be NaN: a live stream must outlast a garbled frame, so the
    monitor judges them.
    """

    array: np.ndarray
    grid: Grid
    time_s: float

    def __post_init__(self) -> None:
        if not np.isfinite(self.time_s):
            raise InputError(f"A frame's time must be a finite number of seconds, not {self.time_s}.")
        array, grid = checked_pixels(self.array, self.grid), self.grid
        if 1 in grid.shape[1:]:
            thin = grid.shape.index(1)
            order = [thin, *(axis for axis in range(3) if axis != thin)]
            array = array.transpose(order)
            grid = Grid(array.shape, grid.affine[:, [2 - axis for axis in order[::-1]] + [3]])
        object.__setattr__(self, "array", np.ascontiguousarray(array, dtype=np.float32))
        object.__setattr__(self, "grid", grid)
        object.__setattr__(self, "time_s", float(self.time_s))

    def __repr__(self) -> str:
        return f"Frame({self.grid}, at {self.time_s:.3f} s)"

    @classmethod
    def from_sitk(cls, image: Any, *, time_s: float) -> Self:
        """From a 3D image of one slice."""
        import SimpleITK as sitk

        grid = Grid.from_sitk(image)
        return cls(sitk.GetArrayFromImage(image), grid, time_s)

    def to_sitk(self) -> Any:
        return self.grid.sitk_image(self.array)
