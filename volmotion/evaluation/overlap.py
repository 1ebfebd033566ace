"""How well two masks agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry import Volume
from volmotion.geometry.masks import require_mask


@dataclass(frozen=True)
class Overlap:
    """Distances are between surface voxels. Each is the larger of the two directions."""

    dice: float
    hausdorff_mm: float
    hausdorff_95_mm: float

    @classmethod
    def between(cls, predicted: Volume, true: Volume) -> Self:
        return cls.from_distances(predicted, true, surface_distances_mm(predicted, true))

    @classmethod
    def from_distances(cls, predicted: Volume, true: Volume, distances: Sequence[FloatArray]) -> Self:
        return cls(
            float(2 * (predicted.array & true.array).sum() / (predicted.array.sum() + true.array.sum())),
            float(max(map(np.max, distances))),
            float(max(np.percentile(part, 95) for part in distances)),
        )


def surface_distances_mm(predicted: Volume, true: Volume) -> tuple[FloatArray, FloatArray]:
    """From each surface voxel of the prediction to the true surface, and the other way."""
    from scipy.spatial import KDTree

    require_mask(true, predicted.grid, "The true mask")
    if not predicted.array.any():
        raise InputError("The structure has moved out of the scan, so it cannot be scored.")
    one, other = _surface(predicted), _surface(true)
    return KDTree(other).query(one)[0], KDTree(one).query(other)[0]


def _surface(mask: Volume) -> Points:
    """In an image of one slice, the surface is the outline."""
    from scipy.ndimage import binary_erosion, generate_binary_structure

    box = mask.cropped()
    in_image = tuple(slice(1, 2) if n == 1 else slice(None) for n in mask.grid.shape)
    inner = binary_erosion(box.array, generate_binary_structure(3, 1)[in_image])
    return Volume(box.array & ~inner, box.grid).sample_points(box.grid.n_voxels)
