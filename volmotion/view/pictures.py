"""Slices through a model, as arrays to draw."""

import numpy as np
from scipy import ndimage

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask
from volmotion.geometry.masks import is_target
from volmotion.geometry.resample import resample
from volmotion.motion import MotionModel, MotionState

PIXEL_MM, MAX_PIXELS = 1.2, 400
OUTLINE_VOXEL_MM = 4.0
# Each plane's rows and columns, as a radiologist views it.
PLANES = {
    "axial": ((1, 0, 0), (0, 1, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1)),
    "sagittal": ((0, 1, 0), (0, 0, -1)),
}


def target_name(model: MotionModel) -> str | None:
    """The smallest target, or else the smallest structure."""
    ranked = ((not is_target(name), mask.volume_ml, name) for name, mask in model.structures.items())
    return min(ranked)[2] if model.structures else None


def focus_mm(model: MotionModel) -> Points:
    """The target's centre, or that of the tissue which breathes."""
    if (name := target_name(model)) is not None:
        return model.structures[name].centroid_mm.astype(np.float64)
    return model.organ_points_mm.mean(axis=0, dtype=np.float64)


def farthest_mm(model: MotionModel) -> float:
    """How far tissue gets from the reference in the scan, but for the last hundredth of it."""
    lengths = np.linalg.norm(model.modes_mm[0][model.body], axis=-1)
    return float(np.percentile(lengths, 99) * np.abs(model.phase_coefficients[:, 0]).max())


def body_outline(volume: Volume) -> Volume:
    """A smooth share that passes one half at the skin, and leaves out noise and the couch."""
    grid = volume.grid.nodes(np.maximum(OUTLINE_VOXEL_MM / volume.grid.spacing_mm, 1))
    body = ndimage.gaussian_filter(body_mask(volume, grid).astype(np.float32), 1.5) > 0.5
    parts, n_parts = ndimage.label(body)
    # With no part at all, the whole scan is shown.
    largest = parts == (1 + np.bincount(parts.ravel())[1:].argmax() if n_parts else 0)
    # The lungs are dark, and open where the scan cuts them.
    filled = largest.copy()
    for axis in {0, 1, 2} - {2 - int(np.abs(grid.direction[2]).argmax())}:
        after = np.flip(np.logical_or.accumulate(np.flip(largest, axis), axis), axis)
        filled |= np.logical_or.accumulate(largest, axis) & after
    return Volume(ndimage.gaussian_filter(filled.astype(np.float32), 1.0), grid)


def body_box(volume: Volume, outline: Volume) -> Grid:
    """The part of a scan that holds the patient."""
    inside = resample(outline.array, outline.grid, volume.grid, extend=True) > 0.1
    return Volume(inside, volume.grid).cropped(margin=1).grid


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


def volume_change(state: MotionState) -> FloatArray:
    """The Jacobian at each node. The least one, by which folds are found, would show shrinking everywhere."""
    vectors_mm, nodes = state.field().vectors_mm, state.model.nodes
    slopes = [np.gradient(vectors_mm, axis=n) if nodes.shape[n] > 1 else 0 * vectors_mm for n in (2, 1, 0)]
    steps_mm = nodes.affine[:3, :3]
    x, y, z = (slope + step.astype(np.float32) for slope, step in zip(slopes, steps_mm.T, strict=True))
    return np.einsum("...a,...a", np.cross(x, y), z) / np.float32(np.linalg.det(steps_mm))


def clock_origin_s(start_s: float) -> float:
    """A round time for an axis to count from, as the ticks of a clock near 1.8e9 s cannot be read."""
    return 0.0 if abs(start_s) < 10_000 else start_s // 1000 * 1000


def time_label(origin_s: float) -> str:
    return f"time, s, after {origin_s:.0f}" if origin_s else "time, s"


def grey(array: FloatArray, window: tuple[float, float]) -> FloatArray:
    return np.clip((np.nan_to_num(array) - window[0]) / (window[1] - window[0] or 1), 0, 1)
