"""Whether the beam may be on."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy import ndimage

from volmotion.arrays import FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry import Landmarks, Volume
from volmotion.geometry.masks import is_target
from volmotion.kernels.interpolate import sample
from volmotion.motion import MotionModel, MotionState
from volmotion.motion.targets import Targets

MARGIN_MM = 5.0
# With no new frame, a decision holds this long, and then the beam is off.
STALE_S = 0.75
# In a slow cine it holds for this many intervals, up to a limit.
STALE_INTERVALS, MOST_STALE_S = 2.5, 3.0
N_RIM_POINTS, PAD_VOXELS = 400, 3


def stale_after_s(intervals_s: Collection[float]) -> float:
    """How long a decision holds in a cine with these times between its frames."""
    return min(max(STALE_S, STALE_INTERVALS * median(intervals_s or [0.0])), MOST_STALE_S)


class Gate:
    """A boundary that stays still in the room: a structure, or the target on the reference plus a margin.

    The target is taken to move rigidly with its centre. For research only: it must not switch a real beam.
    """

    def __init__(
        self,
        model: MotionModel,
        target: str | None = None,
        *,
        points: Landmarks | None = None,
        margin_mm: float | None = None,
        boundary: str | None = None,
    ) -> None:
        names = [name for name in (*(points.names if points else ()), *model.structures) if name != boundary]
        self.name = target or _only_target(list(dict.fromkeys(names)))
        if points and self.name in points.names:
            point_mm = points.points_mm[[points.names.index(self.name)]]
            self.target, rim_mm = Targets(model, Landmarks((self.name,), point_mm), names=()), point_mm
        else:
            mask = model.structure(self.name)
            self.target = Targets(model, names=[self.name])
            rim_mm = Volume(mask.array & ~ndimage.binary_erosion(mask.array), mask.grid).sample_points(
                N_RIM_POINTS
            )
        if boundary == self.name:
            raise InputError(f"{boundary!r} cannot be its own boundary. Name a structure around it.")
        if boundary is not None and margin_mm is not None:
            raise InputError("Give the gate a margin or a boundary, not both.")
        self.margin_mm = None if boundary else MARGIN_MM if margin_mm is None else margin_mm
        if self.margin_mm is not None and not 0 < self.margin_mm < np.inf:
            raise InputError(f"The gate's margin must be above 0 mm, not {margin_mm}.")
        if boundary:
            self._depth, self._rim_mm = _depth_inside(model.structure(boundary)), rim_mm

    def clearance_mm(self, centres_mm: Points) -> FloatArray:
        """How far a target with each of these centres is inside the boundary. It is out below 0."""
        shifts_mm = centres_mm - self.target.reference_mm
        if self.margin_mm is not None:
            return self.margin_mm - np.linalg.norm(shifts_mm, axis=1)
        depth, grid = self._depth.array[..., None], self._depth.grid
        return np.array([sample(depth, grid.to_index(self._rim_mm + shift)).min() for shift in shifts_mm])

    def spare_mm(self, state: MotionState) -> float:
        """The clearance that is left beyond the 95% radius; minus infinity unless the state is ok."""
        if state.status != "ok":
            return -np.inf
        return float((self.clearance_mm(self.target.move(state)) - self.target.uncertainty_mm(state))[0])

    def is_open(self, state: MotionState) -> bool:
        return self.spare_mm(state) >= 0


@dataclass(frozen=True)
class Gating:
    """What a user says of a gate."""

    target: str | None = None
    margin_mm: float | None = None
    boundary: str | None = None

    def gate(self, model: MotionModel, points: Landmarks | None) -> Gate:
        return Gate(model, self.target, points=points, margin_mm=self.margin_mm, boundary=self.boundary)


def _only_target(names: list[str]) -> str:
    found = names if len(names) == 1 else list(filter(is_target, names))
    if len(found) != 1:
        raise InputError(
            f"Say which target to gate on with --gate. There are: {', '.join(found or names) or 'none'}."
        )
    return found[0]


def _depth_inside(mask: Volume) -> Volume:
    """The signed distance between voxel centres, so that a target which fills the boundary has no room."""
    box = mask.cropped()
    inside = np.pad(box.array, PAD_VOXELS)
    grid = box.grid.window(start=-PAD_VOXELS, step=1, size=inside.shape[::-1])
    core, spacing_mm = ndimage.binary_erosion(inside), grid.spacing_mm[::-1]
    distance = ndimage.distance_transform_edt
    return Volume(distance(core, spacing_mm) - distance(~inside, spacing_mm), grid)
