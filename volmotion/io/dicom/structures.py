"""Structures from RTSTRUCT and SEG objects."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from volmotion.arrays import BoolArray, Points
from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.geometry.contours import fill_contours
from volmotion.geometry.lattice import paste
from volmotion.io.dicom.objects import open_dataset, parsing
from volmotion.io.dicom.slices import ATTRIBUTES, Slice, slices_of
from volmotion.io.stored import Drawing

KINDS = ("RT Structure Set", "Segmentation")
CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
# No patient reaches this far from the origin of a scanner.
MAX_COORDINATE_MM = 1e5
OFF_GRID = "Its frames do not lie on the scan's voxels. Segment the scan itself, or export an RTSTRUCT."


@dataclass(frozen=True, eq=False)
class _Roi:
    name: str
    frame_of_reference: str
    contours: list[Points]
    points: list[Points]
    images: frozenset[str]


def read_drawings(path: Path) -> list[Drawing]:
    with parsing(path):
        dataset = open_dataset(path)
        if "SegmentSequence" in dataset:
            return list(_segments(path, dataset))
        series = frozenset(
            str(item.SeriesInstanceUID)
            for frame in dataset.get("ReferencedFrameOfReferenceSequence", ())
            for study in frame.get("RTReferencedStudySequence", ())
            for item in study.get("RTReferencedSeriesSequence", ())
        )
        return [
            Drawing(
                roi.name, partial(fill_contours, roi.contours), roi.frame_of_reference, roi.images | series
            )
            for roi in _rois(dataset)
        ]


def read_points(path: Path) -> list[tuple[str, Points]]:
    """The ROIs that are one point."""
    with parsing(path):
        return [(roi.name, roi.points[0][0]) for roi in _rois(open_dataset(path)) if len(roi.points) == 1]


def _rois(dataset: Dataset) -> Iterator[_Roi]:
    if "StructureSetROISequence" not in dataset:
        raise InputError("This DICOM file is not a structure set or a segmentation. Give an RTSTRUCT or SEG.")
    drawn: dict[int, list[Dataset]] = defaultdict(list)
    for item in dataset.ROIContourSequence:
        drawn[int(item.ReferencedROINumber)] += item.get("ContourSequence") or []
    for roi in dataset.StructureSetROISequence:
        items = drawn[int(roi.ROINumber)]
        images = (image for item in items for image in item.get("ContourImageSequence", ()))
        yield _Roi(
            name=str(roi.get("ROIName") or f"ROI {roi.ROINumber}").strip(),
            frame_of_reference=str(roi.get("ReferencedFrameOfReferenceUID") or ""),
            contours=[_points(item) for item in items if item.ContourGeometricType in CLOSED],
            points=[_points(item) for item in items if item.ContourGeometricType == "POINT"],
            images=frozenset(str(image.ReferencedSOPInstanceUID) for image in images),
        )


def _points(item: Dataset) -> Points:
    # pydicom would make an object of each of millions of numbers.
    raw: Any = item.get_item("ContourData")
    words = raw.value.strip(b"\0 ").split(b"\\") if raw is not None and raw.value else []
    points = np.array(words, dtype=np.float64).reshape(-1, 3)
    if not (np.abs(points) < MAX_COORDINATE_MM).all() or len(points) < int(item.NumberOfContourPoints):
        raise InputError("A contour is cut short, or lies beyond any patient. Export it again.")
    return points


def _segments(path: Path, dataset: Dataset) -> Iterator[Drawing]:
    slices = list(slices_of(path, dataset, ATTRIBUTES.of(dataset)))
    if len(slices) != int(dataset.get("NumberOfFrames", 1)):
        raise InputError("Some of its frames have no place in the patient. Export it again.")
    pixels = dataset.pixel_array.reshape(len(slices), *slices[0].shape)
    references = frozenset(
        str(uid)
        for series in dataset.get("ReferencedSeriesSequence", ())
        for uid in (
            series.SeriesInstanceUID,
            *(image.ReferencedSOPInstanceUID for image in series.get("ReferencedInstanceSequence", ())),
        )
    )
    for segment in dataset.SegmentSequence:
        number = int(segment.SegmentNumber)
        if dataset.SegmentationType == "LABELMAP":
            own, low, high = (
                slices * (number != dataset.get("PixelPaddingValue", 0)),
                number - 0.5,
                number + 0.5,
            )
        else:
            own = [part for part in slices if part.number("ReferencedSegmentNumber") == number]
            # A fractional segment is taken where it is one half or more.
            low, high = float(dataset.get("MaximumFractionalValue") or 1) / 2, np.inf
        name = str(segment.get("SegmentLabel") or f"Segment {number}").strip()
        draw = partial(_segment_mask, own, pixels, low, high)
        yield Drawing(name, draw, str(dataset.get("FrameOfReferenceUID") or ""), references)


def _segment_mask(slices: list[Slice], pixels: np.ndarray, low: float, high: float, grid: Grid) -> BoolArray:
    mask = np.zeros(grid.shape, bool)
    for part in slices:
        inside = (pixels[part.frame] >= low) & (pixels[part.frame] <= high)
        if inside.any() and not paste(inside[None], part.grid(1, part.normal), mask, grid):
            raise InputError(OFF_GRID)
    return mask
