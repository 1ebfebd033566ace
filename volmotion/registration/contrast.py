"""An image at several resolutions, as local contrast that ignores gain and coil shading."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import unit_range
from volmotion.geometry.pyramid import coarser
from volmotion.geometry.resample import resample
from volmotion.kernels.smooth import blur

DENOISE_VOXELS = 0.6
WINDOW_VOXELS = 0.92
# Thick slices are each normalised more on their own, as their brightness differs with inflow and sorting.
THICK_AXIS_POWER = 0.4
# As a share of the intensity range. Fainter detail than this is noise, and is not blown up.
CONTRAST_FLOOR = 0.015


@dataclass(frozen=True, eq=False)
class Contrast:
    """Where there is a mask, `counts` is that mask and the array is 0 outside it."""

    array: FloatArray
    grid: Grid
    brightness: FloatArray
    counts: BoolArray | None = None


def local_contrast(
    array: FloatArray, grid: Grid, mask: Volume | None = None, *, window_voxels: float = WINDOW_VOXELS
) -> Contrast:
    """The image less its local mean, over its local deviation."""
    window = window_voxels * (grid.spacing_mm.min() / grid.spacing_mm) ** THICK_AXIS_POWER
    detail = blur(array, DENOISE_VOXELS)
    detail -= blur(detail, window)
    deviation = blur(detail * detail, window)
    deviation += np.float32(CONTRAST_FLOOR**2)
    detail /= np.sqrt(deviation, out=deviation)
    if mask is None:
        return Contrast(detail, grid, array)
    # An organ's outline is half outside it, so the mask grows by a voxel.
    counts = blur(resample(mask.array.astype(np.float32), mask.grid, grid, extend=True), 0.5) > 0.02
    return Contrast(detail * counts, grid, array, counts)


def contrast_pyramid(
    volume: Volume, voxels_mm: Sequence[float], mask: Volume | None = None
) -> list[Contrast]:
    """One image for each voxel size, given from coarse to fine."""
    array, grid = unit_range(volume.array), volume.grid
    levels: list[Contrast] = []
    for voxel_mm in reversed(voxels_mm):
        array, grid = coarser(array, grid, voxel_mm)
        levels.append(levels[-1] if levels and levels[-1].grid is grid else local_contrast(array, grid, mask))
    return levels[::-1]
