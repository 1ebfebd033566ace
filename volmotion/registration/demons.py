"""SimpleITK's fast symmetric-forces demons, as an engine."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from volmotion.geometry import Deformation, Grid, Volume
from volmotion.geometry.intensity import unit_range
from volmotion.geometry.pyramid import coarser
from volmotion.geometry.resample import resample, resample_field

# Each level's voxel size, as a multiple of the finest spacing.
SHRINK_FACTORS = (4, 2, 1)
N_ITERATIONS = 50
FIELD_SIGMA_VOXELS = 1.0


class DemonsEngine:
    """Assumes that a tissue is equally bright in both volumes, and cannot slide."""

    def __init__(self, fixed: Volume, *, mask: Volume | None = None) -> None:
        self._fixed, self._mask = Volume(unit_range(fixed.array), fixed.grid), mask

    def register(self, moving: Volume) -> Deformation:
        grid, fixed = self._fixed.grid, self._fixed.array
        image = resample(unit_range(moving.array), moving.grid, grid, extend=True)
        if self._mask is not None:
            # Demons has no mask, but where the two images agree there is no force.
            image = np.where(self._mask.array, image, fixed)
        field, nodes = np.zeros((1, 1, 1, 3), np.float32), grid.window(start=0, step=1, size=(1, 1, 1))
        for factor in SHRINK_FACTORS:
            (fixed_level, level), (moving_level, _) = (
                coarser(array, grid, factor * grid.spacing_mm.min()) for array in (fixed, image)
            )
            start = resample_field(field, nodes, level).astype(np.float64)
            field, nodes = _demons(fixed_level, moving_level, start, level), level
        return Deformation(field, nodes, grid, moving.grid)


def _demons(fixed: np.ndarray, moving: np.ndarray, start: np.ndarray, grid: Grid) -> Any:
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(N_ITERATIONS)
    demons.SetStandardDeviations(FIELD_SIGMA_VOXELS)
    result = demons.Execute(grid.sitk_image(fixed), grid.sitk_image(moving), grid.sitk_image(start))
    return sitk.GetArrayFromImage(result).astype(np.float32)
