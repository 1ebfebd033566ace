"""Scores of many recordings, summed up over people."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from volmotion.evaluation.forecasts import ForecastScore

N_RESAMPLES = 2000
EVERYONE = "all"


@dataclass(frozen=True)
class Result:
    """One forecaster on one recording. `groups` are those that it counts in, beside "all"."""

    forecaster: str
    horizon_s: float
    recording: int
    person: int
    groups: tuple[str, ...]
    score: ForecastScore


@dataclass(frozen=True)
class Standing:
    """Means over people, who count once each. `low` and `high` bound a 95% interval, given two or more."""

    group: str
    horizon_s: float
    forecaster: str
    n_people: int
    mean: ForecastScore
    low: ForecastScore | None
    high: ForecastScore | None


def standings(results: Sequence[Result]) -> list[Standing]:
    """By group and horizon, with the lowest normalised RMSE first. Intervals come from resampling people."""
    found: dict[tuple[str, float, str], dict[int, list[tuple[float, ...]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for result in results:
        for group in (EVERYONE, *result.groups):
            found[group, result.horizon_s, result.forecaster][result.person].append(astuple(result.score))
    rows = []
    for key, people in found.items():
        scores = np.array([np.mean(recordings, axis=0) for recordings in people.values()])
        draws = np.random.default_rng(0).multinomial(
            len(scores), [1 / len(scores)] * len(scores), N_RESAMPLES
        )
        bounds = np.percentile(draws @ scores / len(scores), [2.5, 97.5], axis=0).tolist()
        low, high = (ForecastScore(*bound) if len(scores) > 1 else None for bound in bounds)
        rows.append(Standing(*key, len(scores), ForecastScore(*scores.mean(axis=0).tolist()), low, high))
    return sorted(rows, key=lambda row: (row.group != EVERYONE, row.group, row.horizon_s, row.mean.nrmse))
