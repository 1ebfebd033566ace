"""Cines, streamed from disk in time order."""

from collections.abc import Iterable, Iterator, Sequence
from math import isfinite
from pathlib import Path

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.geometry import Frame
from volmotion.io.folders import existing, image_files, images_in, walk
from volmotion.io.formats import image_suffix, is_dicom, open_image, write_image
from volmotion.io.frame_files import file_column, frame_planes, table_planes
from volmotion.io.planes import MAX_INTERVAL_S, MIN_INTERVAL_S, Plane, rounded_times
from volmotion.io.stored import StoredImage, Timing, VoxelReader
from volmotion.io.tables import TABLE_SUFFIXES
from volmotion.io.trackrad import RATE_FILE, Case
from volmotion.io.unity import is_unity, unity_planes

# What libraries write when they are given no interval.
PLACEHOLDER_INTERVAL = 1.0
# Frames may be this far from an even beat, as a share of the interval, and be written as even.
EVEN_TOLERANCE = 0.01
SET_INTERVAL = "Set the fourth spacing (pixdim[4] in NIfTI) to the seconds between frames, or give --rate."


class Cine:
    """Frames of all planes in time order; at equal times, in the order of the files. Can be run again.

    It is not `placed` if its geometry is not that of the patient.
    """

    def __init__(self, planes: Iterable[Plane], *, placed: bool = True) -> None:
        self.planes, self.placed = tuple(planes), placed
        counts = [len(plane.times_s) for plane in self.planes]
        times_s = np.concatenate([plane.times_s for plane in self.planes])
        order = np.argsort(times_s, kind="stable")
        self.times_s = times_s[order]
        self._sources = np.repeat(np.arange(len(counts)), counts)[order]
        self._indices = np.concatenate([np.arange(count) for count in counts])[order]

    def __len__(self) -> int:
        return len(self.times_s)

    def __getitem__(self, index: int) -> Frame:
        return self._read(index)[1]

    def __iter__(self) -> Iterator[Frame]:
        return (frame for _, frame in self.with_sources())

    def __repr__(self) -> str:
        return f"Cine({len(self)} frames in {len(self.planes)} planes)"

    def with_sources(self) -> Iterator[tuple[Path, Frame]]:
        """Each frame with the file that it comes from."""
        return map(self._read, range(len(self)))

    def named(self, name: str | Path) -> list[Plane]:
        """The planes that lie in a file or folder, or that are "sagittal", "coronal" or "axial"."""
        found = [plane for plane in self.planes if plane.path.resolve().is_relative_to(Path(name).resolve())]
        return found or [plane for plane in self.planes if plane.name == str(name).lower()]

    def _read(self, index: int) -> tuple[Path, Frame]:
        plane, number = self.planes[self._sources[index]], int(self._indices[index])
        path, array = plane.read(number)
        with blame(path):
            _require_finite(array, number)
        # Dropping the thin axis keeps the pixels' order, and frames of a plane share one grid.
        return path, Frame(array.reshape(plane.grid.shape), plane.grid, plane.times_s[number])


def read_cine(*paths: str | Path, rate_hz: float | None = None, series: Sequence[str] = ()) -> Cine:
    """A 4D file for each plane, DICOM, Unity frames, a table of frames, a TrackRAD case, or their folder.

    `rate_hz` counts the frames of all planes together, and replaces the times in DICOM and 4D files.
    Unity frames, tables and TrackRAD cases keep their own, and refuse it. `series` picks from a DICOM export.
    """
    given = existing(paths)
    if rate_hz is not None and not 1 / MAX_INTERVAL_S <= rate_hz <= 1 / MIN_INTERVAL_S:
        raise InputError(f"A rate of {rate_hz:g} frames a second is not that of a cine. Check --rate.")
    if len(given) == 1 and (case := Case.at(given[0])):
        _refuse_options(given[0], series, rate_hz, timed_by=f"the case's {RATE_FILE}")
        return Cine([case.plane()], placed=False)
    if tables := _tables(given):
        _refuse_options(tables[0], series, rate_hz, timed_by="this table")
        return Cine(table_planes(tables))
    if not any(images_in(path) if path.is_dir() else image_suffix(path) for path in given):
        files = [file for path in given for file in walk(path)]
        if frames := list(filter(is_unity, files)):
            _refuse_options(given[0], series, rate_hz, timed_by="each Unity frame's clock")
            return Cine(unity_planes(frames))
        if any(map(is_dicom, files)):
            from volmotion.io.dicom.catalogue import read_catalogue
            from volmotion.io.dicom.cines import dicom_planes

            return Cine(dicom_planes(read_catalogue(given), given[0], series, rate_hz))
    images = [open_image(path) for path in image_files(given)]
    _refuse_series(given[0], series)
    if len(images) > 1 and all(image.n_volumes == 1 and image.timing is None for image in images):
        if rate_hz is None:
            raise InputError(
                f"{given[0]}: Each file is a frame with no time. Add a table of path,time_s, or give --rate."
            )
        return Cine(frame_planes(images, [n / rate_hz for n in range(len(images))]))
    if rate_hz is None:
        return Cine(_plane(image, image.timing) for image in images)
    return Cine(
        _plane(image, Timing(n / rate_hz, len(images) / rate_hz, unit_stated=True))
        for n, image in enumerate(images)
    )


def write_cine(frames: Iterable[Frame], path: str | Path, *, overwrite: bool = False) -> None:
    """Write evenly timed frames of one plane as a 4D file."""
    frames = list(frames)
    with blame(path):
        if len(frames) < 2:
            raise InputError(f"A cine needs a frame interval. Give at least two frames, not {len(frames)}.")
        for index, frame in enumerate(frames):
            if difference := frame.grid.difference(frames[0].grid):
                raise InputError(f"Frame {index} {difference}. Write each plane to its own file.")
            _require_finite(frame.array, index)
        times_s = np.array([frame.time_s for frame in frames])
        interval_s = float(times_s[-1] - times_s[0]) / (len(frames) - 1)
        _require_interval(interval_s)
        off_beat_s = np.abs(times_s - np.linspace(times_s[0], times_s[-1], len(frames)))
        if off_beat_s.max() > EVEN_TOLERANCE * interval_s:
            raise InputError(
                f"Frame {off_beat_s.argmax()} is {off_beat_s.max():.3g} s off an even beat, "
                "and the file holds one interval only. Give evenly timed frames."
            )
    timing = Timing(frames[0].time_s, interval_s, unit_stated=True)
    array = np.stack([frame.array for frame in frames])
    write_image(array, frames[0].grid, path, overwrite=overwrite, timing=timing)


def _refuse_options(path: Path, series: Sequence[str], rate_hz: float | None, *, timed_by: str) -> None:
    _refuse_series(path, series)
    if rate_hz is not None:
        raise InputError(f"{path}: The times come from {timed_by}, and cannot be replaced. Leave --rate out.")


def _refuse_series(path: Path, series: Sequence[str]) -> None:
    if series:
        raise InputError(f"{path} is not DICOM, so it has no series. Leave --series out.")


def _tables(given: Sequence[Path]) -> list[Path]:
    """The tables of frames that are given, or that lie beside files of one frame each."""
    tables = [path for path in given if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()]
    for folder in filter(Path.is_dir, given):
        images = images_in(folder)
        if images and open_image(images[0]).n_volumes == 1:
            tables += filter(file_column, sorted(folder.glob("[!.]*")))
    return tables


def _plane(image: StoredImage, timing: Timing | None) -> Plane:
    if image.is_vector or (1 not in image.grid.shape and image.n_volumes == 1):
        raise InputError(
            f"{image.path} holds {image.contents} on {image.grid}, not a cine. "
            "Give one slice or a fast volume over time, shaped (x, y, z, t)."
        )
    with blame(image.path):
        if timing is None or (timing.interval_s == PLACEHOLDER_INTERVAL and not timing.unit_stated):
            raise InputError(f"The header gives no frame interval in a unit of time. {SET_INTERVAL}")
        _require_interval(timing.interval_s)
        times_s = timing.start_s + timing.interval_s * np.arange(image.n_volumes)
        if not isfinite(timing.start_s) or (np.diff(times_s) <= 0).any():
            raise InputError(f"The first frame's time is {timing.start_s} s. Correct it in the header.")
    reader = VoxelReader(image)
    return Plane(image.path, image.grid, rounded_times(times_s), lambda n: (image.path, reader.read(n)))


def _require_interval(interval_s: float) -> None:
    if interval_s < 0:
        raise InputError(f"Time is running backwards: frames are {interval_s:g} s apart. {SET_INTERVAL}")
    if not MIN_INTERVAL_S <= interval_s <= MAX_INTERVAL_S:
        raise InputError(
            f"The frame interval is {interval_s:g} s, but a cine has {MIN_INTERVAL_S:g} to "
            f"{MAX_INTERVAL_S:g} s. {SET_INTERVAL}"
        )


def _require_finite(array: np.ndarray, index: int) -> None:
    if n_bad := np.count_nonzero(~np.isfinite(array)):
        raise InputError(
            f"Frame {index} has {n_bad} NaN or infinite pixels. Replace them, for example with 0."
        )
