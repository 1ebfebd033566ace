"""Where a model is likely to be wrong, whatever the frames show."""

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Grid
from volmotion.kernels.smooth import blur

# A sliding surface may lie this far from where it was found, so a point near it may take the wrong side.
SURFACE_MM = 4.0
# Two registrations share the miss of a round trip, and the one back is the coarser.
ROUND_TRIP_SHARE, ROUND_TRIP_BLUR_MM = 0.5, 4.0
# Of the motion, where there were no images to check the fields against.
UNCHECKED_SHARE = 0.1


def doubt_map(
    mode_mm: FloatArray, nodes: Grid, known: BoolArray, round_trip_mm: FloatArray | None
) -> FloatArray:
    """The RMS error of each node. Like the round trip's miss, it is for a first coefficient of 1."""
    sigma = np.maximum(SURFACE_MM / nodes.spacing_mm, 1.1)
    parts = (np.ascontiguousarray(mode_mm[..., axis]) for axis in range(3))
    variance = sum(blur(part * part, sigma) - blur(part, sigma) ** 2 for part in parts)
    if round_trip_mm is None:
        registration = UNCHECKED_SHARE * np.linalg.norm(mode_mm, axis=-1)
    else:
        registration = ROUND_TRIP_SHARE * blur(
            round_trip_mm.astype(np.float32), ROUND_TRIP_BLUR_MM / nodes.spacing_mm
        )
    # Beyond the body or the mask the field is a guess, and tissue there may as well be still.
    guessed = np.linalg.norm(mode_mm, axis=-1) * (blur(known.astype(np.float32), sigma) < 0.05)
    return np.sqrt(np.maximum(variance, np.maximum(registration, guessed) ** 2)).astype(np.float32)
