"""The state of the body at one moment."""

from dataclasses import dataclass

import numpy as np

from volmotion.errors import InputError
from volmotion.phantom.checks import require_between

Vector = tuple[float, float, float]

# Within these limits no tissue folds, so the motion has an inverse.
MIN_DEPTH, MAX_DEPTH = -1.0, 3.0
MAX_FLOW = 3.0
MAX_DRIFT_MM = 10.0
# Quiet supine breathing is mostly abdominal.
USUAL_CHEST = 0.3


@dataclass(frozen=True)
class Pose:
    """The defaults are rest, at end-exhale. Vectors are x, y, z in LPS."""

    depth: float = 0.0
    """0 at exhale and 1 at the inhale of the 4D scan."""
    flow: float = 0.0
    """About 1 halfway through a usual inhale and -1 halfway through the exhale. It drives hysteresis."""
    chest: float = USUAL_CHEST
    """0 for pure belly breathing, 1 for pure chest breathing."""
    shift_mm: Vector = (0.0, 0.0, 0.0)
    """Set-up shift of the whole body, after the rotation."""
    rotation_deg: Vector = (0.0, 0.0, 0.0)
    """Set-up rotation of the whole body about the world's x, then y, then z axis."""
    drift_mm: Vector = (0.0, 0.0, 0.0)
    """Baseline drift of the inner organs. It fades towards the apex and pelvis, and x and y at the wall."""

    def __post_init__(self) -> None:
        require_between(MIN_DEPTH, MAX_DEPTH, depth=self.depth)
        require_between(-MAX_FLOW, MAX_FLOW, flow=self.flow)
        require_between(0, 1, chest=self.chest)
        for name in ("depth", "flow", "chest"):
            object.__setattr__(self, name, float(getattr(self, name)))
        for name in ("shift_mm", "rotation_deg", "drift_mm"):
            vector = np.asarray(getattr(self, name), dtype=np.float64)
            if vector.shape != (3,) or not np.isfinite(vector).all():
                raise InputError(f"{name} must be three finite numbers, as x, y, z, not {vector.tolist()}.")
            object.__setattr__(self, name, tuple(vector.tolist()))
        if np.linalg.norm(self.drift_mm) > MAX_DRIFT_MM:
            raise InputError(f"drift_mm {self.drift_mm} is longer than {MAX_DRIFT_MM:g} mm. Use shift_mm.")


REST = Pose()
