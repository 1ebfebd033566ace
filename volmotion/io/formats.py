"""The table of image formats. The suffix picks the format."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid
from volmotion.io.atomic import new_file
from volmotion.io.stored import StoredImage, Timing, reading


@dataclass(frozen=True)
class Format:
    """`module` has `read_header(path)` and, for `written` suffixes, `write(path, array, grid, timing)`."""

    name: str
    module: str
    written: tuple[str, ...]
    only_read: tuple[str, ...] = ()


FORMATS = (
    Format("NIfTI", "volmotion.io.nifti", (".nii.gz", ".nii")),
    Format("MetaImage", "volmotion.io.metaimage", (".mha",), only_read=(".mhd",)),
    Format("NRRD", "volmotion.io.nrrd", (".nrrd",), only_read=(".nhdr",)),
    Format("PAR/REC", "volmotion.io.parrec", (), only_read=(".par",)),
)
READ = {suffix: entry for entry in FORMATS for suffix in entry.written + entry.only_read}
WRITTEN = {suffix: entry for entry in FORMATS for suffix in entry.written}
DICOM_MAGIC, DICOM_MAGIC_START = b"DICM", 128
# Older systems write no preamble, and start with the length, character set or type of group 8.
BARE_DICOM_STARTS = {bytes([8, 0, element, 0]) for element in (0, 5, 8)}


def image_suffix(path: Path) -> str | None:
    """The suffix by which this file is read as an image, if any."""
    return next((suffix for suffix in READ if path.name.lower().endswith(suffix)), None)


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(image_suffix(path) or "")]


def format_name(path: Path) -> str:
    return READ[suffix].name if (suffix := image_suffix(path)) else "DICOM"


def is_dicom(path: Path) -> bool:
    """By its first bytes, as DICOM files often have no suffix."""
    with reading(path):
        if not path.is_file():
            return False
        with path.open("rb", buffering=0) as file:
            start = file.read(DICOM_MAGIC_START + len(DICOM_MAGIC))
    return start[DICOM_MAGIC_START:] == DICOM_MAGIC or start[:4] in BARE_DICOM_STARTS


def open_image(path: str | Path) -> StoredImage:
    """Read and check the header of an image file."""
    path = Path(path)
    with reading(path):
        path.stat()
        if not path.is_file():
            raise InputError("This is a folder or a device, but one image file is needed. Name the file.")
        suffix = image_suffix(path)
        if suffix is None:
            raise InputError(
                f"This is not an image file by its suffix. Give one of {', '.join(READ)}, or DICOM."
            )
        entry = READ[suffix]
        try:
            with np.errstate(all="ignore"):
                image: StoredImage = import_module(entry.module).read_header(path)
        except InputError:
            raise
        except (LookupError, ValueError, OverflowError) as error:
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
            cause = " ".join(cause.split())[:100]
            raise InputError(f"The {entry.name} header is damaged ({cause}). Export it again.") from None
    return image


def written_format(path: str | Path) -> Format:
    """The format in which an image of this name is written."""
    entry = WRITTEN.get(image_suffix(Path(path)) or "")
    if entry is None:
        raise InputError(f"{path}: Images are not written with this suffix. Use one of {', '.join(WRITTEN)}.")
    return entry


def write_image(
    array: np.ndarray, grid: Grid, path: str | Path, *, overwrite: bool, timing: Timing | None = None
) -> None:
    """Write (z, y, x) scalars, (z, y, x, 3) vectors or, with a timing, (t, z, y, x) frames."""
    entry = written_format(path)
    with new_file(path, overwrite=overwrite) as temporary, blame(path):
        try:
            import_module(entry.module).write(temporary, array, grid, timing)
        except OSError as error:
            raise InputError(f"It cannot be written: {error.strerror}. Check the free space.") from None
