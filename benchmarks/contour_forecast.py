"""Contour forecasts 0.5 s ahead on the four real liver cines, against model-labelled contours.

The cines have no labels. A 40 mm disc is put on the first frame, where the image changes most in the first
10 s, which in these cines is among the liver's vessels. Offline 2D registration carries it to every frame:
that is the truth. All forecasters are fed by one pass of the default tracker, and scored from 30 s on.
"""

import sys

import numpy as np
from real_scans import data_folder
from scipy.ndimage import gaussian_filter

import volmotion as vm
from volmotion.geometry.resample import resample
from volmotion.registration.engine import make_engine
from volmotion.tracking.forecasters import CONTOUR_FORECASTERS, DEFAULT_CONTOUR_FORECASTER

RADIUS_MM, PLACING_S, SCORED_FROM_S, N_AHEAD = 20.0, 10.0, 30.0, 3
# The truth is registered within this distance of the target.
REACH_MM = 60.0
RIVALS = {name: (name, {}) for name in CONTOUR_FORECASTERS}
RIVALS["shift:lstm-online"] = "shift", {"forecaster": "lstm-online"}
RIVALS["shift:ridge"] = "shift", {"forecaster": "ridge"}


def place_target(frames):
    grid = frames[0].grid
    early = [frame.array[0] for frame in frames if frame.time_s - frames[0].time_s < PLACING_S]
    change = gaussian_filter(np.std(early, axis=0), RADIUS_MM / 2 / grid.spacing_mm[0], mode="constant")
    points = grid.points()
    return (np.linalg.norm(points - points[change.argmax()], axis=1) <= RADIUS_MM).reshape(grid.shape)


def model_labels(frames, mask):
    """By the number of the frame. Each starts from the last one's shift, or deep breaths would be missed."""
    grid, target = frames[0].grid, vm.Volume(mask, frames[0].grid)
    box = target.cropped(margin=round((REACH_MM - RADIUS_MM) / grid.spacing_mm[0])).grid
    engine = make_engine("native", vm.Volume(frames[0].array, grid).within(box))
    inside, shift_mm, labels = target.sample_points(grid.n_voxels), np.zeros(3), {}
    for n, frame in enumerate(frames):
        # Whole pixels, so that nothing is blurred.
        pixels = (grid.inverse_affine[:3, :3] @ shift_mm).round()
        seen = resample(frame.array, grid, box.window(start=pixels, step=1, size=box.size), extend=True)
        found = engine.register(vm.Volume(seen, box))
        motion = vm.Deformation(found.vectors_mm + grid.affine[:3, :3] @ pixels, found.nodes, grid, grid)
        centroid_mm = motion.move_points(inside).mean(axis=0)
        shift_mm = centroid_mm - target.centroid_mm
        if frame.time_s - frames[0].time_s >= SCORED_FROM_S:
            labels[n] = vm.Contour(motion.warp(target).array[0], centroid_mm, frame.time_s, 1.0, "ok")
    return labels


def track(frames, mask):
    tracker = vm.make_tracker("default", frames[:1], [mask])
    return [tracker.step(frame) for frame in frames]


def score(rival, frames, tracked, labels):
    name, options = RIVALS[rival]
    horizon_s = N_AHEAD * (frames[1].time_s - frames[0].time_s)
    forecaster = vm.make_contour_forecaster(name, horizon_s=horizon_s, **options)
    ahead = list(map(forecaster.step, frames, tracked))
    return vm.score_contours([ahead[n - N_AHEAD] for n in labels], labels.values(), frames[0].grid)


def show(results):
    last_mm = np.array([scores.centroid_mm for scores in results.get("last", [])])
    print(
        f"{'':20}{'centroid error by cine, mm':>28}{'mean':>7}{'/ last':>8}{'Dice':>7}{'HD95':>7}{'MSD':>7}"
    )
    for rival, cines in results.items():
        errors_mm = np.array([scores.centroid_mm for scores in cines])
        means = np.mean([(s.dice, s.hausdorff_95_mm, s.mean_surface_mm) for s in cines], axis=0)
        label = rival + " (default)" * (rival == DEFAULT_CONTOUR_FORECASTER)
        print(
            f"{label:20}{''.join(f'{mm:7.2f}' for mm in errors_mm)}{errors_mm.mean():7.2f}"
            f"{np.mean(errors_mm / last_mm):8.2f}{means[0]:7.3f}{means[1]:7.2f}{means[2]:7.2f}"
        )


if __name__ == "__main__":
    chosen = dict.fromkeys(["last", *(sys.argv[1:] or RIVALS)])
    results, n_lost = {rival: [] for rival in ("tracker, no latency", *chosen)}, []
    for path in sorted(data_folder("liver-cine").glob("*.nii.gz")):
        frames = list(vm.read_cine(path))
        mask = place_target(frames)
        labels, tracked = model_labels(frames, mask), track(frames, mask)
        n_lost.append(sum(contour.status == "lost" for contour in tracked))
        now = vm.score_contours([tracked[n] for n in labels], labels.values(), frames[0].grid)
        results["tracker, no latency"].append(now)
        for rival in chosen:
            results[rival].append(score(rival, frames, tracked, labels))
    show(results)
    print(f"Frames in which the tracker lost the target, which are scored too: {n_lost}")
