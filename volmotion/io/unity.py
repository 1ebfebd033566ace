"""Elekta Unity cine frames: one .bin file each."""

import mmap
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.io.nrbf import MAGIC, Block, Stream
from volmotion.io.planes import Plane, Shot, planes_of
from volmotion.io.stored import CUT_SHORT, Payload, StoredImage, VoxelReader, reading

TICKS_PER_S = 10_000_000
SNIFFED_BYTES = 1024
NOT_UNITY = "It is not an Elekta Unity cine frame. Leave it out."


def is_unity(path: Path) -> bool:
    """An export also holds settings and structures as .bin files. A frame that is empty counts as one."""
    if path.suffix.lower() != ".bin":
        return False
    with reading(path), path.open("rb") as file:
        return path.name.startswith("Frame_") or b"<TwoDSlicedata>" in file.read(SNIFFED_BYTES)


def unity_planes(paths: Sequence[Path]) -> list[Plane]:
    """Time counts from the first frame, so that no date reaches a run."""
    frames = list(map(read_header, paths))
    start = min(ticks for _, ticks in frames)
    return planes_of(
        Shot(image.path, image.grid, (ticks - start) / TICKS_PER_S, partial(VoxelReader(image).read, 0))
        for image, ticks in frames
    )


def read_header(path: Path) -> tuple[StoredImage, int]:
    """The frame, and its time in steps of 100 ns since 1900."""
    with reading(path), path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(NOT_UNITY)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            stream = Stream(data)

        def numbers(*names: str, parts: Sequence[str] = "XYZ") -> list[float]:
            values = [stream.find("TwoDSlicedata", *names, part) for part in parts]
            if not all(isinstance(value, int | float) and abs(value) < 1e19 for value in values):
                raise InputError(NOT_UNITY)
            return values

        shape = tuple(map(int, numbers("Dimension", parts=("Slices", "Rows", "Columns"))))
        row, column = (numbers("Orientation", f"{axis}DirectionCosines") for axis in ("Row", "Column"))
        grid = Grid.from_axes(
            (shape[0], shape[1], shape[2]),
            spacing_mm=numbers("VoxelSize", parts=("XInmm", "YInmm", "ZInmm")),
            origin_mm=numbers("Origin"),
            direction=np.column_stack([row, column, np.cross(row, column)]),
        )
        unsigned, ticks = numbers(parts=("Unsigned", "Elapsed100NanosecondInterval"))
        pixels = stream.find("TwoDSlicedata", "Data")
        if not isinstance(pixels, Block) or pixels.n_bytes != 2 * grid.n_voxels:
            raise InputError(CUT_SHORT)
        payload = Payload(path, np.dtype("<u2" if unsigned else "<i2"), pixels.start)
        return StoredImage(path, grid, payload), int(ticks)
