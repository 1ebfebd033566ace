"""Our own engine: Gauss-Newton on local contrast, under a total variation that lets tissue slide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Deformation, Grid, Volume
from volmotion.geometry.resample import pull, resample_field
from volmotion.kernels.normal_equations import normal_equations
from volmotion.kernels.total_variation import TotalVariationSolver
from volmotion.registration.contrast import Contrast, contrast_pyramid
from volmotion.registration.search import try_neighbours


@dataclass(frozen=True)
class Level:
    voxel_mm: float
    node_mm: float
    n_iterations: int
    n_searches: int


LEVELS = (Level(11.2, 22, 16, 0), Level(5.6, 11, 16, 1), Level(2.8, 5.6, 12, 1), Level(1.4, 4, 12, 1))
SMOOTHNESS = 0.055
# Strain below the first is smoothed as if elastic; beyond the second, tissue is taken to slide.
ELASTIC_STRAIN = 0.02
SLIDING_STRAIN = 0.8
ROBUST_CONTRAST = 0.3
DAMPING = 3e-4
N_SWEEPS = 12


class NativeEngine:
    def __init__(self, fixed: Volume, *, levels: Sequence[Level] = LEVELS) -> None:
        self._grid = fixed.grid
        self._levels = levels
        self._pyramid = contrast_pyramid(fixed, [level.voxel_mm for level in levels])

    def register(self, moving: Volume) -> Deformation:
        if not moving.grid.contains(self._pyramid[0].grid.points()).any():
            raise InputError("The moving volume does not overlap the fixed one. Check their origins.")
        pyramid = contrast_pyramid(moving, [level.voxel_mm for level in self._levels])
        field: FloatArray = np.zeros((1, 1, 1, 3), np.float32)
        nodes = self._grid.window(start=0, step=1, size=(1, 1, 1))
        for level, fixed, image in zip(self._levels, self._pyramid, pyramid, strict=True):
            field, nodes = _refine(level, fixed, image, field, nodes)
        return Deformation(field, nodes, self._grid, moving.grid)


def _refine(
    level: Level, fixed: Contrast, moving: Contrast, field: FloatArray, coarse: Grid
) -> tuple[FloatArray, Grid]:
    grid = fixed.grid
    stride = np.maximum(np.round(level.node_mm / grid.spacing_mm), 2).astype(int)
    nodes = grid.nodes(stride)
    field = resample_field(field, coarse, nodes)
    solver = TotalVariationSolver(nodes.shape, nodes.spacing_mm)
    searches = {level.n_iterations * n // level.n_searches for n in range(level.n_searches)}
    for iteration in range(level.n_iterations):
        if iteration in searches:
            field = try_neighbours(fixed, moving, field, nodes, stride)
        warped = pull(moving.array, moving.grid, grid, field, nodes)
        terms = normal_equations(fixed.array, warped, grid.affine, stride, robust_scale=ROBUST_CONTRAST)
        field = solver.step(
            field,
            terms,
            weight=SMOOTHNESS,
            epsilon=ELASTIC_STRAIN,
            slip=SLIDING_STRAIN,
            damping=DAMPING / np.prod(grid.spacing_mm) ** (2 / 3),
            n_sweeps=N_SWEEPS,
        )
    return field, nodes
