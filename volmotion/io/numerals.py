"""Numbers as spreadsheets spell them, with a decimal point or a decimal comma."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volmotion.errors import InputError

MINUS_SIGN = "\N{MINUS SIGN}"
# 1,234.5 and 1.234,5 and 1 234,5: with a decimal mark behind it, the grouping mark is beyond doubt.
GROUPED = re.compile(
    r"^[-+]?\d{1,3}(?P<group>[.,' \xa0\u202f])\d{3}(?:(?P=group)\d{3})*(?!(?P=group))[.,]\d+$", re.M
)
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class _Sighting:
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.text!r} on line {self.line}"


class NumberParser:
    """Converts the columns of one table piece by piece, and checks that its decimal mark is beyond doubt."""

    def __init__(self, *, comma_is_decimal: bool) -> None:
        self._comma_is_decimal = comma_is_decimal
        self._first: dict[str, _Sighting] = {}

    def parse(self, cells: Sequence[str], lines: Sequence[int], column: str) -> NDArray[np.float64]:
        text = "\n".join(cells)
        plain = cells
        if any(mark in text for mark in ",' ") or not text.isascii() or text.count("\n") >= len(cells):
            # A column named x_mm may have "12.5 mm" typed in it, but no other unit.
            unit = f" {column.rpartition('_')[2]}"
            text = "\n".join(" ".join(cell.split()).removesuffix(unit) for cell in cells)
            text = text.replace(MINUS_SIGN, "-")
            text = GROUPED.sub(lambda match: match[0].replace(match["group"], ""), text)
            plain = text.replace(",", ".").split("\n")
        for mark in ".,":
            if mark in text and mark not in self._first:
                index = text.count("\n", 0, text.index(mark))
                self._first[mark] = _Sighting(lines[index], cells[index])
        if "," in text and not self._comma_is_decimal:
            with_comma = (cell for cell in text.split("\n") if "," in cell)
            self._comma_is_decimal = not all(map(MAY_BE_THOUSANDS.fullmatch, with_comma))
        try:
            values = np.array(plain, dtype=np.float64)
        except ValueError:
            values = np.array([_float_or_nan(cell) for cell in plain])
        for index in np.flatnonzero(~np.isfinite(values)):
            found = repr(cells[index][:40]) if cells[index].strip() else "nothing"
            raise InputError(
                f"Line {lines[index]} has {found} for {column}. Give a number, or delete the row."
            )
        return values

    def require_unambiguous(self) -> None:
        """Call once the whole table has been parsed."""
        if len(self._first) == 2:
            raise InputError(
                f"Numbers have both points ({self._first['.']}) and commas ({self._first[',']}). "
                "Use one decimal mark, and no thousands separator."
            )
        if "," in self._first and not self._comma_is_decimal:
            raise InputError(
                f"The comma in {self._first[',']} may mark decimals or thousands. "
                "Use a decimal point, and no thousands separator."
            )


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
