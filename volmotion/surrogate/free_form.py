"""Free-form 2D-3D registration: the slow rival that needs no motion model."""

from collections.abc import Sequence

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Deformation, Frame, Grid, Volume
from volmotion.geometry.intensity import unit_range
from volmotion.geometry.resample import resample_field
from volmotion.kernels.normal_equations import N_TERMS
from volmotion.kernels.stiffness import Tissue
from volmotion.kernels.total_variation import TotalVariationSolver
from volmotion.surrogate.planes import LEAST_MATCH
from volmotion.surrogate.views import Views

# The view, the nodes' spacing in mm, and the iterations.
LEVELS = ((2, 32.0, 15), (1, 16.0, 15), (0, 12.0, 10))
TISSUE = Tissue(
    smoothness=1.0, elastic_strain=0.05, sliding_strain=0.5, free_squeeze=0.3, squeeze_stiffness=3.0
)
DAMPING, N_SWEEPS = 1e-5, 60


def register_slices(reference: Volume, frames: Sequence[Frame]) -> Deformation:
    """The smooth deformation of a volume that explains simultaneous frames. Far from them it is a guess."""
    if not frames or not all(np.isfinite(frame.array).all() for frame in frames):
        raise InputError("Give at least one frame, with no NaN in it.")
    grid, views = reference.grid, Views(reference)
    field: FloatArray = np.zeros((1, 1, 1, 3), np.float32)
    nodes = grid.window(start=0, step=1, size=(1, 1, 1))
    for level, node_mm, n_iterations in LEVELS:
        finer = grid.nodes(np.maximum(node_mm / grid.spacing_mm, 1))
        field, nodes = resample_field(field, nodes, finer), finer
        solver = TotalVariationSolver(nodes.shape, nodes.affine, TISSUE, damping=DAMPING, n_sweeps=N_SWEEPS)
        seen = [
            (view := views.of(frame.grid)[level], view.prepare(unit_range(frame.array))) for frame in frames
        ]
        for _ in range(n_iterations):
            found = [view.terms(image, field, nodes) for view, image in seen]
            field = solver.step(
                field, np.sum([_gathered(part.terms, part.origins_mm, nodes) for part in found], axis=0)
            )
    if min(part.match() for part in found) < LEAST_MATCH:
        raise InputError("A frame does not look like the volume. Check that both show one patient.")
    return Deformation(field, nodes, grid, grid)


def _gathered(terms: FloatArray, points_mm: FloatArray, nodes: Grid) -> FloatArray:
    """The (9, n) terms of points, added to their nearest nodes."""
    nearest = np.ravel_multi_index(
        tuple(nodes.to_index(points_mm).round().astype(int).T[::-1]), nodes.shape, "clip"
    )
    sums = [np.bincount(nearest, term, nodes.n_voxels) for term in terms]
    return np.array(sums, np.float32).reshape(N_TERMS, *nodes.shape)
