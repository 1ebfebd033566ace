"""SimpleITK's fast symmetric-forces demons, as an engine."""

import numpy as np
import SimpleITK as sitk

from volmotion.arrays import FloatArray
from volmotion.geometry import Deformation, Grid, Volume
from volmotion.geometry.resample import resample, resample_field
from volmotion.registration.contrast import contrast_pyramid

# Each level's voxel size, as a multiple of the finest spacing.
SHRINK_FACTORS = (8, 4, 2, 1)
N_ITERATIONS = 50
FIELD_SIGMA_VOXELS = 1.2


class DemonsEngine:
    """Demons takes a tissue to be equally bright in both volumes, so it is given their local contrast."""

    def __init__(self, fixed: Volume, *, mask: Volume | None = None) -> None:
        self._grid = fixed.grid
        self._voxels_mm = [factor * fixed.grid.spacing_mm.min() for factor in SHRINK_FACTORS]
        self._pyramid = contrast_pyramid(fixed, self._voxels_mm, mask)

    def register(self, moving: Volume) -> Deformation:
        field: FloatArray = np.zeros((1, 1, 1, 3), np.float32)
        nodes = self._grid.window(start=0, step=1, size=(1, 1, 1))
        for fixed, level in zip(self._pyramid, contrast_pyramid(moving, self._voxels_mm), strict=True):
            image = resample(level.array, level.grid, fixed.grid, extend=True)
            if fixed.counts is not None:
                # Demons has no mask, but where the two images agree there is no force.
                image *= fixed.counts
            start = resample_field(field, nodes, fixed.grid).astype(np.float64)
            field, nodes = _demons(fixed.array, image, start, fixed.grid), fixed.grid
        return Deformation(field, nodes, self._grid, moving.grid)


def _demons(fixed: FloatArray, moving: FloatArray, start: FloatArray, grid: Grid) -> FloatArray:
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(N_ITERATIONS)
    demons.SetStandardDeviations(FIELD_SIGMA_VOXELS)
    result = demons.Execute(grid.sitk_image(fixed), grid.sitk_image(moving), grid.sitk_image(start))
    return sitk.GetArrayFromImage(result).astype(np.float32)
