"""An image at lower resolutions."""

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry.grid import Grid
from volmotion.geometry.resample import resample
from volmotion.kernels.smooth import blur

# An axis this close to the wanted voxel size is left alone, since resampling would only blur it.
CLOSE_ENOUGH = 0.8
FEWEST_VOXELS = 4
ANTI_ALIAS_VOXELS = 0.5


def coarser_grid(grid: Grid, voxel_mm: float) -> Grid:
    """The same box with its finer axes brought to this voxel size; the same grid if none is finer."""
    step = np.where(grid.spacing_mm < CLOSE_ENOUGH * voxel_mm, voxel_mm / grid.spacing_mm, 1.0)
    step = np.minimum(step, np.maximum(grid.size / FEWEST_VOXELS, 1))
    if (step == 1).all():
        return grid
    size = np.round(grid.size / step)
    return grid.window(start=(grid.size - 1 - (size - 1) * step) / 2, step=step, size=size)


def anti_alias_sigma(grid: Grid, target: Grid) -> FloatArray:
    """The blur, in voxels of `grid`, to apply before sampling on a target with the same axes."""
    return ANTI_ALIAS_VOXELS * np.sqrt(np.maximum((target.spacing_mm / grid.spacing_mm) ** 2 - 1, 0))


def coarser(array: FloatArray, grid: Grid, voxel_mm: float) -> tuple[FloatArray, Grid]:
    """The image with its finer axes brought to this voxel size."""
    target = coarser_grid(grid, voxel_mm)
    if target is grid:
        return array, grid
    return resample(blur(array, anti_alias_sigma(grid, target)), grid, target, extend=True), target
