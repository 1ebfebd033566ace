"""Each image of a classic or enhanced file as one slice, whose pixels stay on disk."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import pixel_array
from pydicom.tag import Tag

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.io.dicom.objects import Attributes, open_dataset, parsing
from volmotion.io.stored import CUT_SHORT, MAX_VOLUMES, reading

ATTRIBUTES = Attributes(
    """SOPClassUID SOPInstanceUID SeriesInstanceUID FrameOfReferenceUID SeriesNumber SeriesDescription
    ImageComments Modality ImageType FrameType ComplexImageComponent EchoNumbers EffectiveEchoTime
    DiffusionBValue Rows Columns NumberOfFrames SamplesPerPixel BitsAllocated BitsStored PixelRepresentation
    ImagePositionPatient ImageOrientationPatient PixelSpacing SliceThickness RescaleSlope RescaleIntercept
    InstanceNumber AcquisitionNumber TemporalPositionIdentifier TemporalPositionIndex PhilipsPhaseNumber
    NominalPercentageOfRespiratoryPhase NominalRespiratoryTriggerDelayTime DimensionIndexValues TriggerTime
    AcquisitionDate AcquisitionTime AcquisitionDateTime FrameAcquisitionDateTime ReferencedSegmentNumber"""
)
PIXELS, SHARED, PER_FRAME = map(
    Tag, ("PixelData", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
)
DIMENSIONS = Tag("DimensionIndexSequence")
GROUPS = [
    Tag(f"{name}Sequence")
    for name in (
        *("PixelMeasures", "PlanePosition", "PlaneOrientation", "PixelValueTransformation", "FrameContent"),
        *("MRImageFrameType", "CTImageFrameType", "MREcho", "MRDiffusion", "RespiratorySynchronization"),
        "SegmentIdentification",
    )
]
HEADER_TAGS = [*ATTRIBUTES.tags, PIXELS, SHARED, PER_FRAME, DIMENSIONS]
PLACE_DIMENSIONS = {Tag("InStackPositionNumber"), Tag("ImagePositionPatient")}
GEOMETRY = {"ImagePositionPatient": 3, "ImageOrientationPatient": 6, "PixelSpacing": 2}
SCANS = {uid.CTImageStorage, uid.MRImageStorage, uid.EnhancedCTImageStorage, uid.EnhancedMRImageStorage}
PLAIN_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
MAX_SIDE = 8192
# The start of a grey frame in JPEG-LS (ITU-T T.87, C.2.2), with its rows and columns.
JPEG_LS_SIZE = re.compile(rb"\xff\xf7\x00\x0b.(....)\x01", re.S)
# A blank slice packs into almost nothing, so only what goes beyond one large slice must keep to the ratio.
FREE_BYTES, MAX_PACKING = 2**23, 2000


@dataclass(frozen=True, eq=False, slots=True)
class Slice:
    """`offset` is where its pixels start in the file, or None if a codec must unpack them."""

    path: Path
    frame: int
    offset: int | None
    tags: dict[str, Any]

    def number(self, keyword: str, default: float = 0.0) -> float:
        return float(self.tags.get(keyword, (default,))[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.tags["Rows"][0], self.tags["Columns"][0]

    @property
    def normal(self) -> np.ndarray:
        return np.cross(*np.reshape(self.tags["ImageOrientationPatient"], (2, 3)))

    def grid(self, n_slices: int, step_mm: np.ndarray) -> Grid:
        """The grid that starts with this slice."""
        affine = np.eye(4)
        # PixelSpacing is between rows and then between columns.
        affine[:3, :2] = np.reshape(self.tags["ImageOrientationPatient"], (2, 3)).T
        affine[:3, :2] *= self.tags["PixelSpacing"][::-1]
        affine[:3, 2], affine[:3, 3] = step_mm, self.tags["ImagePositionPatient"]
        with reading(self.path):
            return Grid((n_slices, *self.shape), affine)

    def read(self, out: np.ndarray) -> None:
        """Put the pixels, rescaled, into a float32 array."""
        if self.offset is None:
            with parsing(self.path):
                out[:] = _unpacked(self.path, self.frame)
        else:
            out[:] = self._plain_pixels(self.offset)
        with np.errstate(all="ignore"):
            if (slope := self.number("RescaleSlope", 1)) != 1:
                out *= slope
            if intercept := self.number("RescaleIntercept"):
                out += intercept

    def _plain_pixels(self, offset: int) -> np.ndarray:
        n_bits = self.tags["BitsAllocated"][0]
        pixels = np.empty(self.shape, f"<{'i' if self.number('PixelRepresentation') else 'u'}{n_bits // 8}")
        with reading(self.path), self.path.open("rb", buffering=0) as file:
            file.seek(offset)
            if file.readinto(pixels.data) < pixels.nbytes:
                raise InputError(CUT_SHORT)
        # The bits that are not stored may hold anything.
        if 0 < (spare := n_bits - int(self.number("BitsStored", n_bits))) < n_bits:
            pixels <<= spare
            pixels >>= spare
        return pixels


@dataclass(frozen=True)
class Contents:
    """`kind` names an object that holds no slices of a scan."""

    slices: list[Slice]
    kind: str = ""


def read_header(path: Path) -> Contents:
    with parsing(path):
        dataset = open_dataset(path, HEADER_TAGS)
        tags = ATTRIBUTES.of(dataset)
        sop_class = tags.get("SOPClassUID") or dataset.file_meta.MediaStorageSOPClassUID
        if PIXELS not in dataset and sop_class in SCANS:
            raise InputError(f"This DICOM image has no pixels. {CUT_SHORT}")
        if PIXELS not in dataset or tags.get("Modality") in ("SEG", "RTDOSE", "RTIMAGE"):
            name = uid.UID(sop_class).name.removesuffix(" Storage")
            return Contents([], "Segmentation" if tags.get("Modality") == "SEG" else name)
        if tags.get("SamplesPerPixel", (1,)) != (1,) or "LOCALIZER" in tags.get("ImageType", ""):
            return Contents([], "colour image or localizer")
        slices = list(slices_of(path, dataset, tags))
        return Contents(slices, "" if slices else "image with no place in the patient")


def slices_of(path: Path, dataset: Dataset, tags: dict[str, Any]) -> Iterator[Slice]:
    (n_rows,), (n_columns,), (n_bits,) = tags["Rows"], tags["Columns"], tags["BitsAllocated"]
    n_frames = int(tags.get("NumberOfFrames", (1,))[0])
    if not (0 < n_rows <= MAX_SIDE and 0 < n_columns <= MAX_SIDE and 0 < n_frames <= MAX_VOLUMES):
        raise InputError(f"The header claims {n_frames} frames of {n_columns} x {n_rows}. Export it again.")
    start, frame_bytes = None, n_rows * n_columns * n_bits // 8
    if dataset.file_meta.TransferSyntaxUID in PLAIN_SYNTAXES:
        raw: Any = dataset.get_item(PIXELS, keep_deferred=True)
        if n_frames * frame_bytes > min(raw.length, path.stat().st_size - raw.value_tell):
            raise InputError(CUT_SHORT)
        start = raw.value_tell if n_bits in (8, 16, 32) else None
    elif n_frames * frame_bytes > FREE_BYTES + MAX_PACKING * path.stat().st_size:
        raise InputError("The header claims more pixels than the file can hold. Export it again.")
    for n, frame in enumerate(_frame_tags(dataset, tags, n_frames)):
        if all(len(frame.get(keyword, ())) == count for keyword, count in GEOMETRY.items()):
            yield Slice(path, n, None if start is None else start + n * frame_bytes, frame)


def _frame_tags(dataset: Dataset, tags: dict[str, Any], n_frames: int) -> Iterator[dict[str, Any]]:
    if PER_FRAME not in dataset:
        yield from [tags] * (n_frames == 1)
        return
    if len(dataset[PER_FRAME].value) != n_frames:
        raise InputError(f"It has {n_frames} frames, but describes another number. Export it again.")
    for shared in dataset.get("SharedFunctionalGroupsSequence") or ():
        tags = tags | _group_tags(shared)
    pointers = [item.DimensionIndexPointer for item in dataset.get("DimensionIndexSequence") or ()]
    for item in dataset[PER_FRAME].value:
        frame = tags | _group_tags(item)
        indices = zip(pointers, frame.pop("DimensionIndexValues", ()), strict=False)
        if others := tuple(index for pointer, index in indices if pointer not in PLACE_DIMENSIONS):
            frame["DimensionIndexValues"] = others
        yield frame


def _group_tags(item: Dataset) -> dict[str, Any]:
    groups = (group for tag in GROUPS if tag in item for group in item[tag].value[:1])
    return {keyword: value for group in groups for keyword, value in ATTRIBUTES.of(group).items()}


def _unpacked(path: Path, frame: int) -> np.ndarray:
    dataset = _whole_file(path, path.stat().st_mtime_ns)
    try:
        return pixel_array(dataset, index=frame)
    except (RuntimeError, NotImplementedError):
        name = dataset.file_meta.TransferSyntaxUID.name
        raise InputError(f"Its pixels ({name}) cannot be unpacked. Export it uncompressed.") from None


@lru_cache(3)
def _whole_file(path: Path, changed_ns: int) -> Dataset:
    """Kept, as the frames of a file, or of a file for each plane, are read one after another."""
    dataset = open_dataset(path)
    # GDCM ends the whole process if these differ.
    if dataset.file_meta.TransferSyntaxUID in uid.JPEGLSTransferSyntaxes:
        sizes = {struct.unpack(">HH", size) for size in JPEG_LS_SIZE.findall(dataset.PixelData)}
        if sizes != {(dataset.Rows, dataset.Columns)}:
            raise InputError("Its pixels have another size than its header says. Export it again.")
    return dataset
