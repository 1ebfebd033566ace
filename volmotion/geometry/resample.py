"""Images and fields on other grids."""

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry.grid import Grid
from volmotion.kernels.warp import warp

_NO_MOTION = np.zeros((1, 1, 1, 3), np.float32)


def pull(
    array: FloatArray, grid: Grid, target: Grid, field_mm: FloatArray, nodes: Grid, *, extend: bool = False
) -> FloatArray:
    """`array` at x + field(x), for each voxel x of `target`. The nodes run along the target's axes.

    Outside the array the result is 0, as in ITK, or with `extend` the nearest edge value.
    """
    return warp(
        array,
        field_mm,
        target.shape,
        to_node=nodes.inverse_affine @ target.affine,
        to_source=grid.inverse_affine @ target.affine,
        vector_to_source=grid.inverse_affine[:3, :3],
        extend=extend,
    )


def resample(array: FloatArray, grid: Grid, target: Grid, *, extend: bool = False) -> FloatArray:
    """An image, linearly interpolated on another grid."""
    return pull(array, grid, target, _NO_MOTION, target, extend=extend)


def resample_field(field: FloatArray, grid: Grid, target: Grid) -> FloatArray:
    """A (z, y, x, 3) field, linearly interpolated on another grid, and extended past its edges."""
    out = np.empty((*target.shape, 3), np.float32)
    for axis in range(3):
        out[..., axis] = resample(np.ascontiguousarray(field[..., axis]), grid, target, extend=True)
    return out
