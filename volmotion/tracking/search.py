"""Finding labelled patches in a frame by normalised cross-correlation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from volmotion.arrays import BoolArray, FloatArray
from volmotion.kernels.smooth import blur, gaussian_taps, smooth
from volmotion.tracking.common import centre_pixels

# The deepest breath, with room for drift, from any labelled position.
REACH_MM = 50.0
# Large targets are matched on coarser pixels: this many across, within these sizes.
N_ACROSS, FINEST_MM, COARSEST_MM = 18, 1.3, 3.0
# In working pixels: blur against noise, and the scale above which brightness is shading.
NOISE_SIGMA, SHADING_SIGMA = 0.7, 4.0
# As a share of the mean local contrast. Flat regions are not amplified beyond it.
CONTRAST_FLOOR = 0.5
# The surroundings count less with distance, as they may slide past the target.
CONTEXT_MM, MARGIN_MM = 9.0, 16.0
# Of two equal matches the nearer wins: the correlation that a move across the whole reach costs.
JUMP_COST = 0.1
# Another peak of the correlation is a rival if it is this far away, and ties with one this little better.
RIVAL_MM, TIE = 8.0, 0.05


@dataclass(frozen=True, eq=False)
class Match:
    """A label, and the (x, y) corner of its patch in the search area, in working pixels."""

    label: int
    corner: FloatArray


def cut(array: np.ndarray, corner: np.ndarray, size: np.ndarray) -> FloatArray:
    """A box of a (y, x) array, given as x, y, with zeros where it overhangs."""
    out = np.zeros(size[::-1], np.float32)
    (x, y), (nx, ny) = corner.tolist(), size.tolist()
    part = array[max(y, 0) : max(y + ny, 0), max(x, 0) : max(x + nx, 0)]
    out[max(-y, 0) :, max(-x, 0) :][: part.shape[0], : part.shape[1]] = part
    return out


class Search:
    """One patch per label, each of one size and centred on its target, in a fixed area of the plane."""

    def __init__(
        self, images: Sequence[FloatArray], masks: Sequence[BoolArray], spacing_mm: FloatArray
    ) -> None:
        width_mm = np.sqrt(np.mean([mask.sum() for mask in masks]) * spacing_mm.prod() * 4 / np.pi)
        wanted_mm = np.clip(width_mm / N_ACROSS, FINEST_MM, COARSEST_MM)
        self.stride = np.maximum((wanted_mm / spacing_mm + 0.3).astype(int), 1)
        self.pixel_mm = spacing_mm * self.stride
        centres = np.array([centre_pixels(mask) for mask in masks])
        extents = [
            np.abs(np.argwhere(m)[:, ::-1] - c).max(axis=0) for m, c in zip(masks, centres, strict=True)
        ]
        half = np.ceil(np.max(extents, axis=0) / self.stride + MARGIN_MM / self.pixel_mm).astype(int)
        self.size = 2 * half + 1
        corners = np.round(centres / self.stride).astype(int) - half
        reach = np.ceil(REACH_MM / self.pixel_mm).astype(int)
        self.origin = corners.min(axis=0) - reach
        needed = np.ptp(corners, axis=0) + 2 * reach + self.size
        self._area = np.array([fft.next_fast_len(int(n), real=True) for n in needed])
        self.corners = corners - self.origin
        self.areas = [self.contrast(image) for image in images]
        self.distances_mm = [self._distance_mm(*label) for label in zip(masks, corners, strict=True)]
        weight = np.mean([np.exp(-0.5 * (mm / CONTEXT_MM) ** 2) for mm in self.distances_mm], axis=0)
        self._weight = (weight / weight.sum()).astype(np.float32)
        self._weight_spectrum = self._spectrum(self._weight)
        patches = [cut(area, at, self.size) for area, at in zip(self.areas, self.corners, strict=True)]
        self._templates = np.array([self._template(patch) for patch in patches])
        self._prepared = [self._prepare(area) for area in self.areas]
        self._y, self._x = np.indices(self._prepared[0][1].shape, np.float32, sparse=True)

    def contrast(self, image: FloatArray) -> FloatArray:
        """The search area in units of local contrast, and exactly 0 outside the frame."""
        start = np.maximum(self.origin, 0)
        (x0, y0), (x1, y1) = start * self.stride, (self.origin + self._area) * self.stride
        part = image[None, y0:y1, x0:x1]
        part = (part - part.min()) / max(part.max() - part.min(), np.float32(1e-30))
        taps = [gaussian_taps(NOISE_SIGMA * int(n)) for n in (*self.stride, 0)]
        detail = smooth(part, taps, (*self.stride, 1))
        wide = (SHADING_SIGMA, SHADING_SIGMA, 0)
        detail -= blur(detail, wide)
        deviation = blur(np.abs(detail), wide)
        detail /= deviation + (CONTRAST_FLOOR * deviation.mean() + np.float32(1e-6))
        return cut(detail[0], self.origin - start, self._area)

    def best(self, area: FloatArray, last: FloatArray) -> Match:
        """The best of all labels and places, to a fraction of a pixel. `last` is the last trusted corner."""
        scores = self._correlate(self._templates, *self._prepare(area))
        cost = self._apart_mm(last) * np.float32(JUMP_COST / REACH_MM)
        label, y, x = np.unravel_index((scores - cost).argmax(), scores.shape)
        fraction = _vertex(scores[label, y], int(x)), _vertex(scores[label, :, x], int(y))
        return Match(int(label), np.add((x, y), fraction))

    def is_look_alike(self, area: FloatArray, match: Match, last: FloatArray) -> bool:
        """Whether what was found, sought in turn in the labelled frame, is something else there."""
        template = self._template(cut(area, np.round(match.corner).astype(int), self.size))
        scores = self._correlate(template[None], *self._prepared[match.label])[0]
        home = self.corners[match.label]
        far = self._apart_mm(home) > RIVAL_MM
        rivals = np.where(far & (scores == ndimage.maximum_filter(scores, 3)), scores, -1)
        lead = scores[~far].max() - rivals.max()
        if abs(lead) > TIE:
            return bool(lead < 0)
        # Twins cannot be told apart by their looks, so the reading that needs the smaller move is taken.
        offset = np.array(np.unravel_index(rivals.argmax(), rivals.shape))[::-1] - home
        move = match.corner - last
        return bool(np.hypot(*(move - offset) * self.pixel_mm) < np.hypot(*move * self.pixel_mm))

    def _apart_mm(self, corner: np.ndarray) -> FloatArray:
        (x, y), (x_mm, y_mm) = corner.tolist(), self.pixel_mm.tolist()
        return np.sqrt(((self._x - x) * x_mm) ** 2 + ((self._y - y) * y_mm) ** 2)

    def _distance_mm(self, mask: BoolArray, corner: np.ndarray) -> FloatArray:
        outside = cut(mask, corner * self.stride, self.size * self.stride) == 0
        distance = ndimage.distance_transform_edt(outside, sampling=(self.pixel_mm / self.stride)[::-1])
        return distance[:: self.stride[1], :: self.stride[0]].astype(np.float32)

    def _spectrum(self, patch: FloatArray) -> np.ndarray:
        return fft.rfft2(patch, self._area[::-1].tolist()).conj()

    def _template(self, patch: FloatArray) -> np.ndarray:
        energy = (self._weight * patch**2).sum()
        return self._spectrum(self._weight * patch / np.sqrt(energy + np.float32(1e-12)))

    def _inverse(self, spectra: np.ndarray) -> FloatArray:
        """Only the places where a patch lies wholly in the area."""
        nx, ny = (self._area - self.size + 1).tolist()
        return fft.irfft(fft.ifft(spectra, axis=-2)[..., :ny, :], int(self._area[0]))[..., :nx]

    def _prepare(self, area: FloatArray) -> tuple[np.ndarray, FloatArray]:
        """The spectrum, and the size of the patch at each place. Local contrast has no mean to remove."""
        plain, squared = fft.rfft2(np.stack([area, area**2]))
        return plain, np.sqrt(np.maximum(self._inverse(squared * self._weight_spectrum), 1e-2))

    def _correlate(self, templates: np.ndarray, spectrum: np.ndarray, norm: FloatArray) -> FloatArray:
        return self._inverse(templates * spectrum) / norm


def _vertex(scores: FloatArray, peak: int) -> float:
    """How far the top of a parabola through a peak and its neighbours is from the peak."""
    if not 0 < peak < len(scores) - 1:
        return 0.0
    before, top, after = scores[peak - 1 : peak + 2].tolist()
    bend = 2 * top - before - after
    return min(max((after - before) / (2 * bend), -1.0), 1.0) if bend > 0 else 0.0
