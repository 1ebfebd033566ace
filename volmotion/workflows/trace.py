"""Describe and forecast one trace, and fine-tune on several."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.evaluation.breathing import BreathingPattern, describe_breathing
from volmotion.evaluation.forecasts import SCORE_FROM_S, ForecastScore, replay, score_replay
from volmotion.forecast import Trace, forecaster_label, make_forecaster
from volmotion.forecast.catalogue import WEIGHTS_SUFFIX
from volmotion.io.atomic import new_file, require_apart
from volmotion.io.tables import new_table
from volmotion.io.traces import Recording, TraceFormat, read_trace
from volmotion.workflows.reports import with_progress

BASELINES = ("ridge", "none")


@dataclass(frozen=True)
class TraceReport:
    """`unit` is "mm", or empty if the file's is unknown. `scores` is empty without a horizon."""

    n_samples: int
    duration_s: float
    rate_hz: float
    channels: tuple[str, ...]
    unit: str
    notes: tuple[str, ...]
    breathing: BreathingPattern
    horizon_s: float | None
    scored_from_s: float
    scores: dict[str, ForecastScore]


@dataclass(frozen=True)
class FinetuneReport:
    """`error_share` was measured on what chose `best_step`, so it flatters a little."""

    n_traces: int
    duration_s: float
    best_step: int
    error_share: float


def at_rate(recording: Recording, rate_hz: float | None) -> Trace:
    return recording.trace if rate_hz is None else recording.trace.lowered(rate_hz)


def trace_file(
    path: Path,
    layout: TraceFormat,
    *,
    rate_hz: float | None = None,
    horizon_s: float | None = None,
    forecaster: str = "transformer",
    out: Path | None = None,
    overwrite: bool = False,
) -> TraceReport:
    """A trace shorter than a minute is scored on its second half."""
    if out and horizon_s is None:
        raise InputError("There are no forecasts to write without a horizon. Give --horizon.")
    recording, scores = read_trace(path, layout), {}
    with ExitStack() as outputs:
        if out:
            require_apart(out, [path])
            names = [
                f"{channel}{part}" for part in ("", "_forecast", "_std") for channel in recording.channels
            ]
            table = outputs.enter_context(
                new_table(out, ["time_s", "target_time_s", *names], overwrite=overwrite)
            )
        with blame(path):
            trace, breathing = at_rate(recording, rate_hz), describe_breathing(recording.trace)
        from_s = min(SCORE_FROM_S, trace.duration_s / 2)
        for name in dict.fromkeys([forecaster, *BASELINES]) if horizon_s is not None else ():
            assert horizon_s is not None
            said = replay(make_forecaster(name, horizon_s=horizon_s), trace)
            with blame(path):
                scores[forecaster_label(name)] = score_replay(said, trace, horizon_s, from_s)
            if out and name == forecaster:
                times_s = np.column_stack([trace.times_s, trace.times_s + horizon_s]).round(6)
                table.write_rows(np.hstack([times_s, trace.values, said.means, said.stds]).tolist())
    return TraceReport(
        n_samples=len(trace.times_s),
        duration_s=trace.duration_s,
        rate_hz=float(1 / np.median(np.diff(trace.times_s))),
        channels=recording.channels,
        unit=recording.unit,
        notes=recording.notes,
        breathing=breathing,
        horizon_s=horizon_s,
        scored_from_s=from_s,
        scores=scores,
    )


def finetune_files(
    paths: Sequence[Path],
    layout: TraceFormat,
    out: Path,
    *,
    rate_hz: float | None = None,
    n_steps: int,
    device: str = "cpu",
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> FinetuneReport:
    from volmotion.forecast.finetuning import finetune, require_long_enough
    from volmotion.forecast.network import save_network

    if out.suffix != WEIGHTS_SUFFIX:
        raise InputError(f"{out} must end in {WEIGHTS_SUFFIX}, by which --forecaster knows it.")
    with new_file(out, overwrite=overwrite) as temporary:
        traces = []
        for path in paths:
            recording = read_trace(path, layout)
            with blame(path):
                traces.append(at_rate(recording, rate_hz))
                require_long_enough(traces[-1])
        watch = partial(with_progress, label="Fine-tuning", unit="step", show=progress, total=n_steps)
        tuning = finetune(traces, n_steps=n_steps, device=device, seed=seed, watch=watch)
        save_network(tuning.network, temporary)
    return FinetuneReport(
        len(traces), sum(t.duration_s for t in traces), tuning.best_step, tuning.error_share
    )
