"""Finding the image files that a user means."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.formats import READ, image_stem, image_suffix, refuse_clinic_format
from volmotion.io.stored import reading

# Enough to meet a DICOM file in any export, and few enough not to search a whole disk.
MAX_FILES_SNIFFED = 200


@dataclass(frozen=True)
class Listing:
    """A folder's image files in natural order, and everything else in it."""

    images: tuple[Path, ...]
    skipped: tuple[Path, ...]


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Sorts phase_20 before phase_100."""
    parts = re.split(r"(\d+)", image_stem(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def list_folder(folder: Path) -> Listing:
    """Refuses a folder without images. Does not look into subfolders."""
    with reading(folder):
        images: list[Path] = []
        skipped: list[Path] = []
        for path in sorted(folder.iterdir(), key=natural_key):
            # A broken link counts as an image, so that a missing phase is reported rather than left out.
            is_image = image_suffix(path) and not path.name.startswith(".") and not path.is_dir()
            (images if is_image else skipped).append(path)
        if not images:
            # DICOM exports keep each series in a subfolder.
            for path in chain(skipped, islice(folder.rglob("*"), MAX_FILES_SNIFFED)):
                if path.is_file():
                    refuse_clinic_format(path)
            raise InputError(f"There are no image files ({', '.join(READ)}) directly in it. Check the path.")
        stems: dict[str, Path] = {}
        for path in images:
            if (first := stems.setdefault(image_stem(path), path)) != path:
                raise InputError(f"{first.name} and {path.name} look like the same image. Keep only one.")
    return Listing(tuple(images), tuple(skipped))


def image_files(paths: Iterable[str | Path]) -> list[Path]:
    """The files in the order given, each folder replaced by its images. Refuses a file given twice."""
    files: dict[Path, Path] = {}
    for given in map(Path, paths):
        with reading(given):
            given.stat()
        for path in list_folder(given).images if given.is_dir() else [given]:
            with reading(path):
                path.stat()
            if path.resolve() in files:
                raise InputError(f"{path} is given twice. Name each file once.")
            files[path.resolve()] = path
    if not files:
        raise InputError("No image file was given. Name at least one file or folder.")
    return list(files.values())
