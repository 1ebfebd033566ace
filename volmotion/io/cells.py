"""A table of numbers whose columns are not known beforehand, and which may have no header."""

import csv
import re
from itertools import zip_longest

from volmotion.errors import InputError
from volmotion.forecast.protocol import FloatArray
from volmotion.io.numerals import NumberParser
from volmotion.io.tables import MAX_PREAMBLE_LINES, column_key

# What stands where a number belongs, so that a missing one is refused by its line and not taken for a name.
NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}]?((\d[\d.,:' \xa0]*|[.,]\d+)(e[-+]?\d+)?( [a-z]{1,2})?|nan|inf|#?n/?a)", re.I
)
UNIT = re.compile(r"[(\[]?(s|ms|us|min|mm|cm|m|deg|rad|-|)[)\]]?", re.I)


class Cells:
    """The rows below the header, and their lines in the file."""

    def __init__(self, names: list[str], rows: list[list[str]], lines: list[int], delimiter: str) -> None:
        self.names, self._rows, self.lines = names, rows, lines
        self.width = len(names) or len(rows[0])
        self.parser = NumberParser(comma_is_decimal=delimiter == ";")
        for row, line in zip(rows, lines, strict=True):
            if len(row) > self.width:
                raise InputError(f"Line {line} has {len(row)} cells, not {self.width}. Check its commas.")

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"column {column + 1}"

    def find(self, column: str | int) -> int:
        wanted = str(column)
        keys = [column_key(name) for name in self.names]
        if keys.count(column_key(wanted)) == 1:
            return keys.index(column_key(wanted))
        if wanted.isdecimal() and 1 <= int(wanted) <= self.width:
            return int(wanted) - 1
        raise InputError(
            f"There is no one column {wanted!r}. It has {', '.join(map(self.name, range(self.width)))}."
        )

    def is_numeric(self, column: int) -> bool:
        return any(NUMBER.fullmatch(cell) for row in self._rows[:20] for cell in row[column : column + 1])

    def numbers(self, column: int) -> FloatArray:
        cells = [row[column] if column < len(row) else "" for row in self._rows]
        return self.parser.parse(cells, self.lines, self.name(column))


def split_cells(text_lines: list[str]) -> Cells:
    used = [(n, line) for n, line in enumerate(text_lines, 1) if line.strip(",;\t| \"'")]
    middle = used[-min(len(used), 3)][1].strip() if used else ""
    unquoted = re.sub(r'"[^"]*"', "", middle)
    # Spaces part the cells only where no comma is followed by one, as in "0.2, 1.3".
    spaced = " " in unquoted and not re.search(r", | [a-z]+(,|$)", unquoted)
    delimiter = next((mark for mark in ";\t|" if mark in unquoted), " " if spaced else ",")
    texts = (line.strip(" ") for _, line in used)
    try:
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
        ]
    except csv.Error:
        rows = []
    if len(rows) != len(used):
        raise InputError("A cell runs on over several lines. Close its quote.")
    for row in rows:
        while row and not row[-1]:
            row.pop()
    counts = [sum(bool(NUMBER.fullmatch(cell)) for cell in row) for row in rows[: MAX_PREAMBLE_LINES + 20]]
    first = next((n for n, count in enumerate(counts) if count > max(counts) / 2), len(rows))
    if len(rows) - first < 3:
        raise InputError("It has fewer than 3 rows of numbers. Give a table with a column for each channel.")
    names = _names(rows[:first], len(rows[first]), delimiter)
    if not names and delimiter == "," and all(re.fullmatch(r"-?\d+,\d+", line) for _, line in used[first:]):
        raise InputError(
            "Each comma may mark decimals or part two columns. Use decimal points, or add a header."
        )
    return Cells(names, rows[first:], [n for n, _ in used[first:]], delimiter)


def _names(above: list[list[str]], width: int, delimiter: str) -> list[str]:
    """The header among the rows above the numbers, with any row of units. A title is narrower."""
    names = above[-1] if above else []
    if len(above) > 1 and len(above[-2]) >= max(len(names), width) and all(map(UNIT.fullmatch, names)):
        return [f"{name} {unit}".strip() for name, unit in zip_longest(above[-2], names, fillvalue="")]
    if delimiter == " ":
        names = re.split(r" (?![(\[])", " ".join(names).lstrip("# "))
        if len(names) > width:
            raise InputError(
                "The header has more words than there are columns. Part the cells by commas or tabs."
            )
    return [names[0].lstrip("# "), *names[1:]] if len(names) >= width and any(names) else []
