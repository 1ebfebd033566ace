"""The Gauss-Newton terms of matching two images, gathered on the nodes of a control grid."""

import numpy as np
from numba import prange
from numpy.typing import ArrayLike

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, parallel, piece, serial, u64
from volmotion.kernels.smooth import smooth, smooth_plane, tent_taps, thinned_shape

N_TERMS = 9
"""xx, xy, xz, yy, yz, zz of the gradient's outer product, then x, y, z of gradient times residual."""


@piece
def store_terms(
    terms: FloatArray, j: int, i: int, m: FloatArray, a: f32, b: f32, c: f32, r: f32, w: f32
) -> None:
    """The terms of one voxel, from its gradient (a, b, c), which `m` turns to the world's axes."""
    x = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c
    y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c
    z = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c
    terms[0, j, i], terms[1, j, i], terms[2, j, i] = w * x * x, w * x * y, w * x * z
    terms[3, j, i], terms[4, j, i], terms[5, j, i] = w * y * y, w * y * z, w * z * z
    terms[6, j, i], terms[7, j, i], terms[8, j, i] = w * x * r, w * y * r, w * z * r


@serial
def _terms(
    fixed: FloatArray, warped: FloatArray, k: int, to_world: FloatArray, scale: f32, terms: FloatArray
) -> None:
    nz, ny, nx = fixed.shape
    k0, k1 = u64(max(k - 1, 0)), u64(min(k + 1, nz - 1))
    kk = u64(k)
    along_x = np.zeros(nx, f32)
    for j in range(ny):
        j0, j1 = u64(max(j - 1, 0)), u64(min(j + 1, ny - 1))
        for i in range(nx - 2):
            along_x[i + 1] = fixed[kk, j, i + 2] - fixed[kk, j, i] + warped[kk, j, i + 2] - warped[kk, j, i]
        for i in range(nx):
            a = f32(0.25) * along_x[i]
            b = f32(0.25) * (fixed[kk, j1, i] - fixed[kk, j0, i] + warped[kk, j1, i] - warped[kk, j0, i])
            c = f32(0.25) * (fixed[k1, j, i] - fixed[k0, j, i] + warped[k1, j, i] - warped[k0, j, i])
            r = warped[kk, j, i] - fixed[kk, j, i]
            weight = scale / np.sqrt(scale * scale + r * r) * f32(warped[kk, j, i] * fixed[kk, j, i] != 0)
            store_terms(terms, j, i, to_world, a, b, c, r, weight)


@serial
def _gather_slice(
    fixed: FloatArray, warped: FloatArray, k: int, to_world: FloatArray, scale: f32, taps_x: FloatArray,
    taps_y: FloatArray, stride: np.ndarray, out: FloatArray,
) -> None:  # fmt: skip
    terms = np.empty((N_TERMS, fixed.shape[1], fixed.shape[2]), f32)
    _terms(fixed, warped, k, to_world, scale, terms)
    for term in range(N_TERMS):
        smooth_plane(terms[term], taps_x, taps_y, stride[0], stride[1], out[term, k])


@parallel
def _gather(
    fixed: FloatArray, warped: FloatArray, to_world: FloatArray, scale: f32, taps_x: FloatArray,
    taps_y: FloatArray, stride: np.ndarray, out: FloatArray,
) -> None:  # fmt: skip
    for k in prange(len(fixed)):
        _gather_slice(fixed, warped, np.int64(k), to_world, scale, taps_x, taps_y, stride, out)


def normal_equations(
    fixed: FloatArray, warped: FloatArray, affine: FloatArray, stride: ArrayLike, *, robust_scale: float
) -> FloatArray:
    """The (9, z, y, x) terms per node, per mm along the world's axes, from the mean gradient of both images.

    Residuals beyond `robust_scale` count by their size rather than their square. A voxel that is exactly
    0 in either image is missing, and does not count.
    """
    sx, sy, sz = (int(s) for s in np.asarray(stride))
    out = np.empty((N_TERMS, *thinned_shape(fixed.shape, (sx, sy, 1))), f32)
    to_world = np.ascontiguousarray(np.linalg.inv(affine[:3, :3]).T, f32)
    _gather(fixed, warped, to_world, f32(robust_scale), tent_taps(sx), tent_taps(sy), np.array([sx, sy]), out)
    if sz == 1:
        return out
    # With the terms as slices and z as rows, one call gathers them all along z.
    rows = smooth(
        out.reshape(N_TERMS, len(fixed), -1), [tent_taps(1), tent_taps(sz), tent_taps(1)], (1, sz, 1)
    )
    return rows.reshape(N_TERMS, -1, *out.shape[2:])
