"""Forecast error on four sets of real traces, as a share of online ridge's.

    VOLMOTION_DATA=... python benchmarks/forecast_accuracy.py [NAME...] [--horizon S...] [--seconds S]

Each recording is replayed into a fresh forecaster and scored from 30 s on. A set's figure is the mean, over
its recordings, of the RMSE over ridge's. NAME is as for `volmotion trace`, or "all".
"""

import argparse

import numpy as np
from real_traces import TRACE_SETS

from volmotion.evaluation.forecasts import replay, score_replay
from volmotion.forecast import FORECASTERS, make_forecaster


def scores(name, traces, horizon_s):
    """Rows of RMSE, coverage and milliseconds."""
    found = (
        score_replay(replay(make_forecaster(name, horizon_s=horizon_s), t), t, horizon_s) for t in traces
    )
    return np.array([(score.rmse, score.coverage, score.step_ms) for score in found])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["transformer"])
    parser.add_argument("--horizon", type=float, nargs="+", default=[None], help="in place of each set's own")
    parser.add_argument("--seconds", type=float, default=np.inf, help="use only the start of each recording")
    parser.add_argument("--tuning", action="store_true", help="leave out the recordings that are held out")
    options = parser.parse_args()
    sets = [[r for r in s.read() if not (options.tuning and r.held_out)] for s in TRACE_SETS]
    traces = [[r.trace.between(0, options.seconds) for r in recordings] for recordings in sets]
    held_out = [np.array([r.held_out for r in recordings]) for recordings in sets]
    parts = {"all": [h | True for h in held_out]}
    if not options.tuning and len(options.names) == 1 and options.names != ["all"]:
        parts |= {"tuning": [~h for h in held_out], "held out": held_out}
    for horizon in options.horizon:
        horizons_s = [horizon or s.horizon_s for s in TRACE_SETS]
        ridge = [scores("ridge", *pair) for pair in zip(traces, horizons_s, strict=True)]
        titles = [f"{s.name} {h} s" for s, h in zip(TRACE_SETS, horizons_s, strict=True)]
        print(
            f"\n{'share, and coverage':26}{''.join(f'{title:>17}' for title in titles)}{'mean':>8}{'ms':>7}"
        )
        for name in FORECASTERS if options.names == ["all"] else options.names:
            own = [scores(name, *pair) for pair in zip(traces, horizons_s, strict=True)]
            for part, rows in parts.items():
                shares = [(o[r, 0] / base[r, 0]).mean() for o, base, r in zip(own, ridge, rows, strict=True)]
                cells = [f"{s:10.3f}{o[r, 1].mean():7.1%}" for s, o, r in zip(shares, own, rows, strict=True)]
                step_ms = np.median(np.vstack(own)[:, 2])
                print(
                    f"{name[-16:]:17}{part:9}{''.join(cells)}{np.mean(shares):8.3f}{step_ms:7.2f}", flush=True
                )


if __name__ == "__main__":
    main()
