"""Which stage of the chain makes how much of the error."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation.truth import positions_at
from volmotion.geometry import Landmarks, Track
from volmotion.monitor import Step
from volmotion.motion import MotionModel
from volmotion.motion.shapes import N_SETUP_SHAPES
from volmotion.motion.targets import Targets

# With fewer, the modes and the set-up can meet any truth, and the model would seem perfect.
FEWEST_POINTS = 10


@dataclass(frozen=True)
class Stages:
    """Mean distances in mm, or None where the truth cannot tell. As lengths, they do not add up.

    `registration`: the model's phases from their true positions. `model`: the truth from the closest that
    the modes and a linear set-up come to it. `extraction`: the present estimate from that closest state.
    `forecast`: the forecast from the later estimate of the same moment.
    """

    registration: float | None
    model: float | None
    extraction: float | None
    forecast: float | None


@dataclass(frozen=True)
class StageErrors:
    overall: Stages
    points: dict[str, Stages]


def estimated_tracks(steps: Iterable[Step], targets: Targets) -> dict[str, Track]:
    """Each target's estimates on the "ok" steps. Of simultaneous frames, the last has seen them all."""
    places = {step.now.time_s: targets.move(step.now) for step in steps if step.status == "ok"}
    paths = np.reshape(list(places.values()), (len(places), len(targets.names), 3))
    return {name: Track(np.array(list(places)), paths[:, n]) for n, name in enumerate(targets.names)}


def stage_errors(
    model: MotionModel,
    steps: Sequence[Step],
    targets: Targets,
    truth: Mapping[str, Track],
    phases: Sequence[Landmarks] = (),
) -> StageErrors:
    """`phases` holds the true positions in each phase of the model's scan."""
    trusted = {step.now.time_s: step for step in steps if step.status == "ok"}.values()
    own = estimated_tracks(trusted, targets)
    times_s, due_s = np.reshape([(s.now.time_s, s.ahead.time_s) for s in trusted], (-1, 2)).T
    now, true = (_at(tracks, targets, times_s) for tracks in (own, truth))
    ahead = np.reshape([targets.move(step.ahead) for step in trusted], now.shape)
    closest = _closest(model, targets, true)
    offsets = (
        _phase_offsets(model, targets, phases),
        closest - true,
        now - closest,
        ahead - _at(own, targets, due_s),
    )
    distances = [np.linalg.norm(offset, axis=-1) for offset in offsets]
    scored = [n for n, name in enumerate(targets.names) if name in truth]
    return StageErrors(
        Stages(*(_mean(part[:, scored]) for part in distances)),
        {targets.names[n]: Stages(*(_mean(part[:, n]) for part in distances)) for n in scored},
    )


def _mean(values: FloatArray) -> float | None:
    known = values[np.isfinite(values)]
    return float(known.mean()) if known.size else None


def _at(tracks: Mapping[str, Track], targets: Targets, times_s: FloatArray) -> FloatArray:
    """(times, targets, 3), with NaN where unknown."""
    unknown = np.full((len(times_s), 3), np.nan)
    return np.stack([positions_at(tracks[n], times_s) if n in tracks else unknown for n in targets.names], 1)


def _closest(model: MotionModel, targets: Targets, true_mm: FloatArray) -> FloatArray:
    units = np.eye(model.n_modes + 3 * N_SETUP_SHAPES)
    design = np.stack([targets.move(model.state(unit)) - targets.reference_mm for unit in units], axis=-1)
    closest = np.full_like(true_mm, np.nan)
    for moved, row in zip(true_mm - targets.reference_mm, closest, strict=True):
        known = np.isfinite(moved).all(axis=1)
        if known.sum() >= FEWEST_POINTS:
            best = np.linalg.lstsq(np.vstack(design[known]), moved[known].ravel())[0]
            row[known] = targets.reference_mm[known] + design[known] @ best
    return closest


def _phase_offsets(model: MotionModel, targets: Targets, phases: Sequence[Landmarks]) -> FloatArray:
    if len(phases) not in (0, model.n_phases):
        raise InputError(
            f"There are {len(phases)} tables of landmarks for {model.n_phases} phases. Give one for each."
        )
    offsets = np.full((len(phases), len(targets.names), 3), np.nan)
    for n, landmarks in enumerate(phases):
        given = dict(zip(landmarks.names, landmarks.points_mm, strict=True))
        if n != model.reference_phase:
            offsets[n] = targets.move(model.at_phase(n)) - [
                given.get(name, [np.nan] * 3) for name in targets.names
            ]
    return offsets
