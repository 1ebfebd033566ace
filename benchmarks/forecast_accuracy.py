"""Forecast error on four sets of real traces, against online ridge and no prediction.

    VOLMOTION_DATA=... python benchmarks/forecast_accuracy.py [--weights FILE] [--held-out] [--each]

Each recording is replayed sample by sample into a fresh forecaster and scored from 30 s on. Its RMSE is
over the length of the error vector. A set's figures are means over its recordings.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from real_traces import TRACE_SETS, traces_folder

from volmotion.forecast import Forecaster, make_forecaster
from volmotion.forecast.spread import Z_95
from volmotion.forecast.trace import Trace
from volmotion.forecast.transformer import TransformerForecaster
from volmotion.pretrained import FORECASTER_WEIGHTS

# Gives the online learners time to learn.
SCORE_FROM_S = 30.0


@dataclass(frozen=True)
class Score:
    """One forecaster on one recording."""

    rmse: float
    coverage: float


@dataclass(frozen=True)
class Comparison:
    """The three forecasters on one recording."""

    none: Score
    ridge: Score
    transformer: Score


def score(forecaster: Forecaster, trace: Trace) -> Score:
    """Replay a trace, and hold each forecast against what came."""
    forecasts = [forecaster.step(*sample) for sample in zip(trace.times_s, trace.values, strict=True)]
    due_s = trace.times_s + forecaster.horizon_s
    scored = (trace.times_s >= SCORE_FROM_S) & (due_s <= trace.times_s[-1] + 1e-6)
    error = (np.array([forecast.mean for forecast in forecasts]) - trace.at(due_s))[scored]
    std = np.array([forecast.std for forecast in forecasts])[scored]
    return Score(float(np.sqrt((error**2).sum(axis=1).mean())), float((np.abs(error) <= Z_95 * std).mean()))


def compare(trace: Trace, horizon_s: float, weights: Path, adapt: bool) -> Comparison:
    return Comparison(
        score(make_forecaster("none", horizon_s=horizon_s), trace),
        score(make_forecaster("ridge", horizon_s=horizon_s), trace),
        score(TransformerForecaster(horizon_s=horizon_s, weights=weights, adapt=adapt), trace),
    )


def report(name: str, results: Sequence[Comparison]) -> float:
    """Print one line of the table, and return the transformer's RMSE as a share of ridge's."""
    none, ridge, transformer = np.mean([(r.none.rmse, r.ridge.rmse, r.transformer.rmse) for r in results], 0)
    share = np.mean([r.transformer.rmse / r.ridge.rmse for r in results])
    coverage = np.mean([r.transformer.coverage for r in results])
    print(f"{name:32}{len(results):3}{none:9.2f}{ridge:9.2f}{transformer:13.2f}{share:10.3f}{coverage:10.1%}")
    return float(share)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, default=FORECASTER_WEIGHTS)
    parser.add_argument("--held-out", action="store_true", help="score the recordings kept out of all tuning")
    parser.add_argument("--each", action="store_true", help="also print every recording")
    parser.add_argument("--horizon", type=float, help="seconds, in place of each set's own")
    parser.add_argument("--no-adapt", action="store_true", help="the network alone")
    options = parser.parse_args()
    folder = traces_folder()
    if folder is None:
        print("Skipped: set VOLMOTION_DATA to a folder that holds traces/.")
        return

    print(
        f"Real traces, {'held out' if options.held_out else 'development'}. RMSE in mm (cine-pca: no unit)."
    )
    print(f"{'set':32}{'n':>3}{'none':>9}{'ridge':>9}{'transformer':>13}{'of ridge':>10}{'coverage':>10}")
    shares = []
    for trace_set in TRACE_SETS:
        horizon_s = options.horizon or trace_set.horizon_s
        results = {
            recording.name: compare(recording.trace, horizon_s, options.weights, not options.no_adapt)
            for recording in trace_set.read(folder)
            if recording.held_out == options.held_out
        }
        shares.append(report(f"{trace_set.name}, {trace_set.rate_hz} Hz, {horizon_s} s", [*results.values()]))
        if options.each:
            for name, result in results.items():
                report(f"  {name}", [result])
    print(f"{'mean of the four sets':66}{np.mean(shares):10.3f}")


if __name__ == "__main__":
    main()
