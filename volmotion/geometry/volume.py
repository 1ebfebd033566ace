"""A 3D image and its conversions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.errors import InputError, import_extra
from volmotion.geometry.grid import Grid

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
NIFTI_UNITS_MM = {"meter": 1000.0, "mm": 1.0, "micron": 0.001, "unknown": 1.0}
# The qform cannot hold shear and both forms are float32, so they may differ by this much in good files.
FORM_CONFLICT_VOXELS = 0.5


def checked_pixels(array: np.ndarray, grid: Grid) -> np.ndarray:
    """The array as contiguous float32, or bool for a mask, after checking it against its grid."""
    array = np.asarray(array)
    if array.shape != grid.shape:
        raise InputError(f"The array has shape {array.shape} but its grid has {grid.shape}, as (z, y, x).")
    if array.dtype.kind not in "buif":
        raise InputError(f"The voxels are of type {array.dtype}. Give real numbers, such as the magnitude.")
    return np.require(array, bool if array.dtype == bool else np.float32, ["C", "W", "E"])


def nifti_grid(image: Any) -> Grid:
    """The grid of the first three axes of a nibabel NIfTI image."""
    nx, ny, nz = [*image.shape, 1, 1][:3]
    header = image.header
    to_lps_mm = RAS_TO_LPS * [*[NIFTI_UNITS_MM[header.get_xyzt_units()[0]]] * 3, 1.0]
    forms = header.get_sform(coded=True), header.get_qform(coded=True)
    grids = [Grid((nz, ny, nx), to_lps_mm @ affine) for affine, code in forms if code]
    if not grids:
        raise InputError(
            "The header has neither a qform nor an sform, so its place in the patient is unknown."
        )
    sform, qform = grids[0], grids[-1]
    ends = np.indices((2, 2, 2)).reshape(3, -1).T * (sform.size - 1)
    if np.abs(sform.to_index(qform.to_world(ends)) - ends).max() > FORM_CONFLICT_VOXELS:
        raise InputError("The header's qform and sform disagree. Set both to the right geometry.")
    return sform


def nifti_image(array: np.ndarray, grid: Grid) -> Any:
    """A nibabel image, with both forms set, of an array whose first axes are x, y, z."""
    import nibabel

    image = nibabel.Nifti1Image(array, None)
    image.set_sform(RAS_TO_LPS @ grid.affine, code="scanner")
    # A qform cannot hold shear, so there it is written but marked as not to be used.
    sheared = not np.allclose(grid.direction.T @ grid.direction, np.eye(3), atol=1e-4)
    image.set_qform(RAS_TO_LPS @ grid.affine, code="unknown" if sheared else "scanner")
    image.header.set_xyzt_units("mm", "sec")
    return image


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """A (z, y, x) array on a grid: float32 for an image, bool for a mask."""

    array: np.ndarray
    grid: Grid

    def __post_init__(self) -> None:
        array = checked_pixels(self.array, self.grid)
        if not (np.isfinite(array.min()) and np.isfinite(array.max())):
            n_bad = np.count_nonzero(~np.isfinite(array))
            raise InputError(
                f"NaN or infinity fills {n_bad} of the voxels. Replace them, for example with 0."
            )
        object.__setattr__(self, "array", array)

    def __repr__(self) -> str:
        return f"Volume({self.grid}, {self.array.dtype})"

    @property
    def is_mask(self) -> bool:
        return self.array.dtype == bool

    @property
    def volume_ml(self) -> float:
        """The volume of the non-zero voxels."""
        return float(np.count_nonzero(self.array) * abs(np.linalg.det(self.grid.affine)) / 1000)

    @property
    def centroid_mm(self) -> FloatArray:
        """The centre of a mask, or an image's centre of mass."""
        total = self.array.sum(dtype=np.float64)
        if total == 0:
            raise InputError("An empty mask has no centre.")
        profiles = (self.array.sum(axis=others, dtype=np.float64) for others in ((0, 1), (0, 2), (1, 2)))
        return self.grid.to_world([profile @ np.arange(len(profile)) / total for profile in profiles])

    def sample_points(self, n_most: int) -> Points:
        """The centres of up to this many non-zero voxels, spread evenly among them."""
        inside = np.flatnonzero(self.array)
        n_samples = min(len(inside), n_most)
        chosen = inside[((np.arange(n_samples) + 0.5) * len(inside) / n_samples).astype(int)]
        return self.grid.to_world(np.column_stack(np.unravel_index(chosen, self.grid.shape)[::-1]))

    def cropped(self, *, margin: int = 0) -> "Volume":
        """The smallest box around the non-zero voxels, with a margin in voxels where the grid has room."""
        plane = self.array.max(axis=0)
        used = [
            np.flatnonzero(line)
            for line in (plane.any(axis=0), plane.any(axis=1), self.array.any(axis=(1, 2)))
        ]
        low = np.maximum([line[0] - margin for line in used], 0)
        high = np.minimum([line[-1] + 1 + margin for line in used], self.grid.size)
        return self.within(self.grid.window(start=low, step=1, size=high - low))

    def within(self, box: Grid) -> "Volume":
        """The part on a box of this volume's own voxels."""
        (x, y, z), (nz, ny, nx) = self.grid.to_index(box.origin_mm).round().astype(int), box.shape
        return Volume(self.array[z : z + nz, y : y + ny, x : x + nx], box)

    @property
    def _numbers(self) -> np.ndarray:
        return self.array.view(np.uint8) if self.is_mask else self.array

    @classmethod
    def from_sitk(cls, image: Any) -> Self:
        import SimpleITK as sitk

        grid = Grid.from_sitk(image)
        if image.GetNumberOfComponentsPerPixel() != 1:
            raise InputError(
                f"The image has {image.GetNumberOfComponentsPerPixel()} values per voxel, not one."
            )
        return cls(sitk.GetArrayFromImage(image), grid)

    def to_sitk(self) -> Any:
        return self.grid.sitk_image(self._numbers)

    @classmethod
    def from_nibabel(cls, image: Any) -> Self:
        grid = nifti_grid(image)
        if np.prod(image.shape) != grid.n_voxels:
            raise InputError(f"Expected one 3D image, but this one has shape {image.shape}.")
        return cls(np.asanyarray(image.dataobj).T.reshape(grid.shape), grid)

    def to_nibabel(self) -> Any:
        return nifti_image(self._numbers.T, self.grid)

    @classmethod
    def from_ants(cls, image: Any) -> Self:
        array = image.numpy().T
        if array.ndim != 3:
            raise InputError(f"Expected one 3D image, but this one has shape {array.shape[::-1]}.")
        axes = {"spacing_mm": image.spacing, "origin_mm": image.origin, "direction": image.direction}
        return cls(array, Grid.from_axes(array.shape, **axes))

    def to_ants(self) -> Any:
        return import_extra("ants", extra="ants").from_numpy(
            self._numbers.T,
            origin=self.grid.origin_mm.tolist(),
            spacing=self.grid.spacing_mm.tolist(),
            direction=self.grid.direction,
        )

    @classmethod
    def from_pyvista(cls, image: Any) -> Self:
        """The active point scalars of a `pyvista.ImageData`."""
        values = image.point_data.active_scalars
        if values is None or values.ndim != 1:
            raise InputError("The ImageData has no active point scalars with one value per point.")
        axes = {"spacing_mm": image.spacing, "origin_mm": image.origin, "direction": image.direction_matrix}
        grid = Grid.from_axes(image.dimensions[::-1], **axes)
        return cls(np.array(values).reshape(grid.shape), grid)

    def to_pyvista(self) -> Any:
        import pyvista

        image = pyvista.ImageData(
            dimensions=self.grid.size,
            spacing=self.grid.spacing_mm,
            origin=self.grid.origin_mm,
            direction_matrix=self.grid.direction,
        )
        image.point_data["values"] = self._numbers.ravel()
        return image
