"""ANTs' symmetric normalisation, as an engine and between people."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import import_extra
from volmotion.geometry import Deformation, Grid, Volume
from volmotion.geometry.intensity import unit_range
from volmotion.geometry.pyramid import coarser
from volmotion.geometry.resample import pull
from volmotion.registration.contrast import local_contrast
from volmotion.registration.features import Features

FINEST_MM, COARSEST_MM = 2.5, 10.0
# From the finest level up. ANTs halves the resolution for each.
N_ITERATIONS = (15, 40, 60)
# Wide enough that contrast survives on the coarsest level.
WINDOW_MM = 8.0
# ANTs scales each image by its own extremes, so both must have the same.
CONTRAST_LIMIT = 1.5
SETTINGS = {
    "type_of_transform": "SyNOnly",
    # On local contrast this follows vessels as local correlation does, in a fraction of the time.
    "syn_metric": "meansquares",
    "grad_step": 0.25,
    "flow_sigma": 3,
    "total_sigma": 0,
    # Left alone, ANTs first aligns the centres of mass, which breathing has moved.
    "initial_transform": "Identity",
}
BETWEEN_PEOPLE = {"syn_metric": "mattes", "syn_sampling": 24, "grad_step": 0.4, "reg_iterations": (30, 30, 8)}


class AntsEngine:
    def __init__(self, fixed: Volume, *, mask: Volume | None = None) -> None:
        import_extra("ants", extra="ants")
        self._grid, self._fixed = fixed.grid, _contrast(fixed)
        self._mask = None if mask is None else mask.to_ants().clone("float")

    def register(self, moving: Volume) -> Deformation:
        nodes = self._fixed.grid
        n_levels = 1 + max(round(np.log2(COARSEST_MM / nodes.spacing_mm.min())), 0)
        iterations = N_ITERATIONS[:n_levels][::-1]
        vectors = _syn(self._fixed, _contrast(moving), mask=self._mask, reg_iterations=iterations)
        return Deformation(vectors, nodes, self._grid, moving.grid)


def align_people(
    fixed: Features, moving: Features, start_mm: FloatArray, nodes: Grid
) -> tuple[FloatArray, Grid]:
    """SyN on mutual information and on the outlines, after a rough field that has laid one on the other."""
    grid = fixed.grid

    def laid(array: FloatArray) -> Volume:
        return Volume(pull(array, moving.grid, grid, start_mm, nodes, extend=True), grid)

    outlines = [
        (fixed.body, moving.body),
        *((s, moving.organs[n]) for n, s in fixed.organs.items() if n in moving.organs),
    ]
    extras = [("MeanSquares", Volume(a, grid).to_ants(), laid(b).to_ants(), 0.3, 0) for a, b in outlines]
    rest_mm = _syn(
        Volume(fixed.tissue, grid), laid(moving.tissue), multivariate_extras=extras, **BETWEEN_PEOPLE
    )
    parts = (np.ascontiguousarray(start_mm[..., axis]) for axis in range(3))
    return rest_mm + np.stack(
        [pull(p, nodes, grid, rest_mm, grid, extend=True) for p in parts], axis=-1
    ), grid


def _syn(fixed: Volume, moving: Volume, **settings: Any) -> FloatArray:
    ants = import_extra("ants", extra="ants")
    with TemporaryDirectory(prefix="volmotion-") as folder:
        prefix = str(Path(folder) / "syn")
        result = ants.registration(fixed.to_ants(), moving.to_ants(), outprefix=prefix, **SETTINGS | settings)
        (warp,) = (name for name in result["fwdtransforms"] if name.endswith("Warp.nii.gz"))
        return np.ascontiguousarray(np.moveaxis(ants.image_read(warp).numpy().T, 0, -1))


def _contrast(volume: Volume) -> Volume:
    array, grid = coarser(unit_range(volume.array), volume.grid, FINEST_MM)
    contrast = local_contrast(array, grid, window_voxels=WINDOW_MM / grid.spacing_mm.min())
    return Volume(contrast.array.clip(-CONTRAST_LIMIT, CONTRAST_LIMIT), grid)
