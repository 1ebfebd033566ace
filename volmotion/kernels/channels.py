"""Sums over a table that holds many channels for each node."""

import numpy as np
from numba import prange

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, parallel, serial, single


@serial
def _combine_slice(table: FloatArray, weights: FloatArray, out: FloatArray) -> None:
    for n in range(len(table)):
        x = y = z = f32(0)
        for c in range(table.shape[1]):
            x += table[n, c] * weights[0, c]
            y += table[n, c] * weights[1, c]
            z += table[n, c] * weights[2, c]
        out[n, 0], out[n, 1], out[n, 2] = x, y, z


@parallel
def _combine(table: FloatArray, weights: FloatArray, out: FloatArray) -> None:
    for k in prange(len(table)):
        _combine_slice(table[k], weights, out[k])


def combine(table: FloatArray, weights: FloatArray) -> FloatArray:
    """(z, y, x, channels) times (3, channels) weights: a field. BLAS threads would spin against ours."""
    nz, ny, nx, n_channels = table.shape
    out = np.empty((nz, ny * nx, 3), f32)
    _combine(table.reshape(nz, ny * nx, n_channels), np.ascontiguousarray(weights, f32), out)
    return out.reshape(nz, ny, nx, 3)


@single
def project_terms(terms: FloatArray, channels: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Carry the (9, n) normal equations of n displacements over to the (3, channels) weights that make them.

    Returns the matrix, (3, channels, 3, channels), and the gradient, (3, channels).
    """
    n_channels = channels.shape[1]
    matrix, gradient = np.zeros((3, n_channels, 3, n_channels), f32), np.zeros((3, n_channels), f32)
    used = np.flatnonzero(terms[0] + terms[3] + terms[5] > 0)
    table, weighted = np.empty((n_channels, len(used)), f32), np.empty(len(used), f32)
    term = np.empty((9, len(used)), f32)
    for m, n in enumerate(used):
        for c in range(n_channels):
            table[c, m] = channels[n, c]
        for t in range(9):
            term[t, m] = terms[t, n]
    t = 0
    for a in range(3):
        for i in range(n_channels):
            total = f32(0)
            for m in range(len(used)):
                total += term[6 + a, m] * table[i, m]
            gradient[a, i] = total
        for b in range(a, 3):
            for i in range(n_channels):
                for m in range(len(used)):
                    weighted[m] = term[t, m] * table[i, m]
                for j in range(i + 1):
                    total = f32(0)
                    for m in range(len(used)):
                        total += weighted[m] * table[j, m]
                    matrix[a, i, b, j] = matrix[a, j, b, i] = matrix[b, i, a, j] = matrix[b, j, a, i] = total
            t += 1
    return matrix, gradient
