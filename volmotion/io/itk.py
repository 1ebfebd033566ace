"""What MetaImage and NRRD share: a text header, ITK's way of placing axes, and SimpleITK as the writer.

SimpleITK does not read them for us. It returns wrong voxels for a damaged compressed MetaImage, prints to
stderr, invents a missing geometry, and cannot take one volume from a compressed 4D file.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.io.stored import CUT_SHORT, Timing

# Slicer's headers with hundreds of segments stay far below this.
MAX_HEADER_BYTES = 1 << 22
COMPRESSION_LEVEL = 1


def header_lines(file: BinaryIO) -> Iterator[str]:
    while line := file.readline(MAX_HEADER_BYTES - file.tell()):
        yield line.decode(errors="surrogateescape").strip()


def data_file(path: Path, name: str) -> Path:
    """The file that a detached header points to."""
    if name.startswith("LIST") or ("%" in name.partition(" ")[0] and name.split()[-1].isdigit()):
        raise InputError("Its voxels are spread over several files. Save it as one .mha or .nrrd file.")
    if not (path.parent / name).is_file():
        raise InputError(f"Its data file {name!r} is missing. Keep the two files together.")
    return path.parent / name


def start_from_end(path: Path, n_bytes: int) -> int:
    """Where data begin that fill the end of a file, which both formats ask for with a skip of -1."""
    if n_bytes > path.stat().st_size:
        raise InputError(CUT_SHORT)
    return path.stat().st_size - n_bytes


def spatial_grid(size: list[int], steps_mm: np.ndarray, origin_mm: np.ndarray) -> Grid:
    """The grid of the first three axes. Each row of `steps_mm` is the step along one axis."""
    if len(size) not in (3, 4):
        raise InputError(
            f"It has {len(size)} dimensions. Export it in 3D or 4D, with its place in the patient."
        )
    if np.any(steps_mm[:3, 3:]) or np.any(steps_mm[3:, :3]):
        raise InputError("Its axes mix space and time. Export it with time as the fourth axis.")
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps_mm[:3, :3].T, origin_mm[:3]
    return Grid((size[2], size[1], size[0]), affine)


def write(path: Path, array: np.ndarray, grid: Grid, timing: Timing | None) -> None:
    """Write (z, y, x) scalars, (z, y, x, 3) vectors or, with a timing, (t, z, y, x) frames."""
    import SimpleITK as sitk

    if path.suffix != path.suffix.lower():
        # ITK would choose another writer, or add a second file.
        raise InputError(f"Spell the suffix in lower case: {path.suffix.lower()}.")
    if timing is None:
        image = grid.sitk_image(array)
    else:
        direction = np.eye(4)
        direction[:3, :3] = grid.direction
        image = sitk.GetImageFromArray(array, isVector=False)
        image.SetSpacing([*grid.spacing_mm, timing.interval_s])
        image.SetOrigin([*grid.origin_mm, timing.start_s])
        image.SetDirection(direction.ravel().tolist())
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=COMPRESSION_LEVEL)
    except RuntimeError:
        raise InputError("SimpleITK could not write it. Check the free space on the disk.") from None
