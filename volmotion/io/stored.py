"""What an image file's header says, in terms common to all formats, and reading the voxels behind it."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

import numpy as np

from volmotion.arrays import BoolArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Grid

# Four times a 512 x 512 x 1024 whole-body CT, and two days of cine at 5 Hz.
MAX_VOXELS = 1024**3
MAX_VOLUMES = 1_000_000
# Deflate cannot pack tighter than this, so a header that promises more is wrong.
MAX_DEFLATE_RATIO = 1032
CHUNK_BYTES = 1 << 16
ZLIB_OR_GZIP = zlib.MAX_WBITS | 32
CUT_SHORT = "The file ends before its data do, so it is truncated or damaged. Copy or export it again."


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any `InputError`, and make one of any refusal by the system."""
    with blame(path):
        try:
            yield
        except FileNotFoundError:
            raise InputError("There is no such file or folder. Check the path.") from None
        except OSError as error:
            raise InputError(f"It cannot be read: {error.strerror}. Check the path and its access.") from None


@dataclass(frozen=True)
class Payload:
    """Where numbers lie: from byte `start` of a file, after `skip` more bytes once decompressed."""

    path: Path
    dtype: np.dtype
    start: int = 0
    skip: int = 0
    compressed: bool = False


@dataclass(frozen=True)
class Timing:
    """The fourth axis in seconds. If the file states no unit, seconds are only a guess."""

    start_s: float
    interval_s: float
    unit_stated: bool


@dataclass(frozen=True)
class Choice:
    """Which scan of a DICOM export is meant, and what parts its phases."""

    series: Sequence[str] = ()
    phase_key: str | None = None
    one_volume: bool = False


@dataclass(frozen=True)
class Provenance:
    """How an export was sorted. `uids` has the series and instances of each volume."""

    sorted_by: str = ""
    skipped: tuple[str, ...] = ()
    frame_of_reference: str = ""
    uids: tuple[frozenset[str], ...] = ()


@dataclass(frozen=True)
class Drawing:
    """A structure that `on(grid)` turns into a mask. `uids` are the series and instances it was drawn on."""

    name: str
    on: Callable[[Grid], BoolArray]
    frame_of_reference: str = ""
    uids: frozenset[str] = frozenset()


@dataclass(frozen=True)
class StoredImage:
    """`n_volumes` arrays on one grid: phases, frames or, if `is_vector`, the components of a vector.

    `payload` says where they lie, or is a function that reads one of them.
    """

    path: Path
    grid: Grid
    payload: Payload | Callable[[int], np.ndarray]
    n_volumes: int = 1
    interleaved: bool = False
    """Whether all the values of one voxel lie together."""
    is_vector: bool = False
    vector_signs: tuple[int, int, int] | None = None
    """What turns the components into LPS mm, if the file tells."""
    timing: Timing | None = None
    slope: float = 1.0
    intercept: float = 0.0
    names: tuple[str, ...] = ()
    """Of the volumes, if they have better ones than the file's."""
    segments: tuple[tuple[str, int, int], ...] = ()
    """The name, volume and value of each structure in a segmentation."""
    provenance: Provenance = Provenance()

    def __post_init__(self) -> None:
        payload = self.payload
        if self.grid.n_voxels > MAX_VOXELS or not 1 <= self.n_volumes <= MAX_VOLUMES:
            raise InputError(
                f"The header claims {self.n_volumes} volume(s) of {self.grid}, which is beyond any scan. "
                "It is probably damaged: export it again."
            )
        if not isinstance(payload, Payload):
            return
        if payload.dtype.kind not in "uif":
            raise InputError("The voxels are complex or colours. Export real numbers, such as the magnitude.")
        room = (payload.path.stat().st_size - payload.start) * (
            MAX_DEFLATE_RATIO if payload.compressed else 1
        )
        if (
            min(payload.start, payload.skip) < 0
            or payload.skip + self.n_values * payload.dtype.itemsize > room
        ):
            raise InputError(CUT_SHORT)

    @property
    def n_values(self) -> int:
        return self.n_volumes * self.grid.n_voxels

    @property
    def contents(self) -> str:
        """What the file holds, for a message."""
        if self.is_vector:
            return f"vectors of {self.n_volumes} components"
        if 1 in self.grid.shape:
            return "one slice" if self.n_volumes == 1 else f"{self.n_volumes} frames of one slice"
        return "one volume" if self.n_volumes == 1 else f"{self.n_volumes} volumes"


class Inflater:
    """Decompresses on from where it stopped, holding no file open in between."""

    def __init__(self, path: Path, start: int) -> None:
        self._path, self._file_position = path, start
        self._stream = zlib.decompressobj(ZLIB_OR_GZIP)
        self.position = 0

    def _pieces(self, n_bytes: int | None) -> Iterator[bytes]:
        """The next bytes, or the rest of the stream."""
        with self._path.open("rb") as file:
            while n_bytes != 0:
                if self._stream.eof:
                    if n_bytes is None:
                        return
                    # A gzip file may be several streams, one after another.
                    self._stream = zlib.decompressobj(ZLIB_OR_GZIP)
                file.seek(self._file_position)
                packed = file.read(CHUNK_BYTES)
                try:
                    piece = self._stream.decompress(packed, min(n_bytes or CHUNK_BYTES, 16 * CHUNK_BYTES))
                except zlib.error:
                    raise InputError("The compressed data are damaged. Copy or export it again.") from None
                if not (packed or piece):
                    raise InputError(CUT_SHORT)
                unread = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
                self._file_position += len(packed) - len(unread)
                self.position += len(piece)
                if n_bytes is not None:
                    n_bytes -= len(piece)
                yield piece

    def read(self, n_bytes: int) -> bytearray:
        # Memory grows with the data that really arrive, not with what a header claims.
        data = bytearray()
        for piece in self._pieces(n_bytes):
            data += piece
        return data

    def skip(self, n_bytes: int | None) -> None:
        """Pass over some bytes or, with None, run to the end, where the checksum is verified."""
        for _ in self._pieces(n_bytes):
            pass


class VoxelReader:
    """Reads one array at a time. Going forwards through a compressed file decompresses it once."""

    def __init__(self, image: StoredImage) -> None:
        self.image = image
        self._inflater: Inflater | None = None
        self._interleaved: np.ndarray | None = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[type, tuple[StoredImage]]:
        # A copy, or another process, starts with its own place in the file.
        return VoxelReader, (self.image,)

    def read(self, index: int) -> np.ndarray:
        """A (z, y, x) array, in the stored type unless the header scales it."""
        image, n_voxels = self.image, self.image.grid.n_voxels
        if not isinstance(payload := image.payload, Payload):
            return payload(index)
        with self._lock, reading(image.path):
            if image.interleaved:
                if self._interleaved is None:
                    self._interleaved = self._values(payload, 0, image.n_values)
                values = self._interleaved[index :: image.n_volumes].copy()
            else:
                values = self._values(payload, index * n_voxels, n_voxels)
        # Values beyond float32 become infinite, which callers refuse by name.
        with np.errstate(over="ignore", invalid="ignore"):
            if (image.slope, image.intercept) != (1, 0):
                values = values * image.slope + image.intercept
            if values.dtype.kind == "f":
                values = values.astype(np.float32, copy=False)
        return values.reshape(image.grid.shape)

    def _values(self, payload: Payload, first: int, count: int) -> np.ndarray:
        offset, n_bytes = payload.skip + first * payload.dtype.itemsize, count * payload.dtype.itemsize
        if not payload.compressed:
            values = np.fromfile(payload.path, payload.dtype, count, offset=payload.start + offset)
            if len(values) < count:
                raise InputError(CUT_SHORT)
            return values
        # Taken while in use, so that a failed read leaves no half-advanced stream behind.
        inflater, self._inflater = self._inflater, None
        if inflater is None or inflater.position > offset:
            inflater = Inflater(payload.path, payload.start)
        inflater.skip(offset - inflater.position)
        data = inflater.read(n_bytes)
        if inflater.position == payload.skip + self.image.n_values * payload.dtype.itemsize:
            inflater.skip(None)
        else:
            self._inflater = inflater
        return np.frombuffer(data, payload.dtype)
