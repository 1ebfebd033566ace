"""Linear interpolation at scattered points."""

import numpy as np
from numba import prange

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, parallel, piece, u32, u64


@piece
def lerp(low: f32, high: f32, fraction: f32) -> f32:
    return low + fraction * (high - low)


@piece
def cell(position: f32, size: int) -> tuple[u32, f32]:
    """The index below a position and the fraction beyond it. Past the ends, the end value holds."""
    position = min(max(position, f32(0)), f32(size - 1))
    below = np.int32(min(position, f32(max(size - 2, 0))))
    return u32(below), position - f32(below)


@piece
def offsets(nz: int, ny: int, nx: int) -> tuple[u64, u64, u64]:
    """Flat steps to the next voxel along x, y and z; zero along an axis of one voxel."""
    return u64(nx > 1), u64(nx * (ny > 1)), u64(nx * ny * (nz > 1))


@parallel
def _sample(table: FloatArray, nz: int, ny: int, nx: int, indices: FloatArray, out: FloatArray) -> None:
    for n in prange(len(indices)):
        dx, dy, dz = offsets(nz, ny, nx)
        i, fx = cell(indices[n, 0], nx)
        j, fy = cell(indices[n, 1], ny)
        k, fz = cell(indices[n, 2], nz)
        at = i + j * dy + k * dz
        for c in range(table.shape[1]):
            near = lerp(
                lerp(table[at, c], table[at + dx, c], fx),
                lerp(table[at + dy, c], table[at + dy + dx, c], fx),
                fy,
            )
            far = lerp(
                lerp(table[at + dz, c], table[at + dz + dx, c], fx),
                lerp(table[at + dz + dy, c], table[at + dz + dy + dx, c], fx),
                fy,
            )
            out[n, c] = lerp(near, far, fz)


def sample(table: FloatArray, indices: FloatArray) -> FloatArray:
    """Interpolate (z, y, x, channels) at (n, 3) continuous indices, given as x, y, z."""
    out = np.empty((len(indices), table.shape[3]), f32)
    _sample(table.reshape(-1, table.shape[3]), *table.shape[:3], np.ascontiguousarray(indices, f32), out)
    return out
