"""CSV tables: tolerant reading and strict writing."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from volmotion.errors import InputError
from volmotion.io.atomic import new_file
from volmotion.io.numerals import NumberParser
from volmotion.io.stored import reading

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
DELIMITERS = ",;\t| "
# Room for a title, notes and empty rows above the header.
MAX_PREAMBLE_LINES = 100
# Bounds what is read of a file that turns out to be no table.
MAX_PREAMBLE_LINE_CHARACTERS = 1 << 16
# Converting in pieces keeps millions of rows from sitting in memory as strings.
CHUNK_ROWS = 4096
# Spreadsheets run a cell that starts like this. Matching earlier apostrophes keeps the escape reversible.
FORMULA = re.compile(r"'*\s*[=+\-@]")


@dataclass(frozen=True, eq=False)
class Table:
    """The columns that were asked for, and the line of the file on which each row ends."""

    numbers: dict[str, NDArray[np.float64]]
    texts: dict[str, list[str]]
    lines: np.ndarray


@dataclass(frozen=True)
class _Header:
    delimiter: str
    line: int
    keys: list[str]


def read_table(
    path: str | Path,
    *,
    numbers: Sequence[str],
    texts: Sequence[str] = (),
    may_be_empty: Sequence[str] = (),
    refuse: dict[str, str] | None = None,
) -> Table:
    """Read the named columns, in any order and spelling of case, and ignore the others.

    `refuse` maps a column that shows the table to be of another kind to the message for that.
    """
    with opened_text(Path(path)) as file:
        header = _find_header(file, [*texts, *numbers])
        for column, message in (refuse or {}).items():
            if column_key(column) in header.keys:
                raise InputError(message)
        parser = NumberParser(comma_is_decimal=header.delimiter == ";")
        number_parts: dict[str, list[NDArray[np.float64]]] = {column: [] for column in numbers}
        text_columns: dict[str, list[str]] = {column: [] for column in texts}
        line_parts = []
        for rows, lines in _chunks(file, header):
            line_parts.append(np.array(lines))
            for column in (*texts, *numbers):
                cells = list(map(itemgetter(header.keys.index(column_key(column))), rows))
                if column in text_columns:
                    text_columns[column] += _parse_texts(cells, lines, column, column in may_be_empty)
                else:
                    number_parts[column].append(parser.parse(cells, lines, column))
        if not line_parts:
            raise InputError("The table has a header but no rows. Add at least one.")
        parser.require_unambiguous()
    number_columns = {column: np.concatenate(parts) for column, parts in number_parts.items()}
    return Table(number_columns, text_columns, np.concatenate(line_parts))


def has_column(path: str | Path, column: str, *, among: Sequence[str]) -> bool:
    """Whether the header, which is the row that holds all of `among`, also holds this column."""
    with opened_text(Path(path)) as file:
        return column_key(column) in _find_header(file, among).keys


def listed_path(table: Path, cell: str) -> Path:
    """A path in a table counts from the table's folder, and may have been typed on Windows."""
    return table.parent / Path(cell.replace("\\", "/")).expanduser()


class TableWriter:
    """Writes rows of text and numbers. Numbers keep every digit, so round them first if that is too many."""

    def __init__(self, file: TextIO, columns: Sequence[str]) -> None:
        self._writer = csv.writer(file, lineterminator="\n")
        self.write_row(columns)

    def write_row(self, row: Iterable[object]) -> None:
        self._writer.writerow([_escaped(cell) if isinstance(cell, str) else cell for cell in row])

    def write_rows(self, rows: Iterable[Iterable[object]]) -> None:
        for row in rows:
            self.write_row(row)


@contextmanager
def new_table(path: str | Path, columns: Sequence[str], *, overwrite: bool = False) -> Iterator[TableWriter]:
    """Stream rows to a CSV file, which appears when the block succeeds."""
    with (
        new_file(path, overwrite=overwrite) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        yield TableWriter(file, columns)


def _escaped(text: str) -> str:
    # csv leaves a lone carriage return unquoted, which would end the row.
    text = text.replace("\r", "\n")
    return f"'{text}" if FORMULA.match(text) else text


def column_key(name: str) -> str:
    """Makes "X (mm)" and "x_mm" the same column."""
    return re.sub(r"[\W_]", "", name.casefold())


@contextmanager
def opened_text(path: Path) -> Iterator[TextIO]:
    with reading(path), path.open(encoding="utf-8-sig") as file:
        try:
            yield file
        except UnicodeDecodeError:
            raise InputError("It is not UTF-8 text. Save it as 'CSV UTF-8'.") from None


def _find_header(file: TextIO, columns: Sequence[str]) -> _Header:
    """Leaves the file just after the header."""
    fewest_missing = list(columns)
    for number in range(1, MAX_PREAMBLE_LINES + 1):
        line = file.readline(MAX_PREAMBLE_LINE_CHARACTERS)
        for delimiter in DELIMITERS:
            keys = [
                column_key(cell)
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            missing = [column for column in columns if column_key(column) not in keys]
            # Split at spaces, a title that lists the columns would pass for the header.
            if not missing and (delimiter != " " or not re.search(r"[,;\t|]", line)):
                for column in columns:
                    if keys.count(column_key(column)) > 1:
                        raise InputError(f"Line {number} has the column {column} twice. Keep one.")
                while not keys[-1]:
                    keys.pop()
                return _Header(delimiter, number, keys)
            fewest_missing = min(fewest_missing, missing or fewest_missing, key=len)
    raise InputError(
        f"No header with {', '.join(fewest_missing)} was found. Start the table with {','.join(columns)}."
    )


def _chunks(file: TextIO, header: _Header) -> Iterator[tuple[list[list[str]], list[int]]]:
    """Rows that are not empty, at least as wide as the header, and their line numbers."""
    reader = csv.reader(file, delimiter=header.delimiter, skipinitialspace=True)
    width = len(header.keys)
    while True:
        rows, lines, first_line = [], [], reader.line_num
        try:
            for row in islice(reader, CHUNK_ROWS):
                if not "".join(row).strip():
                    continue
                line = header.line + reader.line_num
                if len(row) != width:
                    if "".join(row[width:]).strip():
                        raise InputError(
                            f"Line {line} has {len(row)} cells but the header has {width}. "
                            "Check it for decimal commas, or a name that needs quotes."
                        )
                    row += [""] * (width - len(row))
                rows.append(row)
                lines.append(line)
        except csv.Error:
            raise InputError(
                f"A cell runs on to line {header.line + reader.line_num}. Close its quote."
            ) from None
        if reader.line_num == first_line:
            return
        if rows:
            yield rows, lines


def _parse_texts(cells: list[str], lines: list[int], column: str, may_be_empty: bool) -> list[str]:
    # Names repeat on thousands of rows, so each is cleaned once and shared.
    cleaned = {}
    for cell in dict.fromkeys(cells):
        text = cell.replace("\N{NO-BREAK SPACE}", " ").replace("\0", "").strip()
        if not text and not may_be_empty:
            raise InputError(
                f"Line {lines[cells.index(cell)]} has no {column}. Fill it in, or delete the row."
            )
        cleaned[cell] = text[1:] if text.startswith("'") and FORMULA.match(text) else text
    return [cleaned[cell] for cell in cells]
