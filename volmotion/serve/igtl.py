"""OpenIGTLink messages, with headers of version 1 and 2."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Frame, Grid
from volmotion.geometry.volume import RAS_TO_LPS
from volmotion.kernels.crc import crc64

HEADER = struct.Struct(">H12s20sIIQQ")
EXTENDED_HEADER = struct.Struct(">HHII")
IMAGE_HEADER = struct.Struct(">H4B3H12f6H")
NAME_BYTES = 20
# A fast volume of 256 x 256 x 128 in float64.
MAX_BODY_BYTES = 64 * 2**20 + 2**16
SCALARS = {2: "i1", 3: "u1", 4: "i2", 5: "u2", 6: "i4", 7: "u4", 10: "f4", 11: "f8"}
BIG_ENDIAN, LITTLE_ENDIAN, RAS, LPS = 1, 2, 1, 2
ASCII, UTF8 = 3, 106


class LostStream(InputError):
    """Where the next message starts can no longer be known."""


@dataclass(frozen=True)
class Message:
    kind: str
    name: str
    time_s: float
    content: bytes

    def text(self) -> str:
        return self.content[4 : 4 + int.from_bytes(self.content[2:4])].decode(errors="replace").rstrip("\0")

    def frame(self) -> Frame:
        if len(self.content) < IMAGE_HEADER.size:
            raise InputError("An IMAGE is shorter than its own header.")
        _, n_components, scalar, endian, system, *rest = IMAGE_HEADER.unpack_from(self.content)
        size, axes, part = rest[:3], np.reshape(rest[3:15], (4, 3)), rest[15:]
        if scalar not in SCALARS or {endian, system} - {1, 2}:
            raise InputError("An IMAGE has an unknown scalar type, byte order or coordinate system.")
        if n_components != 1 or part != [0, 0, 0, *size]:
            raise InputError("An IMAGE has several components, or is a sub-volume. Send whole grey images.")
        dtype = np.dtype((">" if endian == BIG_ENDIAN else "<") + SCALARS[scalar])
        if len(self.content) != IMAGE_HEADER.size + dtype.itemsize * size[0] * size[1] * size[2]:
            raise InputError("An IMAGE has more or fewer pixels than its header says.")
        axes[:, :2] *= -1 if system == RAS else 1
        pixels = np.frombuffer(self.content, dtype, offset=IMAGE_HEADER.size).reshape(size[::-1])
        return Frame(pixels, Grid.around(axes[3], axes[:3].T, pixels.shape), self.time_s)


def read_message(read: Callable[[int], bytes]) -> Message:
    version, kind, name, seconds, fraction, n_bytes, crc = HEADER.unpack(read(HEADER.size))
    kind = kind.partition(b"\0")[0]
    if version not in (1, 2, 3) or not re.fullmatch(rb"[ -~]+", kind):
        raise LostStream("It sent garbage, which is neither OpenIGTLink nor MRD.")
    if n_bytes > MAX_BODY_BYTES:
        raise LostStream(f"A message is oversized: {n_bytes} bytes, and the limit is {MAX_BODY_BYTES}.")
    body = read(n_bytes)
    if crc64(body) != crc:
        raise InputError(f"A message of type {kind.decode()} has a bad CRC, and is dropped.")
    if version > 1 and body:
        start, *trailing, _ = EXTENDED_HEADER.unpack_from(body.ljust(EXTENDED_HEADER.size))
        if not EXTENDED_HEADER.size <= start <= len(body) - sum(trailing):
            raise InputError(f"A message of type {kind.decode()} has a bad extended header, and is dropped.")
        body = body[start : len(body) - sum(trailing)]
    label = name.partition(b"\0")[0].decode(errors="replace")
    return Message(kind.decode(), label, seconds + fraction / 2**32, body)


def device_name(name: str) -> str:
    return name.encode()[:NAME_BYTES].decode(errors="ignore")


def packed(kind: str, name: str, time_s: float, content: bytes) -> bytes:
    seconds, fraction = divmod(round(time_s * 2**32) % 2**64, 2**32)
    label = device_name(name).encode()
    return HEADER.pack(1, kind.encode(), label, seconds, fraction, len(content), crc64(content)) + content


def string(name: str, time_s: float, text: str) -> bytes:
    data = text.encode()[:0xFFFF]
    return packed(
        "STRING", name, time_s, struct.pack(">HH", ASCII if data.isascii() else UTF8, len(data)) + data
    )


def transform(name: str, time_s: float, point_mm: FloatArray) -> bytes:
    """A translation to an LPS point, in RAS."""
    x, y, z = point_mm.tolist()
    return packed("TRANSFORM", name, time_s, struct.pack(">12f", 1, 0, 0, 0, 1, 0, 0, 0, 1, -x, -y, z))


def image(name: str, time_s: float, array: np.ndarray, grid: Grid) -> bytes:
    """A mask, an image or a field of LPS vectors, in RAS, as Slicer takes no notice of the flag for LPS."""
    if is_field := array.ndim == 4:
        array = array * np.array([-1, -1, 1], np.float32)
    scalar, dtype = (3, "u1") if array.dtype == bool else (10, "<f4")
    axes = np.vstack([grid.affine[:3, :3].T, grid.centre_mm]) @ RAS_TO_LPS[:3, :3]
    kind = (1, 3 if is_field else 1, scalar, LITTLE_ENDIAN, RAS)
    header = IMAGE_HEADER.pack(*kind, *grid.size, *axes.ravel(), 0, 0, 0, *grid.size)
    return packed("IMAGE", name, time_s, header + array.astype(dtype, copy=False).tobytes())
