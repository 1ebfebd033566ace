"""Masks and label maps as named structures."""

import os
from itertools import permutations, product
from pathlib import Path

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.io.folders import image_files
from volmotion.io.formats import image_stem, open_image
from volmotion.io.stored import VoxelReader

# Whole-body segmentations have up to about 120 labels; an 8-bit image has about 255 grey levels.
MAX_LABELS = 128
# In a label map most voxels equal their neighbour. In a noisy image with few grey levels they do not.
MAX_EDGE_SHARE = 0.2


def read_structures(*specs: str | Path, grid: Grid) -> dict[str, Volume]:
    """Boolean masks on `grid`, from files, folders or `NAME=path`.

    A mask takes its file's name. A label map gives `name_1`, `name_2` and so on, by its values.
    """
    structures: dict[str, Volume] = {}
    sources: dict[str, Path] = {}
    for spec in specs:
        given_name, given_path = _split(spec)
        paths = image_files([given_path])
        if given_name and len(paths) > 1:
            raise InputError(
                f"{given_path} holds {len(paths)} images. Give the name {given_name!r} to one file."
            )
        for path in paths:
            stem = given_name or image_stem(path).removesuffix(".seg")
            for name, mask in _read_masks(path, stem, grid).items():
                # Names become file names, which some systems compare without case.
                if name.casefold() in sources:
                    raise InputError(
                        f"{path} and {sources[name.casefold()]} both give a structure named {name!r}. "
                        "Name one of them with NAME=path."
                    )
                structures[name], sources[name.casefold()] = mask, path
    return structures


def read_mask(path: Path, grid: Grid) -> Volume:
    """All that a mask or a label map marks, as one mask."""
    return Volume(np.any([mask.array for mask in read_structures(path, grid=grid).values()], axis=0), grid)


def structure_files(*specs: str | Path) -> list[Path]:
    """The files that `read_structures` would read."""
    return [path for spec in specs for path in image_files([_split(spec)[1]])]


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


def _read_masks(path: Path, stem: str, grid: Grid) -> dict[str, Volume]:
    image = open_image(path)
    if image.n_volumes != 1:
        raise InputError(f"{path} holds {image.contents}, not one 3D mask. Export each structure on its own.")
    array = _reordered(VoxelReader(image).read(0), image.grid, grid)
    if array is None:
        raise InputError(
            f"{path} {image.grid.difference(grid)}, so it is not on the scan's grid. "
            "Resample it to the scan with nearest-neighbour interpolation."
        )
    with blame(path):
        labels = _labels(array)
    return {stem if len(labels) == 1 else f"{stem}_{label}": Volume(array == label, grid) for label in labels}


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


def _reordered(array: np.ndarray, stored: Grid, wanted: Grid) -> np.ndarray | None:
    """The array on the wanted grid, if flipping and swapping axes is all that it takes."""
    for flips in product((False, True), repeat=3):
        steps = np.where(flips, -1, 1)
        flipped = stored.window(start=np.where(flips, stored.size - 1, 0), step=steps, size=stored.size)
        for order in permutations(range(3)):
            nx, ny, nz = flipped.size[list(order)]
            if Grid((nz, ny, nx), flipped.affine[:, [*order, 3]]).difference(wanted) is None:
                return array.T[:: steps[0], :: steps[1], :: steps[2]].transpose(order).T
    return None
