"""What all trackers share: refusing bad frames, and holding the last trusted contour."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Frame, Grid
from volmotion.geometry.masks import binarize
from volmotion.kernels.threads import on_one_thread
from volmotion.tracking.protocol import Contour

# Below this many pixels, a plain threshold would change a target's area or centre noticeably.
SMALL_PIXELS = 100


@dataclass(frozen=True, eq=False)
class Sighting:
    """Each pixel's share of the target, (y, x) from 0 to 1."""

    share: FloatArray
    confidence: float


@dataclass(frozen=True)
class Miss:
    """Why the target was not found, as a sentence."""

    reason: str
    confidence: float = 0.0


def centre_pixels(share: FloatArray | BoolArray) -> FloatArray:
    """The centre of mass of a (y, x) array, as x, y."""
    sums = share.sum(axis=0), share.sum(axis=1)
    return np.array([along @ np.arange(len(along)) / along.sum(dtype=np.float64) for along in sums])


def centroid_mm(share: FloatArray | BoolArray, grid: Grid) -> FloatArray:
    """The centre of mass of a (y, x) array, in the world."""
    return grid.to_world([*centre_pixels(share), 0])


class GuardedTracker(ABC):
    """A tracker that only has to `locate` the target in sound images of the labelled plane."""

    def __init__(self, frames: Sequence[Frame], masks: Sequence[BoolArray]) -> None:
        self.grid = frames[0].grid
        self.trusted = Contour(
            masks[-1].copy(), centroid_mm(masks[-1], self.grid), frames[-1].time_s, 1, "ok"
        )

    @abstractmethod
    def locate(self, image: FloatArray) -> Sighting | Miss:
        """The target in a finite (y, x) image that is not blank."""

    def step(self, frame: Frame) -> Contour:
        with on_one_thread():
            found = self._fault(frame) or self.locate(frame.array[0])
        confidence = min(max(float(found.confidence), 0.0), 1.0) if np.isfinite(found.confidence) else 0.0
        if isinstance(found, Miss):
            return self._report(frame.time_s, confidence, found.reason)
        if not found.share.max() >= 0.5:
            return self._report(frame.time_s, 0.0, "No pixel of the frame looks like the target.")
        mask = found.share >= 0.5
        if np.count_nonzero(mask) < SMALL_PIXELS:
            mask = binarize(found.share[None])[0]
        self.trusted = Contour(mask, centroid_mm(found.share, self.grid), frame.time_s, confidence, "ok")
        return self._report(frame.time_s, confidence, "")

    def _report(self, time_s: float, confidence: float, reason: str) -> Contour:
        """With arrays of its own, so that a caller who changes them does not change the tracker."""
        held = Contour(self.trusted.mask.copy(), self.trusted.centroid_mm.copy(), time_s, confidence, "ok")
        return replace(held, status="lost", reason=reason) if reason else held

    def _fault(self, frame: Frame) -> Miss | None:
        same = frame.grid.shape == self.grid.shape and np.array_equal(frame.grid.affine, self.grid.affine)
        if not same and (difference := frame.grid.difference(self.grid)):
            return Miss(f"The frame is not in the labelled plane: it {difference}.")
        low, high = frame.array.min(), frame.array.max()
        if not -np.inf < low <= high < np.inf:
            return Miss("The frame holds NaN or infinity.")
        return Miss("The frame is blank.") if low == high else None
