"""Grids whose voxels coincide, though they are flipped, swapped or cropped."""

import numpy as np

from volmotion.arrays import BoolArray
from volmotion.geometry.grid import SAME_GRID_VOXELS, Grid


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
