"""The decoder: from coefficients to points, contours, fields and volumes."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Deformation, Volume, as_points
from volmotion.geometry.deformation import require_covered
from volmotion.kernels.interpolate import sample
from volmotion.kernels.threads import one_blas_thread

if TYPE_CHECKING:
    from volmotion.motion.model import MotionModel

Status = Literal["warming_up", "ok", "unreliable"]

# 95% of errors are within 1.61 times their RMS if they are round, and 1.96 times if they lie along one line.
RADIUS_PER_RMS = 1.85


@dataclass(frozen=True, eq=False, repr=False)
class MotionState:
    """The anatomy at one moment. Nothing dense is computed until it is asked for.

    `coefficients` starts with one value for each of the model's modes; set-up and corrections follow.
    `spread` is their uncertainty, in the form that `MotionBasis.spread` gives. `reason` says why the status
    is not "ok".
    """

    model: "MotionModel"
    coefficients: FloatArray
    spread: FloatArray
    time_s: float
    status: Status
    reason: str = ""

    def __repr__(self) -> str:
        return f"MotionState({self.status} at {self.time_s:.3f} s{': ' * bool(self.reason)}{self.reason})"

    def move_points(self, points_mm: ArrayLike) -> Points:
        """Where (n, 3) points of the reference are in this state."""
        points = as_points(points_mm)
        weights = self.model.basis.weights(self.coefficients)
        return points + np.einsum("nc,ac->na", self._channels(points), weights)

    @one_blas_thread()
    def uncertainty_mm(self, points_mm: ArrayLike) -> FloatArray:
        """For each point of the reference, the radius that holds its true position 95% of the time."""
        points, model = as_points(points_mm), self.model
        estimated_mm = np.linalg.norm(self._channels(points)[:, : len(self.spread)] @ self.spread, axis=1)
        doubt = sample(model.doubt[..., None], model.nodes.to_index(points))[:, 0]
        return RADIUS_PER_RMS * np.hypot(estimated_mm, doubt * self.coefficients[0])

    def field(self) -> Deformation:
        """The deformation from the reference to this state."""
        return self._field

    def volume(self) -> Volume:
        """The reference volume, moved to this state."""
        return self._field.warp(self.model.reference)

    def mask(self, name: str) -> Volume:
        """A structure of the model, moved to this state."""
        return self._field.warp(self.model.structure(name))

    @cached_property
    def _field(self) -> Deformation:
        grid = self.model.reference.grid
        return Deformation(self.model.basis.field(self.coefficients), self.model.nodes, grid, grid)

    def _channels(self, points_mm: Points) -> FloatArray:
        require_covered(points_mm, self.model.reference.grid.contains(points_mm))
        return self.model.basis.channels(points_mm)
