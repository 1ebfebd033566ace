"""How the error grows with the horizon, by forecasting a run's estimates again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.evaluation.truth import positions_at
from volmotion.forecast import make_forecaster
from volmotion.geometry import Track


@dataclass(frozen=True, eq=False)
class Followed:
    """The present coefficients of each step, of which the first `n_modes` are forecast."""

    times_s: FloatArray
    coefficients: FloatArray
    statuses: np.ndarray
    n_modes: int


def errors_by_horizon(
    followed: Followed,
    place: Callable[[FloatArray], Points],
    truth: Track,
    forecaster: str,
    horizons_s: Sequence[float],
) -> FloatArray:
    """The mean error of one point on the ok steps, (2, horizons): with the forecaster, and with none."""
    fed = followed.statuses != "unreliable"
    times_s, now, ok = followed.times_s[fed], followed.coefficients[fed], followed.statuses[fed] == "ok"
    errors = np.full((2, len(horizons_s)), np.nan)
    for n, horizon_s in enumerate(horizons_s):
        step, ahead = make_forecaster(forecaster, horizon_s=horizon_s).step, now.copy()
        for time_s, row in zip(times_s.tolist(), ahead, strict=True):
            row[: followed.n_modes] = step(time_s, row[: followed.n_modes].copy()).mean
        true_mm = positions_at(truth, times_s + horizon_s)
        if (scored := ok & np.isfinite(true_mm[:, 0])).any():
            errors[:, n] = [np.linalg.norm(place(c) - true_mm, axis=1)[scored].mean() for c in (ahead, now)]
    return errors
