"""Local volume change of a control-grid field, and the repair of folds."""

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, piece, serial, single
from volmotion.kernels.vectors import Vector, add, column, cross, dot

MAX_PASSES = 200
# A fold that outlasts this many inflations is smoothed, which always helps but blurs sliding.
PATIENCE = 40
_STAR = np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]])


@piece
def _node(field: FloatArray, k: int, j: int, i: int) -> Vector:
    """Past the edge, the field is constant."""
    nz, ny, nx = field.shape[:3]
    k, j, i = min(max(k, 0), nz - 1), min(max(j, 0), ny - 1), min(max(i, 0), nx - 1)
    return field[k, j, i, 0], field[k, j, i, 1], field[k, j, i, 2]


@piece
def _edges(axis: Vector, before: Vector, here: Vector, after: Vector) -> tuple[Vector, Vector]:
    return add(add(axis, here, f32(1)), before, f32(-1)), add(add(axis, after, f32(1)), here, f32(-1))


@serial
def _least_volume(field: FloatArray, axes: FloatArray, k: int, j: int, i: int) -> f32:
    """The least Jacobian determinant at this node among the eight cells that meet there."""
    here, ax, ay, az = _node(field, k, j, i), column(axes, 0, 0), column(axes, 0, 1), column(axes, 0, 2)
    x0, x1 = _edges(ax, _node(field, k, j, i - 1), here, _node(field, k, j, i + 1))
    least, scale = f32(1e30), f32(1) / dot(ax, cross(ay, az))
    for y in _edges(ay, _node(field, k, j - 1, i), here, _node(field, k, j + 1, i)):
        for z in _edges(az, _node(field, k - 1, j, i), here, _node(field, k + 1, j, i)):
            least = min(least, scale * dot(x0, cross(y, z)), scale * dot(x1, cross(y, z)))
    return least


@single
def _least_volumes(field: FloatArray, axes: FloatArray, out: FloatArray) -> None:
    for k, j, i in np.ndindex(out.shape):
        out[k, j, i] = _least_volume(field, axes, k, j, i)


def least_jacobian(field: FloatArray, node_affine: FloatArray) -> FloatArray:
    """For each node, the least determinant in the cells around it: 1 if rigid, and negative in a fold."""
    out = np.empty(field.shape[:3], f32)
    _least_volumes(field, np.ascontiguousarray(node_affine[:3, :3], f32), out)
    return out


@piece
def _push(field: FloatArray, k: int, j: int, i: int, direction: Vector, amount: f32) -> None:
    nz, ny, nx = field.shape[:3]
    k, j, i = min(max(k, 0), nz - 1), min(max(j, 0), ny - 1), min(max(i, 0), nx - 1)
    field[k, j, i, 0], field[k, j, i, 1], field[k, j, i, 2] = add(_node(field, k, j, i), direction, amount)


@serial
def _inflate(field: FloatArray, axes: FloatArray, wanted: f32, k: int, j: int, i: int) -> None:
    """Give each corner at this node the wanted volume, by the least movement of its four nodes.

    At a sliding surface that is a small step across the surface, which leaves the sliding as sharp as it was.
    """
    ax, ay, az = column(axes, 0, 0), column(axes, 0, 1), column(axes, 0, 2)
    volume = dot(ax, cross(ay, az))
    for corner in range(8):
        di, dj, dk = 2 * (corner & 1) - 1, (corner & 2) - 1, (corner >> 2) * 2 - 1
        here = _node(field, k, j, i)
        x = add(ax, add(_node(field, k, j, i + di), here, f32(-1)), f32(di))
        y = add(ay, add(_node(field, k, j + dj, i), here, f32(-1)), f32(dj))
        z = add(az, add(_node(field, k + dk, j, i), here, f32(-1)), f32(dk))
        yz, zx, xy = cross(y, z), cross(z, x), cross(x, y)
        short = wanted - dot(x, yz) / volume
        if short > 0:
            own = add(add(add((f32(0), f32(0), f32(0)), yz, f32(di)), zx, f32(dj)), xy, f32(dk))
            amount = (
                short
                * volume
                / (dot(yz, yz) + dot(zx, zx) + dot(xy, xy) + dot(own, own) + abs(volume) * f32(0.1))
            )
            _push(field, k, j, i + di, yz, amount * f32(di))
            _push(field, k, j + dj, i, zx, amount * f32(dj))
            _push(field, k + dk, j, i, xy, amount * f32(dk))
            _push(field, k, j, i, own, -amount)


@serial
def _smooth_around(field: FloatArray, k0: int, j0: int, i0: int) -> None:
    for dk, dj, di in _STAR:
        k, j, i = k0 + dk, j0 + dj, i0 + di
        mean = f32(0), f32(0), f32(0)
        for ek, ej, ei in _STAR:
            mean = add(mean, _node(field, k + ek, j + ej, i + ei), f32(1 / 7))
        _push(field, k, j, i, add(mean, _node(field, k, j, i), f32(-1)), f32(1))


@single
def _unfold(field: FloatArray, axes: FloatArray, least: f32, due: np.ndarray, tries: np.ndarray) -> None:
    """`due` holds the pass in which each node is next looked at, padded by two nodes all round."""
    for n_passes in range(MAX_PASSES):
        folded = False
        for k, j, i in np.ndindex(tries.shape):
            if due[k + 2, j + 2, i + 2] >= n_passes and _least_volume(field, axes, k, j, i) < least:
                folded = True
                tries[k, j, i] += 1
                if tries[k, j, i] % PATIENCE:
                    _inflate(field, axes, f32(2) * least + f32(0.05), k, j, i)
                else:
                    _smooth_around(field, k, j, i)
                for dk, dj, di in _STAR:
                    for ek, ej, ei in _STAR:
                        due[k + dk + ek + 2, j + dj + ej + 2, i + di + ei + 2] = n_passes + 1
        if not folded:
            return


def unfold(field: FloatArray, node_affine: FloatArray, least: float) -> FloatArray:
    """The field, changed only where a cell would shrink below this share of its volume."""
    field = field.copy()
    due = np.zeros(np.add(field.shape[:3], 4), np.uint8)
    _unfold(
        field,
        np.ascontiguousarray(node_affine[:3, :3], f32),
        f32(least),
        due,
        np.zeros(field.shape[:3], np.uint8),
    )
    return field
