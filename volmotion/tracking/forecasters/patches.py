"""The surroundings of a target, in space and in time."""

from collections import deque

import numpy as np
from scipy.ndimage import gaussian_filter

from volmotion.arrays import FloatArray
from volmotion.geometry import Frame, Grid, Volume
from volmotion.geometry.intensity import unit_range
from volmotion.geometry.resample import pull

# These span the time in which a breath shows its speed and its turn.
LAGS_S = (0.5, 0.33, 0.17, 0.0)


def side_mm(mask: Volume, margin_mm: float) -> float:
    """The side of a square that holds the mask with a margin."""
    box = mask.cropped().grid
    return float((box.size * box.spacing_mm)[:2].max() + 2 * margin_mm)


def square(grid: Grid, centre_mm: FloatArray, side_mm: float, n_pixels: int) -> Grid:
    """A square grid in the plane of another, and along its axes."""
    step = np.append(side_mm / n_pixels / grid.spacing_mm[:2], 1)
    start = (grid.to_index(centre_mm) - step * (n_pixels - 1) / 2) * [1, 1, 0]
    return grid.window(start=start, step=step, size=(n_pixels, n_pixels, 1))


def shifted(share: Volume, shift_mm: FloatArray) -> FloatArray:
    """A mask moved within its plane, as each pixel's share of it."""
    grid = share.grid
    back_mm = -grid.affine[:3, :2] @ (grid.inverse_affine[:2, :3] @ shift_mm)
    return pull(share.array, grid, grid, back_mm.astype(np.float32).reshape(1, 1, 1, 3), grid)


def blurred(frame: Frame, sigma_mm: float) -> FloatArray:
    """The frame from 0 to 1, so that neither gain nor noise decides what is alike."""
    return gaussian_filter(unit_range(frame.array), (0, *sigma_mm / frame.grid.spacing_mm[1::-1]))


class Recent:
    """The last half second of some array, at fixed lags whatever the frame rate."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, FloatArray]] = deque()

    def add(self, time_s: float, array: FloatArray) -> list[FloatArray]:
        """The array at each of `LAGS_S`, oldest first."""
        self._seen.append((time_s, array))
        while len(self._seen) > 1 and self._seen[1][0] <= time_s - LAGS_S[0]:
            self._seen.popleft()
        ages_s = [seen_s - time_s for seen_s, _ in self._seen]
        places = np.interp(np.negative(LAGS_S), ages_s, np.arange(len(ages_s))).tolist()
        pairs = [(self._seen[int(at)][1], self._seen[int(np.ceil(at))][1], at % 1) for at in places]
        return [before + share * (after - before) for before, after, share in pairs]
