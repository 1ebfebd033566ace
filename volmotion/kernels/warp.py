"""Upsample a control-grid field and sample an image through it, in one pass with no dense field.

Each row goes through three loops: locate, fetch, blend. The first and last vectorise. The fetch is kept
scalar, where neighbours along x load as one word, because hardware gathers are several times slower.
"""

import numpy as np
from numba import prange

from volmotion.arrays import FloatArray
from volmotion.kernels.interpolate import cell, lerp, offsets
from volmotion.kernels.jit import f32, parallel, piece, serial, u32, u64

SLICES_PER_TASK = 8


@serial
def _widen(nodes: FloatArray, scale: f32, shift: f32, m: FloatArray, out: FloatArray) -> None:
    """Upsample a (y, x, 3) plane of nodes along x, and turn it into source indices, as (y, 3, x)."""
    n_nodes = nodes.shape[1]
    turned = np.zeros((3, n_nodes + 1), f32)
    below, fraction = np.empty(out.shape[2], u32), np.empty(out.shape[2], f32)
    for i in range(len(below)):
        below[i], fraction[i] = cell(scale * f32(i) + shift, n_nodes)
    for j in range(len(nodes)):
        for i in range(n_nodes):
            for c in range(3):
                turned[c, i] = m[c, 0] * nodes[j, i, 0] + m[c, 1] * nodes[j, i, 1] + m[c, 2] * nodes[j, i, 2]
        for i in range(len(below)):
            at = u64(below[i])
            if at >= n_nodes:  # Never true; the exit keeps the loop scalar.
                break
            for c in range(3):
                out[j, c, i] = lerp(turned[c, at], turned[c, at + u64(1)], fraction[i])


@piece
def _between(near: FloatArray, far: FloatArray, j: u32, j1: u32, c: int, i: int, fy: f32, fz: f32) -> f32:
    return lerp(lerp(near[j, c, i], near[j1, c, i], fy), lerp(far[j, c, i], far[j1, c, i], fy), fz)


@serial
def _locate(
    near: FloatArray, far: FloatArray, node_y: f32, fz: f32, m: FloatArray, j: f32, k: f32,
    shape: tuple[int, int, int], reach: f32, at: np.ndarray, weights: FloatArray,
) -> None:  # fmt: skip
    nz, ny, nx = shape
    _, dy, dz = offsets(nz, ny, nx)
    j0, fy = cell(node_y, len(near))
    j1 = j0 + u32(len(near) > 1)
    for i in range(len(at)):
        t = f32(np.int32(i))
        x = m[0, 1] * j + m[0, 2] * k + m[0, 3] + m[0, 0] * t + _between(near, far, j0, j1, 0, i, fy, fz)
        y = m[1, 1] * j + m[1, 2] * k + m[1, 3] + m[1, 0] * t + _between(near, far, j0, j1, 1, i, fy, fz)
        z = m[2, 1] * j + m[2, 2] * k + m[2, 3] + m[2, 0] * t + _between(near, far, j0, j1, 2, i, fy, fz)
        ix, weights[0, i] = cell(x, nx)
        iy, weights[1, i] = cell(y, ny)
        iz, weights[2, i] = cell(z, nz)
        at[i] = ix + iy * dy + iz * dz
        beyond = max(max(max(-x, x - f32(nx - 1)), max(-y, y - f32(ny - 1))), max(-z, z - f32(nz - 1)))
        weights[3, i] = f32(beyond <= reach)


@serial
def _fetch(source: FloatArray, shape: tuple[int, int, int], at: np.ndarray, pairs: FloatArray) -> None:
    _, dy, dz = offsets(*shape)
    for i in range(len(at)):
        a = u64(at[i])
        if a >= len(source):  # Never true; the exit keeps the loop scalar.
            break
        pairs[0, 2 * i], pairs[0, 2 * i + 1] = source[a], source[a + u64(1)]
        pairs[1, 2 * i], pairs[1, 2 * i + 1] = source[a + dy], source[a + dy + u64(1)]
        pairs[2, 2 * i], pairs[2, 2 * i + 1] = source[a + dz], source[a + dz + u64(1)]
        pairs[3, 2 * i], pairs[3, 2 * i + 1] = source[a + dy + dz], source[a + dy + dz + u64(1)]


@serial
def _blend(pairs: FloatArray, weights: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        fx, fy, fz = weights[0, i], weights[1, i], weights[2, i]
        low, high = 2 * i, 2 * i + 1
        near = lerp(lerp(pairs[0, low], pairs[0, high], fx), lerp(pairs[1, low], pairs[1, high], fx), fy)
        far = lerp(lerp(pairs[2, low], pairs[2, high], fx), lerp(pairs[3, low], pairs[3, high], fx), fy)
        out[i] = lerp(near, far, fz) * weights[3, i]


@serial
def _warp_slices(
    source: FloatArray, shape: tuple[int, int, int], field: FloatArray, to_node: FloatArray, m: FloatArray,
    turn: FloatArray, reach: f32, first: int, out: FloatArray,
) -> None:  # fmt: skip
    nz, ny, nx = out.shape
    planes, held = np.empty((2, field.shape[1], 3, nx), f32), np.full(2, -1)
    at, weights, pairs = np.empty(nx, u32), np.empty((4, nx), f32), np.empty((4, 2 * nx), f32)
    for k in range(first, min(first + SLICES_PER_TASK, nz)):
        below, fz = cell(to_node[2, 0] * f32(k) + to_node[2, 1], len(field))
        near = np.int64(below)
        far = near + (len(field) > 1)
        for plane in (near, far):
            if held[plane % 2] != plane:
                held[plane % 2] = plane
                _widen(field[plane], to_node[0, 0], to_node[0, 1], turn, planes[plane % 2])
        for j in range(ny):
            node_y = to_node[1, 0] * f32(j) + to_node[1, 1]
            _locate(
                planes[near % 2], planes[far % 2], node_y, fz, m, f32(j), f32(k), shape, reach, at, weights
            )
            _fetch(source, shape, at, pairs)
            _blend(pairs, weights, out[k, j])


@parallel
def _warp(
    source: FloatArray, nz: int, ny: int, nx: int, field: FloatArray, to_node: FloatArray, m: FloatArray,
    turn: FloatArray, reach: f32, out: FloatArray,
) -> None:  # fmt: skip
    for task in prange((len(out) + SLICES_PER_TASK - 1) // SLICES_PER_TASK):
        _warp_slices(
            source, (nz, ny, nx), field, to_node, m, turn, reach, np.int64(task) * SLICES_PER_TASK, out
        )


def warp(
    source: FloatArray,
    field: FloatArray,
    shape: tuple[int, int, int],
    *,
    to_node: FloatArray,
    to_source: FloatArray,
    vector_to_source: FloatArray,
    extend: bool,
) -> FloatArray:
    """`out[x] = source[to_source @ x + vector_to_source @ field[to_node @ x]]`, all linearly interpolated.

    `to_node` and `to_source` are 4x4 index maps, and `to_node` only scales and shifts. More than half a voxel
    outside the source the result is 0, as in ITK, or with `extend` the nearest edge value.
    """
    out = np.empty(shape, f32)
    flat = source.reshape(-1)
    _warp(
        flat
        if source.shape[2] > 1
        else np.append(flat, f32(0)),  # A pair is read even where x has one voxel.
        *source.shape,
        field,
        np.column_stack([to_node.diagonal(), to_node[:, 3]]).astype(f32),
        np.ascontiguousarray(to_source, f32),
        np.ascontiguousarray(vector_to_source, f32),
        f32(1e30 if extend else 0.5),
        out,
    )
    return out
