"""Simulated: patients with no 4D scan beside their own models, at 5 Hz and 0.4 s ahead.

    python benchmarks/population_phantom.py [--neural FILE] [--seed 1000] [--subjects 10] [--duration 30]

The statistical model is the shipped one, from the 25 phantoms of models/population/train.py. Each patient
gives it one static scan and no organ contour. TRE is the mean over all landmarks on "ok" steps.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace

import numpy as np

import volmotion as vm

HORIZON_S = 0.4
COLUMNS = ("ahead, mm", "now, mm", "not forecast", "in radius", "flagged", "step, ms", "making, s")


def follow(model, frames, points_mm, truth):
    monitor, rows, times_s, flagged = vm.MotionMonitor(model, horizon_s=HORIZON_S), [], [], []
    for frame, (now_mm, ahead_mm) in zip(frames, truth, strict=True):
        began = time.process_time()
        step = monitor.step(frame)
        times_s.append(time.process_time() - began)
        flagged.append(step.status == "unreliable")
        if step.status == "ok":
            now, ahead = step.now.move_points(points_mm), step.ahead.move_points(points_mm)
            errors = np.linalg.norm([ahead - ahead_mm, now - now_mm, now - ahead_mm], axis=-1)
            rows.append([*errors.mean(axis=1), (errors[0] <= step.ahead.uncertainty_mm(points_mm)).mean()])
    return [*np.mean(rows or [[np.nan] * 4], axis=0), np.mean(flagged), 1000 * np.median(times_s)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--neural", help="a neural population, trained on the same 25")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--subjects", type=int, default=10)
    parser.add_argument("--duration", type=float, default=30.0)
    options = parser.parse_args()
    populations = {"statistical": replace(vm.default_population(), simulated=False)}
    if options.neural:
        populations["neural"] = vm.load_population(options.neural)
    results = defaultdict(list)
    for seed in range(options.seed, options.seed + options.subjects):
        phantom, breathing = vm.Phantom(seed), vm.Breathing.simulate(seed, options.duration + 2)
        planes, points_mm = [phantom.plane(p) for p in ("sagittal", "coronal")], phantom.landmarks().points_mm
        frames = list(phantom.cine(breathing, planes, duration_s=options.duration))
        truth = [
            [phantom.move_points(points_mm, breathing.pose(f.time_s + s)) for s in (0, HORIZON_S)]
            for f in frames
        ]
        scan, structures = phantom.scan(10), {"tumour": phantom.masks()["tumour"]}
        for name in ("own 4D scan", *populations):
            began = time.process_time()
            if name in populations:
                model = populations[name].personalize(scan[0], structures=structures)
            else:
                model = vm.fit_subject_model(scan, reference=0, structures=structures)
            making_s = time.process_time() - began
            results[name].append([*follow(model, frames, points_mm, truth), making_s])
    print(f"{'Times are processor times':26}" + "".join(f"{column:>13}" for column in COLUMNS))
    for name, rows in results.items():
        print(f"{name:26}" + "".join(f"{figure:13.3f}" for figure in np.nanmean(rows, axis=0)))
        print(f"{'  ahead, each':26}", *(f"{row[0]:.2f}" for row in rows))


if __name__ == "__main__":
    main()
