"""Where voxels are in the world."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import BoolArray, FloatArray, Points
from volmotion.errors import InputError

# Headers round origins and cosines differently, so grids this close are the same grid.
SAME_GRID_VOXELS = 0.05


def as_points(points_mm: ArrayLike) -> Points:
    """Check that these are finite (n, 3) coordinates."""
    points = np.asarray(points_mm, dtype=np.float64)
    if points.ndim != 2 or points.shape[1] != 3:
        raise InputError(f"Points must have shape (n, 3) as x, y, z in mm, not {points.shape}.")
    if not np.isfinite(points).all():
        raise InputError("Points hold NaN or infinity.")
    return points


@dataclass(frozen=True, eq=False)
class Grid:
    """An array shape, as (z, y, x), and the affine that takes an index (x, y, z, 1) to LPS mm."""

    shape: tuple[int, int, int]
    affine: FloatArray

    def __post_init__(self) -> None:
        affine = np.array(self.affine, dtype=np.float64)
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise InputError(f"A grid needs three positive sizes, not {tuple(self.shape)}.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all() or tuple(affine[3]) != (0, 0, 0, 1):
            raise InputError("The geometry is not a finite 4x4 affine. Check the header.")
        if np.linalg.matrix_rank(affine[:3, :3], tol=1e-6) < 3:
            raise InputError("The geometry has a zero spacing or parallel axes. Check the header.")
        affine.flags.writeable = False
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        object.__setattr__(self, "affine", affine)

    @classmethod
    def from_axes(
        cls, shape: tuple[int, int, int], *, spacing_mm: ArrayLike, origin_mm: ArrayLike, direction: ArrayLike
    ) -> Self:
        """Build a grid as ITK describes one: the columns of `direction` are the x, y and z index axes."""
        affine = np.eye(4)
        affine[:3, :3] = np.reshape(direction, (3, 3)) * np.asarray(spacing_mm)
        affine[:3, 3] = origin_mm
        return cls(shape, affine)

    @classmethod
    def around(cls, centre_mm: ArrayLike, steps_mm: FloatArray, shape: tuple[int, int, int]) -> Self:
        """Build a grid as live protocols describe one. The columns of `steps_mm` are along x, y and z."""
        origin_mm = centre_mm - steps_mm @ (np.array(shape[::-1]) - 1) / 2
        return cls.from_axes(shape, spacing_mm=1.0, origin_mm=origin_mm, direction=steps_mm)

    @classmethod
    def from_sitk(cls, image: Any) -> Self:
        """The grid of a 3D SimpleITK image."""
        if image.GetDimension() != 3:
            raise InputError(f"Expected a 3D image, but this one has {image.GetDimension()} dimensions.")
        return cls.from_axes(
            image.GetSize()[::-1],
            spacing_mm=image.GetSpacing(),
            origin_mm=image.GetOrigin(),
            direction=image.GetDirection(),
        )

    def sitk_image(self, array: np.ndarray) -> Any:
        """A SimpleITK image of (z, y, x) scalars or (z, y, x, 3) vectors on this grid."""
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(array, isVector=array.ndim == 4)
        image.SetSpacing(self.spacing_mm.tolist())
        image.SetOrigin(self.origin_mm.tolist())
        image.SetDirection(self.direction.ravel().tolist())
        return image

    @cached_property
    def size(self) -> np.ndarray:
        """Voxels along the index axes x, y, z: the shape in the order of `spacing_mm`."""
        return np.array(self.shape[::-1])

    @property
    def n_voxels(self) -> int:
        return prod(self.shape)

    @cached_property
    def spacing_mm(self) -> FloatArray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def origin_mm(self) -> FloatArray:
        return self.affine[:3, 3]

    @property
    def direction(self) -> FloatArray:
        return self.affine[:3, :3] / self.spacing_mm

    @property
    def centre_mm(self) -> FloatArray:
        return self.to_world((self.size - 1) / 2)

    @property
    def corners_mm(self) -> Points:
        """The eight outer corners of the box that the voxels fill."""
        return self.to_world(list(product(*((-0.5, n - 0.5) for n in self.size))))

    @cached_property
    def inverse_affine(self) -> FloatArray:
        return np.linalg.inv(self.affine)

    def to_world(self, indices: ArrayLike) -> Points:
        """Continuous indices (..., 3), as x, y, z, to mm."""
        return np.asarray(indices, dtype=np.float64) @ self.affine[:3, :3].T + self.origin_mm

    def to_index(self, points_mm: ArrayLike) -> Points:
        """Points (..., 3) to continuous indices, as x, y, z."""
        return (np.asarray(points_mm, dtype=np.float64) - self.origin_mm) @ self.inverse_affine[:3, :3].T

    def points(self) -> Points:
        """The centre of every voxel, (n_voxels, 3), in array order."""
        return self.to_world(np.indices(self.shape).reshape(3, -1)[::-1].T)

    @cached_property
    def row_starts_mm(self) -> Points:
        """The centre of the first voxel of each row, (z, y, 3)."""
        return self.window(start=0, step=1, size=(1, *self.size[1:])).points().reshape(*self.shape[:2], 3)

    def contains(self, points_mm: ArrayLike, *, margin_mm: float = 0.0) -> BoolArray:
        """Which points lie in a voxel, or within a margin of one."""
        reach = self.size / 2 + margin_mm / self.spacing_mm + 1e-6
        return np.asarray((np.abs(self.to_index(points_mm) - (self.size - 1) / 2) <= reach).all(axis=-1))

    def window(self, *, start: ArrayLike, step: ArrayLike, size: ArrayLike) -> "Grid":
        """A grid along the same axes. All three arguments count this grid's voxels, as x, y, z."""
        change = np.diag([*np.broadcast_to(step, 3), 1.0])
        change[:3, 3] = start
        nx, ny, nz = np.asarray(size)
        return Grid((nz, ny, nx), self.affine @ change)

    def nodes(self, stride: ArrayLike) -> "Grid":
        """A control grid with a node on every `stride`-th voxel, reaching at least to the last one."""
        return self.window(start=0, step=stride, size=np.ceil((self.size - 1) / stride - 1e-6) + 1)

    def difference(self, other: "Grid") -> str | None:
        """How this grid differs from another, as a phrase that starts with "has", or None."""
        if self.shape == other.shape:
            offset = np.abs(other.to_index(self.corners_mm) - other.to_index(other.corners_mm))
            if offset.max() <= SAME_GRID_VOXELS:
                return None
            if np.allclose(self.spacing_mm * self.size, other.spacing_mm * other.size, atol=0.05, rtol=0):
                apart_mm = np.linalg.norm(self.corners_mm - other.corners_mm, axis=1).max()
                return f"has another origin or orientation, with corners up to {apart_mm:.1f} mm apart"
        return f"has {self} rather than {other}"

    def __str__(self) -> str:
        spacing = " x ".join(f"{mm:.4g}" for mm in self.spacing_mm)
        return f"{' x '.join(map(str, self.size))} voxels of {spacing} mm"
