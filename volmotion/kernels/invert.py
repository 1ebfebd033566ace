"""Invert a control-grid field by damped Newton steps, which also converge where tissue slides.

The field is a table of channels at the nodes, times a (3, channels) matrix of weights; with no weights, the
table's three channels are the field. With weights, a few points are inverted without combining the field.

Each lane of a batch walks along one row of points, starting each from the answer before it. All lanes take
their Newton steps together in one vectorised loop, however many each of their points needs.
"""

import numpy as np
from numba import prange

from volmotion.arrays import FloatArray
from volmotion.kernels.interpolate import cell, lerp, offsets
from volmotion.kernels.jit import f32, parallel, piece, serial, u64
from volmotion.kernels.vectors import Vector, add, column, cross, dot, solve

LANES = 32
MAX_STEPS = 40
# After a Newton step from this close, only the field's curvature over that step is left.
CLOSE_MM = 0.1
# A step that ends farther from the goal is halved, but this much of it is always taken, to get past kinks.
SHORTEST_STEP = 1 / 16
# Where a cell is squeezed below this share of its volume, or folded, its slope is no guide.
LEAST_VOLUME = 0.02

# The rows of a batch's state. Positions are node indices, and goals are mm from the first node.
POSITION, GOAL, MOVE, ANSWER, LAST_MISS, SHARE, N_STEPS, N_ROWS = 0, 3, 6, 9, 12, 13, 14, 15


@serial
def _fetch(
    table: FloatArray, shape: tuple[int, int, int], weights: FloatArray | None, state: FloatArray,
    busy: np.ndarray, corners: FloatArray,
) -> None:  # fmt: skip
    """For each lane, the field at the 8 corners of its cell, then its 3 fractions within the cell."""
    dx, dy, dz = offsets(*shape)
    for n in range(LANES):
        i, corners[24, n] = cell(state[POSITION, n], shape[2])
        j, corners[25, n] = cell(state[POSITION + 1, n], shape[1])
        k, corners[26, n] = cell(state[POSITION + 2, n], shape[0])
        busy[1, n] = i + j * dy + k * dz
    for n in range(LANES):
        if busy[0, n] < 0:
            continue
        for corner in range(8):
            at = u64(busy[1, n]) + u64(corner & 1) * dx + u64(corner >> 1 & 1) * dy + u64(corner >> 2) * dz
            if weights is None:
                x, y, z = table[u64(3) * at], table[u64(3) * at + u64(1)], table[u64(3) * at + u64(2)]
            else:
                x = y = z = f32(0)
                for c in range(weights.shape[1]):
                    value = table[at * u64(weights.shape[1]) + u64(c)]
                    x, y, z = x + value * weights[0, c], y + value * weights[1, c], z + value * weights[2, c]
            corners[3 * corner, n], corners[3 * corner + 1, n], corners[3 * corner + 2, n] = x, y, z


@piece
def _component(corners: FloatArray, axis: int, n: int) -> tuple[f32, Vector]:
    """One component of the field within a cell, and its slope along the three index axes."""
    fx, fy, fz = column(corners, 24, n)
    a, b, c, d = corners[axis, n], corners[6 + axis, n], corners[12 + axis, n], corners[18 + axis, n]
    da, db = corners[3 + axis, n] - a, corners[9 + axis, n] - b
    dc, dd = corners[15 + axis, n] - c, corners[21 + axis, n] - d
    a, b, c, d = a + fx * da, b + fx * db, c + fx * dc, d + fx * dd
    near, far = lerp(a, b, fy), lerp(c, d, fy)
    return lerp(near, far, fz), (
        lerp(lerp(da, db, fy), lerp(dc, dd, fy), fz),
        lerp(b - a, d - c, fz),
        far - near,
    )


@piece
def _to_mm(axes: FloatArray, p: Vector) -> Vector:
    x, y = (axes[0, 0], axes[0, 1], axes[0, 2]), (axes[1, 0], axes[1, 1], axes[1, 2])
    return dot(x, p), dot(y, p), dot((axes[2, 0], axes[2, 1], axes[2, 2]), p)


@piece
def _store(state: FloatArray, first: int, n: int, value: Vector) -> None:
    state[u64(first * LANES + n)] = value[0]
    state[u64((first + 1) * LANES + n)] = value[1]
    state[u64((first + 2) * LANES + n)] = value[2]


@serial
def _newton(
    corners: FloatArray, shape: tuple[int, int, int], axes: FloatArray, old: FloatArray, new: FloatArray
) -> None:
    """One step for each lane. A lane that is done gets N_STEPS 0, and sets off for its next point."""
    ax, ay, az, step = column(axes, 0, 0), column(axes, 0, 1), column(axes, 0, 2), column(axes, 0, 3)
    volume = dot(ax, cross(ay, az))
    for n in range(LANES):
        p, goal, share = column(old, POSITION, n), column(old, GOAL, n), old[SHARE, n]
        (ux, gx), (uy, gy) = _component(corners, 0, n), _component(corners, 1, n)
        uz, gz = _component(corners, 2, n)
        # Past the last node the field is constant.
        x = add(ax, (gx[0], gy[0], gz[0]), f32((p[0] >= 0) & (p[0] <= f32(shape[2] - 1))))
        y = add(ay, (gx[1], gy[1], gz[1]), f32((p[1] >= 0) & (p[1] <= f32(shape[1] - 1))))
        z = add(az, (gx[2], gy[2], gz[2]), f32((p[2] >= 0) & (p[2] <= f32(shape[0] - 1))))
        if dot(x, cross(y, z)) * volume < f32(LEAST_VOLUME) * volume * volume:
            x, y, z = ax, ay, az
        miss = add(add(goal, _to_mm(axes, p), f32(-1)), (ux, uy, uz), f32(-1))
        distance, move = dot(miss, miss), solve(x, y, z, miss)
        close = distance < f32(CLOSE_MM**2)
        done = f32(close | (old[N_STEPS, n] >= MAX_STEPS))
        answer = add(_to_mm(axes, add(p, move, f32(1))), goal, f32(-1)) if close else (-ux, -uy, -uz)
        if (done == 0) & (distance > old[LAST_MISS, n]) & (share > f32(SHORTEST_STEP)):
            share, move, distance = f32(0.5) * share, column(old, MOVE, n), old[LAST_MISS, n]
            p = add(p, move, -share)
        else:
            share, p = f32(1), add(add(p, move, f32(1)), solve(x, y, z, step), done)
        _store(new, POSITION, n, p)
        _store(new, GOAL, n, add(goal, step, done))
        _store(new, MOVE, n, move)
        _store(new, ANSWER, n, answer)
        _store(
            new,
            LAST_MISS,
            n,
            (distance + f32(1e30) * done, share, (old[N_STEPS, n] + f32(1)) * (f32(1) - done)),
        )


@serial
def _invert_rows(
    table: FloatArray, shape: tuple[int, int, int], weights: FloatArray | None, axes: FloatArray,
    starts: FloatArray, out: FloatArray,
) -> None:  # fmt: skip
    state, after = np.zeros((N_ROWS, LANES), f32), np.zeros((N_ROWS, LANES), f32)
    corners, flat = np.zeros((27, LANES), f32), out.reshape(-1)
    # For each lane: where its answer goes, or -1 if idle; its cell; and where its row ends.
    busy = np.full((3, LANES), -1)
    row, n_busy, length = 0, 0, 3 * out.shape[1]
    while row < len(starts) or n_busy:
        for n in range(LANES if n_busy < LANES and row < len(starts) else 0):
            if busy[0, n] < 0 and row < len(starts):
                goal = starts[row, 0], starts[row, 1], starts[row, 2]
                _store(state.reshape(-1), GOAL, n, goal)
                _store(
                    state.reshape(-1),
                    POSITION,
                    n,
                    solve(column(axes, 0, 0), column(axes, 0, 1), column(axes, 0, 2), goal),
                )
                _store(state.reshape(-1), LAST_MISS, n, (f32(1e30), f32(1), f32(0)))
                busy[0, n], busy[2, n] = row * length, (row + 1) * length
                row, n_busy = row + 1, n_busy + 1
        _fetch(table, shape, weights, state, busy, corners)
        _newton(corners, shape, axes, state, after.reshape(-1))
        state, after = after, state
        for n in range(LANES):
            at = busy[0, n]
            if at >= 0:
                flat[u64(at)], flat[u64(at + 1)], flat[u64(at + 2)] = column(state, ANSWER, n)
                busy[0, n] = at + 3 * (state[N_STEPS, n] == 0)
                if busy[0, n] == busy[2, n]:
                    busy[0, n], n_busy = -1, n_busy - 1


@parallel
def _invert(
    table: FloatArray, nz: int, ny: int, nx: int, weights: FloatArray | None, axes: FloatArray,
    starts: FloatArray, n_rows: int, out: FloatArray,
) -> None:  # fmt: skip
    for task in prange((len(starts) + n_rows - 1) // n_rows):
        rows = slice(np.int64(task) * n_rows, np.int64(task) * n_rows + n_rows)
        _invert_rows(table, (nz, ny, nx), weights, axes, starts[rows], out[rows])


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
    n_tasks = 2 * (1 + len(out) // (16 * LANES))  # Each with enough rows to keep its lanes busy.
    _invert(
        table.reshape(-1),
        *table.shape[:3],
        None if weights is None else np.ascontiguousarray(weights, f32),
        np.column_stack([node_affine[:3, :3], step_mm]).astype(f32),
        (starts_mm.reshape(-1, 3) - node_affine[:3, 3]).astype(f32),
        max(-(-len(out) // n_tasks), 1),
        out,
    )
    return out.reshape(n_planes, n_rows, n_steps, 3)
