"""How well two masks agree."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from volmotion.arrays import Points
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
        from scipy.spatial import KDTree

        require_mask(true, predicted.grid, "The true mask")
        if not predicted.array.any():
            raise InputError("The structure has moved out of the scan, so it cannot be scored.")
        one, other = _surface(predicted), _surface(true)
        distances = KDTree(one).query(other)[0], KDTree(other).query(one)[0]
        return cls(
            float(2 * (predicted.array & true.array).sum() / (predicted.array.sum() + true.array.sum())),
            float(max(map(np.max, distances))),
            float(max(np.percentile(part, 95) for part in distances)),
        )


def _surface(mask: Volume) -> Points:
    from scipy.ndimage import binary_erosion

    box = mask.cropped()
    return Volume(box.array & ~binary_erosion(box.array), box.grid).sample_points(box.grid.n_voxels)
