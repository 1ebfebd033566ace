"""Cines in DICOM, where each frame has its own plane and time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from pydicom.valuerep import DT

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid
from volmotion.io.dicom.catalogue import Catalogue, Series, listing
from volmotion.io.dicom.slices import Slice
from volmotion.io.dicom.stacks import orientations, positions, read_volume, refuse_mosaic, sort_stack
from volmotion.io.planes import MAX_INTERVAL_S, Plane, Shot, planes_of

# From this many parallel positions on, all imaged equally often, a series is of fast volumes.
FEWEST_VOLUME_SLICES = 5
# Times closer than this in one plane are those of storing the images, not of taking them.
LEAST_INTERVAL_S = 0.01
DAY_S = 86_400
NO_TIMES = "Its frames have no usable times. Give the frames per second, of all planes together, with --rate."


@dataclass(frozen=True, eq=False)
class _Image:
    grid: Grid
    slices: Sequence[Slice]


def is_cine(series: Series) -> bool:
    """Whether it shows a few planes again and again."""
    tables = [positions(group) for group in orientations(series.slices)]
    return len(series.slices) > sum(map(len, tables)) and not _holds_volumes(series)


def dicom_planes(
    catalogue: Catalogue, path: Path, labels: Sequence[str], rate_hz: float | None
) -> list[Plane]:
    """Time counts from the first frame, so that no date reaches a run."""
    with blame(path):
        images = []
        for series in _chosen(catalogue, labels):
            with blame(series):
                images += _images(series)
        times_s = _counted_times(images, rate_hz) if rate_hz else _stated_times(images)
    return planes_of(
        Shot(image.slices[0].path, image.grid, time_s, partial(read_volume, [image.slices], 0))
        for image, time_s in zip(images, (times_s - times_s.min()).tolist(), strict=True)
    )


def _chosen(catalogue: Catalogue, labels: Sequence[str]) -> list[Series]:
    catalogue.require_images()
    if labels:
        return catalogue.named(labels)
    # Converters may put each frame in a series of its own.
    single = [series for series in catalogue.series if len(orientations(series.slices)) == len(series.slices)]
    found = list(filter(is_cine, catalogue.series)) or list(filter(_holds_volumes, catalogue.series))
    if not found and len(single) == len(catalogue.series):
        return single
    if not found:
        raise InputError(f"No series shows a plane more than once: {listing(catalogue.series)}. Give a cine.")
    if len(found) > 1 and not are_simultaneous(found):
        raise InputError(
            f"It holds {len(found)} cines: {listing(found)}. Choose one, or its planes, with --series NUMBER."
        )
    return found


def are_simultaneous(found: list[Series]) -> bool:
    if len({(series.kind, series.text("FrameOfReferenceUID")) for series in found}) > 1:
        return False
    spans = [[_acquired_s(part) for part in series.slices] for series in found]
    return bool(np.max([np.min(span) for span in spans]) < np.min([np.max(span) for span in spans]))


def _holds_volumes(series: Series) -> bool:
    groups = orientations(series.slices)
    counts = [len(row) for row in positions(groups[0])]
    return len(groups) == 1 and len(counts) >= FEWEST_VOLUME_SLICES and max(counts) - 1 <= min(counts) > 1


def _images(series: Series) -> list[_Image]:
    refuse_mosaic(series.slices)
    if _holds_volumes(series):
        stack = sort_stack(series.slices)
        return [_Image(stack.grid, volume) for volume in stack.volumes]
    grids: dict[object, Grid] = {}
    images = []
    for part in series.slices:
        if not (thickness_mm := part.number("SliceThickness")) > 0:
            raise InputError(f"{part.path.name} has no SliceThickness, which a frame needs. Export it again.")
        key = (part.shape, *map(part.tags.get, ("ImagePositionPatient", "ImageOrientationPatient")))
        key += (part.tags["PixelSpacing"], thickness_mm)
        if key not in grids:
            grids[key] = part.grid(1, thickness_mm * part.normal)
        images.append(_Image(grids[key], [part]))
    return images


def _by_plane(images: Sequence[_Image]) -> list[list[int]]:
    planes = defaultdict(list)
    for n, image in enumerate(images):
        planes[image.grid.affine.tobytes()].append(n)
    return list(planes.values())


def _stated_times(images: Sequence[_Image]) -> np.ndarray:
    # A trigger time runs from the start of its own series.
    clocks: list[Callable[[Slice], float]] = [_acquired_s]
    if len({image.slices[0].tags.get("SeriesInstanceUID") for image in images}) == 1:
        clocks.append(lambda part: part.number("TriggerTime", np.nan) / 1000)
    for clock in clocks:
        times_s = np.array([np.mean([clock(part) for part in image.slices]) for image in images])
        if DAY_S / 2 < np.ptp(times_s) < DAY_S:
            # Midnight passed, and the date is missing or is that of the series.
            times_s[times_s < times_s.min() + DAY_S / 2] += DAY_S
        steps_s = np.concatenate([np.diff(np.sort(times_s[plane])) for plane in _by_plane(images)])
        usual_s = np.median(steps_s) if len(steps_s) else LEAST_INTERVAL_S
        if np.isfinite(times_s).all() and steps_s.all() and LEAST_INTERVAL_S <= usual_s <= MAX_INTERVAL_S:
            return times_s
    raise InputError(NO_TIMES)


def _acquired_s(part: Slice) -> float:
    tags = part.tags
    text = tags.get("FrameAcquisitionDateTime") or tags.get("AcquisitionDateTime")
    if not text and "AcquisitionTime" in tags:
        text = tags.get("AcquisitionDate", "20000101").replace(".", "") + tags["AcquisitionTime"].replace(
            ":", ""
        )
    try:
        return (DT(text).replace(tzinfo=None) - DT("20000101")).total_seconds() if text else np.nan
    except ValueError:
        return np.nan


def _counted_times(images: Sequence[_Image], rate_hz: float) -> np.ndarray:
    """A number that is skipped is a frame that was lost, if the numbers run through all planes."""
    keys = [(image.slices[0].number("InstanceNumber"), image.slices[0].frame) for image in images]
    for plane in _by_plane(images):
        if len({keys[n] for n in plane}) < len(plane):
            raise InputError("Frames of one plane share an InstanceNumber, so their order is unknown.")
    numbers = np.array([number for number, _ in keys])
    if len(images) > 1 and len(set(numbers)) == len(images) and np.median(np.diff(np.sort(numbers))) == 1:
        return numbers / rate_hz
    return np.argsort(sorted(range(len(images)), key=keys.__getitem__)) / rate_hz
