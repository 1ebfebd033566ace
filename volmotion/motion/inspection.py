"""Measure the registration of one phase, whichever engine made it."""

from dataclasses import dataclass

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask, unit_range
from volmotion.geometry.pyramid import coarser
from volmotion.geometry.resample import pull, resample
from volmotion.kernels.jacobian import least_jacobian
from volmotion.motion.quality import PhaseQuality
from volmotion.motion.shapes import organ_reach_mm
from volmotion.registration.contrast import Contrast, local_contrast
from volmotion.registration.native import LEVELS, NativeEngine

# Fine enough to show vessels, and coarse enough that noise does not set the similarity.
SIMILARITY_VOXEL_MM = 4.0
# Below this, a noisy scan and a failed registration look alike.
DOUBTFUL_SIMILARITY = 0.7
# A slice with less of the body than this share of the fullest slice says too little.
LEAST_SLICE_SHARE = 0.3
# As does a line through a single slice.
FEWEST_SLICE_VOXELS = 200


@dataclass(frozen=True, eq=False)
class Inspection:
    """`by_slice` is the similarity after registration in each slice along z, then y, then x, or NaN.

    `round_trip_mm` is measured only where the similarity leaves doubt.
    """

    quality: PhaseQuality
    by_slice: FloatArray | None
    round_trip_mm: float


def slice_means(values: FloatArray, counts: BoolArray) -> FloatArray:
    """The mean where it counts in each slice along z, then y, then x; NaN where little does."""
    means = []
    for totals, sizes in zip(_slice_sums(values * counts), _slice_sums(counts), strict=True):
        means.append(
            np.where(
                sizes > max(LEAST_SLICE_SHARE * sizes.max(), FEWEST_SLICE_VOXELS),
                totals / np.maximum(sizes, 1),
                np.nan,
            )
        )
    return np.concatenate(means)


def _slice_sums(values: np.ndarray) -> list[np.ndarray]:
    plane = values.sum(axis=0)
    return [values.reshape(len(values), -1).sum(axis=1), plane.sum(axis=1), plane.sum(axis=0)]


def tissue_mask(reference: Volume, grid: Grid, mask: Volume | None) -> BoolArray:
    """What a model is fitted to and judged on: the registration mask, or else the body."""
    if mask is None:
        return body_mask(reference, grid)
    return resample(mask.array.astype(np.float32), mask.grid, grid, extend=True) > 0


class Inspector:
    """Takes fields on `nodes` that carry points of the reference to a phase."""

    def __init__(self, reference: Volume, nodes: Grid, mask: Volume | None) -> None:
        self.nodes, self.body = nodes, tissue_mask(reference, nodes, mask)
        self.reference, self._contrast = reference, _contrast(reference)
        self._counts = tissue_mask(reference, self._contrast.grid, mask)

    def inspect(self, field_mm: FloatArray, phase: Volume | None) -> Inspection:
        before = after = by_slice = None
        if phase is not None:
            moving = _contrast(phase)
            before, _ = self._similarity(resample(moving.array, moving.grid, self._contrast.grid))
            warped = pull(moving.array, moving.grid, self._contrast.grid, field_mm, self.nodes)
            after, by_slice = self._similarity(warped)
        jacobian = least_jacobian(field_mm, self.nodes.affine)[self.body]
        quality = PhaseQuality(
            similarity_before=before,
            similarity_after=after,
            least_jacobian=float(jacobian.min()),
            jacobian_range=tuple(np.percentile(jacobian, [1, 99]).tolist()),
            folded_share=float((jacobian <= 0).mean()),
            motion_mm=organ_reach_mm(field_mm, self.body),
        )
        if phase is None or after is None or after > DOUBTFUL_SIMILARITY:
            return Inspection(quality, by_slice, 0.0)
        return Inspection(quality, by_slice, float(self.round_trip_mm(field_mm, phase)[self.body].mean()))

    def round_trip_mm(self, field_mm: FloatArray, phase: Volume) -> FloatArray:
        """How far each node lands from its start, by this field and then a registration the other way."""
        back = NativeEngine(phase, levels=LEVELS[:-1]).register(self.reference)
        parts = (np.ascontiguousarray(back.vectors_mm[..., axis]) for axis in range(3))
        back_mm = [pull(part, back.nodes, self.nodes, field_mm, self.nodes, extend=True) for part in parts]
        return np.linalg.norm(field_mm + np.stack(back_mm, axis=-1), axis=-1)

    def _similarity(self, moving: FloatArray) -> tuple[float, FloatArray]:
        # What has left the field of view is 0, and does not count.
        fixed, counts = self._contrast.array, self._counts & (moving != 0)
        products = fixed * moving, (fixed * fixed + moving * moving) / 2 + np.float32(1e-6)
        overall = (products[0] * counts).sum() / max((products[1] * counts).sum(), 1e-6)
        return float(overall), slice_means(products[0], counts) / slice_means(products[1], counts)


def _contrast(volume: Volume) -> Contrast:
    return local_contrast(*coarser(unit_range(volume.array), volume.grid, SIMILARITY_VOXEL_MM))
