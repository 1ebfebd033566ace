"""Cines that are a file for each frame, with a table of times or a rate."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.formats import open_image
from volmotion.io.planes import Plane, Shot, planes_of
from volmotion.io.stored import StoredImage, VoxelReader
from volmotion.io.tables import TABLE_SUFFIXES, has_column, listed_path, read_table

FILE_COLUMNS = ("path", "file", "filename")
UNITS_S = {"time_s": 1.0, "time_ms": 1e-3}
STAMP_COLUMNS = ("timestamp", "time")


def file_column(path: Path) -> str | None:
    """The column that names the frames, if this is a table of them."""
    for column in FILE_COLUMNS * (path.suffix.lower() in TABLE_SUFFIXES):
        with suppress(InputError):
            return column if has_column(path, column, among=[column]) else None
    return None


def table_planes(tables: Sequence[Path]) -> list[Plane]:
    """Dates count from the first frame, so that none reaches a run."""
    rows = [row for path in tables for row in _rows(path)]
    paths, times_s, dated = zip(*rows, strict=True)
    if len(set(paths)) < len(paths):
        raise InputError(f"{tables[0]} lists a file twice, or another table does too. Keep one row a frame.")
    start_s = min(times_s) * all(dated)
    return frame_planes(list(map(open_image, paths)), [time_s - start_s for time_s in times_s])


def _rows(path: Path) -> list[tuple[Path, float, bool]]:
    files = file_column(path) or FILE_COLUMNS[0]
    clock = next((c for c in (*UNITS_S, *STAMP_COLUMNS) if has_column(path, c, among=[files])), "time_s")
    if clock in UNITS_S:
        table = read_table(path, numbers=[clock], texts=[files])
        times_s = (table.numbers[clock] * UNITS_S[clock]).tolist()
    else:
        table = read_table(path, numbers=(), texts=[files, clock])
        times_s = _dated(path, table.texts[clock])
    cells = zip(table.texts[files], times_s, strict=True)
    return [(listed_path(path, cell), time_s, clock not in UNITS_S) for cell, time_s in cells]


def frame_planes(images: Sequence[StoredImage], times_s: Sequence[float]) -> list[Plane]:
    for image in images:
        if image.n_volumes != 1:
            raise InputError(f"{image.path} holds {image.contents}, not one frame. Leave it out.")
    return planes_of(
        Shot(image.path, image.grid, time_s, partial(VoxelReader(image).read, 0))
        for image, time_s in zip(images, times_s, strict=True)
    )


def _dated(path: Path, stamps: Sequence[str]) -> list[float]:
    try:
        return [datetime.fromisoformat(stamp).timestamp() for stamp in stamps]
    except (ValueError, OverflowError):
        raise InputError(
            f"{path}: Its times are not all like 2024-11-14T07:03:45.805. For numbers, name the column "
            "time_s or time_ms."
        ) from None
