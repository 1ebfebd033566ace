"""Our own engine: Gauss-Newton on local contrast, under a total variation that lets tissue slide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Deformation, Grid, Volume
from volmotion.geometry.resample import pull, resample, resample_field
from volmotion.kernels.jacobian import unfold
from volmotion.kernels.normal_equations import normal_equations
from volmotion.kernels.stiffness import Tissue
from volmotion.kernels.total_variation import TotalVariationSolver
from volmotion.registration.contrast import Contrast, contrast_pyramid
from volmotion.registration.search import try_neighbours
from volmotion.registration.sliding import snap_to_edges


@dataclass(frozen=True)
class Level:
    """One resolution. `search_nodes` are the distances from which nodes may take over a displacement."""

    voxel_mm: float
    node_mm: float
    n_iterations: int
    smoothness: float
    sliding_strain: float
    search_nodes: tuple[int, ...]


LEVELS = (
    Level(11.2, 22.0, 12, 0.055, 0.8, ()),
    Level(5.6, 11.0, 12, 0.06, 0.5, (2, 4, 8)),
    Level(2.8, 5.6, 16, 0.06, 0.15, (2, 5)),
    Level(1.4, 4.0, 8, 0.09, 0.25, (1, 3)),
)
# Strain below this is smoothed as if elastic.
ELASTIC_STRAIN = 0.034
# Tissue resists being squeezed by more than this share of its volume, with this added stiffness.
FREE_SQUEEZE, SQUEEZE_STIFFNESS = 0.3, 3.0
# In units of local contrast: larger residuals count by their size, not their square.
ROBUST_CONTRAST = 0.3
# Per voxel squared. It only keeps featureless regions solvable.
DAMPING = 3e-4
N_SWEEPS = 16
# No cell of the result shrinks below this share of its volume, so that it has an inverse.
LEAST_VOLUME = 0.05


class NativeEngine:
    def __init__(
        self, fixed: Volume, *, mask: Volume | None = None, levels: Sequence[Level] = LEVELS
    ) -> None:
        self._grid = fixed.grid
        self._levels = levels
        self._pyramid = contrast_pyramid(fixed, [level.voxel_mm for level in levels], mask)

    def register(self, moving: Volume) -> Deformation:
        pyramid = contrast_pyramid(moving, [level.voxel_mm for level in self._levels])
        field: FloatArray = np.zeros((1, 1, 1, 3), np.float32)
        nodes = self._grid.window(start=0, step=1, size=(1, 1, 1))
        for n, level in enumerate(self._levels):
            fixed = self._pyramid[n]
            # A coarse scan has one image for several levels; the first and last of them do all the good.
            if 0 < n < len(pyramid) - 1 and self._pyramid[n - 1] is fixed is self._pyramid[n + 1]:
                continue
            stride = _stride(level, fixed.grid)
            field, nodes = resample_field(field, nodes, fixed.grid.nodes(stride)), fixed.grid.nodes(stride)
            field = _refine(level, fixed, pyramid[n], field, nodes, stride)
        field = snap_to_edges(field, nodes, resample(fixed.brightness, fixed.grid, nodes, extend=True))
        return Deformation(unfold(field, nodes.affine, LEAST_VOLUME), nodes, self._grid, moving.grid)


def _stride(level: Level, grid: Grid) -> np.ndarray:
    """Voxels per node. Only the finest level may have a node on every voxel, to place sliding surfaces.

    Those run head to foot, and coarse voxels cannot place them.
    """
    least = np.full(3, 2)
    if level.voxel_mm <= LEVELS[-1].voxel_mm and grid.spacing_mm.min() < level.node_mm:
        least[np.arange(3) != np.abs(grid.direction[2]).argmax()] = 1
    return np.maximum(np.round(level.node_mm / grid.spacing_mm).astype(int), least)


def _refine(
    level: Level, fixed: Contrast, moving: Contrast, field: FloatArray, nodes: Grid, stride: np.ndarray
) -> FloatArray:
    grid = fixed.grid
    if level.search_nodes:
        field = try_neighbours(fixed, moving, field, nodes, stride, level.search_nodes)
    damping = DAMPING / np.prod(grid.spacing_mm) ** (2 / 3)
    tissue = Tissue(level.smoothness, ELASTIC_STRAIN, level.sliding_strain, FREE_SQUEEZE, SQUEEZE_STIFFNESS)
    solver = TotalVariationSolver(nodes.shape, nodes.affine, tissue, damping=damping, n_sweeps=N_SWEEPS)
    for _ in range(level.n_iterations):
        warped = pull(moving.array, moving.grid, grid, field, nodes)
        terms = normal_equations(fixed.array, warped, grid.affine, stride, robust_scale=ROBUST_CONTRAST)
        field = solver.step(field, terms)
    return field
