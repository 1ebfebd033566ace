"""Forecasters against each other, on a manifest of recordings."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.evaluation.breathing import describe_breathing
from volmotion.evaluation.forecasts import ForecastScore, replay, score_replay, scored_samples
from volmotion.evaluation.league import Result, Standing, standings
from volmotion.forecast import Trace, forecaster_label, make_forecaster
from volmotion.io.atomic import new_folder, require_apart
from volmotion.io.manifest import Entry, read_manifest
from volmotion.io.tables import new_table
from volmotion.workflows.league_plot import plot_league
from volmotion.workflows.reports import to_json, with_progress
from volmotion.workflows.trace import at_rate

MARKER = "benchmark.json"
# The transformer, fine-tuned on the people of the other folds.
FINETUNED, N_FOLDS = "finetuned", 3


@dataclass(frozen=True)
class BenchmarkReport:
    """Also written as benchmark.json. `unit` is "mm" only if every recording's is known."""

    n_recordings: int
    n_people: int
    unit: str
    rate_hz: float | None
    noise: float
    standings: tuple[Standing, ...]


def benchmark_files(
    manifest: Path,
    out: Path,
    *,
    forecasters: Sequence[str],
    horizons_s: Sequence[float],
    rate_hz: float | None = None,
    noise: float = 0.0,
    overwrite: bool = False,
    progress: bool = False,
) -> BenchmarkReport:
    """`noise` is the SD added to what the forecasters see. They are scored against the clean trace."""
    if not 0 <= noise < np.inf:
        raise InputError(f"The noise must be 0 or more, not {noise}.")
    labels, horizons_s = _labels(forecasters), sorted(set(horizons_s))
    for name, horizon_s in product(labels, horizons_s):
        make_forecaster("transformer" if name == FINETUNED else name, horizon_s=horizon_s)
    entries = read_manifest(manifest)
    require_apart(out, [manifest, *(entry.path for entry in entries)])
    with new_folder(out, overwrite=overwrite, marker=MARKER) as folder, TemporaryDirectory() as scratch:
        traces, groups = zip(*(_prepared(entry, rate_hz, horizons_s[-1]) for entry in entries), strict=True)
        weights = _fold_weights(entries, traces, Path(scratch)) if FINETUNED in labels else []
        results = []
        jobs = list(product(range(len(entries)), horizons_s, labels))
        for n, horizon_s, name in with_progress(jobs, "Forecasting", unit="replay", show=progress):
            trace, person = traces[n], entries[n].person
            seen = replace(
                trace, values=trace.values + np.random.default_rng(n).normal(0, noise, trace.values.shape)
            )
            forecaster = make_forecaster(
                weights[person % len(weights)] if name == FINETUNED else name, horizon_s=horizon_s
            )
            with blame(f"{labels[name]} on {entries[n].path}"):
                score = score_replay(replay(forecaster, seen), trace, horizon_s)
            results.append(Result(labels[name], horizon_s, n + 1, person, groups[n], score))
        report = BenchmarkReport(
            n_recordings=len(entries),
            n_people=len({entry.person for entry in entries}),
            unit="mm" if all(entry.recording.unit for entry in entries) else "",
            rate_hz=rate_hz,
            noise=noise,
            standings=tuple(standings(results)),
        )
        columns = ["forecaster", "horizon_s", "recording", "person", "regularity"]
        with new_table(folder / "scores.csv", [*columns, *(f.name for f in fields(ForecastScore))]) as table:
            table.write_rows([*astuple(r)[:4], r.groups[0], *astuple(r.score)] for r in results)
        plot_league(report.standings, folder / "benchmark.png")
        (folder / MARKER).write_text(to_json(report), encoding="utf-8")
    return report


def _labels(forecasters: Sequence[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for name in dict.fromkeys(forecasters):
        label = forecaster_label(name)
        labels[name] = f"{label} {len(labels) + 1}" if label in labels.values() else label
    return labels


def _prepared(entry: Entry, rate_hz: float | None, horizon_s: float) -> tuple[Trace, tuple[str, ...]]:
    """The trace to replay, and its groups. A recording that cannot be scored is refused before any work."""
    with blame(entry.path):
        trace = at_rate(entry.recording, rate_hz)
        scored_samples(trace, horizon_s)
        regularity = describe_breathing(entry.recording.trace).regularity
    return trace, (regularity, f"set {entry.set}") if entry.set else (regularity,)


def _fold_weights(entries: Sequence[Entry], traces: Sequence[Trace], folder: Path) -> list[Path]:
    from volmotion.forecast.finetuning import finetune
    from volmotion.forecast.network import save_network

    n_folds = min(len({entry.person for entry in entries}), N_FOLDS)
    if n_folds < 2:
        raise InputError(f"{FINETUNED!r} learns from other people, so it needs a manifest of two or more.")
    paths = [folder / f"{fold}.safetensors" for fold in range(n_folds)]
    for fold, path in enumerate(paths):
        others = [
            trace for trace, entry in zip(traces, entries, strict=True) if entry.person % n_folds != fold
        ]
        save_network(finetune(others).network, path)
    return paths
