"""Scalar shapes that let a model follow a patient who lies or breathes otherwise than in the scan.

Each shape may be given any 3D vector. The first four are the set-up, a constant and three ramps, and move the
whole body. The rest are corrections, which act only on tissue that breathes and so keep its sliding surfaces.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Grid, Volume
from volmotion.geometry.masks import is_target

N_SETUP_SHAPES = 4
RAMP_MM = 100.0
"""The set-up ramps rise by 1 over this distance."""
# Tissue that moves this share as far as the organs do is corrected in full.
FULLY_MOBILE = 0.6
# Polynomials level off this many standard deviations from the middle of the mobile tissue.
POLYNOMIAL_REACH = 2.5
BUMP_SIGMA_MM = 22.0
# How large a correction of each kind is expected to be, beside a uniform one.
RAMP_SIZE, BEND_SIZE, BUMP_SIZE = 0.5, 0.3, 0.8
# How much one patient's breath differs from day to day.
GAIN_SHARE = 0.1
# Local refinement is for targets and small organs; each structure adds to the cost of a step.
MAX_FOCUS_STRUCTURES = 3
MAX_FOCUS_ML = 500.0


@dataclass(frozen=True, eq=False)
class Shapes:
    """`values` is (n, z, y, x) on the model's nodes.

    `sizes` holds the expected size of each correction, and `gains` how far it may grow with the depth of the
    breath, as a share of the organs' motion.
    """

    values: FloatArray
    sizes: FloatArray
    gains: FloatArray


def organ_reach_mm(field_mm: FloatArray, body: BoolArray, *, percentile: float = 90) -> float:
    """How far a field moves the organs, as a percentile over the body."""
    return float(np.percentile(np.linalg.norm(field_mm[body], axis=-1), percentile))


def focus_points(structures: Mapping[str, Volume]) -> list[FloatArray]:
    """The centres of the targets, and then of the smallest other structures."""
    ranked = sorted((not is_target(name), mask.volume_ml, name) for name, mask in structures.items())
    small = [name for _, volume_ml, name in ranked if volume_ml <= MAX_FOCUS_ML]
    return [structures[name].centroid_mm for name in small[:MAX_FOCUS_STRUCTURES]]


def make_shapes(mode_mm: FloatArray, nodes: Grid, body: BoolArray, focus_mm: Sequence[FloatArray]) -> Shapes:
    """The shapes for a first mode, with a local bump at each point of focus."""
    points = nodes.points()
    reach = np.linalg.norm(mode_mm, axis=-1).ravel()
    mobile = np.minimum(reach / (FULLY_MOBILE * organ_reach_mm(mode_mm, body) + 1e-9), 1)
    weights = mobile * body.ravel() + 1e-9
    offsets = points - np.average(points, axis=0, weights=weights)
    spread = np.sqrt(np.average(offsets**2, axis=0, weights=weights)) + nodes.spacing_mm.max()
    x, y, z = POLYNOMIAL_REACH * np.tanh(offsets / (POLYNOMIAL_REACH * spread)).T
    bends = [x * y, x * z, y * z, *((axis**2 - 1) / np.sqrt(2) for axis in (x, y, z))]
    bumps = [np.exp(-0.5 * ((points - point) ** 2).sum(axis=1) / BUMP_SIGMA_MM**2) for point in focus_mm]
    corrections = [mobile * shape for shape in (1, x, y, z, *bends, *bumps)]
    values = np.array([np.ones(len(points)), *offsets.T / RAMP_MM, *corrections], np.float32)
    sizes = [1.0] + [RAMP_SIZE] * 3 + [BEND_SIZE] * len(bends) + [BUMP_SIZE] * len(bumps)
    return Shapes(values.reshape(-1, *nodes.shape), np.array(sizes), GAIN_SHARE * np.array(sizes))
