"""Motion from one state of the anatomy to another."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry.grid import Grid, as_points
from volmotion.geometry.masks import binarize
from volmotion.geometry.resample import pull, resample_field
from volmotion.geometry.volume import Volume
from volmotion.kernels.interpolate import sample
from volmotion.kernels.invert import invert


def require_covered(points_mm: Points, covered: np.ndarray) -> None:
    """Refuse points whose motion is unknown, rather than return them unmoved."""
    for index in np.flatnonzero(~covered):
        where = ", ".join(f"{mm:.1f}" for mm in points_mm[index])
        raise InputError(f"The point ({where}) is outside the scan. Check that the coordinates are LPS mm.")


@dataclass(frozen=True, eq=False, repr=False)
class Deformation:
    """Carries points and images alike from the `source` state to the `target` state.

    `vectors_mm` is (z, y, x, 3) on `nodes`, a control grid along the source's axes, and is interpolated
    linearly. In an `inverted` deformation the nodes lie on the target and the vectors point back.
    """

    vectors_mm: FloatArray
    nodes: Grid
    source: Grid
    target: Grid
    inverted: bool = False

    def __post_init__(self) -> None:
        vectors = np.require(self.vectors_mm, np.float32, ["C", "W"])
        if vectors.shape != (*self.nodes.shape, 3):
            raise InputError(
                f"The field has shape {vectors.shape} but its grid needs {(*self.nodes.shape, 3)}."
            )
        if not np.isfinite(vectors.sum()):
            raise InputError("The field holds NaN or infinity.")
        object.__setattr__(self, "vectors_mm", vectors)

    @classmethod
    def from_vectors(cls, vectors_mm: FloatArray, grid: Grid) -> Self:
        """From an ITK field that a registration wrote on its fixed grid: carries fixed to moving."""
        return cls(vectors_mm, grid, grid, grid)

    def __repr__(self) -> str:
        return f"Deformation(on {self.nodes})"

    def inverse(self) -> Self:
        """The motion from the target back to the source."""
        return replace(self, source=self.target, target=self.source, inverted=not self.inverted)

    def move_points(self, points_mm: ArrayLike) -> Points:
        """Where (n, 3) points of the source are in the target."""
        points = as_points(points_mm)
        if not self.inverted:
            require_covered(points, self.source.contains(points))
            return points + sample(self.vectors_mm, self.nodes.to_index(points))
        moved = points + invert(self.vectors_mm, self.nodes.affine, points[None], np.zeros(3), 1).reshape(
            -1, 3
        )
        require_covered(points, self.source.contains(points) | self.target.contains(moved))
        return moved

    def warp(self, volume: Volume) -> Volume:
        """An image or mask of the source as it looks in the target. What comes from outside it is 0."""
        if volume.is_mask:
            return self._warp_mask(volume)
        return Volume(pull(volume.array, volume.grid, self.target, *self.pull_field), self.target)

    def itk_field(self) -> FloatArray:
        """The dense (z, y, x, 3) field on the target grid with which ITK and ANTs repeat `warp`."""
        return resample_field(*self.pull_field, self.target)

    def to_pyvista(self) -> Any:
        """A `pyvista.ImageData` of nodes in the source, which `displacement_mm` carries to the target."""
        vectors, nodes = self.inverse().pull_field
        image = Volume(np.linalg.norm(vectors, axis=-1), nodes).to_pyvista()
        image.rename_array("values", "magnitude_mm")
        image.point_data.set_vectors(vectors.reshape(-1, 3), "displacement_mm")
        return image

    @cached_property
    def pull_field(self) -> tuple[FloatArray, Grid]:
        """The vectors that pull the source onto the target, and their nodes."""
        if self.inverted:
            return self.vectors_mm, self.nodes
        nodes = self.nodes
        if self.target is not self.source:
            nodes = self.target.nodes(nodes.spacing_mm / self.target.spacing_mm)
        vectors = invert(
            self.vectors_mm, self.nodes.affine, nodes.row_starts_mm, nodes.affine[:3, 0], nodes.shape[2]
        )
        return vectors, nodes

    def _warp_mask(self, mask: Volume) -> Volume:
        """Only the box that the structure can reach is sampled."""
        out = np.zeros(self.target.shape, bool)
        if mask.array.any():
            box = mask.cropped(margin=1)
            vectors, nodes = self.pull_field
            reach = np.abs(self.target.inverse_affine[:3, :3]).sum(axis=1) * max(
                vectors.max(), -vectors.min()
            )
            corners = self.target.to_index(box.grid.corners_mm)
            low = np.clip(np.floor(corners.min(axis=0) - reach), 0, self.target.size - 1).astype(int)
            high = np.clip(np.ceil(corners.max(axis=0) + reach), low, self.target.size - 1).astype(int) + 1
            window = self.target.window(start=low, step=1, size=high - low)
            share = pull(box.array.astype(np.float32), box.grid, window, vectors, nodes)
            out[low[2] : high[2], low[1] : high[1], low[0] : high[0]] = binarize(share)
        return Volume(out, self.target)
