"""Multi-template matching: the best label's contour, shifted to where its patch correlates best."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Frame
from volmotion.kernels.smooth import blur
from volmotion.kernels.warp import warp
from volmotion.tracking.common import SMALL_PIXELS, GuardedTracker, Miss, Sighting, centre_pixels
from volmotion.tracking.search import RIVAL_MM, Match, Search, cut

# Labels are kept this much finer, as linear interpolation would draw matches towards whole pixels.
UPSAMPLING = 3
# The match is judged on the target and a rim that holds its edge.
RIM_MM = 4.0
# A match must reach this correlation, and this share of what recent trusted frames reached.
LEAST_CORRELATION, LEAST_OF_USUAL = 0.45, 0.7
# The usual correlation starts here, and moves this share of the way to each trusted frame's.
FIRST_USUAL, USUAL_RATE = 0.8, 0.05
# The visible area of a target changes by less than this factor while it stays in the plane and in view.
AREA_FACTOR = 1.6
# In pixels: enough to round off the staircase of a drawn mask.
OUTLINE_SIGMA = 0.7


class TemplateTracker(GuardedTracker):
    """Fields here are (1, y, x, 3) nodes on a patch of the frame. They point, in mm, into a label's patch."""

    node_stride = 4

    def __init__(self, frames: Sequence[Frame], masks: Sequence[BoolArray]) -> None:
        super().__init__(frames, masks)
        self.search = search = Search([frame.array[0] for frame in frames], masks, self.grid.spacing_mm[:2])
        self._patches = [
            _finer(cut(a, c, search.size)) for a, c in zip(search.areas, search.corners, strict=True)
        ]
        self._outlines = [
            _outline(cut(mask, (corner + search.origin) * search.stride, search.size * search.stride))
            for mask, corner in zip(masks, search.corners, strict=True)
        ]
        self._rims = [
            (mm <= max(RIM_MM, search.pixel_mm.max()))[None].astype(np.float32) for mm in search.distances_mm
        ]
        self._last: FloatArray = search.corners[-1].astype(np.float64)
        self._usual = FIRST_USUAL
        self._in_sight = False
        # Loading the kernels takes far longer than a frame lasts.
        self._carry(search.areas[-1], Match(len(masks) - 1, self._last))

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
        share, correlation = self._carry(area, match)
        if not correlation >= max(LEAST_CORRELATION, LEAST_OF_USUAL * self._usual):
            reason = f"Nothing within reach looks like the target: the best correlation is {correlation:.2f}."
            return Miss(reason, correlation / 2)
        growth = share.sum() / self._outlines[match.label].sum()
        if not 1 / AREA_FACTOR < growth < AREA_FACTOR:
            return Miss(f"The target shows {growth:.0%} of its labelled area.", correlation / 2)
        followed = was_in_sight and np.hypot(*(match.corner - self._last) * search.pixel_mm) < RIVAL_MM
        if not followed and search.is_look_alike(area, match, self._last):
            return Miss("The best match is another structure of the labelled frame.", correlation / 2)
        self._last, self._in_sight = match.corner, True
        self._usual += USUAL_RATE * (correlation - self._usual)
        return Sighting(share, correlation)

    def _carry(self, area: FloatArray, match: Match) -> tuple[FloatArray, float]:
        """The label's mask on the frame, and how well their images then agree."""
        search, corner = self.search, np.round(match.corner).astype(int)
        patch = cut(area, corner, search.size)[None]
        shift_mm = np.array([[[[*(corner - match.corner) * search.pixel_mm, 0]]]], np.float32)
        field = self.refine(patch, match.label, shift_mm)
        warped = self.warped(match.label, field)
        correlation = _correlation(patch, warped, self._pull(self._rims[match.label], field) * (patch != 0))
        share = self._pull(self._outlines[match.label], field, tuple(search.stride), tuple(search.stride))
        return cut(share[0], -(corner + search.origin) * search.stride, self.grid.size[:2]), correlation

    def _pull(
        self,
        source: FloatArray,
        field: FloatArray,
        fine: tuple[int, ...] = (1, 1),
        out: tuple[int, ...] = (1, 1),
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
            extend=False,
        )


def _finer(patch: FloatArray) -> FloatArray:
    at = np.indices(UPSAMPLING * (np.array(patch.shape) - 1) + 1) / UPSAMPLING
    in_frame = ndimage.map_coordinates(patch != 0, at, order=0)
    return (ndimage.map_coordinates(patch, at, mode="mirror") * in_frame)[None]


def _outline(mask: FloatArray) -> FloatArray:
    """Shares with a smooth edge that still give the drawn mask back. Small or ragged masks stay as drawn."""
    smooth = blur(mask[None], (OUTLINE_SIGMA, OUTLINE_SIGMA, 0))[0]
    smooth = np.where(mask > 0, np.maximum(smooth, 0.55), np.minimum(smooth, 0.45))
    keeps_centre = np.abs(centre_pixels(smooth) - centre_pixels(mask)).max() < 0.02
    return (smooth if keeps_centre and mask.sum() > 1.2 * SMALL_PIXELS else mask)[None]


def _correlation(one: FloatArray, other: FloatArray, weight: FloatArray) -> float:
    rows = np.stack([one.ravel(), other.ravel()])
    weights = weight.ravel() / max(weight.sum(), np.float32(1e-6))
    rows -= (rows @ weights)[:, None]
    (a, ab), (_, b) = ((rows * weights) @ rows.T).tolist()
    return ab / (a * b + 1e-6) ** 0.5
