"""The named places that a run follows: given points, and the centre of each structure."""

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Landmarks
from volmotion.motion import MotionModel, MotionState

# Spread evenly through a structure, these give its mean motion to about 1% of the range within it.
MAX_SAMPLES = 512


class Targets:
    """A given point takes the place of a structure of the same name.

    A structure's centre moves by the mean motion of its voxels. The tissue that lies at the centre would not
    do: the centre of both kidneys is in the spine.
    """

    def __init__(self, model: MotionModel, points: Landmarks | None = None) -> None:
        points = points or Landmarks((), np.empty((0, 3)))
        points.require_inside(model.reference.grid)
        masks = {name: mask for name, mask in model.structures.items() if name not in points.names}
        self.names = (*points.names, *masks)
        self.reference_mm: Points = np.vstack([points.points_mm, *(m.centroid_mm for m in masks.values())])
        samples = [mask.sample_points(MAX_SAMPLES) for mask in masks.values()]
        self._samples_mm = np.vstack([points.points_mm, *samples])
        self._counts = np.array([1] * len(points) + [len(part) for part in samples], int)
        self._starts = np.cumsum(self._counts) - self._counts

    def move(self, state: MotionState) -> Points:
        """Where the targets are in a state, (n, 3)."""
        if not self.names:
            return self.reference_mm
        return self.reference_mm + self._mean(state.move_points(self._samples_mm) - self._samples_mm)

    def uncertainty_mm(self, state: MotionState) -> FloatArray:
        """The 95% radius of each target, (n,)."""
        return self._mean(state.uncertainty_mm(self._samples_mm)) if self.names else np.empty(0)

    def _mean(self, values: FloatArray) -> FloatArray:
        return (np.add.reduceat(values, self._starts).T / self._counts).T
