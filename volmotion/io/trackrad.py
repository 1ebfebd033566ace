"""TrackRAD2025 cases, in which time is the first ITK axis and the geometry is not the patient's."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from volmotion.errors import InputError
from volmotion.io.formats import open_image
from volmotion.io.planes import MAX_INTERVAL_S, MIN_INTERVAL_S, Plane, rounded_times
from volmotion.io.stored import VoxelReader, reading

RATE_FILE = "frame-rate.json"


@dataclass(frozen=True)
class Case:
    folder: Path

    @classmethod
    def at(cls, path: Path) -> "Case | None":
        """The case that this folder is, or that this file belongs to."""
        folder = path if path.is_dir() else path.resolve().parent.parent
        return cls(folder) if (folder / RATE_FILE).is_file() else None

    def file(self, subfolder: str, ending: str) -> Path | None:
        return next(iter(sorted((self.folder / subfolder).glob(f"[!.]*{ending}.mha"))), None)

    def plane(self) -> Plane:
        with reading(self.folder / RATE_FILE):
            try:
                rate_hz = float((self.folder / RATE_FILE).read_bytes())
            except ValueError:
                rate_hz = np.nan
            if not 1 / MAX_INTERVAL_S <= rate_hz <= 1 / MIN_INTERVAL_S:
                raise InputError("It does not hold a number of frames per second. Correct it.")
        if (path := self.file("images", "_frames")) is None:
            raise InputError(f"{self.folder} has no images/*_frames.mha. Give a whole TrackRAD case.")
        image = open_image(path)
        # Time runs fastest in the file, so no frame can be read without the rest.
        frames = cache(lambda: np.ascontiguousarray(np.moveaxis(VoxelReader(image).read(0), 2, 0)))
        grid = image.grid.window(start=0, step=1, size=(1, *image.grid.size[1:]))
        times_s = rounded_times(np.arange(image.grid.size[0]) / rate_hz)
        return Plane(path, grid, times_s, lambda n: (path, frames()[n]))
