"""Landmarks as other programs save them: Slicer, elastix, VTK, DIR-Lab and POPI."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Landmarks, as_points
from volmotion.io.atomic import new_file
from volmotion.io.formats import is_dicom
from volmotion.io.numerals import NumberParser
from volmotion.io.tables import TABLE_SUFFIXES, opened_text

FCSV_SYSTEMS = {"0": "ras", "ras": "ras", "1": "lps", "lps": "lps"}
# Slicer 5 adds a column that its header does not name, and writes 2 in it once a point is placed.
FCSV_STATUS, FCSV_UNPLACED = 14, (["0"], ["1"], ["3"])
MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
MARKUPS_UNITS_MM = {"mm": 1.0, "um": 1e-3}
ELASTIX_KINDS = {"index": "index", "point": "lps"}
# A bare comma comes late, as it may also mark decimals.
SEPARATORS = [re.compile(mark) for mark in (";", r",\s+", r"\t+", ",", r"\s+")]
NUMERAL = re.compile(r"[-+\N{MINUS SIGN}.,\deE\s]+")
# A spreadsheet's #N/A or #DIV/0! is a missing number, and to skip it would shift the names of the rest.
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])|sep=?$")
RAS_SIGNS = (-1, -1, 1)
COORDINATES = ("lps", "ras", "index", "dirlab")
SUFFIXES = (".fcsv", ".json", ".pts", ".vtk")
# About a million points.
MAX_BYTES = 50 * 10**6


@dataclass(frozen=True)
class RawPoints:
    """`coordinates` is None if the file does not say. Empty names are replaced by numbers."""

    values: Sequence[Any]
    coordinates: str | None
    names: Sequence[str] = ()


def read_foreign(path: Path, coordinates: str | None, grid: Grid | None) -> Landmarks | None:
    """None for a file that can only be a table with a header."""
    if coordinates not in (None, *COORDINATES):
        raise InputError(
            f"There are no coordinates called {coordinates!r}. Choose from {', '.join(COORDINATES)}."
        )
    if is_dicom(path):
        from volmotion.io.dicom.structures import read_points

        named = read_points(path)
        raw: RawPoints | None = RawPoints([point for _, point in named], "lps", [name for name, _ in named])
    else:
        raw = _parsed(path)
    if raw is None and coordinates not in (None, "lps"):
        raise InputError(
            f"{path} is not three bare columns, and a table with a header is in LPS mm, not {coordinates}. "
            "Leave --coordinates out, or keep only the numbers."
        )
    if raw is None:
        return None
    with blame(path):
        return _placed(
            raw, raw.coordinates or coordinates or ("lps" if path.suffix.lower() == ".vtk" else None), grid
        )


def _parsed(path: Path) -> RawPoints | None:
    with opened_text(path) as file:
        if path.stat().st_size > MAX_BYTES:
            if path.suffix.lower() in TABLE_SUFFIXES:
                return None
            raise InputError(f"It has over {MAX_BYTES // 10**6} MB, which is too much for landmarks.")
        try:
            if (suffix := path.suffix.lower()) == ".vtk":
                return parse_vtk(path.read_bytes())
            return {".fcsv": parse_fcsv, ".json": parse_markups}.get(suffix, parse_list)(file.read())
        except (InputError, UnicodeDecodeError):
            raise
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, csv.Error):
            raise InputError("It is damaged, or is not a file of points. Save it again.") from None


def _placed(raw: RawPoints, coordinates: str | None, grid: Grid | None) -> Landmarks:
    if not raw.values:
        raise InputError("It holds no points. Place at least one.")
    try:
        points = np.array(raw.values, dtype=np.float64).reshape(len(raw.values), 3)
    except ValueError:
        raise InputError("Not every point has three numbers with decimal points. Correct it.") from None
    if coordinates is None:
        raise InputError(
            "Three bare columns may be mm or voxels. Say which with --coordinates: lps (as in POPI), "
            "ras, index (from 0) or dirlab (from 1). Or add the header name,x_mm,y_mm,z_mm and names."
        )
    if coordinates in ("index", "dirlab"):
        if grid is None:
            raise InputError("Its points are voxel indices, which mean nothing without their image.")
        points = grid.to_world(as_points(points) - (coordinates == "dirlab"))
    names = (name or str(n + 1) for n, name in enumerate(raw.names or [""] * len(points)))
    return Landmarks(tuple(names), points * RAS_SIGNS if coordinates == "ras" else points)


def parse_fcsv(text: str) -> RawPoints:
    lines = text.splitlines()
    settings = dict(re.findall(r"^#\s*(\w+)\s*=[ \t]*(.*?)[\s,]*$", text.lower(), re.M))
    # Files that name no system are older than Slicer's move to LPS.
    coordinates = FCSV_SYSTEMS.get(settings.get("coordinatesystem", "ras"))
    if coordinates is None:
        raise InputError("Its CoordinateSystem is neither LPS nor RAS. Save it again from Slicer.")
    columns = [column.strip() for column in settings.get("columns", "label,x,y,z").split(",")]
    cells = csv.reader(line for line in lines if line.strip(", \t") and not line.startswith("#"))
    placed = (row for row in cells if row[FCSV_STATUS : FCSV_STATUS + 1] not in FCSV_UNPLACED)
    rows = [dict(zip(columns, row, strict=False)) for row in placed]
    values = [[row[axis] for axis in "xyz"] for row in rows]
    return RawPoints(values, coordinates, [row.get("label", "").strip() for row in rows])


def parse_markups(text: str) -> RawPoints:
    values, names = [], []
    for markup in json.loads(text)["markups"]:
        signs = {"LPS": (1, 1, 1), "RAS": RAS_SIGNS}[markup.get("coordinateSystem", "LPS")]
        unit = markup.get("coordinateUnits", "mm")
        scale = np.multiply(signs, MARKUPS_UNITS_MM[unit if isinstance(unit, str) else unit[0]])
        for point in markup.get("controlPoints", ()):
            if point.get("positionStatus", "defined") == "defined":
                values.append(scale * np.array(point["position"], float).reshape(3))
                names.append(str(point.get("label", "")).strip())
    return RawPoints(values, "lps", names)


def parse_vtk(data: bytes) -> RawPoints:
    """A legacy file. VTK has no patient, so it is LPS unless Slicer has noted otherwise."""
    found = re.search(rb"^POINTS\s+(\d+)\s+(\w+)[ \r]*\n", data, re.M)
    if found is None:
        raise InputError("It has no POINTS section. Save it as a legacy VTK file of points.")
    header, rest, count = data[: found.start()], data[found.end() :], 3 * int(found[1])
    values: Any = rest.split(maxsplit=count)[:count]
    if re.search(rb"^BINARY", header, re.M):
        values = np.frombuffer(rest, {b"float": ">f4", b"double": ">f8"}[found[2]], count)
    space = re.search(rb"SPACE=(RAS|LPS)", header)
    return RawPoints(np.reshape(values, (count // 3, 3)).tolist(), space and space[1].decode().lower())


def parse_list(text: str) -> RawPoints | None:
    """An elastix or transformix file, or three bare columns. None for anything else."""
    if moved := re.findall(r"OutputPoint = \[([^]]*)\]", text):
        return RawPoints([point.split() for point in moved], "lps")
    numbered = enumerate((line.strip(",; \t") for line in text.replace('"', "").splitlines()), 1)
    lines = [(n, line) for n, line in numbered if line.strip() and not COMMENT.match(line)]
    coordinates = ELASTIX_KINDS.get(lines[0][1].lower()) if lines else None
    if coordinates:
        count, lines = int(lines[1][1]), lines[2:]
        if count != len(lines):
            raise InputError(f"It announces {count} points but holds {len(lines)}. Correct its second line.")
    elif not lines or not all(map(NUMERAL.fullmatch, _three_cells(lines[0][1]) or [""])):
        return None
    rows = [_three_cells(line) for _, line in lines]
    for (n, _), row in zip(lines, rows, strict=True):
        if not row:
            raise InputError(f"Line {n} does not have three numbers. Correct it.")
    parser, numbers = NumberParser(comma_is_decimal=False), [n for n, _ in lines]
    columns = [parser.parse([row[n] for row in rows], numbers, axis) for n, axis in enumerate("xyz")]
    parser.require_unambiguous()
    return RawPoints(np.column_stack(columns).tolist(), coordinates)


def _three_cells(line: str) -> list[str]:
    return next((cells for mark in SEPARATORS if len(cells := mark.split(line)) == 3), [])


def write_markups(landmarks: Landmarks, path: Path, *, overwrite: bool = False) -> None:
    points = [
        {"id": str(n), "label": name, "position": position, "positionStatus": "defined"}
        for n, (name, position) in enumerate(
            zip(landmarks.names, landmarks.points_mm.tolist(), strict=True), 1
        )
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": points}
    with new_file(path, overwrite=overwrite) as temporary:
        temporary.write_text(json.dumps({"@schema": MARKUPS_SCHEMA, "markups": [markup]}, indent=2) + "\n")
