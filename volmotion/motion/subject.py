"""Fit one patient's model from a 4D scan."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Deformation, Volume
from volmotion.geometry.lattice import standard_direction, turned_to
from volmotion.geometry.masks import require_mask
from volmotion.motion.doubt import doubt_map
from volmotion.motion.inspection import Inspector
from volmotion.motion.model import MotionModel, require_structures
from volmotion.motion.nodes import model_nodes
from volmotion.motion.pca import leave_one_out_errors, useful_mode_count
from volmotion.motion.phases import Turned, counted_off, from_exhale_to_inhale, phase_name
from volmotion.motion.quality import Quality, QualityWarning
from volmotion.motion.screening import SORTING
from volmotion.motion.shapes import focus_points, make_shapes
from volmotion.motion.sources import FieldSource, Given, Registered
from volmotion.motion.survey import Survey, survey
from volmotion.registration import make_engine

LEAST_COVERED_SHARE = 0.9


def fit_subject_model(
    scan: Sequence[Volume],
    *,
    reference: int | None = None,
    n_modes: int | None = None,
    structures: Mapping[str, Volume] | None = None,
    engine: str = "native",
    mask: Volume | None = None,
    fields: Sequence[Deformation] | None = None,
    progress: bool = False,
) -> MotionModel:
    """Register every phase to the reference, and keep the principal modes of the motion.

    `reference` counts from 0 and defaults to end-exhale. `n_modes` defaults to as many as help on phases left
    out. `structures` and the registration `mask` are drawn on the reference phase. `fields` between the
    reference and each phase take the place of registration, and then the scan may be the reference alone.
    A faulty phase is left out, with a `QualityWarning`.
    """
    n_phases = _count_phases(scan, fields, reference)
    if reference is not None and not 0 <= reference < len(scan):
        raise InputError(f"There is no phase {reference}. Choose a reference from 0 to {len(scan) - 1}.")
    if n_modes is not None and not 1 <= n_modes < n_phases:
        raise InputError(f"{n_phases} phases give from 1 to {n_phases - 1} modes, not {n_modes}.")
    structures, grid = dict(structures or {}), scan[0].grid
    require_structures(structures, grid)
    if mask is not None:
        require_mask(mask, grid, "The registration mask")
        for name, structure in structures.items():
            if (structure.array & mask.array).sum() < LEAST_COVERED_SHARE * structure.array.sum():
                raise InputError(
                    f"The structure {name!r} lies outside the mask, where the motion is unknown."
                )

    # How the voxels are stored decides where nodes fall, which must not change the result.
    axes = standard_direction(grid)
    scan, mask = Turned(scan, grid, axes), mask and turned_to(mask, axes)
    if reference is not None or len(scan) == 1:
        candidates = [reference or 0]
    else:
        # With nothing drawn on it, a faulty end-exhale can give way to the next phase.
        candidates = from_exhale_to_inhale(scan, progress=progress)[: 1 if structures or mask else 2]
    for candidate in candidates:
        with blame(phase_name(scan, candidate)):
            inspector = Inspector(volume := scan[candidate], model_nodes(volume.grid), mask)
        source: FieldSource = (
            Given(scan, inspector, fields, candidate)
            if fields
            else Registered(scan, inspector, make_engine(engine, inspector.reference, mask=mask))
        )
        indices = counted_off(range(n_phases), "Registering", progress=progress)
        found = survey(source.measure, indices, candidate, inspector.body)
        if not found.phases[candidate].problem and 2 * found.used.sum() >= n_phases - 1:
            break
    _name_problems(scan, found)
    structures = {name: turned_to(structure, axes) for name, structure in structures.items()}
    model = _assemble(scan, found, inspector, n_modes, structures, "given" if fields else engine)
    return model.turned_to(grid.direction)


def _count_phases(scan: Sequence[Volume], fields: Sequence[Deformation] | None, reference: int | None) -> int:
    if not fields:
        if len(scan) < 2:
            raise InputError(f"A motion model needs at least 2 phases, but the scan has {len(scan)}.")
        return len(scan)
    if len(scan) == 1:
        return len(fields) + 1
    if len(fields) not in (len(scan) - 1, len(scan)):
        raise InputError(f"There are {len(fields)} fields for {len(scan)} phases. Give one for each phase.")
    if reference is None:
        raise InputError("Say which phase the fields were registered to, by giving the reference.")
    return len(scan)


def _name_problems(scan: Sequence[Volume], found: Survey) -> None:
    names = [phase_name(scan, n) if len(scan) > 1 else f"phase {n}" for n in range(len(found.phases))]
    problems = {n: f"{names[n]} {phase.problem}" for n, phase in enumerate(found.phases) if phase.problem}
    if 2 * found.used.sum() < len(found.phases) - 1:
        first = next(text for n, text in problems.items() if n != found.reference)
        raise InputError(
            f"Too few phases fit the reference, {names[found.reference]}. For example, {first}. "
            "Check the phases, the reference, and any mask or fields."
        )
    for n in problems:
        verdict = found.phases[n].verdict(names[n], is_reference=n == found.reference)
        warnings.warn(verdict, QualityWarning, stacklevel=3)


def _assemble(
    scan: Sequence[Volume],
    found: Survey,
    inspector: Inspector,
    n_modes: int | None,
    structures: Mapping[str, Volume],
    engine: str,
) -> MotionModel:
    scores, every = found.components.scores, np.arange(len(found.phases))
    n_modes = min(n_modes or useful_mode_count(scores[found.used]), scores.shape[1])
    modes_mm = found.components.modes_mm[:n_modes].copy()
    # A faulty slab hardly changes a phase's depth, but a failed phase must take its neighbours'.
    known = np.array([not phase.problem or SORTING in phase.problem for phase in found.phases])
    coefficients = np.column_stack(
        [np.interp(every, every[known], mode, period=len(every)) for mode in scores[known, :n_modes].T]
    )
    errors_mm = np.zeros(len(every))
    errors_mm[found.used] = leave_one_out_errors(scores[found.used])[:, n_modes]
    energy = (scores[found.used] ** 2).sum(axis=0)
    deepest = int(np.argmax(np.abs(scores[:, 0]) * found.used))
    deepest_mm = found.components.field(scores[deepest])
    trip_mm = inspector.round_trip_mm(deepest_mm, scan[deepest]) if len(scan) > 1 else None
    quality = Quality(
        engine=engine,
        phases=tuple(
            replace(p, left_out_error_mm=e) for p, e in zip(found.phases, errors_mm.tolist(), strict=True)
        ),
        variance_shares=tuple((energy[:n_modes] / energy.sum()).tolist()),
        inverse_consistency_mm=None if trip_mm is None else _mean_and_95th(trip_mm[inspector.body]),
    )
    shapes = make_shapes(modes_mm[0], inspector.nodes, inspector.body, focus_points(structures))
    return MotionModel(
        inspector.reference,
        inspector.nodes,
        modes_mm,
        shapes,
        doubt_map(
            modes_mm[0],
            inspector.nodes,
            inspector.body,
            None if trip_mm is None else trip_mm / abs(scores[deepest, 0]),
        ),
        coefficients,
        found.reference,
        quality,
        structures,
    )


def _mean_and_95th(values: FloatArray) -> tuple[float, float]:
    return float(values.mean()), float(np.percentile(values, 95))
