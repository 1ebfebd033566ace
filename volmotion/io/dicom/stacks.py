"""Sorting one series into a complete table of slice positions by phases."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.io.dicom.slices import Slice

# Each of these names a phase, so if one varies, it must give every phase every position.
PHASE_KEYS = (
    "NominalPercentageOfRespiratoryPhase",
    "TemporalPositionIndex",
    "TemporalPositionIdentifier",
    "PhilipsPhaseNumber",
    "DimensionIndexValues",
)
# These serve if every position has the same values.
LABEL_KEYS = ("NominalRespiratoryTriggerDelayTime", "TriggerTime", "AcquisitionNumber")
# These only order the images at each position.
ORDER_KEYS = ("InstanceNumber", "AcquisitionTime")
KEYS = (*PHASE_KEYS, *LABEL_KEYS, *ORDER_KEYS)
SAME_POSITION_MM, SAME_COSINE = 0.05, 1e-3
# Headers round positions, but a slice this far off its place, as a share of the spacing, is misplaced.
EVEN_SHARE = 0.06


@dataclass(frozen=True, eq=False)
class Stack:
    """The slices of each volume, in the order of the grid, and the key that parted the volumes."""

    grid: Grid
    volumes: list[list[Slice]]
    key: str


def read_volume(volumes: Sequence[Sequence[Slice]], index: int) -> np.ndarray:
    array = np.empty((len(volumes[index]), *volumes[index][0].shape), np.float32)
    for part, out in zip(volumes[index], array, strict=True):
        part.read(out)
    return array


def refuse_mosaic(slices: Sequence[Slice]) -> None:
    if "MOSAIC" in slices[0].tags.get("ImageType", ""):
        raise InputError("It is a Siemens mosaic. Export single slices, or convert it with dcm2niix.")


def orientations(slices: Sequence[Slice]) -> list[list[Slice]]:
    """The slices that share their axes, size and pixel spacing, most numerous first."""
    groups: list[tuple[np.ndarray, list[Slice]]] = []
    known: dict[tuple[float, ...], list[Slice]] = {}
    for part in slices:
        layout = (*part.tags["ImageOrientationPatient"], *part.tags["PixelSpacing"], *part.shape)
        if layout not in known:
            near = [group for other, group in groups if np.abs(other - layout).max() < SAME_COSINE]
            if not near:
                groups.append((np.array(layout), []))
            known[layout] = near[0] if near else groups[-1][1]
        known[layout].append(part)
    return sorted((group for _, group in groups), key=len, reverse=True)


def positions(slices: Sequence[Slice]) -> list[list[Slice]]:
    """Parallel slices by their place along the normal."""
    heights = np.array([part.tags["ImagePositionPatient"] for part in slices]) @ slices[0].normal
    order = np.argsort(heights, kind="stable")
    breaks = np.flatnonzero(np.diff(heights[order]) > SAME_POSITION_MM) + 1
    return [[slices[n] for n in run] for run in np.split(order, breaks)]


def sort_stack(slices: Sequence[Slice], phase_key: str | None = None) -> Stack:
    """Takes parallel slices at two positions or more."""
    refuse_mosaic(slices)
    table = positions(slices)
    _require_equal_counts(table)
    key = ""
    if len(table[0]) > 1:
        key = _chosen_key(table, phase_key)
        table = [sorted(row, key=lambda part: _value(part, key)) for row in table]
    places = np.array([[part.tags["ImagePositionPatient"] for part in row] for row in table])
    step_mm = (places[-1, 0] - places[0, 0]) / (len(table) - 1)
    even = places[0, 0] + np.arange(len(table))[:, None, None] * step_mm
    if np.linalg.norm(places - even, axis=-1).max() > EVEN_SHARE * np.linalg.norm(step_mm):
        gaps = np.linalg.norm(np.diff(places[:, 0], axis=0), axis=1)
        odd = int(np.abs(gaps - np.median(gaps)).argmax())
        raise InputError(
            f"Its slices have a gap or do not line up: {table[odd][0].path.name} and "
            f"{table[odd + 1][0].path.name} are {gaps[odd]:.4g} mm apart, and most are "
            f"{np.median(gaps):.4g} mm. Check for missing files."
        )
    return Stack(table[0][0].grid(len(table), step_mm), list(map(list, zip(*table, strict=True))), key)


def _require_equal_counts(table: list[list[Slice]]) -> None:
    for row in table:
        names = Counter((p.tags.get("SOPInstanceUID"), p.frame, p.tags.get("InstanceNumber")) for p in row)
        if len(names) < len(row):
            raise InputError(f"It has a duplicate of a slice, at {row[0].path.name}. Delete the copies.")
    usual = Counter(map(len, table)).most_common(1)[0][0]
    for row in table:
        if len(row) != usual:
            raise InputError(
                f"It has {len(row)} image(s) at the position of {row[0].path.name} but {usual} at most "
                "others, so a volume is partial or a slice is a duplicate. Export it again, whole."
            )


def _value(part: Slice, key: str) -> Any:
    value = part.tags.get(key)
    return value and ((value, part.frame) if key == "InstanceNumber" else value)


def _chosen_key(table: list[list[Slice]], given: str | None) -> str:
    rows = {key: [{_value(part, key) for part in row} for row in table] for key in KEYS}
    ordering = [key for key in KEYS if all(len(row - {None}) == len(table[0]) for row in rows[key])]
    if given is not None:
        for key in ordering:
            if key.casefold() == given.casefold():
                return key
        raise InputError(f"{given} does not part its phases. These do: {', '.join(ordering) or 'none'}.")
    for key in ordering:
        if key not in ORDER_KEYS and all(row == rows[key][0] for row in rows[key]):
            return key
    # Where a phase is named but does not fill the table, order alone could mix phases unnoticed.
    varying = [key for key in PHASE_KEYS[:-1] if len(set().union(*rows[key])) > 1]
    for key in ordering:
        if key in ORDER_KEYS and not varying:
            return key
    hint = f"Choose one of {', '.join(ordering)} with --phase-key." if ordering else "Check for duplicates."
    raise InputError(
        f"Its positions repeat, but {varying[0] if varying else 'its header'} does not give a complete "
        f"table of positions by phases. {hint}"
    )
