"""NIfTI-1 and NIfTI-2, as one file."""

import zlib
from math import prod
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nibabel
import numpy as np
from nibabel.spatialimages import HeaderDataError

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.geometry.volume import nifti_grid, nifti_image
from volmotion.io.stored import CUT_SHORT, Inflater, Payload, StoredImage, Timing

GZIP_MAGIC = b"\x1f\x8b"
# Higher levels take several times as long and gain a few percent on noisy images.
GZIP_LEVEL, GZIP_WINDOW = 1, zlib.MAX_WBITS | 16
TIME_UNITS_S = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6, "unknown": 1.0}
INTENT_DISPLACEMENT, INTENT_VECTOR = 1006, 1007
# ITK takes displacements (1006) to be RAS, and its own vectors (1007) to be LPS.
VECTOR_SIGNS = {INTENT_DISPLACEMENT: (-1, -1, 1), INTENT_VECTOR: (1, 1, 1)}
# NIfTI-1 stores sizes as int16.
MAX_SIZE = 32767
# The first frame's time is stored as float32. In 1 ms a tumour moves under 0.1 mm.
START_TOLERANCE_S = 1e-3


def read_header(path: Path) -> StoredImage:
    with path.open("rb") as file:
        compressed = file.read(2) == GZIP_MAGIC
    header = _header(path, compressed)
    try:
        with np.errstate(all="ignore"):
            return _interpret(path, header, compressed)
    except HeaderDataError as error:
        raise InputError(f"The NIfTI header is damaged ({error}). Export it again.") from None


def _header(path: Path, compressed: bool) -> Any:
    # nibabel.load would repair a bad header, such as a zero spacing, and only log that it did.
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if compressed:
            block = bytes(Inflater(path, 0).read(kind.sizeof_hdr))
        else:
            with path.open("rb") as file:
                block = file.read(kind.sizeof_hdr)
        if len(block) < kind.sizeof_hdr:
            raise InputError(CUT_SHORT)
        for order in "<>":
            header = kind(block, endianness=order, check=False)
            if header["sizeof_hdr"] == kind.sizeof_hdr and header["magic"] == kind.single_magic:
                return header
    raise InputError("It does not start with a NIfTI header. Check its suffix, or export it again.")


def _interpret(path: Path, header: Any, compressed: bool) -> StoredImage:
    shape = (*map(int, header["dim"][1 : header["dim"][0] + 1]), *[1] * 5)
    if not 2 <= header["dim"][0] <= 7 or min(shape) < 1:
        raise HeaderDataError(f"dim is {header['dim'].tolist()}")
    n_times, n_components = shape[3], prod(shape[4:])
    if n_times > 1 and n_components > 1:
        raise InputError(f"It has {n_components} values per voxel at each time. Export one of them.")
    # The standard reads any qfac that is not negative as 1.
    header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1
    space_unit, time_unit = header.get_xyzt_units()
    timing = None
    if header["dim"][0] >= 4 and time_unit in TIME_UNITS_S:
        # By way of the shortest decimal, so that a float32 0.2 is 0.2 and long cines do not drift.
        start, interval = (float(str(value)) for value in (header["toffset"][()], header["pixdim"][4]))
        unit_s = TIME_UNITS_S[time_unit]
        timing = Timing(start * unit_s, interval * unit_s, unit_stated=time_unit != "unknown")
    slope, intercept = header.get_slope_inter()
    offset = max(int(header["vox_offset"]), header.single_vox_offset)
    return StoredImage(
        path,
        nifti_grid(SimpleNamespace(shape=shape, header=header)),
        Payload(path, header.get_data_dtype(), skip=offset, compressed=compressed),
        n_volumes=n_times * n_components,
        is_vector=n_components > 1,
        vector_signs=VECTOR_SIGNS.get(int(header["intent_code"]))
        if space_unit in ("mm", "unknown")
        else None,
        timing=timing,
        slope=slope or 1.0,
        intercept=intercept or 0.0,
    )


def write(path: Path, array: np.ndarray, grid: Grid, timing: Timing | None) -> None:
    """Write (z, y, x) scalars, (z, y, x, 3) vectors or, with a timing, (t, z, y, x) frames."""
    if max(array.shape) > MAX_SIZE:
        raise InputError(f"NIfTI holds at most {MAX_SIZE} frames or voxels a side. Write a .mha file.")
    if array.ndim == 4 and timing is None:
        image = nifti_image(array.transpose(2, 1, 0, 3)[:, :, :, np.newaxis], grid)
        image.header.set_intent(INTENT_VECTOR)
    else:
        image = nifti_image(array.T, grid)
    if timing is not None:
        if abs(float(np.float32(timing.start_s)) - timing.start_s) > START_TOLERANCE_S:
            raise InputError(
                f"NIfTI cannot hold a start time of {timing.start_s} s precisely. "
                "Count from the start of the recording, or write a .mha file."
            )
        image.header["toffset"], image.header["pixdim"][4] = timing.start_s, timing.interval_s
    with path.open("wb") as file:
        if path.suffix.lower() != ".gz":
            image.to_stream(file)
            return
        # Noisy numbers hold no repeats but runs, so searching for others takes most of the time for nothing.
        packer = zlib.compressobj(GZIP_LEVEL, wbits=GZIP_WINDOW, memLevel=9, strategy=zlib.Z_RLE)
        file.write(packer.compress(image.to_bytes()))
        file.write(packer.flush())
