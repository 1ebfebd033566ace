"""NRRD: .nrrd, or a .nhdr header beside its data."""

import re
from math import prod
from pathlib import Path

import numpy as np

from volmotion.errors import InputError
from volmotion.io.itk import data_file, header_lines, spatial_grid, start_from_end, write
from volmotion.io.stored import Payload, StoredImage, Timing

__all__ = ["read_header", "write"]

TYPE_NAMES = {
    "i1": "signed char, int8, int8_t",
    "u1": "uchar, unsigned char, uint8, uint8_t",
    "i2": "short, short int, signed short, signed short int, int16, int16_t",
    "u2": "ushort, unsigned short, unsigned short int, uint16, uint16_t",
    "i4": "int, signed int, int32, int32_t",
    "u4": "uint, unsigned int, uint32, uint32_t",
    "i8": "longlong, long long, long long int, signed long long, signed long long int, int64, int64_t",
    "u8": "ulonglong, unsigned long long, unsigned long long int, uint64, uint64_t",
    "f4": "float",
    "f8": "double",
}
TYPES = {name: code for code, names in TYPE_NAMES.items() for name in names.split(", ")}
# ITK names no space in its 4D files, and means LPS.
SIGNS_TO_LPS = {
    **dict.fromkeys(["left-posterior-superior", "lps", "lpst", ""], (1, 1, 1)),
    **dict.fromkeys(["right-anterior-superior", "ras", "rast"], (-1, -1, 1)),
    **dict.fromkeys(["left-anterior-superior", "las", "last"], (1, -1, 1)),
}
SERIES_KINDS = {"list", "time", "domain", "none", "???"}
VECTOR_KINDS = {"vector", "3-vector", "covariant-vector"}
UNITS_MM = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0}
UNITS_S = {"": 1.0, "s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3}


def read_header(path: Path) -> StoredImage:
    fields, end = _fields(path)
    size = [int(word) for word in fields["sizes"].split()]
    signs = SIGNS_TO_LPS.get(fields.get("space", "").lower().removesuffix("-time"))
    if signs is None or "spacedirections" not in fields or "spaceorigin" not in fields:
        raise InputError(
            "The header does not place it in the patient. "
            "Export it with space directions and a space origin, in LPS or RAS."
        )
    directions = re.findall(r"none|\([^)]*\)", fields["spacedirections"])
    if len(directions) != len(size):
        raise InputError("The header's sizes and space directions disagree. Export it again.")
    # An axis with no direction counts volumes or the components of a vector.
    extra = [axis for axis, text in enumerate(directions) if text == "none"]
    if extra not in ([], [0], [3]) or (extra and len(size) != 4):
        raise InputError("It needs three axes in space, and at most one more, first or last. Export it so.")
    spatial = [axis for axis in range(len(size)) if axis not in extra]
    steps = np.array([_vector(directions[axis]) for axis in spatial])
    origin = _vector(fields["spaceorigin"])
    units = [*_quoted(fields.get("spaceunits", "")), *[""] * 4]
    scale = np.array([*np.multiply(signs, [UNITS_MM[unit] for unit in units[:3]]), 1.0])[: len(origin)]
    grid = spatial_grid([size[axis] for axis in spatial], steps * scale, origin * scale)

    kind = fields["kinds"].lower().split()[extra[0]] if extra and "kinds" in fields else "list"
    timing = None
    if len(spatial) == 4:
        timing = _timing(origin[3], steps[3, 3], units[3])
    elif extra and "spacings" in fields:
        start = float(fields.get("axismins", "0 0 0 0").split()[extra[0]])
        unit = [*_quoted(fields.get("units", "")), *[""] * 4][extra[0]]
        timing = _timing(0.0 if np.isnan(start) else start, float(fields["spacings"].split()[extra[0]]), unit)
    # Programs differ on whether components follow the space or the measurement frame, unless both are LPS.
    frame = _vector(re.sub(r"\)\s*\(", ",", fields.get("measurementframe", "(1,0,0) (0,1,0) (0,0,1)")))
    plain = kind in VECTOR_KINDS and (scale == 1).all() and np.array_equal(frame, np.eye(3).ravel())
    return StoredImage(
        path,
        grid,
        _payload(path, fields, end, n_values=prod(size)),
        n_volumes=prod(size) // grid.n_voxels,
        interleaved=extra == [0],
        is_vector=kind not in SERIES_KINDS,
        vector_signs=(1, 1, 1) if plain else None,
        timing=timing,
        segments=_segments(fields),
    )


def _segments(fields: dict[str, str]) -> tuple[tuple[str, int, int], ...]:
    """Before Slicer 4.11, each segment had a layer of its own and the value 1."""
    found: list[tuple[str, int, int]] = []
    while f"segment{(n := len(found))}_id:=" in fields:
        name = fields.get(f"segment{n}_name:=") or fields[f"segment{n}_id:="]
        layer, value = fields.get(f"segment{n}_layer:=", n), fields.get(f"segment{n}_labelvalue:=", 1)
        found.append((name.encode(errors="surrogateescape").decode(errors="replace"), int(layer), int(value)))
    return tuple(found)


def _fields(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields, named without spaces, and the byte at which it ends."""
    fields = {}
    with path.open("rb") as file:
        lines = header_lines(file)
        if not next(lines, "").startswith("NRRD000"):
            raise InputError("It does not start with a NRRD header. Check its suffix, or export it again.")
        for line in lines:
            if not line:
                break
            key, _, value = line.partition(":")
            # A program's own "key:=value" pairs must not pass for the format's fields.
            mark = ":=" * value.startswith("=")
            fields[key.lower().replace(" ", "") + mark] = value.removeprefix("=").strip()
        return fields, file.tell()


def _vector(text: str) -> np.ndarray:
    return np.array(text.strip("()").split(","), dtype=np.float64)


def _quoted(text: str) -> list[str]:
    return re.findall(r'"([^"]*)"', text)


def _timing(start: float, interval: float, unit: str) -> Timing | None:
    if unit not in UNITS_S:
        return None
    return Timing(float(start) * UNITS_S[unit], float(interval) * UNITS_S[unit], unit_stated=unit != "")


def _payload(path: Path, fields: dict[str, str], end: int, *, n_values: int) -> Payload:
    encoding = fields["encoding"].lower()
    if encoding not in ("raw", "gzip", "gz") or int(fields.get("lineskip", 0)):
        raise InputError(f"Its encoding is {encoding!r} or it skips lines. Save it as plain raw or gzip.")
    dtype = np.dtype(TYPES[fields["type"].lower()])
    if dtype.itemsize > 1:
        dtype = dtype.newbyteorder(">" if {"little": False, "big": True}[fields["endian"].lower()] else "<")
    if "datafile" in fields:
        path, end = data_file(path, fields["datafile"]), 0
    skip = int(fields.get("byteskip", 0))
    if skip == -1 and encoding == "raw":
        end, skip = start_from_end(path, n_values * dtype.itemsize), 0
    return Payload(path, dtype, end, skip, compressed=encoding != "raw")
