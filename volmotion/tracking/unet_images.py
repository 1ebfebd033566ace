"""The squares that the U-Net sees, and the augmentation that makes many of them from a few labels."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from volmotion.arrays import BoolArray, FloatArray

# Sides in the network's pixels. A canvas holds enough of the body to throw streaks across the target.
CANVAS, WINDOW, CROP = 144, 64, 48
# The window reaches this far past the target, which is more than a breath moves it.
MARGIN_MM = 40.0

# The paper's augmentation. Shifts are shares of the frame's height and width.
ROTATION_DEG, SHEAR_DEG, SHIFT = 5.0, 0.2, (0.10, 0.05)
# Ours. Shifts are widened or cut to this range of pixels, so that crops cover the window whatever the frame.
SHIFT_LIMITS = (12, 20)
STRETCH, BEND_PIXELS, GAMMA, GAIN, OFFSET = 0.08, 1.0, 0.3, 0.25, 0.3
SPOKES = (8, 150)
# As a share of the window's deviation, before undersampling amplifies it.
MAX_NOISE = 0.25
# One canvas in four keeps its image quality, and one in eight has its target painted out.
N_CANVASES, CLEAN_SHARE, ABSENT_EVERY = 160, 0.25, 8
# A target stands out if it differs from its surroundings by this share of its own deviation.
MIN_CONTRAST = 0.7


@dataclass(frozen=True, eq=False)
class Zoom:
    """Between a frame and squares of the network's pixels, each `step` frame pixels long as (y, x)."""

    step: FloatArray

    def cut(self, image: np.ndarray, centre: FloatArray, side: int = WINDOW) -> FloatArray:
        """A square about a (y, x) place in the frame, whose edge pixels continue outwards."""
        image = ndimage.gaussian_filter(image.astype(np.float32), np.maximum(self.step - 1, 0) / 2)
        corner = centre - self.step * (side - 1) / 2
        return ndimage.affine_transform(
            image, np.diag(self.step), corner, (side, side), order=1, mode="nearest"
        )

    def paste(self, window: FloatArray, centre: FloatArray, shape: tuple[int, ...]) -> FloatArray:
        """A frame that is zero outside the window."""
        corner = (WINDOW - 1) / 2 - centre / self.step
        return ndimage.affine_transform(window, np.diag(1 / self.step), corner, shape, order=1)


def zoom_for(masks: list[BoolArray], spacing_mm: FloatArray) -> Zoom:
    """Square pixels, of the size that fits the largest mask and its margin into the window."""
    extent_mm = max(((np.ptp(np.argwhere(mask), axis=0) + 1) * spacing_mm).max() for mask in masks)
    return Zoom(max(extent_mm + 2 * MARGIN_MM, 1.6 * extent_mm) / WINDOW / spacing_mm)


def middle(square: FloatArray, side: int) -> FloatArray:
    first = (len(square) - side) // 2
    return square[first : first + side, first : first + side]


def standardise(image: FloatArray) -> FloatArray:
    """Zero mean and unit deviation, which a few hot pixels do not sway."""
    n_clipped = image.size // 200
    low, high = np.sort(image, axis=None)[[n_clipped, -1 - n_clipped]]
    clipped = np.clip(image, low, high).astype(np.float64)
    return ((clipped - clipped.mean()) / (clipped.std() or 1.0)).astype(np.float32)


def _undersampled(canvas: FloatArray, rng: np.random.Generator) -> FloatArray:
    """With the noise and streaks of a radial scan: k-space is kept only along a few uneven spokes."""
    n_spokes = round(np.exp(rng.uniform(*np.log(SPOKES))))
    spokes = np.pi * (np.arange(n_spokes + 1) + rng.uniform(-0.3, 0.3, n_spokes + 1)) / n_spokes
    ky, kx = np.meshgrid(*2 * [fft.fftfreq(CANVAS, 1 / CANVAS)], indexing="ij")
    radius, angle = np.hypot(ky, kx), (np.arctan2(ky, kx) + rng.uniform(0, np.pi)) % np.pi
    off = abs(angle - spokes[np.rint(angle / np.pi * n_spokes).astype(int)])
    gap = np.pi * radius / n_spokes
    weights = np.where(gap > 1, gap * np.maximum(1 - off * radius, 0), 1) * (radius < CANVAS / 2)
    real, imaginary = (
        rng.uniform(0, MAX_NOISE) * middle(canvas, WINDOW).std() * rng.normal(size=(2, *kx.shape))
    )
    return abs(fft.ifft2(fft.fft2(canvas + real + 1j * imaginary) * weights))


def _painted_out(
    canvas: FloatArray, label: FloatArray, rng: np.random.Generator
) -> tuple[FloatArray, FloatArray]:
    """Image and label with the target replaced by its surroundings, as when it leaves the plane."""
    hole = ndimage.binary_dilation(label > 0.1, iterations=int(rng.integers(1, 4)))
    nearest = ndimage.distance_transform_edt(hole, return_distances=False, return_indices=True)
    painted = np.where(hole, ndimage.gaussian_filter(canvas[tuple(nearest)], rng.uniform(0, 4)), canvas)
    inside = label >= label.max() / 2
    # A region that does not stand out is known only by what lies around it, which painting leaves in place.
    if abs(np.median((canvas - painted)[inside])) < MIN_CONTRAST * canvas[inside].std():
        return canvas, label
    return painted, np.zeros_like(label)


@dataclass(frozen=True, eq=False)
class Canvases:
    """(n, 2, y, x) pairs of image and label about the target, and the labelled frame that each came from."""

    pairs: FloatArray
    sources: np.ndarray
    shift: FloatArray

    def batch(self, sources: np.ndarray, size: int, rng: np.random.Generator) -> FloatArray:
        """Fresh (size, 2, CROP, CROP) pairs from these labelled frames only."""
        chosen = rng.choice(np.flatnonzero(np.isin(self.sources, sources)), size)
        return np.stack([self._crop(self.pairs[n], rng) for n in chosen])

    def _crop(self, pair: FloatArray, rng: np.random.Generator) -> FloatArray:
        turn, shear = np.radians(rng.uniform(-1, 1, 2) * (ROTATION_DEG, SHEAR_DEG))
        matrix = np.array([[np.cos(turn), -np.sin(turn + shear)], [np.sin(turn), np.cos(turn + shear)]])
        matrix *= 1 + rng.uniform(-STRETCH, STRETCH, 2)
        along = np.arange(CROP) - (CROP - 1) / 2
        at = np.tensordot(matrix, np.meshgrid(along, along, indexing="ij"), 1)
        at += ((CANVAS - 1) / 2 + rng.uniform(-1, 1, 2) * self.shift)[:, None, None]
        waves = np.sin(2 * np.pi * (along / CROP + rng.random((2, 1)))) * rng.uniform(0, BEND_PIXELS, (2, 1))
        at[0] += waves[0]
        at[1] += waves[1][:, None]
        image, label = (ndimage.map_coordinates(layer, at, order=1, mode="nearest") for layer in pair)
        image = standardise(image) * np.exp(rng.uniform(-GAIN, GAIN)) + rng.uniform(-OFFSET, OFFSET)
        return np.stack([image, label]).astype(np.float32)


def paint_canvases(
    images: list[np.ndarray], masks: list[BoolArray], zoom: Zoom, rng: np.random.Generator
) -> Canvases:
    """Each label at several contrasts and image qualities. These cost too much to draw for every batch."""
    plain = []
    for image, mask in zip(images, masks, strict=True):
        centre = np.argwhere(mask).mean(axis=0)
        scaled = (image - image.min()) / np.ptp(image)
        plain.append((zoom.cut(scaled, centre, CANVAS), zoom.cut(mask, centre, CANVAS)))
    rounds, sources = np.divmod(np.arange(N_CANVASES), len(images))
    pairs = np.empty((N_CANVASES, 2, CANVAS, CANVAS), np.float32)
    for pair, number, source in zip(pairs, rounds, sources, strict=True):
        canvas, label = plain[source]
        if number % ABSENT_EVERY == 1:
            canvas, label = _painted_out(canvas, label, rng)
        canvas = canvas ** np.exp(rng.uniform(-GAMMA, GAMMA))
        pair[:] = canvas if rng.random() < CLEAN_SHARE else _undersampled(canvas, rng), label
    return Canvases(pairs, sources, np.clip(np.multiply(SHIFT, masks[0].shape) / zoom.step, *SHIFT_LIMITS))
