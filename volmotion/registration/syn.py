"""ANTs' symmetric normalisation, as an engine."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from volmotion.errors import import_extra
from volmotion.geometry import Deformation, Volume
from volmotion.geometry.intensity import unit_range

# Local correlation with a light regulariser follows vessels; the default, mutual information, does not.
SETTINGS = {
    "type_of_transform": "SyNOnly",
    "syn_metric": "CC",
    "syn_sampling": 2,
    "reg_iterations": (60, 40, 25, 0),
    "grad_step": 0.25,
    "flow_sigma": 3,
    "total_sigma": 0,
    # Left alone, ANTs first aligns the centres of mass, which breathing has moved.
    "initial_transform": "Identity",
}


class AntsEngine:
    def __init__(self, fixed: Volume, *, mask: Volume | None = None) -> None:
        self._ants = import_extra("ants", extra="ants")
        self._grid = fixed.grid
        self._fixed = Volume(unit_range(fixed.array), fixed.grid).to_ants()
        self._mask = None if mask is None else mask.to_ants().clone("float")

    def register(self, moving: Volume) -> Deformation:
        image = Volume(unit_range(moving.array), moving.grid).to_ants()
        with TemporaryDirectory(prefix="volmotion-") as folder:
            prefix = str(Path(folder) / "syn")
            result = self._ants.registration(
                self._fixed, image, mask=self._mask, outprefix=prefix, **SETTINGS
            )
            (warp,) = (name for name in result["fwdtransforms"] if name.endswith("Warp.nii.gz"))
            vectors = np.moveaxis(self._ants.image_read(warp).numpy().T, 0, -1)
        return Deformation(vectors, self._grid, self._grid, moving.grid)
