"""Masks on the frames of one plane of a cine. In memory each is (y, x), as its frame is."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from volmotion.arrays import BoolArray
from volmotion.errors import InputError, blame
from volmotion.geometry.lattice import paste
from volmotion.geometry.masks import is_target
from volmotion.geometry.volume import nifti_image
from volmotion.io.folders import existing, image_files
from volmotion.io.formats import image_suffix, is_dicom, open_image, write_image
from volmotion.io.nifti import GZIP_LEVEL, MAX_SIZE, START_TOLERANCE_S
from volmotion.io.planes import Plane
from volmotion.io.stored import StoredImage, VoxelReader, reading
from volmotion.io.structures import MAX_LABELS, drawings_in

PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".bmp")


@dataclass(frozen=True)
class MaskSeries:
    """Masks that are read one at a time. An empty one stands for a frame with no label."""

    n_masks: int
    read: Callable[[int], BoolArray]


def read_masks(path: Path, plane: Plane, structure: str | None = None) -> MaskSeries:
    """A 4D file, TrackRAD labels, a one-slice or 2D image, DICOM structures, or a folder of single masks."""
    if existing([path])[0].is_dir():
        files = image_files([path])
        if len(files) > 1:
            return MaskSeries(len(files), lambda n: _only(files[n], plane))
        path = files[0]
    if not image_suffix(path) and is_dicom(path):
        return _single(_structure(path, plane, structure))
    if structure:
        raise InputError(f"--roi is for DICOM structures, and {path} is an image. Leave it out.")
    if (flat := _flat_image(path, plane)) is not None:
        with blame(path):
            if flat.shape != plane.grid.shape[1:]:
                raise InputError(
                    f"It has {flat.shape[1]} x {flat.shape[0]} pixels but the frames have {plane.grid}. "
                    "Draw it on a frame of this cine."
                )
            return _single(_as_mask(flat))
    return _placed_series(open_image(path), plane)


def _single(mask: BoolArray) -> MaskSeries:
    return MaskSeries(1, lambda _: mask)


def _only(path: Path, plane: Plane) -> BoolArray:
    if (series := read_masks(path, plane)).n_masks != 1:
        raise InputError(f"{path} holds {series.n_masks} masks. In a folder, give each frame its own file.")
    return series.read(0)


def _placed_series(image: StoredImage, plane: Plane) -> MaskSeries:
    reader, grid, n_masks = VoxelReader(image), image.grid, image.n_volumes
    one_frame = grid.window(start=0, step=1, size=(1, *grid.size[1:]))
    # TrackRAD keeps time along the first axis.
    time_first = plane.path.name.endswith("_frames.mha") and not one_frame.difference(plane.stored_grid)
    if time_first:
        stack, grid, n_masks = reader.read(0), one_frame, grid.shape[2]

    def read(n: int) -> BoolArray:
        array = stack[..., n : n + 1] if time_first else reader.read(n)
        with blame(image.path):
            mask = _as_mask(array)
            if not grid.difference(plane.stored_grid):
                return mask.reshape(plane.grid.shape[1:])
            if not paste(mask, grid, placed := np.zeros(plane.grid.shape, bool), plane.grid):
                raise InputError(
                    f"It {grid.difference(plane.stored_grid)}, so it is not on the {plane.name} frames. "
                    "Draw it on a frame of this cine."
                )
        return placed[0]

    return MaskSeries(n_masks, read)


def _flat_image(path: Path, plane: Plane) -> np.ndarray | None:
    """The pixels of a file that has no place in the patient, or None if it has one."""
    with reading(path):
        if path.suffix.lower() in PICTURE_SUFFIXES:
            from PIL import Image

            try:
                with Image.open(path) as picture:
                    coloured = len(picture.getbands()) > 1
                    return np.asarray(picture.convert("RGB")).max(axis=2) if coloured else np.array(picture)
            except (OSError, Image.DecompressionBombError):
                raise InputError("The picture is damaged. Export it again.") from None
    try:
        image = open_image(path)
    except InputError as error:
        if "It has 2 dimensions" not in str(error):
            raise
    else:
        # NIfTI gives a 2D image a place whether it has one or not, and then it is an axial slice at zero.
        grid = image.grid
        at_zero = grid.shape[0] == image.n_volumes == abs(grid.direction[2, 2]) == 1 and not grid.origin_mm[2]
        return VoxelReader(image).read(0)[0] if at_zero and plane.name != "axial" else None
    import SimpleITK as sitk

    try:
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))
    except RuntimeError:
        raise InputError(f"{path}: The 2D image is damaged. Export it again.") from None


def _as_mask(array: np.ndarray) -> BoolArray:
    values = np.unique(array[array != 0])
    if len(values) > 1 or not (values > 0).all():
        kind = "a label map" if len(values) <= MAX_LABELS else "an image"
        raise InputError(f"It is not a mask of one target, and may be {kind}. Give 0 outside and 1 inside.")
    return np.asarray(array > 0)


def _structure(path: Path, plane: Plane, name: str | None) -> BoolArray:
    drawings = drawings_in(path)
    chosen = [d for d in drawings if (d.name.casefold() == name.casefold() if name else is_target(d.name))]
    if not name and len(drawings) == 1:
        chosen = drawings
    if len(chosen) != 1:
        names = ", ".join(drawing.name for drawing in drawings)
        raise InputError(f"{path} holds: {names}. Choose one of them with --roi.")
    with blame(path):
        return chosen[0].on(plane.grid)[0]


@contextmanager
def mask_writer(path: Path, plane: Plane, *, ahead_s: float = 0.0) -> Iterator[Callable[[BoolArray], object]]:
    """Yield a function that adds the next frame's mask to a .nii.gz, or to a .mha in TrackRAD's layout.

    NIfTI holds the mean frame interval, and times from the first frame if they are too large for it.
    """
    n_frames = len(plane.times_s)
    if path.suffix == ".mha":
        # Time runs fastest in the file, so no frame can be written without the rest.
        packed: list[np.ndarray] = []
        yield lambda mask: packed.append(np.packbits(mask, axis=0))
        grid = plane.stored_grid.window(start=0, step=1, size=(n_frames, *plane.stored_grid.size[1:]))
        stack = np.unpackbits(np.stack(packed, axis=2), axis=0, count=grid.shape[0])
        write_image(stack, grid, path, overwrite=False)
        return
    if n_frames > MAX_SIZE:
        raise InputError(f"The cine has {n_frames} frames, and NIfTI holds at most {MAX_SIZE}. Split it.")
    image = nifti_image(np.broadcast_to(np.uint8(0), (*plane.stored_grid.size, n_frames)), plane.stored_grid)
    header = image.header
    header["toffset"], header["pixdim"][4] = _start_s(plane.times_s) + ahead_s, mean_interval_s(plane.times_s)
    header.set_slope_inter(1, 0)
    with path.open("wb") as file, gzip.GzipFile("", "wb", GZIP_LEVEL, file, mtime=0) as stream:
        header.write_to(stream)
        yield lambda mask: stream.write(mask.astype(np.uint8).tobytes())


def mean_interval_s(times_s: np.ndarray) -> float:
    return float(times_s[-1] - times_s[0]) / (len(times_s) - 1)


def _start_s(times_s: np.ndarray) -> float:
    return float(times_s[0]) if np.spacing(np.float32(abs(times_s[0]))) <= START_TOLERANCE_S else 0.0
