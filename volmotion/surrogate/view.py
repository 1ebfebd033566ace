"""Compare a frame with the same slices of the deformed reference, at one resolution."""

from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Grid, Volume
from volmotion.geometry.pyramid import anti_alias_sigma
from volmotion.geometry.resample import pull, resample
from volmotion.kernels.channels import project_terms
from volmotion.kernels.invert import invert
from volmotion.kernels.normal_equations import N_TERMS
from volmotion.kernels.slice_terms import plane_contrast, slice_terms
from volmotion.kernels.smooth import blur, gaussian_taps, tent_taps
from volmotion.motion.basis import MotionBasis

DENOISE_PIXELS = 0.6
WINDOW_PIXELS = 2.0
PATCH_PIXELS = 2.5
NODE_PIXELS = 4
# As a share of the intensity range. Fainter detail than this is noise, and is not blown up.
CONTRAST_FLOOR = 0.015
# The reference is blurrier than a cine, by about this share of its voxel, so frames are blurred to match.
REFERENCE_BLUR_VOXELS = 0.3
# A slice is rendered as the mean of three, this share of its thickness apart.
SAMPLES_APART = 0.3
# In the organs' match, still tissue counts this much beside tissue that moves in full.
STILL_WEIGHT = 0.05


@dataclass(frozen=True, eq=False)
class Terms:
    """For n points of the reference: (9, n) normal equations, and (2, n) explained and total contrast."""

    terms: FloatArray
    origins_mm: Points
    contrast: FloatArray

    def match(self, weights: FloatArray | float = 1.0) -> float:
        """The share of contrast explained."""
        explained, total = (self.contrast * weights).sum(axis=1, dtype=np.float64)
        return float(explained / (total + 1e-6))


@dataclass(frozen=True, eq=False)
class Evidence:
    """The same, carried over to a model's coefficients.

    The body wall fits at any depth, and on a stranger too, so `organ_match` counts the tissue that breathes.
    It is the better guide between two fits. In a real cine it swings with each breath, and `match` does not.
    """

    matrix: FloatArray
    gradient: FloatArray
    match: float
    organ_match: float


@dataclass(frozen=True, eq=False)
class Seen:
    """A frame as local contrast on a view's grid, and its local mean square."""

    contrast: FloatArray
    energy: FloatArray


class View:
    """`grid` runs along the axes of `frame_grid`, with the same slices."""

    def __init__(self, reference: Volume, frame_grid: Grid, grid: Grid) -> None:
        self._reference, self._frame_grid, self._grid = reference, frame_grid, grid
        voxel_mm = np.linalg.norm(reference.grid.affine[:3, :3].T @ grid.direction, axis=0)
        sigma = np.hypot(
            REFERENCE_BLUR_VOXELS * voxel_mm / frame_grid.spacing_mm, anti_alias_sigma(frame_grid, grid)
        )
        self._frame_sigma = (sigma[0], sigma[1], 0)
        n_slices = grid.shape[0]
        # Slices of a volume are each other's outer samples.
        apart = max(SAMPLES_APART, voxel_mm[2] / grid.spacing_mm[2] / 4) if n_slices == 1 else 1.0
        self._outer_share = np.float32(1 / 3 if n_slices == 1 else 1 / 8)
        self._slab = grid.window(
            start=(0, 0, -apart), step=(1, 1, apart), size=(*grid.size[:2], n_slices + 2)
        )
        self._to_world = np.ascontiguousarray(self._slab.inverse_affine[:3, :3].T * [1, 1, 0.5], np.float32)
        self._nodes = grid.nodes((NODE_PIXELS, NODE_PIXELS, 1))
        self._node_points = self._nodes.points()

    def prepare(self, pixels: FloatArray) -> Seen:
        """Takes pixels scaled to their unit range."""
        image = resample(blur(pixels, self._frame_sigma), self._frame_grid, self._grid, extend=True)
        contrast = np.concatenate([_contrast(plane[None]) for plane in image])
        return Seen(contrast, blur(contrast * contrast, (PATCH_PIXELS, PATCH_PIXELS, 0)))

    def terms(
        self, seen: Seen, table: FloatArray, table_nodes: Grid, weights: FloatArray | None = None
    ) -> Terms:
        """Compare under a field, which is given as `invert` takes it."""
        nodes, reference = self._nodes, self._reference
        back_mm = invert(
            table,
            table_nodes.affine,
            nodes.row_starts_mm,
            nodes.affine[:3, 0],
            nodes.shape[2],
            weights=weights,
        )
        slab = pull(reference.array, reference.grid, self._slab, back_mm, nodes, extend=True)
        terms = np.empty((nodes.shape[0], N_TERMS + 2, *nodes.shape[1:]), np.float32)
        for k, (below, middle, above) in enumerate(zip(slab, slab[1:], slab[2:], strict=False)):
            image = middle + self._outer_share * (below + above - 2 * middle)
            rendered = _contrast(np.stack([image, above - below]))
            patch, tent = gaussian_taps(PATCH_PIXELS), tent_taps(NODE_PIXELS)
            slice_terms(seen.contrast[k], seen.energy[k], rendered, patch, self._to_world, tent, terms[k])
        origins_mm = self._node_points + back_mm.reshape(-1, 3)
        terms = terms.swapaxes(0, 1).reshape(N_TERMS + 2, -1) * reference.grid.contains(origins_mm)
        return Terms(terms[:N_TERMS], origins_mm, terms[N_TERMS:])

    def compare(self, seen: Seen, basis: MotionBasis, coefficients: FloatArray) -> Evidence:
        found = self.terms(seen, basis.table, basis.nodes, basis.weights(coefficients))
        channels = basis.channels(found.origins_mm)
        matrix, gradient = project_terms(found.terms, channels)
        to_weights = basis.to_weights.reshape(gradient.size, -1)
        matrix = to_weights.T @ matrix.reshape(gradient.size, -1) @ to_weights
        organ_match = found.match(STILL_WEIGHT + channels[:, basis.mobility_channel] ** 2)
        return Evidence(matrix, gradient.ravel() @ to_weights, found.match(), organ_match)


def _contrast(planes: FloatArray) -> FloatArray:
    return plane_contrast(
        planes, gaussian_taps(DENOISE_PIXELS), gaussian_taps(WINDOW_PIXELS), np.float32(CONTRAST_FLOOR)
    )
