"""A table of subjects to learn a population from."""

from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.specs import CohortRow
from volmotion.io.tables import has_column, listed_path, read_table

REQUIRED, OPTIONAL = CohortRow.header()[:1], CohortRow.header()[1:]


@dataclass(frozen=True)
class Member:
    """One subject's files. `structures` are paths, each with the name that it was given, if any."""

    scan: Path
    structures: tuple[tuple[str, Path], ...] = ()
    reference: int | None = None
    series: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.scan}, series {' '.join(self.series)}" if self.series else str(self.scan)


def read_cohort(path: Path) -> list[Member]:
    """Paths count from the manifest's folder. They need not exist, as one subject must not stop the rest."""
    optional = [column for column in OPTIONAL if has_column(path, column, among=REQUIRED)]
    table = read_table(path, numbers=(), texts=[*REQUIRED, *optional], may_be_empty=optional)
    members = []
    for n, line in enumerate(table.lines):
        row = {column: cells[n] for column, cells in table.texts.items()}
        reference = row.get("reference", "")
        if reference and not reference.isdecimal():
            raise InputError(
                f"{path}, line {line}: The reference is {reference!r}. Give a phase's number, from 0."
            )
        cells = filter(None, map(str.strip, row.get("structures", "").split("|")))
        members.append(
            Member(
                scan=listed_path(path, row["scan"]),
                structures=tuple(_structure(path, cell) for cell in cells),
                reference=int(reference) if reference else None,
                series=tuple(row.get("series", "").split()),
            )
        )
    return members


def _structure(manifest: Path, cell: str) -> tuple[str, Path]:
    name, equals, file = cell.partition("=")
    if not equals or listed_path(manifest, cell).exists():
        return "", listed_path(manifest, cell)
    return name.strip(), listed_path(manifest, file.strip())
