"""Slices through a model, as arrays to draw."""

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask
from volmotion.geometry.masks import is_target
from volmotion.motion import MotionModel

PIXEL_MM, MAX_PIXELS = 1.2, 400
# Each plane's rows and columns, as a radiologist views it, and the letters at its four edges.
PLANES = {
    "axial": ((1, 0, 0), (0, 1, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "sagittal": ((0, 1, 0), (0, 0, -1)),
}


def target_name(model: MotionModel) -> str | None:
    """The smallest target, or else the smallest structure."""
    ranked = ((not is_target(name), mask.volume_ml, name) for name, mask in model.structures.items())
    return min(ranked)[2] if model.structures else None


def focus_mm(model: MotionModel) -> FloatArray:
    """The target's centre, or that of the tissue which breathes."""
    if (name := target_name(model)) is not None:
        return model.structures[name].centroid_mm
    return model.organ_points_mm.mean(axis=0)


def body_box(volume: Volume) -> Grid:
    """The part of a scan that holds the patient."""
    return Volume(body_mask(volume, volume.grid), volume.grid).cropped(margin=2).grid


def slice_along(grid: Grid, axis: int, through_mm: FloatArray) -> Grid:
    """A fine slice across one index axis of a grid. Its own axes stay the grid's, as a warp needs."""
    size = np.clip(np.ceil(grid.size * grid.spacing_mm / PIXEL_MM), 2, MAX_PIXELS).astype(int)
    step = grid.size / size
    start = (step - 1) / 2
    size[axis], step[axis] = 1, 1
    start[axis] = np.clip(grid.to_index(through_mm)[axis], 0, grid.size[axis] - 1)
    return grid.window(start=start, step=step, size=size)


def upright_slice(grid: Grid, plane: str, through_mm: FloatArray) -> Grid:
    """One of the patient's three planes, across a grid."""
    across, down = PLANES[plane]
    direction = np.array([across, down, np.cross(across, down)], float).T
    corners = grid.corners_mm @ direction
    pixel_mm = max(PIXEL_MM, np.ptp(corners, axis=0)[:2].max() / MAX_PIXELS)
    nx, ny, _ = np.maximum(np.ptp(corners, axis=0) // pixel_mm, 2).astype(int)
    start = np.r_[corners.min(axis=0)[:2] + pixel_mm / 2, through_mm @ direction[:, 2]]
    return Grid.from_axes(
        (1, ny, nx), spacing_mm=[pixel_mm] * 3, origin_mm=direction @ start, direction=direction
    )


def grey(array: FloatArray, window: tuple[float, float]) -> FloatArray:
    return np.clip((np.nan_to_num(array) - window[0]) / (window[1] - window[0] or 1), 0, 1)
