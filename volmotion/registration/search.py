"""Let each node try its neighbours' displacements, which gradient steps could never reach."""

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Grid
from volmotion.geometry.resample import pull
from volmotion.kernels.smooth import gaussian_taps, smooth
from volmotion.registration.contrast import Contrast

DISTANCES_NODES = (2, 4, 8)
PATCH_VOXELS = 2.0
# In units of local contrast: a larger mismatch says no more, and a smaller gain is chance.
WORST_MISMATCH = 2.0
LEAST_GAIN = 0.01


def try_neighbours(
    fixed: Contrast, moving: Contrast, field: FloatArray, nodes: Grid, stride: np.ndarray
) -> FloatArray:
    spacing_mm = fixed.grid.spacing_mm
    taps = [gaussian_taps(float(PATCH_VOXELS * (spacing_mm.min() / mm) ** 0.8)) for mm in spacing_mm]

    def mismatch(candidate: FloatArray) -> FloatArray:
        residual = pull(moving.array, moving.grid, fixed.grid, candidate, nodes)
        residual -= fixed.array
        np.abs(residual, out=residual)
        return smooth(np.minimum(residual, WORST_MISMATCH, out=residual), taps, stride)

    best, lowest = field.copy(), mismatch(field) - np.float32(LEAST_GAIN)
    # Coarse levels drag the body wall along with the liver, so each node may also fall back to rest.
    shifts = [(axis, sign * n) for axis in range(3) for n in DISTANCES_NODES for sign in (1, -1)]
    for axis, shift in [(0, 0), *shifts]:
        candidate = field.take(np.arange(field.shape[axis]) + shift, axis, mode="clip") * bool(shift)
        cost = mismatch(candidate)
        better = cost < lowest
        best[better], lowest[better] = candidate[better], cost[better]
    return best
