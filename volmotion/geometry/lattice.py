"""Grids whose voxels coincide, though they are flipped, swapped or cropped."""

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry.grid import SAME_GRID_VOXELS, Grid
from volmotion.geometry.volume import Volume

# An axis counts as coarse from this many times the finest spacing on.
COARSE = 1.37


def paste(mask: BoolArray, source: Grid, out: BoolArray, target: Grid) -> bool:
    """Add a mask to one on another grid. False if that would take resampling, or would lose voxels."""
    exact = (target.inverse_affine @ source.affine)[:3] * [*(source.size > 1), 1]
    whole = exact.round().astype(np.intp)
    corners = np.vstack([np.indices((2, 2, 2)).reshape(3, -1) * (source.size[:, None] - 1), np.ones(8)])
    steps = np.abs(whole[:, :3]).sum(axis=0)
    if np.abs((exact - whole) @ corners).max() > SAME_GRID_VOXELS or (steps != (source.size > 1)).any():
        return False
    for k, plane in enumerate(mask):
        j, i = np.nonzero(plane)
        x, y, z = indices = whole[:, :1] * i + whole[:, 1:2] * j + whole[:, 2:3] * k + whole[:, 3:]
        if (indices < 0).any() or (indices >= target.size[:, None]).any():
            return False
        out[z, y, x] = True
    return True


def upright_grid(grid: Grid) -> Grid:
    """A grid along the patient's axes that covers this one, and has its voxels unless it is oblique."""
    spacing_mm = grid.spacing_mm[np.abs(grid.direction).argmax(axis=1)]
    centres = grid.to_world(np.indices((2, 2, 2)).reshape(3, -1).T * (grid.size - 1))
    nx, ny, nz = np.ceil(np.ptp(centres, axis=0) / spacing_mm - 1e-3).astype(int) + 1
    return Grid.from_axes(
        (nz, ny, nx), spacing_mm=spacing_mm, origin_mm=centres.min(axis=0), direction=np.eye(3)
    )


def reordered(array: np.ndarray, grid: Grid, direction: FloatArray) -> tuple[np.ndarray, Grid]:
    """A (z, y, x, ...) array and its grid, flipped and swapped to run along the columns of `direction`."""
    cosines = direction.T @ grid.direction
    order = np.abs(cosines).argmax(axis=1)
    steps = np.where(cosines.T[np.arange(3), np.argsort(order)] < 0, -1, 1)
    flipped = grid.window(start=(steps < 0) * (grid.size - 1), step=steps, size=grid.size)
    array = array[:: steps[2], :: steps[1], :: steps[0]].transpose(*(2 - order[::-1]), *range(3, array.ndim))
    nz, ny, nx = array.shape[:3]
    return np.ascontiguousarray(array), Grid((nz, ny, nx), flipped.affine[:, [*order, 3]])


def turned_to(volume: Volume, direction: FloatArray) -> Volume:
    return Volume(*reordered(volume.array, volume.grid, direction))


def standard_direction(grid: Grid) -> FloatArray:
    """The grid's axes in an order and sense that do not depend on how it was stored. The coarsest is last."""
    nearest = np.abs(grid.direction).argmax(axis=0)
    order = np.lexsort([nearest, grid.spacing_mm > COARSE * grid.spacing_mm.min(), grid.size == 1])
    return (grid.direction * np.sign(grid.direction[nearest, np.arange(3)]))[:, order]
