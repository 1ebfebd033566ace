"""Separable filters, with optional thinning. Edges are repeated."""

from functools import cache, lru_cache

import numpy as np
from numba import prange
from numpy.typing import ArrayLike

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, parallel, serial, u64

GAUSSIAN_RADIUS_SIGMAS = 2.5


@serial
def _across_rows(source: FloatArray, centre: int, taps: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        out[i] = 0
    for t in range(len(taps)):
        row, tap = u64(min(max(centre + t - len(taps) // 2, 0), len(source) - 1)), taps[t]
        for i in range(len(out)):
            out[i] += tap * source[row, i]


@serial
def _along_row(row: FloatArray, taps: FloatArray, stride: int, padded: FloatArray, out: FloatArray) -> None:
    """`padded` is scratch: two rows, each with room for the taps and a stride beyond the row."""
    radius, n = len(taps) // 2, (len(out) - 1) * stride + 1
    for i in range(radius):
        padded[0, i] = row[0]
    for i in range(len(row)):
        padded[0, u64(radius) + u64(i)] = row[i]
    for i in range(radius + len(row), padded.shape[1]):
        padded[0, i] = row[-1]
    for i in range(n):
        padded[1, i] = 0
    for t in range(len(taps)):
        for i in range(n):
            padded[1, i] += taps[t] * padded[0, u64(i) + u64(t)]
    if stride == 1:
        for i in range(len(out)):
            out[i] = padded[1, i]
    else:
        for i in range(len(out)):
            out[i] = padded[1, u64(i * stride)]


@serial
def smooth_plane(
    plane: FloatArray, taps_x: FloatArray, taps_y: FloatArray, stride_x: int, stride_y: int, out: FloatArray
) -> None:
    row = np.empty(plane.shape[1], f32)
    padded = np.empty((2, plane.shape[1] + len(taps_x) + stride_x), f32)
    for j in range(len(out)):
        if len(taps_x) == 1 and stride_x == 1:
            _across_rows(plane, j * stride_y, taps_y, out[j])
        else:
            _across_rows(plane, j * stride_y, taps_y, row)
            _along_row(row, taps_x, stride_x, padded, out[j])


@serial
def _smooth_slice(
    source: FloatArray, taps_x: FloatArray, taps_y: FloatArray, taps_z: FloatArray, stride: np.ndarray,
    k: int, out: FloatArray,
) -> None:  # fmt: skip
    nz, ny, nx = source.shape
    plane = source[min(k * stride[2], nz - 1)]
    if len(taps_z) > 1:
        plane = np.empty((ny, nx), f32)
        _across_rows(source.reshape(nz, ny * nx), k * stride[2], taps_z, plane.reshape(ny * nx))
    smooth_plane(plane, taps_x, taps_y, stride[0], stride[1], out)


@parallel
def _smooth(
    source: FloatArray, taps_x: FloatArray, taps_y: FloatArray, taps_z: FloatArray, stride: np.ndarray,
    out: FloatArray,
) -> None:  # fmt: skip
    for k in prange(len(out)):
        _smooth_slice(source, taps_x, taps_y, taps_z, stride, np.int64(k), out[k])


def thinned_shape(shape: tuple[int, ...], stride: ArrayLike) -> tuple[int, ...]:
    """The shape that holds every `stride`-th voxel, given as x, y, z, and reaches to the last one."""
    return tuple(-(-(n - 1) // int(s)) + 1 for n, s in zip(shape, np.asarray(stride)[::-1], strict=True))


def smooth(source: FloatArray, taps: list[FloatArray], stride: ArrayLike = (1, 1, 1)) -> FloatArray:
    """Filter along x, y and z with an odd number of taps each, and keep every `stride`-th voxel."""
    out = np.empty(thinned_shape(source.shape, stride), f32)
    _smooth(source, *taps, np.asarray(stride, np.int64), out)
    return out


@lru_cache(maxsize=256)
def gaussian_taps(sigma_voxels: float) -> FloatArray:
    radius = int(GAUSSIAN_RADIUS_SIGMAS * sigma_voxels + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / max(sigma_voxels, 1e-3)) ** 2)
    return (taps / taps.sum()).astype(f32)


@cache
def tent_taps(stride: int) -> FloatArray:
    """The weights with which voxels belong to a node of a linear control grid."""
    return ((stride - np.abs(np.arange(1 - stride, stride))) / stride**2).astype(f32)


def blur(source: FloatArray, sigma_voxels: ArrayLike) -> FloatArray:
    """Gaussian blur, with one sigma or one each for x, y and z."""
    return smooth(source, [gaussian_taps(float(sigma)) for sigma in np.broadcast_to(sigma_voxels, 3)])
