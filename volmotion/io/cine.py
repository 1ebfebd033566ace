"""Cine planes, streamed from disk in time order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Frame, Grid
from volmotion.io.folders import image_files
from volmotion.io.formats import open_image, write_image
from volmotion.io.stored import StoredImage, Timing, VoxelReader

# No scanner is faster, and nothing slower can follow a breath: outside this range the unit is wrong.
MIN_INTERVAL_S, MAX_INTERVAL_S = 0.001, 10.0
# What libraries write when they are given no interval.
PLACEHOLDER_INTERVAL = 1.0
# Rounding to nanoseconds makes 3 x 0.1 s and 0.3 s the same moment.
TIME_DECIMALS = 9
# Frames may be this far from an even beat, as a share of the interval, and be written as even.
EVEN_TOLERANCE = 0.01
SET_INTERVAL = "Set the fourth spacing (pixdim[4] in NIfTI) to the seconds between frames."


@dataclass(frozen=True, eq=False)
class Plane:
    """One cine file. `grid` is that of its frames."""

    path: Path
    grid: Grid
    times_s: FloatArray


class Cine:
    """Frames of all planes in time order; at equal times, in the order of the files. Can be run again."""

    def __init__(self, images: Sequence[StoredImage]) -> None:
        self._images = images
        self.planes = tuple(map(_plane, images))

    def __len__(self) -> int:
        return sum(len(plane.times_s) for plane in self.planes)

    def __iter__(self) -> Iterator[Frame]:
        return (frame for _, frame in self.with_sources())

    def __repr__(self) -> str:
        return f"Cine({len(self)} frames in {len(self.planes)} planes)"

    def with_sources(self) -> Iterator[tuple[Path, Frame]]:
        """Each frame with the file that it comes from."""
        streams = [_frames(image, plane) for image, plane in zip(self._images, self.planes, strict=True)]
        sources = np.repeat(np.arange(len(streams)), [len(plane.times_s) for plane in self.planes])
        order = np.argsort(np.concatenate([plane.times_s for plane in self.planes]), kind="stable")
        for source in sources[order]:
            yield self.planes[source].path, next(streams[source])


def read_cine(*paths: str | Path) -> Cine:
    """One 4D file for each plane or for a fast volume, or a folder of them."""
    return Cine([open_image(path) for path in image_files(paths)])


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


def _plane(image: StoredImage) -> Plane:
    timing = image.timing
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
    grid = Frame(np.zeros(image.grid.shape, np.float32), image.grid, 0.0).grid
    return Plane(image.path, grid, np.array([round(time_s, TIME_DECIMALS) for time_s in times_s.tolist()]))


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


def _frames(image: StoredImage, plane: Plane) -> Iterator[Frame]:
    reader = VoxelReader(image)
    for index, time_s in enumerate(plane.times_s):
        array = reader.read(index)
        with blame(image.path):
            _require_finite(array, index)
        # Dropping the thin axis keeps the pixels' order, and frames of a plane share one grid.
        yield Frame(array.reshape(plane.grid.shape), plane.grid, time_s)
