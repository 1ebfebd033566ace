"""Invert a control-grid field by damped Newton steps, which also converge where tissue slides.

The field is a table of channels at the nodes, times a (3, channels) matrix of weights; with no weights, the
table's three channels are the field. With weights, a few points can be inverted without combining the field.
"""

import numpy as np
from numba import prange

from volmotion.arrays import FloatArray
from volmotion.kernels.interpolate import cell, lerp, offsets
from volmotion.kernels.jit import f32, parallel, piece, serial, u64

Vector = tuple[f32, f32, f32]

MAX_STEPS = 60
# After a Newton step from this close, what is left is the field's curvature over the step: micrometres.
CLOSE_MM = 0.1
# A step that ends farther from the goal is halved, but this much of it is always taken, to get past kinks.
SHORTEST_STEP = 1 / 32
ROWS_PER_TASK = 16


@piece
def _value(table: FloatArray, weights: FloatArray | None, at: u64, axis: int) -> f32:
    if weights is None:
        return table[u64(3) * at + u64(axis)]
    n_channels = weights.shape[1]
    total = f32(0)
    for c in range(n_channels):
        total += table[at * u64(n_channels) + u64(c)] * weights[axis, c]
    return total


@piece
def _component(
    table: FloatArray, weights: FloatArray | None, at: u64, steps: tuple[u64, u64, u64], f: Vector, axis: int
) -> tuple[f32, Vector]:
    """One component of the field within a cell, and its slope along the three index axes."""
    dx, dy, dz = steps
    a, b = _value(table, weights, at, axis), _value(table, weights, at + dy, axis)
    c, d = _value(table, weights, at + dz, axis), _value(table, weights, at + dz + dy, axis)
    at += dx
    da, db = _value(table, weights, at, axis) - a, _value(table, weights, at + dy, axis) - b
    dc, dd = _value(table, weights, at + dz, axis) - c, _value(table, weights, at + dz + dy, axis) - d
    a, b, c, d = a + f[0] * da, b + f[0] * db, c + f[0] * dc, d + f[0] * dd
    near, far = lerp(a, b, f[1]), lerp(c, d, f[1])
    along_x = lerp(lerp(da, db, f[1]), lerp(dc, dd, f[1]), f[2])
    return lerp(near, far, f[2]), (along_x, lerp(b - a, d - c, f[2]), far - near)


@piece
def _dot(a: Vector, b: Vector) -> f32:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@piece
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@piece
def _add(a: Vector, b: Vector, scale: Vector) -> Vector:
    return a[0] + scale[0] * b[0], a[1] + scale[1] * b[1], a[2] + scale[2] * b[2]


@piece
def _same(value: float) -> Vector:
    return f32(value), f32(value), f32(value)


@piece
def _solve(x: Vector, y: Vector, z: Vector, right: Vector) -> Vector:
    """Solve the 3x3 system with these rows."""
    yz, zx, xy = _cross(y, z), _cross(z, x), _cross(x, y)
    scale = f32(1) / _dot(x, yz)
    return (
        scale * _dot((yz[0], zx[0], xy[0]), right),
        scale * _dot((yz[1], zx[1], xy[1]), right),
        scale * _dot((yz[2], zx[2], xy[2]), right),
    )


@serial
def _invert_rows(
    table: FloatArray, shape: tuple[int, int, int], weights: FloatArray | None, axes: FloatArray,
    starts: FloatArray, step: FloatArray, out: FloatArray,
) -> None:  # fmt: skip
    nz, ny, nx = shape
    steps = offsets(nz, ny, nx)
    ax, ay = (axes[0, 0], axes[0, 1], axes[0, 2]), (axes[1, 0], axes[1, 1], axes[1, 2])
    az = axes[2, 0], axes[2, 1], axes[2, 2]
    least_volume = f32(0.02) * _dot(ax, _cross(ay, az)) ** 2
    chained = out.shape[1] > 1
    for j in range(len(starts)):
        for i in range(out.shape[1]):
            goal = _add((starts[j, 0], starts[j, 1], starts[j, 2]), (step[0], step[1], step[2]), _same(i))
            # Start from the answers in the rows before, so that the points of one row do not wait on each other.
            guess = _same(0)
            if chained and j > 0:
                guess = out[j - 1, i, 0], out[j - 1, i, 1], out[j - 1, i, 2]
            p = _solve(ax, ay, az, _add(goal, guess, _same(1)))
            last_miss, move, share = f32(1e30), _same(0), f32(1)
            for _ in range(MAX_STEPS):
                ix, fx = cell(p[0], nx)
                iy, fy = cell(p[1], ny)
                iz, fz = cell(p[2], nz)
                at = ix + iy * steps[1] + iz * steps[2]
                ux, gx = _component(table, weights, at, steps, (fx, fy, fz), 0)
                uy, gy = _component(table, weights, at, steps, (fx, fy, fz), 1)
                uz, gz = _component(table, weights, at, steps, (fx, fy, fz), 2)
                miss = goal[0] - _dot(ax, p) - ux, goal[1] - _dot(ay, p) - uy, goal[2] - _dot(az, p) - uz
                distance = _dot(miss, miss)
                if distance > last_miss and share > f32(SHORTEST_STEP):
                    share *= f32(0.5)
                    p = _add(p, move, _same(-share))
                    continue
                inside = f32(0 <= p[0] <= nx - 1), f32(0 <= p[1] <= ny - 1), f32(0 <= p[2] <= nz - 1)
                x, y, z = _add(ax, gx, inside), _add(ay, gy, inside), _add(az, gz, inside)
                if _dot(x, _cross(y, z)) * _dot(ax, _cross(ay, az)) < least_volume:
                    x, y, z = ax, ay, az  # In a fold the slope points the wrong way.
                last_miss, move, share = distance, _solve(x, y, z, miss), f32(1)
                p = _add(p, move, _same(1))
                if distance < f32(CLOSE_MM**2):
                    break
            out[j, i, 0] = _dot(ax, p) - goal[0]
            out[j, i, 1] = _dot(ay, p) - goal[1]
            out[j, i, 2] = _dot(az, p) - goal[2]


@parallel
def _invert(
    table: FloatArray, nz: int, ny: int, nx: int, weights: FloatArray | None, axes: FloatArray,
    starts: FloatArray, step: FloatArray, n_rows: int, out: FloatArray,
) -> None:  # fmt: skip
    for task in prange((len(starts) + n_rows - 1) // n_rows):
        first = np.int64(task) * n_rows
        rows = slice(first, first + n_rows)
        _invert_rows(table, (nz, ny, nx), weights, axes, starts[rows], step, out[rows])


def invert(
    table: FloatArray,
    node_affine: FloatArray,
    starts_mm: FloatArray,
    step_mm: FloatArray,
    n_steps: int,
    *,
    weights: FloatArray | None = None,
) -> FloatArray:
    """The vectors v with `x + v + field(x + v) = x`, for x along rows of points.

    `starts_mm` is (planes, rows, 3), and the result (planes, rows, n_steps, 3).
    """
    n_planes, n_rows = starts_mm.shape[:2]
    out = np.empty((n_planes * n_rows, n_steps, 3), f32)
    _invert(
        table.reshape(-1),
        *table.shape[:3],
        None if weights is None else np.ascontiguousarray(weights, f32),
        np.ascontiguousarray(node_affine[:3, :3], f32),
        (starts_mm.reshape(-1, 3) - node_affine[:3, 3]).astype(f32),
        np.ascontiguousarray(step_mm, f32),
        n_rows if n_planes > 1 else ROWS_PER_TASK,
        out,
    )
    return out.reshape(n_planes, n_rows, n_steps, 3)
