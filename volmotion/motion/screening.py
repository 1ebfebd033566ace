"""Find the phases that would bend a model.

Where a registration does not follow a faulty slab, the images disagree there. Where it does, the field
there is unlike any other phase's. So both are looked at, slice by slice, beside the other phases.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import BoolArray, FloatArray
from volmotion.motion.inspection import Inspection, slice_means
from volmotion.motion.pca import Components

SORTING = "a sorting artefact"
# Registering an image of noise reaches less than this similarity.
LEAST_SIMILARITY = 0.35
SIMILARITY_SLACK = 0.03
# Sound registrations of deep breaths come back to within about 3 mm, and those to another person 10 mm.
MOST_ROUND_TRIP_MM = 6.0
# A mismatch, which is one less the similarity, is odd at this many times the usual, and this much above it.
MISMATCH_RATIO, MISMATCH_EXCESS = 3.0, 0.12
FEWEST_FOR_SIMILARITY, FEWEST_FOR_FIELDS = 3, 5
# The other phases are summed up by their mean, their depth and, if they are this many, their hysteresis.
FEWEST_FOR_HYSTERESIS = 7
# A field is odd at this many times the usual distance from the others, and at least this far.
ODD_RATIO, ODD_MM = 3.2, 1.5
PHASES_PER_SUSPECT = 20


def image_problems(inspections: Mapping[int, Inspection]) -> dict[int, str]:
    """Phases that still look unlike the reference after registration, as a whole or in some slices."""
    problems, mismatches, profiles = {}, {}, {}
    for index, inspection in inspections.items():
        before, after = inspection.quality.similarity_before, inspection.quality.similarity_after
        if inspection.quality.problem:
            problems[index] = inspection.quality.problem
            continue
        if before is None or after is None or inspection.by_slice is None:
            continue
        if after < max(LEAST_SIMILARITY, before - SIMILARITY_SLACK):
            problems[index] = f"failed to register: its similarity went from {before:.2f} to {after:.2f}"
        elif inspection.round_trip_mm > MOST_ROUND_TRIP_MM:
            problems[index] = f"failed to register: the way back misses by {inspection.round_trip_mm:.0f} mm"
        else:
            mismatches[index], profiles[index] = 1 - after, 1 - inspection.by_slice
    if len(profiles) < FEWEST_FOR_SIMILARITY:
        return problems
    usual, usual_profile = _usual(list(mismatches.values())), _usual(list(profiles.values()))
    for index, mismatch in mismatches.items():
        if _is_odd(mismatch, usual):
            problems[index] = f"failed to register: its similarity is {1 - mismatch:.2f}, not {1 - usual:.2f}"
        elif _is_odd(profiles[index], usual_profile * np.maximum(mismatch / (usual + 1e-3), 1)):
            problems[index] = f"has slices that do not match the reference, as {SORTING} gives"
    return problems


def _usual(values: ArrayLike) -> FloatArray:
    """The median of a few phases. Many show more of what is natural, so then a higher quantile."""
    rows = np.asarray(values, float)
    return np.quantile(rows, np.clip(1 - 5 / len(rows), 0.5, 0.9), axis=0)


def _is_odd(mismatch: float | FloatArray, usual: FloatArray) -> bool:
    return bool(np.any(mismatch > np.maximum(MISMATCH_RATIO * usual, usual + MISMATCH_EXCESS)))


def field_problems(components: Components, body: BoolArray, sound: BoolArray) -> dict[int, str]:
    """Phases, the reference among them, that in some slices move as no mix of the others does."""
    problems: dict[int, str] = {}
    sound = sound.copy()
    while sound.sum() >= FEWEST_FOR_FIELDS:
        indices = np.flatnonzero(sound)
        odd_mm = _oddness(components, body, indices)
        # The oddest make the others look odd too, so what is usual is measured again without them.
        peaks = _ratios(odd_mm, odd_mm).max(axis=1)
        suspects = np.argsort(-peaks)[: 1 + len(indices) // PHASES_PER_SUSPECT]
        ratios = _ratios(odd_mm[suspects], _oddness(components, body, np.delete(indices, suspects)))
        if ratios.max() < ODD_RATIO:
            break
        for n, ratio in zip(suspects, ratios, strict=True):
            if ratio.max() >= ODD_RATIO:
                sound[indices[n]] = False
                problems[int(indices[n])] = (
                    f"moves {odd_mm[n, ratio.argmax()]:.1f} mm unlike the other phases in some slices, "
                    f"as {SORTING} or a bulk move gives"
                )
    return problems


def _ratios(odd_mm: FloatArray, others_mm: FloatArray) -> FloatArray:
    usual_mm = np.maximum(_usual(others_mm), np.median(np.append(others_mm[others_mm > 0], 1e-3)))
    return odd_mm / usual_mm * (odd_mm > ODD_MM)


def _oddness(components: Components, body: BoolArray, among: np.ndarray) -> FloatArray:
    """For each phase, the RMS motion in each slice that the other phases do not explain."""
    rows = []
    for index in among:
        others = components.scores[among[among != index]]
        middle = others.mean(axis=0)
        n_modes = 1 + (len(others) >= FEWEST_FOR_HYSTERESIS)
        axes = np.linalg.svd(others - middle, full_matrices=False)[2][:n_modes]
        score = components.scores[index] - middle
        left_mm = components.field(score - axes.T @ (axes @ score))
        # A breath deeper than all others is rightly harder to foresee.
        reach = abs(axes[0] @ score) / (np.abs((others - middle) @ axes[0]).max() + 1e-9)
        rows.append(np.sqrt(slice_means(np.einsum("...a,...a", left_mm, left_mm), body)) / max(reach, 1))
    return np.nan_to_num(rows)
