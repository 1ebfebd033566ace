"""What every tracker does, and the trackers by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Frame, Volume

# Named rather than imported, as torch takes seconds to load.
TRACKERS = {
    "templates": "volmotion.tracking.templates:TemplateTracker",
    "registration": "volmotion.tracking.registration:RegistrationTracker",
    "unet": "volmotion.tracking.unet:UnetTracker",
}
DEFAULT_TRACKER = "registration"
MAX_LABELS = 10


@dataclass(frozen=True, eq=False)
class Contour:
    """The target at one moment: a (y, x) mask, and its centre in the world to a fraction of a pixel.

    `confidence` runs from 0 to 1. A target that is "lost" keeps its last trusted mask, and has a `reason`.
    """

    mask: BoolArray
    centroid_mm: FloatArray
    time_s: float
    confidence: float
    status: Literal["ok", "lost"]
    reason: str = ""


class Tracker(Protocol):
    """Made from labelled frames and their (y, x) bool masks, and causal from then on."""

    def step(self, frame: Frame) -> Contour: ...


def make_tracker(
    name: str, frames: Sequence[Frame], masks: Sequence[ArrayLike | Volume], **options: Any
) -> Tracker:
    """From one to ten frames of one plane, each with a mask. The name "default" gives the best."""
    name = DEFAULT_TRACKER if name == "default" else name
    if name not in TRACKERS:
        raise InputError(f"There is no tracker named {name!r}. Choose from {', '.join(TRACKERS)}.")
    frames, masks = list(frames), list(masks)
    if not 1 <= len(frames) == len(masks) <= MAX_LABELS:
        raise InputError(
            f"Give 1 to {MAX_LABELS} frames with a mask each, not {len(frames)} and {len(masks)}."
        )
    checked = [_checked(n, *label, frames[0]) for n, label in enumerate(zip(frames, masks, strict=True))]
    module, _, class_name = TRACKERS[name].partition(":")
    return getattr(import_module(module), class_name)(frames, checked, **options)


def _checked(number: int, frame: Frame, mask: ArrayLike | Volume, first: Frame) -> BoolArray:
    inside = np.squeeze(mask.array if isinstance(mask, Volume) else np.asarray(mask)) > 0
    if frame.grid.shape[0] != 1 or frame.grid.difference(first.grid):
        raise InputError(
            f"Labelled frame {number} is not one slice in the plane of the first. Give one plane."
        )
    if inside.shape != frame.grid.shape[1:]:
        raise InputError(f"Mask {number} has shape {inside.shape}, but its frame has {frame.grid.shape[1:]}.")
    if inside.all() or not inside.any():
        raise InputError(f"Mask {number} is empty or fills the frame. Draw the target on it.")
    if not -np.inf < frame.array.min() < frame.array.max() < np.inf:
        raise InputError(f"Labelled frame {number} is blank or holds NaN. Label another.")
    return inside
