"""ANTs' symmetric normalisation, as an engine."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from volmotion.errors import import_extra
from volmotion.geometry import Deformation, Volume
from volmotion.geometry.intensity import unit_range
from volmotion.geometry.pyramid import coarser
from volmotion.registration.contrast import local_contrast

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


class AntsEngine:
    def __init__(self, fixed: Volume, *, mask: Volume | None = None) -> None:
        self._ants = import_extra("ants", extra="ants")
        self._grid, self._fixed = fixed.grid, _contrast(fixed)
        self._mask = None if mask is None else mask.to_ants().clone("float")

    def register(self, moving: Volume) -> Deformation:
        nodes = self._fixed.grid
        n_levels = 1 + max(round(np.log2(COARSEST_MM / nodes.spacing_mm.min())), 0)
        with TemporaryDirectory(prefix="volmotion-") as folder:
            result = self._ants.registration(
                self._fixed.to_ants(),
                _contrast(moving).to_ants(),
                mask=self._mask,
                reg_iterations=N_ITERATIONS[:n_levels][::-1],
                outprefix=str(Path(folder) / "syn"),
                **SETTINGS,
            )
            (warp,) = (name for name in result["fwdtransforms"] if name.endswith("Warp.nii.gz"))
            vectors = np.moveaxis(self._ants.image_read(warp).numpy().T, 0, -1)
        return Deformation(vectors, nodes, self._grid, moving.grid)


def _contrast(volume: Volume) -> Volume:
    array, grid = coarser(unit_range(volume.array), volume.grid, FINEST_MM)
    contrast = local_contrast(array, grid, window_voxels=WINDOW_MM / grid.spacing_mm.min())
    return Volume(contrast.array.clip(-CONTRAST_LIMIT, CONTRAST_LIMIT), grid)
