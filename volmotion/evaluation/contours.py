"""How well contours on a cine agree with the truth, or with another observer's."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation.overlap import Overlap, surface_distances_mm
from volmotion.geometry import Grid, Volume
from volmotion.tracking.protocol import Contour

SCORINGS = ("standard", "trackrad")


@dataclass(frozen=True)
class ContourScores:
    """Means over the frames that were scored, and the worst Dice among them."""

    n_frames: int
    dice: float
    least_dice: float
    hausdorff_mm: float
    hausdorff_95_mm: float
    mean_surface_mm: float
    centroid_mm: float


class ContourScorer:
    """Takes frames one at a time, and passes over those whose truth is empty.

    An empty prediction scores Dice 0, and the longer side of the frame as each distance. With "trackrad",
    the mean surface distance runs from the prediction to the truth only, and the centroid is the mask's.
    """

    def __init__(self, grid: Grid, scoring: str = "standard") -> None:
        if scoring not in SCORINGS:
            raise InputError(f"There is no scoring named {scoring!r}. Choose {' or '.join(SCORINGS)}.")
        self._grid, self._trackrad = grid, scoring == "trackrad"
        self._n_frames, self._sums, self._least_dice = 0, np.zeros(5), 1.0

    def add(self, predicted: Contour | ArrayLike, true: Contour | ArrayLike) -> None:
        """Each is a (y, x) mask, or a `Contour`, whose centroid is finer than its mask's."""
        one, other = self._volume(predicted), self._volume(true)
        if not other.array.any():
            return
        if one.array.any():
            there, back = distances = surface_distances_mm(one, other)
            overlap = Overlap.from_distances(one, other, distances)
            mean_mm = there.mean() if self._trackrad else (there.mean() + back.mean()) / 2
            apart_mm = np.linalg.norm(self._centroid_mm(predicted, one) - self._centroid_mm(true, other))
            row = [overlap.dice, overlap.hausdorff_mm, overlap.hausdorff_95_mm, mean_mm, apart_mm]
        else:
            row = [0.0, *[(self._grid.size * self._grid.spacing_mm)[:2].max()] * 4]
        self._n_frames += 1
        self._sums += np.array(row)
        self._least_dice = min(self._least_dice, float(row[0]))

    def scores(self) -> ContourScores | None:
        """None until a frame has been scored."""
        if not self._n_frames:
            return None
        dice, *distances_mm = (self._sums / self._n_frames).tolist()
        return ContourScores(self._n_frames, dice, self._least_dice, *distances_mm)

    def _volume(self, given: Contour | ArrayLike) -> Volume:
        mask = np.asarray(given.mask if isinstance(given, Contour) else given) > 0
        if self._grid.shape not in (mask.shape, (1, *mask.shape)) or self._grid.shape[0] != 1:
            raise InputError(f"A mask has shape {mask.shape}. Give one slice on the grid of {self._grid}.")
        return Volume(mask.reshape(self._grid.shape), self._grid)

    def _centroid_mm(self, given: Contour | ArrayLike, mask: Volume) -> FloatArray:
        return given.centroid_mm if isinstance(given, Contour) and not self._trackrad else mask.centroid_mm


def score_contours(
    predicted: Iterable[Contour | ArrayLike],
    true: Iterable[Contour | ArrayLike],
    grid: Grid,
    *,
    scoring: str = "standard",
) -> ContourScores:
    """Frame against frame, which also gives the agreement of two observers. "trackrad" drops the first."""
    scorer, predicted, true = ContourScorer(grid, scoring), list(predicted), list(true)
    if len(predicted) != len(true):
        raise InputError(f"There are {len(predicted)} contours but {len(true)} true ones. Give one a frame.")
    for pair in list(zip(predicted, true, strict=True))[scoring == "trackrad" :]:
        scorer.add(*pair)
    if (scores := scorer.scores()) is None:
        raise InputError("No frame has a true contour to score against. Check the masks.")
    return scores
