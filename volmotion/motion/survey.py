"""One pass over a scan: each phase's field, its quality, and the modes of the sound ones."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.motion.inspection import Inspection
from volmotion.motion.pca import Components, FieldPca
from volmotion.motion.quality import PhaseQuality
from volmotion.motion.screening import field_problems, image_problems

LEAST_MOTION_MM = 0.05
AT_REST = PhaseQuality(1.0, 1.0, 1.0, (1.0, 1.0), 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class Survey:
    """`components` come from the `used` phases alone, and have scores for every phase."""

    reference: int
    components: Components
    phases: tuple[PhaseQuality, ...]
    used: BoolArray


def survey(
    measure: Callable[[int], tuple[FloatArray, Inspection]],
    indices: Iterable[int],
    reference: int,
    body: BoolArray,
) -> Survey:
    """`measure` gives the field of a phase and its inspection. `indices` are all phases, in order."""
    pca, inspections = FieldPca(body), {}
    for index in indices:
        field_mm = np.zeros((*body.shape, 3), np.float32)
        if index != reference:
            field_mm, inspections[index] = measure(index)
        pca.add(field_mm)
    every = np.arange(len(inspections) + 1)
    problems = image_problems(inspections)
    components = pca.components()
    if np.abs(components.scores).max(initial=0) < LEAST_MOTION_MM:
        raise InputError(
            "Nothing moves between the phases. Check that they are not copies, nor the fields zero."
        )
    problems |= field_problems(components, body, ~np.isin(every, list(problems)))
    used = ~np.isin(every, [*problems, reference])
    if problems and used.any():
        components = pca.components(among=used)
    phases = (
        replace(inspections[n].quality if n != reference else AT_REST, problem=problems.get(n, ""))
        for n in every.tolist()
    )
    return Survey(reference, components, tuple(phases), used)
