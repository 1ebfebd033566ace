"""Each tracker's Dice on a radial phantom cine, as its sliding window shrinks from 75 spokes to 10.

Ten 75-spoke frames across the first breaths are the labels. Forty later moments are scored, each against the
true tumour at the middle of its window. A lost target is scored by the contour that the tracker holds.
"""

import argparse
import copy
import csv
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from volmotion.phantom import Breathing, Phantom
from volmotion.phantom.radial import REPETITION_S, RadialScan
from volmotion.tracking import TRACKERS, make_tracker

WINDOWS = (75, 60, 45, 30, 20, 15, 10)
FULL, N_LABELS, N_SCORED = WINDOWS[0], 10, 40
# Every second frame is labelled, so that the labels span a whole breath.
LABEL_STARTS = 2 * FULL * np.arange(N_LABELS)
SCORED_STARTS = FULL * (2 * N_LABELS + np.arange(N_SCORED))
TARGET_SPOKES, TARGET_DICE = 20, 0.85
COLUMNS = ("tracker", "n_spokes", "mean_dice", "min_dice", "n_lost")


def simulate(seed, noise):
    """The labelled frames and masks, and for each window the scored ones."""
    phantom = Phantom(seed, tumour_radius_mm=20)
    n_spokes = int(SCORED_STARTS[-1] + FULL)
    breathing = Breathing.simulate(seed, n_spokes * REPETITION_S + 1)
    whole = phantom.plane("sagittal", pixel_mm=2.3, thickness_mm=5)
    plane = whole.window(start=(whole.size - (128, 128, 1)) // 2, step=(1, 1, 1), size=(128, 128, 1))
    scan = RadialScan.of_phantom(phantom, breathing, plane, n_spokes=n_spokes, noise=noise)

    def cine(starts, window):
        frames = [scan.frame(int(start) + (FULL - window) // 2, window) for start in starts]
        return frames, [phantom.masks(breathing.pose(f.time_s), plane)["tumour"].array[0] > 0 for f in frames]

    return cine(LABEL_STARTS, FULL), {window: cine(SCORED_STARTS, window) for window in WINDOWS}


def score(tracker, frames, masks):
    contours = [tracker.step(frame) for frame in frames]
    dice = [2 * (c.mask & m).sum() / (c.mask.sum() + m.sum()) for c, m in zip(contours, masks, strict=True)]
    return np.mean(dice), np.min(dice), sum(contour.status == "lost" for contour in contours), contours


def plot(rows, cines, last, path):
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(2.2, 1))
    colours = {name: f"C{n}" for n, name in enumerate(TRACKERS)}
    for axes, column, title in zip(top.subplots(1, 2, sharey=True), (2, 3), ("Mean", "Minimum"), strict=True):
        for name, colour in colours.items():
            axes.plot(WINDOWS, [row[column] for row in rows if row[0] == name], "o-", c=colour, label=name)
        axes.set(title=f"{title} Dice", xlabel="spokes per frame", xticks=WINDOWS)
        axes.grid(alpha=0.3)
    top.axes[0].plot(TARGET_SPOKES, TARGET_DICE, "kx", label="target for unet")
    top.axes[0].legend()
    for axes, (window, (frames, masks)) in zip(bottom.subplots(1, len(cines)), cines.items(), strict=True):
        axes.imshow(frames[-1].array[0], cmap="gray")
        axes.contour(masks[-1], [0.5], colors="yellow", linewidths=0.7)
        for name, colour in colours.items():
            axes.contour(last[name, window], [0.5], colors=colour, linewidths=0.7)
        y, x = np.argwhere(masks[-1]).mean(axis=0)
        axes.set(title=f"{window} spokes", xlim=(x - 30, x + 30), ylim=(y + 30, y - 30), xticks=[], yticks=[])
    bottom.supxlabel("The last frame, with the true contour in yellow", fontsize="medium")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="folder for the table and the plot")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--noise", type=float, default=0.03, help="share of fat's signal, when fully sampled")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    labels, cines = simulate(options.seed, options.noise)
    rows, last = [], {}
    for name in TRACKERS:
        start_s = time.process_time()
        fresh = make_tracker(name, *labels)
        print(f"\n{name}: made in {time.process_time() - start_s:.1f} s of processor time")
        if name == "unet":
            print(f"validation Dice {fresh.validation_dice.mean():.3f}")
        print(f"{'spokes':>7}{'frames/s':>10}{'mean':>8}{'minimum':>9}{'lost':>6}{'ms/frame':>10}")
        for window, cine in cines.items():
            tracker, start_s = copy.deepcopy(fresh), time.process_time()
            mean, least, n_lost, contours = score(tracker, *cine)
            step_ms = 1000 * (time.process_time() - start_s) / N_SCORED
            print(
                f"{window:7}{1 / window / REPETITION_S:10.1f}{mean:8.3f}{least:9.3f}{n_lost:6}{step_ms:10.1f}"
            )
            rows.append((name, window, round(mean, 4), round(least, 4), n_lost))
            last[name, window] = contours[-1].mask
    with (options.out / "radial_study.csv").open("w", newline="") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    plot(rows, cines, last, options.out / "radial_study.png")
