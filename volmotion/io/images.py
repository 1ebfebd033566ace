"""Single volumes and displacement fields as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Deformation, Grid, Volume
from volmotion.io.folders import holds_dicom
from volmotion.io.formats import is_dicom, open_image, write_image
from volmotion.io.stored import Choice, StoredImage, VoxelReader


def open_export(paths: Sequence[Path], choice: Choice) -> StoredImage:
    """A scan from DICOM files and folders."""
    from volmotion.io.dicom.catalogue import read_catalogue
    from volmotion.io.dicom.scans import open_scan

    return open_scan(read_catalogue(paths), paths[0], choice)


def read_volume(path: str | Path, *, series: str | None = None) -> Volume:
    """One 3D image, as float32, from a file or a DICOM folder. `series` picks from the latter."""
    choice = Choice([series] if series else (), one_volume=True)
    image = open_export([Path(path)], choice) if holds_dicom(Path(path)) else open_image(path)
    if image.n_volumes != 1:
        raise InputError(f"{path} holds {image.contents}, but one 3D image is needed. Give a 3D file.")
    array = VoxelReader(image).read(0)
    with blame(path):
        return Volume(array, image.grid)


def write_volume(volume: Volume, path: str | Path, *, overwrite: bool = False) -> None:
    """The suffix picks the format. Images are written as float32 and masks as uint8."""
    array = volume.array.view(np.uint8) if volume.is_mask else volume.array
    write_image(array, volume.grid, path, overwrite=overwrite)


def read_field(path: str | Path) -> Deformation:
    """The deformation whose `warp` does what ITK does with this field; the reverse of `write_field`.

    A registration's field pulls moving onto fixed, so its `inverse()` carries points of fixed to moving.
    """
    return Deformation.from_vectors(*read_vectors(path)).inverse()


class FieldFiles(Sequence[Deformation]):
    """Fields that are read when they are asked for, and are not kept."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return FieldFiles(self._paths[index]) if isinstance(index, slice) else read_field(self._paths[index])


def write_field(deformation: Deformation, path: str | Path, *, overwrite: bool = False) -> None:
    """Write the ITK field, on the deformation's target, that pulls an image of its source there."""
    write_vectors(deformation.itk_field(), deformation.target, path, overwrite=overwrite)


def read_vectors(path: str | Path) -> tuple[FloatArray, Grid]:
    """An ITK displacement field: (z, y, x, 3) float32 in LPS mm, and its grid."""
    if is_dicom(Path(path)):
        from volmotion.io.dicom.fields import open_field

        image = open_field(Path(path))
    else:
        image = open_image(path)
    if not image.is_vector or image.n_volumes != 3:
        raise InputError(
            f"{path} holds {image.contents}, not a displacement field. "
            "Give a vector image of three components, as ITK writes it."
        )
    if image.vector_signs is None:
        raise InputError(
            f"{path} does not say that its vectors are displacements in LPS or RAS mm. "
            "Save it as an ITK displacement field."
        )
    reader = VoxelReader(image)
    vectors = np.empty((*image.grid.shape, 3), np.float32)
    for axis, sign in enumerate(image.vector_signs):
        vectors[..., axis] = reader.read(axis)
        vectors[..., axis] *= sign
    if not np.isfinite(vectors).all():
        raise InputError(f"{path}: Some vectors are NaN or infinite. Compute the field again.")
    return vectors, image.grid


def write_vectors(vectors_mm: FloatArray, grid: Grid, path: str | Path, *, overwrite: bool = False) -> None:
    """Write (z, y, x, 3) LPS vectors as an ITK displacement field, in float32."""
    vectors = np.asarray(vectors_mm, dtype=np.float32)
    if vectors.shape != (*grid.shape, 3):
        raise InputError(f"{path}: The vectors have shape {vectors.shape}. Give {(*grid.shape, 3)}.")
    if not np.isfinite(vectors).all():
        raise InputError(f"{path}: Some vectors are NaN or infinite. Compute the field again.")
    write_image(vectors, grid, path, overwrite=overwrite)
