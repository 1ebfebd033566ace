"""Move a field's sliding surfaces onto the edges of an image."""

import numpy as np
from numba import prange

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, parallel, piece, serial


@piece
def _clamp(index: int, size: int) -> int:
    return min(max(index, 0), size - 1)


@serial
def _snap_slice(
    field: FloatArray, guide: FloatArray, trust: FloatArray, offsets: np.ndarray, doubtful: f32, k: int,
    out: FloatArray,
) -> None:  # fmt: skip
    nz, ny, nx = guide.shape
    weights, near = np.empty(len(offsets), f32), np.empty((3, len(offsets)), f32)
    for j, i in np.ndindex(ny, nx):
        if trust[k, j, i] > doubtful:
            continue
        total = mean = f32(0)
        for n in range(len(offsets)):
            at = _clamp(k + offsets[n, 2], nz), _clamp(j + offsets[n, 1], ny), _clamp(i + offsets[n, 0], nx)
            likeness = f32(1) / (f32(1) + (guide[at] - guide[k, j, i]) ** 2)
            weights[n] = trust[at] * likeness * likeness
            near[0, n], near[1, n], near[2, n] = field[at][0], field[at][1], field[at][2]
            total, mean = total + weights[n], mean + weights[n] * near[2, n]
        # Reweighted means close in on the median of the head-to-foot motion, with no sorting.
        x, y, z = f32(0), f32(0), mean / total
        for _ in range(4):
            total = x = y = mean = f32(0)
            for n in range(len(offsets)):
                weight = weights[n] / (f32(0.5) + (near[2, n] - z) ** 2)
                total, mean = total + weight, mean + weight * near[2, n]
                x, y = x + weight * near[0, n], y + weight * near[1, n]
            x, y, z = x / total, y / total, mean / total
        out[j, i, 0], out[j, i, 1], out[j, i, 2] = x, y, z


@parallel
def _snap(
    field: FloatArray,
    guide: FloatArray,
    trust: FloatArray,
    offsets: np.ndarray,
    doubtful: f32,
    out: FloatArray,
) -> None:
    for k in prange(len(field)):
        _snap_slice(field, guide, trust, offsets, doubtful, np.int64(k), out[k])


def guided_median(
    field: FloatArray, guide: FloatArray, trust: FloatArray, offsets: np.ndarray, *, doubtful: float
) -> FloatArray:
    """Nodes with `trust` up to `doubtful` take the commonest motion of trusted neighbours that look alike.

    `offsets` is (n, 3) as x, y, z. Values of the `guide` that differ by about 1 are unlike.
    """
    out = field.copy()
    _snap(field, guide, trust, offsets, f32(doubtful), out)
    return out
