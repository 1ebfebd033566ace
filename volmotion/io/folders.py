"""Finding the files that a user means."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.formats import READ, image_stem, image_suffix, is_dicom
from volmotion.io.stored import reading

# Several hours of cine, and few enough not to search a whole disk.
MAX_FILES = 500_000


def natural_key(path: Path) -> tuple[list[str | int], str]:
    """Sorts phase_20 before phase_100."""
    return _natural(image_stem(path)), path.name


def _natural(name: str) -> list[str | int]:
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def existing(paths: Iterable[str | Path]) -> list[Path]:
    given = list(map(Path, paths))
    if not given:
        raise InputError("No image file was given. Name at least one file or folder.")
    for path in given:
        with reading(path):
            path.stat()
    return given


def walk(root: Path) -> Iterator[Path]:
    """A file, or those in a folder and its subfolders in natural order, but for hidden ones."""
    if not os.path.isdir(root):  # noqa: PTH112 (unlike Path.is_dir, this never raises)
        yield root
        return
    pending, seen, n_files = [root], set(), 0
    while pending:
        folder = pending.pop()
        with reading(folder):
            # Links may lead in a circle.
            entries = [] if folder.resolve() in seen else list(os.scandir(folder))
            seen.add(folder.resolve())
        if (n_files := n_files + len(entries)) > MAX_FILES:
            raise InputError(f"{root} holds over {MAX_FILES} files. Give the folder of one patient.")
        entries = sorted((e for e in entries if e.name[0] != "."), key=lambda entry: _natural(entry.name))
        pending += [folder / entry.name for entry in reversed(entries) if entry.is_dir()]
        yield from (folder / entry.name for entry in entries if not entry.is_dir())


def holds_dicom(path: Path) -> bool:
    return not image_suffix(path) and any(map(is_dicom, walk(path)))


def images_in(folder: Path) -> list[Path]:
    """The image files directly in a folder, in natural order."""
    with reading(folder):
        # A broken link counts as an image, so that a missing phase is reported rather than left out.
        found = [p for p in folder.iterdir() if image_suffix(p) and p.name[0] != "." and not p.is_dir()]
        stems: dict[str, Path] = {}
        for path in sorted(found, key=natural_key):
            if (first := stems.setdefault(image_stem(path), path)) != path:
                raise InputError(f"{first.name} and {path.name} look like the same image. Keep only one.")
    return list(stems.values())


def image_files(paths: Iterable[str | Path]) -> list[Path]:
    """The files in the order given, each folder replaced by its images. Refuses a file given twice."""
    files: dict[Path, Path] = {}
    for given in existing(paths):
        found = images_in(given) if given.is_dir() else [given]
        if not found:
            raise InputError(f"{given}: There are no image files ({', '.join(READ)}) in it. Check the path.")
        for path in existing(found):
            if path.resolve() in files:
                raise InputError(f"{path} is given twice. Name each file once.")
            files[path.resolve()] = path
    return list(files.values())
