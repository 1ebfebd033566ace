"""The whole loop, through the command line and files, on a real 4D CT played as a cine.

    VOLMOTION_DATA=... python benchmarks/cycled_ct.py [--fit-on even odd] [--forecaster NAME]

The model is fitted on every other phase. Sagittal and coronal slices of all ten phases then cycle, and the
landmarks are scored on the phases left out. The cycle is exactly periodic, so this shows that the loop works
on real anatomy, not that it forecasts well. Exits with 1 if the target is missed.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from command_line import volmotion
from real_scans import slices_through, thorax_phases

import volmotion as vm

PHASE_S = 0.4
N_CYCLES = 15
# Gives the online learners time to learn.
SCORE_FROM_S = 30.0
ALLOWED_EXCESS_MM = 0.3
FIRST_PHASE = {"even": 0, "odd": 1}

Phases = list[tuple[vm.Volume, vm.Landmarks]]


def write_inputs(phases: Phases, folder: Path) -> None:
    for n, (volume, landmarks) in enumerate(phases):
        vm.write_volume(volume, folder / f"{n}.nii")
        vm.write_landmarks(landmarks, folder / f"{n}.csv")
    centre_mm = phases[0][1].points_mm.mean(axis=0)
    cycle = [slices_through(volume, centre_mm) for volume, _ in phases]
    for n, plane in enumerate(("sagittal", "coronal")):
        frames = [replace(pair[n], time_s=tick * PHASE_S) for tick, pair in enumerate(cycle * N_CYCLES)]
        vm.write_cine(frames, folder / "cine" / f"{plane}.nii")


def measure(phases: Phases, folder: Path, fit_on: str, forecaster: str) -> dict[str, float]:
    """Mean TRE on the phases left out, by method."""
    seen = range(FIRST_PHASE[fit_on], len(phases), 2)
    left_out = [n for n in range(len(phases)) if n not in seen]
    model, run = folder / f"{fit_on}.vmm", folder / fit_on
    reference = seen[
        volmotion("fit", *(folder / f"{n}.nii" for n in seen), "--out", model)["reference_phase"]
    ]
    points = folder / f"{reference}.csv"
    options = ["--horizon", PHASE_S, "--points", points, "--forecaster", forecaster]
    report = volmotion("forecast", model, folder / "cine", "--out", run, *options)
    print(f"\nFitted on the {fit_on} phases, with reference {reference}. Frames: {report['statuses']}")
    direct = [
        volmotion(
            *("register", folder / f"{reference}.nii", folder / f"{n}.nii"),
            *("--out", folder / f"{fit_on}-field-{n}.nii", "--landmarks", points, folder / f"{n}.csv"),
        )
        for n in left_out
    ]
    errors_mm: dict[str, list[np.ndarray]] = {"No forecast": [], "One phase ahead": [], "Now": []}
    # Each second step has seen both planes of its phase. All are scored, whatever their status.
    for step in vm.read_run(run)[1::2]:
        pairs = (step.now, step.ahead), (step.ahead, step.ahead), (step.now, step.now)
        for errors, (state, judged_at) in zip(errors_mm.values(), pairs, strict=True):
            phase = round(judged_at.time_s / PHASE_S) % len(phases)
            if phase in left_out and step.now.time_s >= SCORE_FROM_S:
                moved_mm = state.move_points(phases[reference][1].points_mm)
                errors.append(vm.target_registration_error(moved_mm, phases[phase][1].points_mm))
    return {
        "No motion model": float(np.mean([pair["before"]["mean_mm"] for pair in direct])),
        **{method: float(np.mean(errors)) for method, errors in errors_mm.items()},
        "Registered in 3D": float(np.mean([pair["after"]["mean_mm"] for pair in direct])),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fit-on", nargs="+", choices=FIRST_PHASE, default=list(FIRST_PHASE))
    parser.add_argument("--forecaster", default="transformer")
    arguments = parser.parse_args()
    phases = thorax_phases()
    worst_mm = -np.inf
    with TemporaryDirectory() as name:
        write_inputs(phases, Path(name))
        for fit_on in arguments.fit_on:
            tre_mm = measure(phases, Path(name), fit_on, arguments.forecaster)
            for method, mm in tre_mm.items():
                print(f"  {method:<18}{mm:5.2f} mm")
            excess_mm = max(tre_mm["Now"], tre_mm["One phase ahead"]) - tre_mm["Registered in 3D"]
            worst_mm = max(worst_mm, excess_mm)
    met = worst_mm <= ALLOWED_EXCESS_MM
    print(f"\nAt worst {worst_mm:+.2f} mm beside registering in 3D.")
    print(f"Target: at most {ALLOWED_EXCESS_MM:+.2f} mm: {'met' if met else 'MISSED'}.")
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
