"""Shapes as approximate signed distances in mm, negative inside, at coordinates that broadcast."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

Field = np.ndarray
"""Values at points. Its precision follows theirs: float32 for images, float64 for landmarks."""
Coordinates = tuple[Field, Field, Field]


def ramp(value: Field, zero_at: float, one_at: float) -> Field:
    """A step from 0 to 1 with a continuous slope."""
    t = np.clip((value - zero_at) * (1 / (one_at - zero_at)), 0, 1)
    return t * t * (3 - 2 * t)


def length(*components: Field) -> Field:
    return np.sqrt(reduce(np.add, (component * component for component in components)))


def ellipsoid(at: Sequence[Field], centre_mm: Sequence[float], radii_mm: Sequence[float]) -> Field:
    """An ellipsoid, or with two coordinates an elliptic cylinder."""
    scaled = ((x - centre) / radius for x, centre, radius in zip(at, centre_mm, radii_mm, strict=True))
    return (length(*scaled) - 1) * min(radii_mm)


def intersect(first: Field, second: Field, rounding_mm: float) -> Field:
    """What lies inside both shapes, with the edge where they meet rounded off."""
    overlap = np.maximum(rounding_mm - np.abs(first - second), 0)
    return np.maximum(first, second) + overlap * overlap * (0.25 / rounding_mm)


def repeat(value: Field, period: float) -> Field:
    """The distance to the nearest multiple of a period."""
    return np.abs(value - period * np.rint(value / period))
