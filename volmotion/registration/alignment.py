"""Correspondence between two people, across contrasts and fields of view."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Grid, Volume
from volmotion.geometry.resample import pull, resample_field
from volmotion.kernels.normal_equations import normal_equations
from volmotion.kernels.stiffness import Tissue
from volmotion.kernels.total_variation import TotalVariationSolver
from volmotion.registration.features import Features, coarse_anatomy, feature_pyramid

ALIGNMENTS = ("native", "ants")
# Each level's voxels, as multiples of the coarse anatomy's, with its stiffness and iterations.
FACTORS, SMOOTHNESS, N_ITERATIONS = (3, 2, 1), (0.03, 0.015, 0.012), (10, 20, 15)
START_SMOOTHNESS, N_START_ITERATIONS = 0.03, 8
# Starts lie this far apart, as far as the two scans' extents leave room for.
START_STEP_MM = 45.0
TISSUE_WEIGHT, BODY_WEIGHT, STRUCTURE_WEIGHT, ORGAN_WEIGHT, LOOKS_WEIGHTS = 1.5, 0.6, 0.4, 1.5, (1.4, 0.1)
# Brightness counts if it correlates this well within the tissue after the coarsest level.
LIKE_CONTRAST = 0.3
# A contour under this share of the other's volume is taken to be only a part of the organ.
PART_SHARE = 0.55
# `normal_equations` takes an exact 0 to be missing.
LIFT = np.float32(5)
LEAST_LIKENESS, LEAST_OVERLAP = 0.4, 0.4


class Anatomy:
    """A person, prepared for any number of alignments."""

    def __init__(self, volume: Volume, structures: Mapping[str, Volume]) -> None:
        self.image = coarse_anatomy(volume)
        self.pyramid = feature_pyramid(self.image, structures, FACTORS)
        self.body = Volume(self.pyramid[-1].body > 0.5, self.image.grid)


@dataclass(frozen=True, eq=False)
class Alignment:
    """`field_mm` carries the fixed person's `nodes` to the same anatomy in the other.

    `likeness` is the correlation of their structure where they overlap, and `overlap` the share of the
    smaller body that does. `turn` takes the other's vectors into the fixed person.
    """

    field_mm: FloatArray
    nodes: Grid
    likeness: float
    overlap: float
    turn: FloatArray

    def carry(self, values: FloatArray, source: Grid, target: Grid, *, extend: bool = True) -> FloatArray:
        """The other's (..., z, y, x) scalars, on a grid in the fixed person."""
        field_mm = resample_field(self.field_mm, self.nodes, target)
        parts = np.ascontiguousarray(values, np.float32).reshape(-1, *source.shape)
        carried = [pull(part, source, target, field_mm, target, extend=extend) for part in parts]
        return np.array(carried, np.float32).reshape(*values.shape[:-3], *target.shape)

    def carry_vectors(self, vectors_mm: FloatArray, source: Grid, target: Grid) -> FloatArray:
        """The other's (..., z, y, x, 3) vectors. They turn with the body, but keep their length."""
        carried = np.moveaxis(self.carry(np.moveaxis(vectors_mm, -1, 0), source, target), 0, -1)
        return np.ascontiguousarray(carried @ self.turn.T.astype(np.float32))

    def require_sound(self) -> None:
        if self.overlap < LEAST_OVERLAP:
            raise InputError(f"Only {self.overlap:.0%} of it overlaps the population's anatomy.")
        if not self.likeness >= LEAST_LIKENESS:
            raise InputError(
                f"It does not align with the population: the likeness is {self.likeness:.2f}, and "
                f"{LEAST_LIKENESS} is needed. Check that it shows the same part of the body, right way up."
            )


def align(fixed: Anatomy, moving: Anatomy, *, method: str = "native") -> Alignment:
    if method not in ALIGNMENTS:
        raise InputError(f"There is no alignment named {method!r}. Choose from {', '.join(ALIGNMENTS)}.")
    top, nodes = (fixed.pyramid[0], moving.pyramid[0]), fixed.pyramid[0].grid.nodes(2)
    starts = (np.tile(shift.astype(np.float32), (*nodes.shape, 1)) for shift in _starts(fixed, moving))
    trials = [_refine(*top, start, nodes, START_SMOOTHNESS, N_START_ITERATIONS, False)[0] for start in starts]
    field_mm = max(trials, key=lambda trial: _agreement(*top, trial, nodes))
    if method == "ants":
        from volmotion.registration.syn import align_people

        field_mm, nodes = align_people(fixed.pyramid[-1], moving.pyramid[-1], field_mm, nodes)
    else:
        alike = False
        for n, (ours, theirs) in enumerate(zip(fixed.pyramid, moving.pyramid, strict=True)):
            field_mm, nodes = _refine(ours, theirs, field_mm, nodes, SMOOTHNESS[n], N_ITERATIONS[n], alike)
            alike = alike or _look_alike(ours, theirs, field_mm, nodes)
    return _judged(fixed, moving, field_mm, nodes)


def _starts(fixed: Anatomy, moving: Anatomy) -> Iterator[FloatArray]:
    ours, theirs = fixed.pyramid[-1], moving.pyramid[-1]
    for organ in sorted(ours.organs.keys() & theirs.organs.keys())[:1]:
        centres = [Volume(person.organs[organ], person.grid).centroid_mm for person in (ours, theirs)]
        yield centres[1] - centres[0]
        if organ != "lung":
            return
    extents = [np.ptp(person.body.cropped().grid.corners_mm, axis=0) for person in (fixed, moving)]
    counts = (np.abs(extents[0] - extents[1]) / 2 // START_STEP_MM).astype(int) + np.array([0, 0, 1])
    for x, z in product(*(range(-count, count + 1) for count in counts[::2])):
        yield moving.body.centroid_mm - fixed.body.centroid_mm + START_STEP_MM * np.array([x, 0, z])


def _channels(person: Features, alike: bool) -> list[FloatArray]:
    weighed = [(TISSUE_WEIGHT * (1 - 0.6 * alike), person.tissue), (BODY_WEIGHT, person.body)]
    weighed += [(STRUCTURE_WEIGHT, channel) for channel in person.structure]
    weighed += list(zip(LOOKS_WEIGHTS, person.looks, strict=True)) * alike
    return [np.float32(weight) * channel + LIFT for weight, channel in weighed]


def _refine(
    fixed: Features,
    moving: Features,
    field_mm: FloatArray,
    old: Grid,
    smoothness: float,
    count: int,
    alike: bool,
) -> tuple[FloatArray, Grid]:
    grid, nodes = fixed.grid, fixed.grid.nodes(2)
    field_mm, points = resample_field(field_mm, old, nodes), nodes.points()
    elastic = Tissue(
        smoothness, elastic_strain=0.3, sliding_strain=100, free_squeeze=0.3, squeeze_stiffness=3
    )
    damping = 3e-3 / grid.spacing_mm[0] ** 2
    solver = TotalVariationSolver(nodes.shape, nodes.affine, elastic, damping=damping, n_sweeps=16)
    pairs = list(zip(_channels(fixed, alike), _channels(moving, alike), strict=True))

    def terms(ours: FloatArray, theirs: FloatArray) -> FloatArray:
        return normal_equations(ours, theirs, grid.affine, (2, 2, 2), robust_scale=0.2)

    for _ in range(count):
        total = reduce(
            np.add, (terms(a, pull(b, moving.grid, grid, field_mm, nodes, extend=True)) for a, b in pairs)
        )
        for organ in sorted(fixed.organs.keys() & moving.organs.keys()):
            ours, whole = fixed.organs[organ], moving.organs[organ]
            theirs = pull(whole, moving.grid, grid, field_mm, nodes, extend=True)
            # A part must lie within the whole, but need not fill it.
            ours = np.maximum(ours, theirs) if ours.sum() < PART_SHARE * whole.sum() else ours
            theirs = np.maximum(ours, theirs) if whole.sum() < PART_SHARE * ours.sum() else theirs
            total += terms(*(np.float32(ORGAN_WEIGHT) * share + LIFT for share in (ours, theirs)))
        seen = moving.grid.contains(points + field_mm.reshape(-1, 3)).reshape(nodes.shape)
        field_mm = solver.step(field_mm, total * seen)
    return field_mm, nodes


def _correlation(ours: list[FloatArray], theirs: list[FloatArray], where: np.ndarray) -> float:
    if not where.any():
        return 0.0
    a, b = (np.array([part[where] - part[where].mean() for part in parts]) for parts in (ours, theirs))
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum() + 1e-12))


def _agreement(fixed: Features, moving: Features, field_mm: FloatArray, nodes: Grid) -> float:
    theirs = [pull(part, moving.grid, fixed.grid, field_mm, nodes) for part in _channels(moving, False)]
    seen = theirs[0] > 0
    share = seen.sum() / min(seen.size, moving.grid.n_voxels)
    return _correlation(_channels(fixed, False), theirs, seen) + 0.1 * share


def _look_alike(fixed: Features, moving: Features, field_mm: FloatArray, nodes: Grid) -> bool:
    rank, tissue = (
        pull(part, moving.grid, fixed.grid, field_mm, nodes) for part in (moving.looks[0], moving.tissue)
    )
    return _correlation(fixed.looks[:1], [rank], np.minimum(fixed.tissue, tissue) > 0.3) > LIKE_CONTRAST


def _judged(fixed: Anatomy, moving: Anatomy, field_mm: FloatArray, nodes: Grid) -> Alignment:
    ours, theirs = fixed.pyramid[-1], moving.pyramid[-1]
    body, *structure = (
        pull(p, theirs.grid, ours.grid, field_mm, nodes) for p in (theirs.body, *theirs.structure)
    )
    both = np.minimum(ours.body, body) > 0.5
    overlap = both.sum() / min(fixed.body.array.sum(), moving.body.array.sum())
    turn = np.eye(3)
    if both.any():
        here = ours.grid.points()[both.ravel()]
        there = here + resample_field(field_mm, nodes, ours.grid)[both]
        # The rotation within the affine map, which a longer or wider trunk does not bias.
        linear = np.linalg.lstsq(there - there.mean(axis=0), here - here.mean(axis=0))[0].T
        left, _, right = np.linalg.svd(linear)
        turn = left @ right
    return Alignment(field_mm, nodes, _correlation(ours.structure, structure, both), float(overlap), turn)
