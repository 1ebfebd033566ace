"""Opening DICOM files, and taking plain values from them."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from volmotion.errors import InputError
from volmotion.io.stored import CUT_SHORT, reading

# Longer values, such as the pixels, stay on disk until they are asked for.
DEFER_BYTES = 4096
UNDEFINED_LENGTH = 0xFFFFFFFF
PRIVATE = {"PhilipsPhaseNumber": (0x20011008, "IS")}
BINARY = {"US": "u2", "UL": "u4", "FD": "f8", "FL": "f4"}


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    """pydicom parses lazily, warns of what vendors commonly do, and raises errors of many kinds."""
    with reading(path), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            yield
        except (InputError, PermissionError, FileNotFoundError):
            raise
        except Exception as error:
            # The error's own text may quote the header, and so the patient.
            raise InputError(
                f"This DICOM file is damaged or incomplete ({type(error).__name__}). Export it again."
            ) from None


def open_dataset(path: Path, tags: Sequence[Any] | None = None) -> Dataset:
    dataset = pydicom.dcmread(path, defer_size=DEFER_BYTES, force=True, specific_tags=tags)  # type: ignore[arg-type]
    if "TransferSyntaxUID" not in dataset.file_meta:
        dataset.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    # pydicom takes what there is of the last value, which would lose contours unnoticed.
    if tags is None and dataset.file_meta.TransferSyntaxUID != pydicom.uid.DeflatedExplicitVRLittleEndian:
        raws = (e for e in dataset.values() if isinstance(e, RawDataElement) and e.length != UNDEFINED_LENGTH)
        if max((raw.value_tell + raw.length for raw in raws), default=0) > path.stat().st_size:
            raise InputError(CUT_SHORT)
    return dataset


class Attributes:
    """Takes some attributes from datasets, several times faster than pydicom's own conversion.

    A value is a string or a tuple of numbers. Empty and malformed ones are left out.
    """

    def __init__(self, keywords: str) -> None:
        self._known = {}
        for keyword in keywords.split():
            tag, vr = PRIVATE.get(keyword) or (int(Tag(keyword)), dictionary_VR(keyword))
            self._known[tag] = keyword, vr
        self.tags = [Tag(tag) for tag in self._known]

    def of(self, dataset: Dataset) -> dict[str, Any]:
        found = {}
        for element in dataset.values():
            if (known := self._known.get(int(element.tag))) and element.value is not None:
                if element.is_raw:
                    value = _decoded(element.value, known[1], element.is_little_endian)  # type: ignore[union-attr]
                else:
                    value = str(element.value)
                if value:
                    found[known[0]] = value
        return found


@lru_cache(4096)
def _decoded(data: bytes, vr: str, little_endian: bool) -> str | tuple[float, ...] | None:
    try:
        if vr in BINARY:
            return tuple(np.frombuffer(data, "><"[little_endian] + BINARY[vr]).tolist())
        text = data.decode(errors="replace").strip("\0 ")
        return numbers(text) if vr in ("DS", "IS") else text
    except ValueError:
        return None


def numbers(text: str) -> tuple[float, ...]:
    values = tuple(map(float, text.split("\\")))
    if not np.isfinite(sum(values)):
        raise ValueError(text)
    return values
