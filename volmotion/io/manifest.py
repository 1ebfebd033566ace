"""A table of recordings to benchmark on."""

from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import InputError, blame
from volmotion.io.specs import ManifestRow
from volmotion.io.tables import has_column, listed_path, read_table
from volmotion.io.traces import Recording, TraceFormat, read_trace

REQUIRED, OPTIONAL = ManifestRow.header()[:2], ManifestRow.header()[2:]


@dataclass(frozen=True)
class Entry:
    """People are numbered as they first appear, so that no result holds their names."""

    path: Path
    person: int
    set: str
    recording: Recording


def read_manifest(path: Path) -> list[Entry]:
    """Paths count from the manifest's folder."""
    optional = [column for column in OPTIONAL if has_column(path, column, among=REQUIRED)]
    table = read_table(path, numbers=(), texts=[*REQUIRED, *optional], may_be_empty=optional)
    entries: list[Entry] = []
    people: dict[str, int] = {}
    for n, line in enumerate(table.lines):
        row = {column: cells[n] for column, cells in table.texts.items()}
        file = listed_path(path, row["path"])
        time, time_unit, unit = (row.get(column) or None for column in ("time", "time_unit", "unit"))
        layout = TraceFormat(
            time, row.get("columns", "").split(), time_unit and time_unit.lower(), unit and unit.lower()
        )
        with blame(f"{path}, line {line}"):
            if any(file.resolve() == entry.path.resolve() for entry in entries):
                raise InputError(f"{file} is listed twice. Keep one row.")
            person = people.setdefault(row["person"].casefold(), len(people) + 1)
            entries.append(Entry(file, person, row.get("set", ""), read_trace(file, layout)))
    return entries
