"""Real scans: the inhale of someone whose motion was never seen, and alignment between people.

    VOLMOTION_DATA=... python benchmarks/population_real.py [left-out] [default] [abdomen] [--ants]

Each liver subject gives only the exhale volume and two slices of an inhale. For the default population, the
hull of the exhale liver landmarks stands in for a contour.
"""

import sys
from itertools import permutations

import numpy as np
from real_scans import LIVER_STATES, data_folder, liver_subjects, slices_through
from scipy.spatial import Delaunay

import volmotion as vm
from volmotion.geometry.intensity import body_mask
from volmotion.registration.alignment import Anatomy, align

HINDMOST_MM, LIVER_MOTION_MM = 30.0, 10.0


def liver_points(subject, state):
    marks = subject.landmarks[state]
    return marks.points_mm[[name.startswith("liver") for name in marks.names]]


def hull(subject):
    grid = subject.volumes["exhale"].grid
    inside = Delaunay(liver_points(subject, "exhale")).find_simplex(grid.points()) >= 0
    return vm.Volume(inside.reshape(grid.shape), grid)


def score(label, subjects, models):
    errors, radii, statuses = [], [], []
    for subject, model in zip(subjects, models, strict=True):
        points = liver_points(subject, "exhale")
        for inhale in LIVER_STATES[1:]:
            state = vm.estimate_motion(model, slices_through(subject.volumes[inhale], points.mean(axis=0)))
            errors.append(np.linalg.norm(state.move_points(points) - liver_points(subject, inhale), axis=1))
            radii.append(state.uncertainty_mm(points))
            statuses.append(state.status)
    pooled, radii = np.concatenate(errors), np.concatenate(radii)
    print(
        f"{label}: liver TRE {pooled.mean():.2f} mm; pairs",
        *(f"{pair.mean():.2f}" for pair in errors),
        f"; {statuses.count('ok')} of 6 ok;",
        f"{(pooled <= radii).mean():.0%} in a radius of {np.median(radii):.1f} mm",
    )


def left_out_models(subjects):
    own = [vm.fit_subject_model(list(subject.volumes.values()), reference=0) for subject in subjects]
    populations = (vm.fit_population_model(own[:n] + own[n + 1 :]) for n in range(len(own)))
    return [p.personalize(s.volumes["exhale"]) for p, s in zip(populations, subjects, strict=True)]


def abdomens():
    for path in sorted(data_folder("abdomen-mri").glob("image_*")):
        labels = vm.read_volume(path.with_name(path.name.replace("image", "label")))
        yield vm.read_volume(path), vm.Volume(labels.array == 1, labels.grid)


def alignment_dice(method):
    people, scores = [(Anatomy(image, {}), liver) for image, liver in abdomens()], []
    for (fixed, truth), (moving, liver) in permutations(people, 2):
        found = (
            align(fixed, moving, method=method).carry(liver.array, liver.grid, truth.grid, extend=False) > 0.5
        )
        scores.append(2 * (found & truth.array).sum() / (found.sum() + truth.array.sum()))
    print(f"Liver Dice, {method}, no masks: mean {np.mean(scores):.3f}; pairs", *(f"{s:.2f}" for s in scores))


def hindmost_motion(population):
    means = []
    for image, liver in abdomens():
        state = population.personalize(image, structures={"liver": liver}).at_depth(1)
        body = vm.Volume(body_mask(image, image.grid), image.grid).sample_points(20_000)
        back = body[body[:, 1] > np.percentile(body[:, 1], 99.9) - HINDMOST_MM]
        moved = [
            np.linalg.norm(state.move_points(p) - p, axis=1).mean() for p in (back, liver.sample_points(2000))
        ]
        means.append(LIVER_MOTION_MM * moved[0] / moved[1])
    print(
        f"Hindmost 30 mm at 10 mm of liver motion: {np.mean(means):.2f} mm;", *(f"{mm:.2f}" for mm in means)
    )


def main():
    parts = [word for word in sys.argv[1:] if word != "--ants"] or ["left-out", "default", "abdomen"]
    subjects = liver_subjects()
    if "left-out" in parts:
        score("One subject left out", subjects, left_out_models(subjects))
    if "default" in parts:
        default = vm.default_population()
        models = [default.personalize(s.volumes["exhale"], structures={"liver": hull(s)}) for s in subjects]
        score("Default population", subjects, models)
        hindmost_motion(default)
    if "abdomen" in parts:
        for method in ("native", "ants")[: 1 + ("--ants" in sys.argv)]:
            alignment_dice(method)


if __name__ == "__main__":
    main()
