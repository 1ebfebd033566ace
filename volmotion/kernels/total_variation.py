"""Solve the normal equations of a field under reweighted total variation, by red-black over-relaxation.

The nodes are padded to odd sizes along x and y. Then the colour of a node is the parity of its flat index,
each colour is stored on its own, and every neighbour is at a fixed offset in the other colour, so that a
sweep is one vectorised loop.
"""

import numpy as np
from numba import prange

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, parallel, serial, u64
from volmotion.kernels.stiffness import Tissue, plane_stiffness
from volmotion.kernels.vectors import column, dot

OVER_RELAXATION = 1.8


@serial
def _by_component(nodes: FloatArray, width: int, out: FloatArray) -> None:
    """(y, x, 3) to (3, flat), with the last row and column repeated in the padding."""
    ny, nx = nodes.shape[:2]
    for j in range(out.shape[1] // width):
        row, start = u64(min(j, ny - 1)), u64(j * width)
        for i in range(nx):
            at = start + u64(i)
            out[0, at], out[1, at], out[2, at] = nodes[row, i, 0], nodes[row, i, 1], nodes[row, i, 2]
        for i in range(nx, width):
            out[0, j * width + i], out[1, j * width + i], out[2, j * width + i] = nodes[row, -1]


@serial
def _load(
    field: FloatArray, terms: FloatArray, axes: FloatArray, tissue: FloatArray, damping: f32, k: int,
    width: int, area: int, u: FloatArray, links: FloatArray, system: FloatArray,
) -> None:  # fmt: skip
    """Store one plane by colour: the field, each node's links ahead along x, y, z, and its equations."""
    nz, ny, nx = field.shape[:3]
    plane, above = np.zeros((15, area + 2 * width), f32), np.empty((3, area), f32)
    _by_component(field[k], width, plane[:3])
    _by_component(field[min(k + 1, nz - 1)], width, above)
    stiffness = np.empty(area, f32)
    plane_stiffness(plane, above, width, axes, tissue, stiffness)
    for axis in range(3):
        per_mm2 = f32(axis < 2 or k < nz - 1) / dot(column(axes, 0, axis), column(axes, 0, axis))
        for j in range(ny - (axis == 1)):
            for i in range(nx - (axis == 0)):
                plane[3 + axis, u64(j * width) + u64(i)] = per_mm2 * stiffness[u64(j * width) + u64(i)]
    for term in range(9):
        for j in range(ny):
            for i in range(nx):
                plane[6 + term, u64(j * width) + u64(i)] = terms[term, k, j, i]
    for at in range(area):
        x, y, z = plane[0, at], plane[1, at], plane[2, at]
        xx, xy, xz = plane[6, at] + damping, plane[7, at], plane[8, at]
        yy, yz, zz = plane[9, at] + damping, plane[10, at], plane[11, at] + damping
        plane[6, at], plane[9, at], plane[11, at] = xx, yy, zz
        plane[12, at] = xx * x + xy * y + xz * z - plane[12, at]
        plane[13, at] = xy * x + yy * y + yz * z - plane[13, at]
        plane[14, at] = xz * x + yz * y + zz * z - plane[14, at]
    first = (k + 1) * area
    for odd in range(2):
        colour, start = (first + odd) % 2, u64((first + odd) // 2)
        for c in range(15):
            out = u[colour, c] if c < 3 else links[colour, c - 3] if c < 6 else system[colour, c - 6]
            for m in range((area + 1 - odd) // 2):
                out[start + u64(m)] = plane[c, u64(2 * m) + u64(odd)]


@serial
def _relax(
    own: FloatArray, other: FloatArray, ahead: FloatArray, behind: FloatArray, system: FloatArray,
    colour: int, k: int, width: int, area: int,
) -> None:  # fmt: skip
    """Update the nodes of one colour in one plane."""
    first, last = ((k + 1) * area + 1 - colour) // 2, ((k + 2) * area + 1 - colour) // 2
    for n in range(last - first):
        m = u64(first) + u64(n)
        x1, y1, z1 = m + u64(colour), m + u64(colour + width // 2), m + u64(colour + area // 2)
        x0, y0, z0 = x1 - u64(1), y1 - u64(width), z1 - u64(area)
        a, b, c, d, e, f = ahead[0, m], ahead[1, m], ahead[2, m], behind[0, x0], behind[1, y0], behind[2, z0]
        pull = a + b + c + d + e + f
        x = system[6, m] + a * other[0, x1] + b * other[0, y1] + c * other[0, z1]
        y = system[7, m] + a * other[1, x1] + b * other[1, y1] + c * other[1, z1]
        z = system[8, m] + a * other[2, x1] + b * other[2, y1] + c * other[2, z1]
        x += d * other[0, x0] + e * other[0, y0] + f * other[0, z0]
        y += d * other[1, x0] + e * other[1, y0] + f * other[1, z0]
        z += d * other[2, x0] + e * other[2, y0] + f * other[2, z0]
        xx, xy, xz = system[0, m] + pull, system[1, m], system[2, m]
        yy, yz, zz = system[3, m] + pull, system[4, m], system[5, m] + pull
        cxx, cxy, cxz = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        cyy, cyz, czz = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        scale, keep = f32(OVER_RELAXATION) / (xx * cxx + xy * cxy + xz * cxz), f32(1 - OVER_RELAXATION)
        own[0, m] = keep * own[0, m] + scale * (cxx * x + cxy * y + cxz * z)
        own[1, m] = keep * own[1, m] + scale * (cxy * x + cyy * y + cyz * z)
        own[2, m] = keep * own[2, m] + scale * (cxz * x + cyz * y + czz * z)


@serial
def _store(u: FloatArray, k: int, width: int, area: int, out: FloatArray) -> None:
    for j in range(out.shape[0]):
        for i in range(out.shape[1]):
            at = u64((k + 1) * area + j * width + i)
            for c in range(3):
                out[j, i, c] = u[at & u64(1), c, at >> u64(1)]


@parallel
def _solve(
    field: FloatArray, terms: FloatArray, axes: FloatArray, tissue: FloatArray,
    damping: f32, n_sweeps: int, width: int, area: int, u: FloatArray, links: FloatArray, system: FloatArray,
    out: FloatArray,
) -> None:  # fmt: skip
    # One parallel loop serves all three stages, as each further one costs seconds of compiling.
    last = 2 * n_sweeps + 1
    for stage in range(last + 1):
        for plane in prange(len(field)):
            k, own = np.int64(plane), stage % 2
            if stage == 0:
                _load(field, terms, axes, tissue, damping, k, width, area, u, links, system)
            elif stage < last:
                _relax(u[own], u[1 - own], links[own], links[1 - own], system[own], own, k, width, area)
            else:
                _store(u, k, width, area, out[k])


class TotalVariationSolver:
    """Holds the scratch space for one control grid."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        node_affine: FloatArray,
        tissue: Tissue,
        *,
        damping: float,
        n_sweeps: int,
    ) -> None:
        self._settings = np.array(tissue, f32), f32(damping), n_sweeps
        self._width = (shape[2] + 1) | 1
        self._area = (shape[1] | 1) * self._width
        self._axes = np.ascontiguousarray(node_affine[:3, :3], f32)
        length = (shape[0] + 2) * self._area // 2 + 2
        self._scratch = [np.zeros((2, n, length), f32) for n in (3, 3, 9)]

    def step(self, field: FloatArray, terms: FloatArray) -> FloatArray:
        """The field that balances the (9, z, y, x) normal equations against the tissue's stiffness."""
        out = np.empty_like(field)
        _solve(field, terms, self._axes, *self._settings, self._width, self._area, *self._scratch, out)
        return out
