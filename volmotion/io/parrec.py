"""Philips PAR/REC, through nibabel."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from nibabel import parrec

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.geometry.volume import RAS_TO_LPS
from volmotion.io.stored import CUT_SHORT, Provenance, StoredImage, Timing

TIME_LABELS = ("dynamic scan number", "cardiac phase number")
# Begin times have two decimals.
EVEN_S = 0.011


def read_header(path: Path) -> StoredImage:
    records = [other for suffix in (".REC", ".rec") if (other := path.with_suffix(suffix)).is_file()]
    if not records:
        raise InputError("Its REC file is missing. Keep the two files together.")
    with warnings.catch_warnings(action="ignore"), path.open(errors="replace") as file:
        try:
            header: Any = parrec.PARRECHeader.from_fileobj(file, strict_sort=True)
            nx, ny, nz = map(int, header.get_data_shape()[:3])
            grid = Grid((nz, ny, nx), RAS_TO_LPS @ header.get_affine(origin="scanner"))
            order, labels = header.get_sorted_slice_indices().reshape(-1, nz), header.get_volume_labels()
        except (parrec.PARRECError, TypeError, AttributeError, AssertionError):
            raise InputError("The PAR header is truncated or damaged. Export it again.") from None
    dtype, rows = header.get_data_dtype(), header.image_defs
    if records[0].stat().st_size < len(rows) * nx * ny * dtype.itemsize:
        raise InputError(CUT_SHORT)
    # Of several echoes or image types, the first is the anatomy.
    kept = np.ones(len(order), bool)
    for label in labels.keys() - TIME_LABELS:
        kept &= rows[label][order[:, 0]] == rows[label][order[0, 0]]
    order = order[kept]
    provenance = Provenance(
        sorted_by=", ".join(label for label in TIME_LABELS if label in labels),
        skipped=(f"{(~kept).sum()} volumes of another echo or image type",) * (not kept.all()),
    )
    read = partial(_read, records[0], dtype, grid.shape, order, rows)
    timing = _timing(rows["dyn_scan_begin_time"][order[:, 0]])
    return StoredImage(path, grid, read, len(order), timing=timing, provenance=provenance)


def _timing(times_s: np.ndarray) -> Timing | None:
    even_s = np.linspace(times_s[0], times_s[-1], len(times_s))
    if times_s[-1] > times_s[0] and np.abs(times_s - even_s).max() < EVEN_S:
        return Timing(float(even_s[0]), float(even_s[1] - even_s[0]), unit_stated=True)
    return None


def _read(path: Path, dtype: Any, shape: tuple[int, ...], order: np.ndarray, rows: Any, n: int) -> np.ndarray:
    """The values as displayed on the console."""
    stored = np.memmap(path, dtype, "r", shape=(len(rows), *shape[1:]))[order[n]]
    slope, intercept = (rows[f"rescale {name}"][order[n], None, None] for name in ("slope", "intercept"))
    # Callers refuse what is not finite by name.
    with np.errstate(all="ignore"):
        return np.asarray(stored * slope + intercept, np.float32)
