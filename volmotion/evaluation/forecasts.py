"""The one causal protocol by which forecasters are scored on traces."""

from dataclasses import dataclass
from time import perf_counter

import numpy as np

from volmotion.errors import InputError
from volmotion.forecast import Forecaster, Trace
from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.spread import Z_95
from volmotion.forecast.waiting import GAP_S, TIME_TOLERANCE_S

# Gives the online learners time to learn.
SCORE_FROM_S = 30.0


@dataclass(frozen=True)
class Replay:
    """What a forecaster said at each sample, as (samples, channels), and the median time that it took."""

    means: FloatArray
    stds: FloatArray
    step_ms: float


@dataclass(frozen=True)
class ForecastScore:
    """Errors are lengths over all channels, in the trace's unit. `nrmse` is the RMSE over the trace's SD.

    `jitter` is the mean step between forecasts. `coverage` is the share of values in their 95% interval.
    """

    mae: float
    rmse: float
    nrmse: float
    max: float
    jitter: float
    coverage: float
    step_ms: float


def replay(forecaster: Forecaster, trace: Trace) -> Replay:
    """Each sample is handed over as a copy, so that no forecaster can reach the later ones."""
    means, stds, seconds = np.empty_like(trace.values), np.empty_like(trace.values), []
    for n, time_s in enumerate(trace.times_s.tolist()):
        began = perf_counter()
        forecast = forecaster.step(time_s, trace.values[n].copy())
        seconds.append(perf_counter() - began)
        parts = [np.asarray(getattr(forecast, part, None)) for part in ("mean", "std")]
        if not all(part.shape == means[n].shape and np.isfinite(part).all() for part in parts):
            raise InputError(
                f"The forecast at {time_s:g} s lacks a finite mean and std shaped like the sample."
            )
        means[n], stds[n] = parts
    return Replay(means, stds, 1000 * float(np.median(seconds)))


def scored_samples(truth: Trace, horizon_s: float, from_s: float = SCORE_FROM_S) -> np.ndarray:
    """Samples from `from_s` into the trace whose target was recorded, and not in a gap."""
    times_s, due_s = truth.times_s, truth.times_s + horizon_s - TIME_TOLERANCE_S
    after = np.clip(times_s.searchsorted(due_s), 1, len(times_s) - 1)
    known = (due_s <= times_s[-1]) & (times_s[after] - times_s[after - 1] <= GAP_S)
    scored = known & (times_s - times_s[0] >= from_s)
    if scored.sum() < 2:
        raise InputError(
            f"The trace lasts {truth.duration_s:.1f} s, and leaves nothing to score from {from_s:g} s on. "
            f"It needs to be longer, with samples at most {GAP_S} s apart."
        )
    return scored


def score_replay(said: Replay, truth: Trace, horizon_s: float, from_s: float = SCORE_FROM_S) -> ForecastScore:
    scored = scored_samples(truth, horizon_s, from_s)
    means, came = said.means[scored], truth.at(truth.times_s[scored] + horizon_s)
    errors = np.linalg.norm(means - came, axis=1)
    # A constant channel is always inside its interval, and says nothing of it.
    moving = np.ptp(came, axis=0) >= 1e-9 * np.ptp(came, axis=0).max()
    rmse = float(np.sqrt((errors**2).mean()))
    return ForecastScore(
        mae=float(errors.mean()),
        rmse=rmse,
        nrmse=rmse / (float(np.sqrt(came.var(axis=0).sum())) or 1.0),
        max=float(errors.max()),
        jitter=float(np.linalg.norm(np.diff(means, axis=0), axis=1).mean()),
        coverage=float((np.abs(means - came) <= Z_95 * said.stds[scored])[:, moving].mean()),
        step_ms=said.step_ms,
    )
