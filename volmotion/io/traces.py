"""Breathing traces: a table of numbers with or without a header, or a Varian .vxp file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from volmotion.errors import InputError
from volmotion.forecast import Trace
from volmotion.forecast.protocol import FloatArray
from volmotion.io.cells import Cells, split_cells
from volmotion.io.tables import MAX_PREAMBLE_LINES, column_key, opened_text

# Over ten hours at 30 Hz.
MAX_BYTES = 100_000_000
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0}
SPELLINGS = {"sec": "s", "seconds": "s", "msec": "ms", "minutes": "min", "\N{GREEK SMALL LETTER MU}s": "us"}
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
# A step in either range is a rate from about 1 to 250 Hz, so the two units cannot be taken for each other.
USUAL_STEPS = {"s": (0.004, 0.95), "ms": (4.0, 950.0)}
TIME_NAME = re.compile(r"(time|t|timestamp|elapsed|elapsedtime)?(s|sec|secs|seconds|ms|msec|us|min|minutes)?")
BOOKKEEPING = {"frame", "index", "sample", "phase", "validflag", "ttlin", "ttlout", "mark", ""}
# What RPM exports hold, also when they are stripped of their header. The amplitude is in cm.
RPM_LAYOUT = ["amplitude", "phase", "timestamp", "validflag", "ttlin", "mark", "ttlout"]
# More rows out of order than this is a fault of the clock, and not a glitch.
MAX_DISORDER_SHARE, MAX_DISORDER_RUN = 0.05, 10


@dataclass(frozen=True)
class TraceFormat:
    """What a file does not say itself. Columns go by name, or by number from 1."""

    time: str | int | None = None
    columns: Sequence[str | int] = ()
    time_unit: str | None = None
    unit: str | None = None
    sample_rate_hz: float | None = None


@dataclass(frozen=True)
class Recording:
    """Time starts at 0. `unit` is "mm", or empty if unknown. `notes` say how the file was understood."""

    trace: Trace
    channels: tuple[str, ...]
    unit: str
    notes: tuple[str, ...]


def read_trace(path: str | Path, layout: TraceFormat | None = None) -> Recording:
    """Rows that are flagged invalid, or whose time has glitched, are left out and counted in the notes."""
    path, layout = Path(path), layout or TraceFormat()
    with opened_text(path) as file:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"It is over {MAX_BYTES // 10**6} MB, more than any trace. Cut it into parts.")
        _require_known(layout)
        text_lines = file.read().splitlines()
        header = dict(line.lower().partition("=")[::2] for line in text_lines[:MAX_PREAMBLE_LINES])
        cells = split_cells(text_lines)
        if "data_layout" in header:
            cells.names = header["data_layout"].strip(" ,;").split(",")
        elif not cells.names and cells.width == len(RPM_LAYOUT) and _rises(cells.numbers(2)):
            cells.names = RPM_LAYOUT
        if "validflag" in cells.names:
            layout = replace(layout, unit=layout.unit or "cm", time_unit=layout.time_unit or "ms")
        return _recording(cells, layout)


def _require_known(layout: TraceFormat) -> None:
    for unit, known in ((layout.time_unit, SECONDS), (layout.unit, MILLIMETRES)):
        if unit is not None and unit not in known:
            raise InputError(f"There is no unit {unit!r} here. Choose from {', '.join(known)}.")
    if layout.sample_rate_hz is not None and not 0 < layout.sample_rate_hz < np.inf:
        raise InputError(f"The sample rate must be above 0 Hz, not {layout.sample_rate_hz}.")
    if layout.sample_rate_hz is not None and (layout.time is not None or layout.time_unit):
        raise InputError("--rate is for a file with no times. Give it, or --time-column and --time-unit.")


def _recording(cells: Cells, layout: TraceFormat) -> Recording:
    time_column = None if layout.sample_rate_hz else _time_column(cells, layout)
    named = [layout.columns] if isinstance(layout.columns, str) else layout.columns
    columns = [cells.find(name) for name in named] or _channels(cells, time_column)
    channels = tuple(map(cells.name, columns))
    stated = [_unit_of(name, MILLIMETRES) for name in channels]
    if layout.unit and set(stated) - {"", layout.unit}:
        raise InputError(f"The header gives another unit than {layout.unit}. Leave --unit out.")
    units = [layout.unit or unit for unit in stated]
    if any(units) and not all(units):
        raise InputError(
            "Only some of the channels state a unit. Give --unit, or choose others with --columns."
        )
    values = np.column_stack([cells.numbers(n) for n in columns]) * [MILLIMETRES.get(u, 1) for u in units]
    if time_column is None:
        times_s, notes = np.arange(len(values)) / (layout.sample_rate_hz or 1), []
    else:
        times = cells.numbers(time_column)
        unit = layout.time_unit or _unit_of(cells.name(time_column), SECONDS) or _guess_time_unit(times)
        times_s, notes = times * SECONDS[unit], [f"Time is {cells.name(time_column)}, in {unit}."]
    in_order = _in_order(times_s, cells.lines)
    valid = cells.numbers(cells.find("validflag")) >= 0 if "validflag" in cells.names else True
    cells.parser.require_unambiguous()
    for kept, why in ((in_order, "whose time is out of order"), (valid, "flagged invalid")):
        notes += [f"Rows {why}, left out: {np.count_nonzero(np.logical_not(kept))}."] * (not np.all(kept))
    kept = in_order & valid
    if kept.sum() < 3:
        raise InputError("It has fewer than 3 valid rows. Check the recording.")
    trace = Trace(times_s[kept] - times_s[kept][0], values[kept])
    return Recording(trace, channels, "mm" if all(units) else "", tuple(notes))


def _channels(cells: Cells, time_column: int | None) -> list[int]:
    """The columns of lengths or, if none states a unit, all numbers that are no clock, counter or flag."""
    numeric = [n for n in range(cells.width) if n != time_column and cells.is_numeric(n)]
    found = [n for n in numeric if _unit_of(cells.name(n), MILLIMETRES)] or [
        n for n in numeric if column_key(cells.name(n)) not in BOOKKEEPING and not _rises(cells.numbers(n))
    ]
    if not found:
        raise InputError("It has no column of values beside the time. Name them with --columns.")
    return found


def _time_column(cells: Cells, layout: TraceFormat) -> int:
    if layout.time:
        return cells.find(layout.time)
    named = [
        n for n, name in enumerate(cells.names) if column_key(name) and TIME_NAME.fullmatch(column_key(name))
    ]
    found = named or [n for n in range(cells.width) if cells.is_numeric(n) and _rises(cells.numbers(n))]
    if len(found) != 1:
        raise InputError(
            f"{'Several columns' if found else 'No column'} could be the time. "
            "Name it with --time-column, or give --rate."
        )
    return found[0]


def _rises(values: FloatArray) -> bool:
    return bool((np.diff(values) > 0).mean() > 1 - MAX_DISORDER_SHARE)


def _unit_of(name: str, known: dict[str, float]) -> str:
    last = re.split(r"[\W_]+", name.casefold().strip(" )]"))[-1]
    last = SPELLINGS.get(last, last)
    return last if last in known else ""


def _guess_time_unit(times: FloatArray) -> str:
    step = np.median(np.diff(times))
    for unit, (least, most) in USUAL_STEPS.items():
        if least <= step <= most:
            return unit
    raise InputError(f"The time goes in steps of {step:g}, in no clear unit. Give --time-unit or --rate.")


def _in_order(times_s: FloatArray, lines: list[int]) -> np.ndarray:
    # A time that leaps past its neighbours, which are in order themselves, is the glitch.
    leaps = np.pad((times_s[1:-1] > times_s[2:]) & (times_s[2:] > times_s[:-2]), 1)
    times_s = np.where(leaps, -np.inf, times_s)
    kept = times_s > np.maximum.accumulate(np.append(-np.inf, times_s[:-1]))
    longest_run = np.diff(np.flatnonzero(np.append(kept, True))).max() - 1
    if 1 - kept.mean() > MAX_DISORDER_SHARE or longest_run > MAX_DISORDER_RUN:
        raise InputError(
            f"Time does not rise at line {lines[kept.argmin()]}, nor in many more. Check the numbers."
        )
    return kept
