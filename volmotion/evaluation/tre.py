"""Target registration error."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry import as_points


def target_registration_error(predicted_mm: ArrayLike, observed_mm: ArrayLike) -> FloatArray:
    """Distance between corresponding points, in mm, one per point."""
    return np.linalg.norm(_offsets(predicted_mm, observed_mm), axis=1)


@dataclass(frozen=True)
class Tre:
    """Statistics of the distances. The last two are the mean absolute and mean signed error along x, y, z."""

    mean_mm: float
    sd_mm: float
    p95_mm: float
    max_mm: float
    axis_mean_mm: tuple[float, float, float]
    axis_bias_mm: tuple[float, float, float]

    @classmethod
    def between(cls, predicted_mm: ArrayLike, observed_mm: ArrayLike) -> Self:
        offsets = _offsets(predicted_mm, observed_mm)
        if not len(offsets):
            raise InputError("There are no points to compare.")
        distances = np.linalg.norm(offsets, axis=1)
        return cls(
            mean_mm=float(distances.mean()),
            sd_mm=float(distances.std(ddof=min(1, len(distances) - 1))),
            p95_mm=float(np.percentile(distances, 95)),
            max_mm=float(distances.max()),
            axis_mean_mm=tuple(np.abs(offsets).mean(axis=0).tolist()),
            axis_bias_mm=tuple(offsets.mean(axis=0).tolist()),
        )


def _offsets(predicted_mm: ArrayLike, observed_mm: ArrayLike) -> Points:
    predicted, observed = as_points(predicted_mm), as_points(observed_mm)
    if len(predicted) != len(observed):
        raise InputError(f"There are {len(predicted)} predicted points for {len(observed)} observed ones.")
    return predicted - observed
