"""Multi-template matching: the best label's contour, shifted to where its patch correlates best."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Frame
from volmotion.kernels.smooth import blur
from volmotion.kernels.warp import warp
from volmotion.tracking.common import SMALL_PIXELS, GuardedTracker, Miss, Sighting, centre_pixels
from volmotion.tracking.judge import Evidence, Judge, weigh
from volmotion.tracking.search import RIVAL_MM, Match, Search, cut

# Labels are kept this much finer, as linear interpolation would draw matches towards whole pixels.
UPSAMPLING = 3
# The match is judged on the target and a rim that holds its edge.
RIM_MM = 4.0
# In pixels: enough blur to round off the staircase of a drawn mask, and how far that may move its centre.
OUTLINE_SIGMA, OUTLINE_SHIFT = 1.0, 0.02


class TemplateTracker(GuardedTracker):
    """Fields here are (1, y, x, 3) nodes on a patch of the frame. They point, in mm, into a label's patch."""

    node_stride = 4

    def __init__(self, frames: Sequence[Frame], masks: Sequence[BoolArray]) -> None:
        super().__init__(frames, masks)
        images = [frame.array[0] for frame in frames]
        self.search = search = Search(images, masks, self.grid.spacing_mm[:2])
        self._patches, self._outlines, self._labels = [], [], []
        for n, (area, corner) in enumerate(zip(search.areas, search.corners, strict=True)):
            self._patches.append(_finer(cut(area, corner, search.size)))
            mask = cut(masks[n], (corner + search.origin) * search.stride, search.size * search.stride)
            self._outlines.append(_outline(mask))
            # This also loads the kernels, which takes far longer than a frame lasts.
            self._labels.append(self._carry(images[n], area, Match(n, corner))[1])
        self._last: FloatArray = search.corners[-1].astype(np.float64)
        self._judge, self._in_sight = Judge(), False

    def refine(self, patch: FloatArray, label: int, field: FloatArray) -> FloatArray:
        """A better field than the shift that the search found. Templates stay rigid."""
        return field

    def warped(self, label: int, field: FloatArray) -> FloatArray:
        """A label's local contrast, carried onto the patch of the frame."""
        return self._pull(self._patches[label], field, (UPSAMPLING, UPSAMPLING))

    def locate(self, image: FloatArray) -> Sighting | Miss:
        search, was_in_sight, self._in_sight = self.search, self._in_sight, False
        area = search.contrast(image)
        match = search.best(area, self._last)
        share, found = self._carry(image, area, match)
        jumped = bool(np.hypot(*(match.corner - self._last) * search.pixel_mm) > RIVAL_MM)
        reason = self._judge.doubt(found, self._labels[match.label], jumped=jumped)
        if not reason and (jumped or not was_in_sight) and search.is_look_alike(area, match, self._last):
            reason = "The best match is another structure of the labelled frame."
        if reason:
            return Miss(reason, 0.4 * found.target)
        self._judge.trust(found, self._labels[match.label])
        self._last, self._in_sight = match.corner, True
        return Sighting(share, found.target)

    def _carry(self, image: FloatArray, area: FloatArray, match: Match) -> tuple[FloatArray, Evidence]:
        """The label's mask on the frame, and how well their images then agree."""
        search, corner, stride = self.search, np.round(match.corner).astype(int), tuple(self.search.stride)
        patch = cut(area, corner, search.size)[None]
        shift_mm = np.array([[[[*(corner - match.corner) * search.pixel_mm, 0]]]], np.float32)
        field = self.refine(patch, match.label, shift_mm)
        share = self._pull(self._outlines[match.label], field, stride, stride)[0]
        share = cut(share, -(corner + search.origin) * search.stride, self.grid.size[:2])
        signal = image[:: stride[1], :: stride[0]] - image.min()
        brightness = cut(signal, corner + search.origin, search.size)[None] / max(signal.std(), 1e-30)
        distance_mm = self._pull(search.distances_mm[match.label][None], field)
        rim_mm = max(RIM_MM, 1.5 * search.pixel_mm.max())
        warped = self.warped(match.label, field)
        area_mm2 = float(share.sum() * self.grid.spacing_mm[:2].prod())
        return share, weigh(patch, warped, brightness, distance_mm, rim_mm, area_mm2)

    def _pull(
        self, source: FloatArray, field: FloatArray, fine: Sequence[int] = (1, 1), out: Sequence[int] = (1, 1)
    ) -> FloatArray:
        """The source has `fine` samples per working pixel, as x, y, and the result has `out`."""
        (nx, ny), (x_mm, y_mm) = self.search.size.tolist(), self.search.pixel_mm.tolist()
        return warp(
            source,
            field,
            (1, int(ny * out[1]), int(nx * out[0])),
            to_node=np.diag([1 / (out[0] * self.node_stride), 1 / (out[1] * self.node_stride), 1, 1]),
            to_source=np.diag([fine[0] / out[0], fine[1] / out[1], 1, 1]),
            vector_to_source=np.diag([fine[0] / x_mm, fine[1] / y_mm, 0]),
            extend=True,
        )


def _finer(patch: FloatArray) -> FloatArray:
    """With a border of zeros, which mark what lies beyond it as missing."""
    at = np.indices(UPSAMPLING * (np.array(patch.shape) - 1) + 1) / UPSAMPLING
    finer = ndimage.map_coordinates(patch, at, mode="mirror") * ndimage.map_coordinates(
        patch != 0, at, order=0
    )
    return np.pad(finer[1:-1, 1:-1], 1)[None]


def _outline(mask: FloatArray) -> FloatArray:
    """Shares with a smooth edge that still give the drawn mask back. Small or ragged masks stay as drawn."""
    smooth = blur(mask[None], (OUTLINE_SIGMA, OUTLINE_SIGMA, 0))[0]
    smooth = np.where(mask > 0, np.maximum(smooth, 0.55), np.minimum(smooth, 0.45))
    keeps_centre = np.abs(centre_pixels(smooth) - centre_pixels(mask)).max() < OUTLINE_SHIFT
    return (smooth if keeps_centre and mask.sum() > SMALL_PIXELS else mask)[None]
