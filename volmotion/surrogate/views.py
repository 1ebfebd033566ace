"""The views, from fine to coarse, of each plane that a cine shows."""

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask, unit_range
from volmotion.geometry.pyramid import coarser
from volmotion.surrogate.view import View

PIXELS_MM = (2.0, 4.0, 8.0)
# Bounds the cost of a step. Larger views get larger pixels.
MAX_PIXELS = 36_000
MAX_VOLUME_PIXELS = 150_000
# Room around the body for breathing and set-up.
MARGIN_MM = 15.0
LEAST_OVERLAP_MM = 30.0
MAX_PLANES_KEPT = 64
N_BODY_POINTS = 10_000


class Views:
    def __init__(self, reference: Volume) -> None:
        self._grid = reference.grid
        array, grid = unit_range(reference.array), reference.grid
        self._references = []
        for pixel_mm in PIXELS_MM:
            # Finer than the view's pixels, as the slice must stay about as thin as the frame.
            array, grid = coarser(array, grid, 0.6 * pixel_mm)
            self._references.append(Volume(array, grid))
        self._body_mm = Volume(body_mask(reference, grid), grid).sample_points(N_BODY_POINTS)
        self._kept: dict[tuple[object, ...], list[View]] = {}

    def of(self, grid: Grid) -> list[View]:
        """Raises `InputError` if frames on this grid miss the patient."""
        key = (grid.shape, grid.affine.tobytes())
        if key not in self._kept:
            if len(self._kept) == MAX_PLANES_KEPT:
                del self._kept[next(iter(self._kept))]
            self._kept[key] = self._make(grid)
        return self._kept[key]

    def _make(self, grid: Grid) -> list[View]:
        low, high = self._footprint(grid)
        most = MAX_PIXELS if grid.shape[0] == 1 else MAX_VOLUME_PIXELS
        affordable_mm = np.sqrt(np.prod((high - low + 1) * grid.spacing_mm) / grid.spacing_mm[2] / most)
        views = []
        for pixel_mm, reference in zip(PIXELS_MM, self._references, strict=True):
            step = np.maximum(pixel_mm * max(affordable_mm / PIXELS_MM[0], 1) / grid.spacing_mm, 1)
            step = np.array([*step[:2], 1])
            window = grid.window(start=low, step=step, size=(high - low) // step + 1)
            views.append(View(reference, grid, window))
        return views

    def _footprint(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The first and last pixel of the part of the frame that can show the patient."""
        indices = grid.to_index(self._body_mm)
        margin = MARGIN_MM / grid.spacing_mm
        near = indices[grid.contains(self._body_mm, margin_mm=MARGIN_MM)]
        n_inside = np.count_nonzero(self._grid.contains(_probes(grid)))
        if len(near) and n_inside:
            low = np.maximum(np.floor(near.min(axis=0) - margin), 0)
            high = np.minimum(np.ceil(near.max(axis=0) + margin), grid.size - 1)
            if ((high - low + 1) * grid.spacing_mm)[:2].min() >= LEAST_OVERLAP_MM:
                return low, high
        centres = [", ".join(f"{mm:.0f}" for mm in g.centre_mm) for g in (grid, self._grid)]
        raise InputError(
            f"The frame, centred at ({centres[0]}), misses the patient in the model's scan, centred at "
            f"({centres[1]}). Check that both are in one frame of reference."
        )


def _probes(grid: Grid) -> np.ndarray:
    size = np.minimum(grid.size, 32)
    return grid.window(
        start=0, step=np.maximum(grid.size - 1, 1) / np.maximum(size - 1, 1), size=size
    ).points()
