"""The named places that a run follows: given points, and the centre of each structure."""

from collections.abc import Collection, Iterable

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Landmarks, Volume
from volmotion.motion.model import MotionModel
from volmotion.motion.state import MotionState

# Spread evenly through a structure, these give its mean motion to about 1% of the range within it.
MAX_SAMPLES = 512
# The radius is worked out at every step, and needs far less precision.
MAX_RADIUS_SAMPLES = 64


class Targets:
    """A given point takes the place of a structure of the same name.

    A structure's centre moves by the mean motion of its voxels. The tissue that lies at the centre would not
    do: the centre of both kidneys is in the spine.
    """

    def __init__(
        self, model: MotionModel, points: Landmarks | None = None, *, names: Collection[str] | None = None
    ) -> None:
        """`names` limits the structures."""
        points = points or Landmarks((), np.empty((0, 3)))
        points.require_inside(model.reference.grid)
        masks = {name: mask for name, mask in model.structures.items() if name not in points.names}
        masks = masks if names is None else {name: masks[name] for name in names}
        self.names = (*points.names, *masks)
        self.reference_mm: Points = np.vstack([points.points_mm, *(m.centroid_mm for m in masks.values())])
        self._to_mm = np.zeros((0, 3, model.n_coefficients))
        self._radius_samples = _Samples(points.points_mm, masks.values(), MAX_RADIUS_SAMPLES)
        if self.names:
            samples = _Samples(points.points_mm, masks.values(), MAX_SAMPLES)
            channels = samples.mean(model.basis.channels(samples.points_mm).astype(np.float64))
            self._to_mm = np.einsum("nc,ack->nak", channels, model.basis.to_weights)

    def move(self, state: MotionState) -> Points:
        """Where the targets are in a state, (n, 3)."""
        return self.move_all(state.coefficients)

    def move_all(self, coefficients: FloatArray) -> Points:
        """Where the targets are for (..., k) coefficients, (..., n, 3)."""
        return self.reference_mm + np.tensordot(coefficients, self._to_mm, (-1, -1))

    def uncertainty_mm(self, state: MotionState) -> FloatArray:
        """The 95% radius of each target, (n,)."""
        samples = self._radius_samples
        return samples.mean(state.uncertainty_mm(samples.points_mm)) if self.names else np.empty(0)


class _Samples:
    """Each given point, and then up to so many points of each mask."""

    def __init__(self, points_mm: Points, masks: Iterable[Volume], n_most: int) -> None:
        parts = [*points_mm[:, None], *(mask.sample_points(n_most) for mask in masks)]
        self.points_mm, self._counts = (
            np.vstack([np.empty((0, 3)), *parts]),
            np.array([*map(len, parts)], int),
        )

    def mean(self, values: FloatArray) -> FloatArray:
        return (np.add.reduceat(values, np.cumsum(self._counts) - self._counts).T / self._counts).T
