"""Radial cine: tiny golden angle spokes through a moving body, and sliding windows over them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, import_extra
from volmotion.geometry import Frame, Grid
from volmotion.phantom.breathing import Breathing
from volmotion.phantom.checks import require_between, require_whole
from volmotion.phantom.phantom import FRAME_NOISE, Phantom
from volmotion.phantom.scanner import FULL_SIGNAL

# The tenth tiny golden angle, 16.95 degrees: small steps spare bSSFP its eddy currents.
ANGLE_STEP_RAD = np.pi / ((1 + np.sqrt(5)) / 2 + 9)
REPETITION_S = 0.00334
# The body is drawn every 50 ms, in which it moves about a millimetre, and blended for the spokes between.
SPOKES_PER_DRAWING = 15
# It is drawn on finer pixels than are reconstructed, so that edges ring as they do on a scanner.
FINENESS = 2
NUFFT_TOLERANCE = 1e-6


def _readout(grid: Grid) -> FloatArray:
    """Frequencies along a spoke in radians per pixel, oversampled twice."""
    n_pixels = max(grid.shape)
    return np.pi * np.arange(-n_pixels, n_pixels) / n_pixels


def trajectory(numbers: np.ndarray, grid: Grid) -> tuple[FloatArray, FloatArray]:
    """The y and x frequencies of these spokes, each (spoke, sample), in radians per pixel."""
    angles = ANGLE_STEP_RAD * numbers
    return np.outer(np.sin(angles), _readout(grid)), np.outer(np.cos(angles), _readout(grid))


def _ramp(grid: Grid) -> FloatArray:
    """The weight of each sample of a spoke, per radian of the angle that the spoke stands for."""
    # The transform of Ram-Lak's kernel, as a plain |k| misweighs the centre and shifts the image's level.
    lags = np.arange(-max(grid.shape), max(grid.shape))
    kernel = np.where(lags == 0, 0.25, -(lags % 2) / (np.pi * np.maximum(abs(lags), 1)) ** 2)
    return np.fft.fftshift(np.fft.fft(np.fft.ifftshift(kernel))).real / len(lags)


def density_weights(numbers: np.ndarray, grid: Grid) -> FloatArray:
    """The share of k-space that each sample stands for. Golden angles leave gaps of up to three sizes."""
    angles = ANGLE_STEP_RAD * numbers % np.pi
    order = np.argsort(angles)
    gaps = np.diff(angles[order], append=angles[order[0]] + np.pi)
    shares = np.empty(len(angles))
    shares[order] = (gaps + np.roll(gaps, 1)) / 2
    return np.outer(shares, _ramp(grid))


def _sample(image: np.ndarray, numbers: np.ndarray, grid: Grid) -> np.ndarray:
    """Spokes through an image whose pixels divide those of the grid, with phase zero at pixel `n // 2`."""
    fineness = image.shape[0] // grid.shape[1]
    ky, kx = trajectory(numbers, grid)
    samples = import_extra("finufft", extra="radial").nufft2d2(
        ky.ravel() / fineness, kx.ravel() / fineness, image.astype(complex), eps=NUFFT_TOLERANCE, nthreads=1
    )
    dy, dx = ((n * fineness // 2 + 0.5) / fineness - 0.5 - n // 2 for n in grid.shape[1:])
    return samples.reshape(ky.shape) * np.exp(-1j * (ky * dy + kx * dx)) / fineness**2


@dataclass(frozen=True, eq=False)
class RadialScan:
    """Complex (spoke, sample) k-space of one plane. Spoke n is read at `start_s + n * REPETITION_S`."""

    samples: np.ndarray
    grid: Grid
    start_s: float = 0.0

    @classmethod
    def acquire(
        cls,
        draw: Callable[[float], np.ndarray],
        grid: Grid,
        *,
        n_spokes: int,
        start_s: float = 0.0,
        noise: float = 0.0,
        seed: int = 0,
    ) -> Self:
        """Scan `draw(time_s)`: a (y, x) image on the grid, or on pixels a whole number of times finer.

        `noise` is the deviation of the real and the imaginary part of a fully sampled image.
        """
        require_whole(1, n_spokes=n_spokes)
        require_between(0, np.inf, noise=noise)
        if grid.shape[0] != 1:
            raise InputError(f"A radial scan needs a grid of one slice, not {grid}. Use Phantom.plane.")
        numbers = np.arange(n_spokes)
        drawn = np.union1d(numbers[::SPOKES_PER_DRAWING], numbers[-1:])
        samples = np.zeros((n_spokes, len(_readout(grid))), complex)
        for number in drawn:
            image = np.asarray(draw(start_s + number * REPETITION_S))
            if image.shape != tuple(len(image) // grid.shape[1] * n for n in grid.shape[1:]):
                raise InputError(f"The image has shape {image.shape}. Draw a multiple of {grid.shape[1:]}.")
            shares = np.interp(numbers, drawn, drawn == number)
            near = np.flatnonzero(shares)
            samples[near] += shares[near, None] * _sample(image, near, grid)
        n_full = np.pi / 2 * max(grid.shape)
        gain = np.pi * np.sqrt((_ramp(grid) ** 2).sum() / n_full)
        real, imaginary = noise / gain * np.random.default_rng(seed).standard_normal((2, *samples.shape))
        return cls(samples + real + 1j * imaginary, grid, start_s)

    @classmethod
    def of_phantom(
        cls,
        phantom: Phantom,
        breathing: Breathing,
        grid: Grid,
        *,
        n_spokes: int,
        contrast: str = "bssfp",
        noise: float = FRAME_NOISE,
    ) -> Self:
        """From the start of the breathing. `noise` is a share of fat's signal, when fully sampled."""
        require_between(0, 1, noise=noise)
        step = np.array([1 / FINENESS, 1 / FINENESS, 1])
        fine = grid.window(start=(step - 1) / 2, step=step, size=grid.size * (FINENESS, FINENESS, 1))

        def draw(time_s: float) -> np.ndarray:
            return phantom.frame(breathing.pose(time_s), fine, time_s, contrast=contrast, noise=0).array[0]

        start_s = float(breathing.times_s[0])
        return cls.acquire(
            draw, grid, n_spokes=n_spokes, start_s=start_s, noise=noise * FULL_SIGNAL, seed=phantom.seed
        )

    def frame(self, first: int, n_spokes: int) -> Frame:
        """The magnitude image from a window of spokes, timed at the window's middle."""
        require_whole(0, first=first)
        require_whole(1, n_spokes=n_spokes)
        if first + n_spokes > len(self.samples):
            raise InputError(
                f"The window ends at spoke {first + n_spokes}, but the scan has {len(self.samples)}. "
                "Start it earlier."
            )
        numbers = np.arange(first, first + n_spokes)
        ky, kx = trajectory(numbers, self.grid)
        weighted = self.samples[numbers] * density_weights(numbers, self.grid)
        image = import_extra("finufft", extra="radial").nufft2d1(
            ky.ravel(), kx.ravel(), weighted.ravel(), self.grid.shape[1:], eps=NUFFT_TOLERANCE, nthreads=1
        )
        return Frame(abs(image)[None], self.grid, self.start_s + numbers.mean() * REPETITION_S)
