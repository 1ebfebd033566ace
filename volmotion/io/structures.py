"""Structure sets, segmentations, masks and label maps as named structures."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from volmotion.arrays import BoolArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.geometry.lattice import paste
from volmotion.io.folders import existing, image_files, images_in, walk
from volmotion.io.formats import image_stem, image_suffix, is_dicom, open_image
from volmotion.io.stored import Drawing, VoxelReader

# Whole-body segmentations have up to about 120 labels; an 8-bit image has about 255 grey levels.
MAX_LABELS = 128
# In a label map most voxels equal their neighbour. In a noisy image with few grey levels they do not.
MAX_EDGE_SHARE = 0.2


@dataclass
class StructureSet:
    """`drawn_on` has the DICOM series and instances that each file names, if it names any."""

    masks: dict[str, Volume] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
    drawn_on: dict[Path, frozenset[str]] = field(default_factory=dict)


def read_structures(
    *specs: str | Path, grid: Grid, names: Sequence[str] = (), frame_of_reference: str = ""
) -> dict[str, Volume]:
    """Boolean masks on `grid`, from files, folders or `NAME=path`: all that have voxels, or those in `names`.

    A mask takes its file's name. A label map gives `name_1`, `name_2` and so on, by its values. DICOM
    structures must have the `frame_of_reference`, if that is given.
    """
    return read_structure_set(specs, grid, names, frame_of_reference).masks


def read_structure_set(
    specs: Sequence[str | Path], grid: Grid, names: Sequence[str] = (), frame_of_reference: str = ""
) -> StructureSet:
    found, wanted, known = StructureSet(), {name.casefold() for name in names}, []
    # Names become file names, which some systems compare without case.
    sources: dict[str, Path] = {}
    for path, drawing in _drawings(specs):
        name, key = drawing.name, drawing.name.casefold()
        known.append(name)
        if wanted and key not in wanted:
            continue
        if frame_of_reference and drawing.frame_of_reference not in ("", frame_of_reference):
            raise InputError(
                f"{path}: {name!r} was drawn in another frame of reference than the scan's. "
                "Copy it to the scan in your planning system, and export it again."
            )
        with blame(f"{path}, {name!r}"):
            mask = drawing.on(grid)
        if not mask.any():
            found.empty.append(name)
            continue
        if key in sources:
            raise InputError(
                f"{path} and {sources[key]} both give a structure named {name!r}. Name one with NAME=path."
            )
        found.masks[name], sources[key] = Volume(mask, grid), path
        if drawing.uids:
            found.drawn_on[path] = found.drawn_on.get(path, frozenset()) | drawing.uids
    for name in names:
        if name.casefold() not in sources:
            raise InputError(
                f"No structure named {name!r} has a voxel in the scan. There are: {', '.join(known)}."
            )
    if specs and not found.masks:
        raise InputError(
            f"{specs[0]}: None of its structures has a voxel in the scan. Check that they belong together."
        )
    return found


def read_mask(path: Path, grid: Grid) -> Volume:
    """All that a mask or a label map marks, as one mask."""
    return Volume(np.any([mask.array for mask in read_structures(path, grid=grid).values()], axis=0), grid)


def structure_files(*specs: str | Path) -> list[Path]:
    """The files that `read_structures` would read."""
    return [path for spec in specs for path in _files(_split(spec)[1])]


def mask_labels(array: np.ndarray) -> list[int]:
    """The labels, if the array looks like a mask or a label map rather than an image."""
    if array.min() != 0 or np.count_nonzero(array[..., 1:] != array[..., :-1]) > MAX_EDGE_SHARE * array.size:
        return []
    try:
        return _labels(array)
    except InputError:
        return []


def _split(spec: str | Path) -> tuple[str | None, Path]:
    name, equals, path = str(spec).partition("=")
    # lexists, unlike Path.exists, never raises.
    if not equals or os.path.lexists(spec):
        return None, Path(spec)
    if not name.strip() or not path:
        raise InputError(f"{spec!r} lacks a name or a path. Write it as NAME=path.")
    return name.strip(), Path(path).expanduser()


def _files(path: Path) -> list[Path]:
    if existing([path])[0].is_dir() and not images_in(path):
        from volmotion.io.dicom.catalogue import read_catalogue
        from volmotion.io.dicom.structures import KINDS

        others = read_catalogue(filter(is_dicom, walk(path))).others
        return [file for kind in KINDS for file in others.get(kind, ())] or image_files([path])
    return image_files([path])


def _drawings(specs: Sequence[str | Path]) -> Iterator[tuple[Path, Drawing]]:
    for spec in specs:
        given_name, given_path = _split(spec)
        paths = _files(given_path)
        if given_name and len(paths) > 1:
            raise InputError(
                f"{given_path} holds {len(paths)} images. Give the name {given_name!r} to one file."
            )
        for path in paths:
            yield from ((path, drawing) for drawing in drawings_in(path, given_name))


def drawings_in(path: Path, given_name: str | None = None) -> list[Drawing]:
    """A given name replaces that of a file's only structure, and goes before those of several."""
    stem = given_name or image_stem(path).removesuffix(".seg")
    if not image_suffix(path) and is_dicom(path):
        from volmotion.io.dicom.structures import read_drawings

        drawings = read_drawings(path)
    else:
        image = open_image(path)
        read = lru_cache(1)(VoxelReader(image).read)
        if any(not 0 <= layer < image.n_volumes for _, layer, _ in image.segments):
            raise InputError(f"{path} names a layer that it does not hold. Export it again.")
        if not image.segments and image.n_volumes != 1:
            raise InputError(
                f"{path} holds {image.contents}, not one 3D mask. Export each structure on its own."
            )
        segments = image.segments
        if not segments:
            array, given_name = read(0), None
            with blame(path):
                labels = _labels(array)
            segments = tuple((stem if len(labels) == 1 else f"{stem}_{label}", 0, label) for label in labels)
        drawings = [
            Drawing(name, partial(_placed, read, n, value, image.grid)) for name, n, value in segments
        ]
    if given_name:
        return [replace(d, name=given_name + f"_{d.name}" * (len(drawings) > 1)) for d in drawings]
    return drawings


def _placed(read: Callable[[int], np.ndarray], layer: int, value: int, stored: Grid, grid: Grid) -> BoolArray:
    if (difference := stored.difference(grid)) is None:
        return np.asarray(read(layer) == value)
    if not paste(read(layer) == value, stored, mask := np.zeros(grid.shape, bool), grid):
        raise InputError(
            f"It {difference}, so it is not on the scan's grid. "
            "Resample it to the scan with nearest-neighbour interpolation."
        )
    return mask


def _labels(array: np.ndarray) -> list[int]:
    values = np.unique(array[array != 0])
    if len(values) == 0:
        raise InputError("The mask is empty. Check the export, or leave it out.")
    bad = values[~np.isfinite(values) | (values != np.round(values)) | (values < 0)]
    if len(bad):
        raise InputError(
            f"It holds the value {bad[0]:g}, but masks hold whole numbers from 0 up. Threshold it first."
        )
    if len(values) > MAX_LABELS:
        raise InputError(f"It has {len(values)} different values, like an image. Give a mask or a label map.")
    return [int(value) for value in values]
