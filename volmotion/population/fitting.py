"""Learn a population's motion from subject models, one at a time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import numpy as np
from tqdm import tqdm

from volmotion.errors import InputError
from volmotion.motion import MotionModel, QualityWarning
from volmotion.population.model import PopulationModel, Subject
from volmotion.population.statistics import Statistics
from volmotion.registration.alignment import ALIGNMENTS, LEAST_LIKENESS, Anatomy, align

# A template is chosen among this many, by how well they align with one another.
N_CANDIDATES = 5
# Anatomy may align upside down or back to front, but then the breath does not.
LEAST_BREATH_COSINE = 0.3


def fit_population_model(
    models: Sequence[MotionModel],
    *,
    names: Sequence[str] | None = None,
    alignment: str = "native",
    progress: bool = False,
) -> PopulationModel:
    """Align each subject with a template, and keep the mean breath and how it varies in and between people.

    A subject who does not align is left out, with a `QualityWarning`. `names` are used only in messages.
    """
    if alignment not in ALIGNMENTS:
        raise InputError(f"There is no alignment named {alignment!r}. Choose from {', '.join(ALIGNMENTS)}.")
    models = models if isinstance(models, Sequence) else list(models)
    if len(models) < 2:
        raise InputError(f"A population needs at least 2 subjects, not {len(models)}.")
    names = names or [f"subject {n}" for n in range(len(models))]
    chosen = _most_typical(models)
    statistics = Statistics(model := models[chosen], template := Anatomy(model.reference, model.structures))
    subjects = []
    for n in tqdm(
        range(len(models)), desc="Aligning", unit="subject", disable=None if progress else True, leave=False
    ):
        subjects.append(_add(statistics, template, models[n], alignment))
    problems = [f"{name}: {s.problem}" for name, s in zip(names, subjects, strict=True) if s.problem]
    if len(subjects) - len(problems) < 2:
        raise InputError(f"Fewer than 2 subjects align with one another. {problems[0]}")
    for problem in problems:
        warnings.warn(f"{problem} It is left out.", QualityWarning, stacklevel=2)
    errors = iter(statistics.left_out_errors().tolist())
    return statistics.population(
        tuple(s if s.problem else replace(s, left_out_error_mm=s.breath_mm * next(errors)) for s in subjects)
    )


def _add(statistics: Statistics, template: Anatomy, model: MotionModel, method: str) -> Subject:
    likeness = 0.0
    try:
        anatomy = Anatomy(model.reference, model.structures)
        found = align(template, anatomy, method=method)
        likeness = found.likeness
        found.require_sound()
        breaths = statistics.carried(model, found)
        if statistics.cosine(breaths[0]) < LEAST_BREATH_COSINE:
            raise InputError("Once aligned, it breathes in another direction than the rest. Check its axes.")
    except InputError as error:
        return Subject(likeness, model.breath_mm, None, str(error))
    statistics.add(breaths, model.breath_mm)
    return Subject(likeness, model.breath_mm, None)


def _most_typical(models: Sequence[MotionModel]) -> int:
    """Of some subjects spread over the cohort, the one that is most like the rest and covers most of them."""
    candidates = dict(_anatomies(models))
    scores = dict.fromkeys(candidates, 0.0)
    for a, b in combinations(candidates, 2):
        found = align(candidates[a], candidates[b])
        sizes = [candidates[n].body.volume_ml for n in (a, b)]
        for n, size in zip((a, b), sizes, strict=True):
            scores[n] += max(found.likeness - LEAST_LIKENESS, 0) * (size / max(sizes)) ** 0.5
    if not scores:
        raise InputError("No body can be made out in the subjects' scans. Give scans of the trunk.")
    return max(scores, key=scores.__getitem__)


def _anatomies(models: Sequence[MotionModel]) -> Iterator[tuple[int, Anatomy]]:
    for n in sorted(set(np.linspace(0, len(models) - 1, N_CANDIDATES).round().astype(int).tolist())):
        model = models[n]
        with suppress(InputError):
            yield n, Anatomy(model.reference, model.structures)
