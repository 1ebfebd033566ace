"""Let each node try its neighbours' displacements, which gradient steps could never reach."""

from collections.abc import Sequence

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Grid
from volmotion.geometry.resample import pull
from volmotion.kernels.smooth import gaussian_taps, smooth
from volmotion.registration.contrast import Contrast

PATCH_VOXELS = 1.6
# Sliding surfaces run head to foot, so a patch can be longer that way without crossing one.
PATCH_ELONGATION = 2.0
# In units of local contrast: a smaller gain is chance.
LEAST_GAIN = 0.01
KEEP, REST = 0, 1


def try_neighbours(
    fixed: Contrast,
    moving: Contrast,
    field: FloatArray,
    nodes: Grid,
    stride: np.ndarray,
    distances: Sequence[int],
) -> FloatArray:
    """Give each node the displacement, from these distances along each axis, that suits its patch best."""
    grid = fixed.grid
    sigmas = PATCH_VOXELS * (grid.spacing_mm.min() / grid.spacing_mm) ** 0.8
    sigmas *= 1 + (PATCH_ELONGATION - 1) * np.abs(grid.direction[2])
    taps = [gaussian_taps(float(sigma)) for sigma in sigmas]

    def mismatch(candidate: FloatArray, shift: np.ndarray) -> FloatArray:
        shifted = nodes.window(start=-shift, step=1, size=nodes.size)
        residual = pull(moving.array, moving.grid, grid, candidate, shifted)
        residual -= fixed.array
        if fixed.counts is not None:
            residual *= fixed.counts
        return smooth(np.abs(residual, out=residual), taps, stride)

    steps = [sign * distance for distance in distances for sign in (1, -1)]
    shifts = np.vstack([np.zeros((2, 3), int), np.kron(np.eye(3, dtype=int), np.c_[steps])])
    lowest, choice = mismatch(field, shifts[KEEP]) - np.float32(LEAST_GAIN), np.zeros(nodes.shape, np.uint8)
    for n in range(REST, len(shifts)):
        # Coarse levels drag the body wall along with the liver, so each node may also fall back to rest.
        cost = mismatch(np.zeros_like(field) if n == REST else field, shifts[n])
        choice = np.maximum(choice, (cost < lowest) * np.uint8(n))
        np.minimum(lowest, cost, out=lowest)
    source = [
        index + shifts[:, 2 - axis][choice] for axis, index in enumerate(np.indices(nodes.shape, sparse=True))
    ]
    best = field.reshape(-1, 3).take(np.ravel_multi_index(source, nodes.shape, mode="clip"), axis=0)
    best[choice == REST] = 0
    return _despeckle(best)


def _despeckle(field: FloatArray) -> FloatArray:
    """In place, the median of three along each axis in turn: lone choices go, and edges stay sharp."""
    for axis in range(3):
        lines = np.moveaxis(field, axis, 0)
        low, high = np.minimum(lines[:-2], lines[2:]), np.maximum(lines[:-2], lines[2:])
        lines[1:-1] = np.maximum(low, np.minimum(high, lines[1:-1], out=high), out=low)
    return field
