"""The whole chain on simulated patients: 5 Hz interleaved cines, forecast 0.4 s ahead.

    python benchmarks/phantom_forecast.py [--seed 1000] [--subjects 10] [--duration 60]

Seeds from 1000 on are kept out of development, so tune on seeds under 10. Figures are means over subjects,
on the steps that were "ok". Exits with 1 if the transformer misses the target.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from command_line import volmotion

HORIZON_S, RATE_HZ = 0.4, 5.0
FORECASTERS = ("transformer", "ridge", "none")
METHODS = ("no_motion_model", "no_forecast", "ahead", "now")
TARGET_SHARE = 0.7


def evaluate_subject(seed: int, duration_s: float) -> dict[str, Any]:
    """The evaluation of each forecaster."""
    results = {}
    with TemporaryDirectory() as name:
        data, model = Path(name, "data"), Path(name, "model.vmm")
        volmotion("phantom", data, "--seed", seed, "--duration", duration_s, "--rate", RATE_HZ)
        structures = data / "structures" / "tumour.nii.gz"
        volmotion("fit", data / "scan", "--out", model, "--reference", 0, "--structures", structures)
        for forecaster in FORECASTERS:
            run = Path(name, forecaster)
            options = ["--horizon", HORIZON_S, "--points", data / "landmarks.csv", "--forecaster", forecaster]
            volmotion("forecast", model, data / "cine", "--out", run, *options)
            results[forecaster] = volmotion("evaluate", run, "--truth", data / "truth.csv")["tre"]
    return results


def print_row(label: str, scores: list[Any]) -> float:
    """Returns the forecast's TRE as a share of that of not forecasting."""
    means_mm = {method: np.mean([s[method]["mean_mm"] for s in scores]) for method in METHODS}
    share = float(means_mm["ahead"] / means_mm["no_forecast"])
    p95_mm = np.mean([s["ahead"]["p95_mm"] for s in scores])
    coverage = np.mean([s["ahead_coverage"] for s in scores])
    figures = "".join(f"{figure:13.2f}" for figure in (*means_mm.values(), p95_mm, share))
    print(f"{label:<26}{figures}{coverage:13.0%}", flush=True)
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--subjects", type=int, default=10)
    parser.add_argument("--duration", type=float, default=60.0)
    arguments = parser.parse_args()
    columns = ("no model", "no forecast", "forecast", "present", "forecast p95", "share", "in radius")
    print(f"{'Simulated TRE, mm':<26}" + "".join(f"{column:>13}" for column in columns))
    subjects = []
    for seed in range(arguments.seed, arguments.seed + arguments.subjects):
        subjects.append(evaluate_subject(seed, arguments.duration))
        print_row(f"seed {seed}, transformer", [subjects[-1]["transformer"]["overall"]])
    print()
    shares = {}
    for name in FORECASTERS:
        shares[name] = print_row(f"{name}, all points", [s[name]["overall"] for s in subjects])
        print_row(f"{name}, tumour", [s[name]["points"]["tumour"] for s in subjects])
    n_scored, n_steps = (sum(s["transformer"][key] for s in subjects) for key in ("n_scored", "n_steps"))
    n_unreliable = sum(s["transformer"]["left_out"].get("unreliable", 0) for s in subjects)
    met = shares["transformer"] <= TARGET_SHARE
    print(f"\nScored {n_scored} of {n_steps} steps; {n_unreliable} were unreliable.")
    print(f"Target: a share of at most {TARGET_SHARE} on all points: {'met' if met else 'MISSED'}.")
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
