"""The four public sets of real breathing traces, read from $VOLMOTION_DATA/traces.

In each set every third group in natural order is held out: no design or tuning decision may use it.
A group is a person for the cines, a day for the markers, and a recording otherwise.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from real_scans import data_folder

from volmotion.forecast.trace import Trace

HELD_OUT_EVERY = 3
MARKER_FRAMES_PER_S = 60

# A group, the recording's name, and its trace.
Reader = Callable[[Path], Iterator[tuple[str, str, Trace]]]


@dataclass(frozen=True)
class Recording:
    """One trace, at the rate at which its set is scored."""

    name: str
    trace: Trace
    held_out: bool


@dataclass(frozen=True)
class TraceSet:
    """A folder of traces, and the rate and horizon at which they are scored."""

    name: str
    rate_hz: float
    horizon_s: float
    reader: Reader

    def read(self) -> list[Recording]:
        found = list(self.reader(data_folder("traces") / self.name))
        groups = list(dict.fromkeys(group for group, _, _ in found))
        held_out = groups[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
        return [
            Recording(name, trace.lowered(self.rate_hz), group in held_out) for group, name, trace in found
        ]


def _markers(folder: Path) -> Iterator[tuple[str, str, Trace]]:
    """Three markers of three axes each. Time comes from the frame count, as some timestamps are corrupt."""
    for name in sorted({path.name.partition("-")[0] for path in folder.glob("*.csv")}):
        tables = [
            np.loadtxt(path.read_text().replace(",", ".").splitlines(), delimiter=";", skiprows=1)
            for path in sorted(folder.glob(f"{name}-*.csv"))
        ]
        tables = [table[table.any(axis=1)] for table in tables]
        values = np.hstack([table[:, 2:] for table in tables])
        yield name[:8], name, Trace(tables[0][:, 0] / MARKER_FRAMES_PER_S, values)


def _rpm(folder: Path) -> Iterator[tuple[str, str, Trace]]:
    for path in sorted(folder.glob("*.csv"), key=lambda path: int(path.stem.rpartition("_")[2])):
        amplitude_cm, time_ms = np.loadtxt(path, delimiter=",", usecols=(0, 2), unpack=True)
        yield path.stem, path.stem, Trace(time_ms / 1000, 10 * amplitude_cm[:, None])


def _liver(folder: Path) -> Iterator[tuple[str, str, Trace]]:
    for path in sorted(folder.glob("*.txt")):
        table = np.loadtxt(path)
        yield path.stem, path.stem.split("_")[1], Trace(table[:, 0], table[:, 1:4])


def _cine_pca(folder: Path) -> Iterator[tuple[str, str, Trace]]:
    for path in sorted(folder.glob("*.csv")):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        yield path.stem, path.stem, Trace(table[:, 0], table[:, 1:])


TRACE_SETS = (
    TraceSet("markers", rate_hz=5, horizon_s=0.6, reader=_markers),
    TraceSet("rpm", rate_hz=4, horizon_s=0.5, reader=_rpm),
    TraceSet("liver", rate_hz=5, horizon_s=0.6, reader=_liver),
    TraceSet("cine-pca", rate_hz=6, horizon_s=0.5, reader=_cine_pca),
)
