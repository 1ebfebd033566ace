"""MetaImage: .mha, or a .mhd header beside its data."""

from math import prod
from pathlib import Path

import numpy as np

from volmotion.errors import InputError
from volmotion.io.itk import data_file, header_lines, spatial_grid, start_from_end, write
from volmotion.io.stored import Payload, StoredImage, Timing

__all__ = ["read_header", "write"]

# MET_LONG is four bytes on every system.
TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def read_header(path: Path) -> StoredImage:
    fields, end = _fields(path)
    size = [int(word) for word in fields["DimSize"].split()]
    n_axes, n_channels = int(fields["NDims"]), int(fields.get("ElementNumberOfChannels", 1))
    spacing = fields.get("ElementSpacing") or fields.get("ElementSize")
    if spacing is None:
        raise InputError("The header has no ElementSpacing, so the voxel size is unknown. Add it.")
    if n_axes != len(size):
        raise InputError("The header's NDims and DimSize disagree. Export it again.")
    origin = _numbers(fields.get("Offset", "0 " * n_axes)).reshape(n_axes)
    axes = _numbers(fields["TransformMatrix"]) if "TransformMatrix" in fields else np.eye(n_axes)
    steps = axes.reshape(n_axes, n_axes) * _numbers(spacing).reshape(n_axes, 1)
    grid = spatial_grid(size, steps, origin)
    n_times = prod(size[3:])
    if n_times > 1 and n_channels > 1:
        raise InputError(f"It has {n_channels} values per voxel at each time. Export one of them.")
    return StoredImage(
        path,
        grid,
        _payload(path, fields, end, n_values=prod(size) * n_channels),
        n_volumes=n_times * n_channels,
        interleaved=n_channels > 1,
        is_vector=n_channels > 1,
        vector_signs=(1, 1, 1),
        timing=Timing(float(origin[3]), float(steps[3, 3]), unit_stated=False) if n_axes == 4 else None,
    )


def _fields(path: Path) -> tuple[dict[str, str], int]:
    """The header's fields, and the byte at which it ends."""
    fields = {}
    with path.open("rb") as file:
        for line in header_lines(file):
            key, _, value = (part.strip() for part in line.partition("="))
            fields[SYNONYMS.get(key, key)] = value
            if key == "ElementDataFile":
                return fields, file.tell()
    raise InputError("It has no complete MetaImage header. Check its suffix, or export it again.")


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), dtype=np.float64)


def _is_true(text: str) -> bool:
    return text.startswith(("T", "t", "1"))


def _payload(path: Path, fields: dict[str, str], end: int, *, n_values: int) -> Payload:
    if not _is_true(fields.get("BinaryData", "True")):
        raise InputError("Its voxels are stored as text. Save it as binary.")
    order = ">" if _is_true(fields.get("BinaryDataByteOrderMSB", "False")) else "<"
    dtype = np.dtype(order + TYPES[fields["ElementType"].removesuffix("_ARRAY")])
    if fields["ElementDataFile"].upper() != "LOCAL":
        path, end = data_file(path, fields["ElementDataFile"]), 0
    skip = int(fields.get("HeaderSize", 0))
    start = start_from_end(path, n_values * dtype.itemsize) if skip == -1 else skip or end
    return Payload(path, dtype, start, compressed=_is_true(fields.get("CompressedData", "False")))
