"""Real scans: TRE and time per pair, beside other tools. Name methods as arguments to run only those."""

import sys
import time

import numpy as np
from peers import METHODS
from real_scans import liver_subjects, thorax_phases


def liver_pairs():
    """Each pair is a fixed and a moving (volume, landmarks)."""
    return [
        [(subject.volumes[state], subject.landmarks[state]) for state in ("exhale", inhale)]
        for subject in liver_subjects()
        for inhale in ("inhale_a", "inhale_b")
    ]


def thorax_pairs():
    phases = thorax_phases()
    return [(phases[1], phase) for phase in (phases[0], *phases[2:])]


def score(method, pairs):
    """Returns all errors, and the median time."""
    errors, seconds = [], []
    for (fixed, start), (moving, end) in pairs:
        began = time.perf_counter()
        deformation = method(fixed, moving)
        seconds.append(time.perf_counter() - began)
        errors.append(np.linalg.norm(deformation.move_points(start.points_mm) - end.points_mm, axis=1))
    # The median passes over the first pair's imports and compiling.
    return np.concatenate(errors), np.median(seconds)


def main(names):
    liver, thorax = liver_pairs(), thorax_pairs()
    outside = np.array([name.startswith("outside") for (_, marks), _ in liver for name in marks.names])
    columns = ("liver MRI", "outside", "s a pair", "of first", "4D CT", "s a pair", "of first")
    print(f"{'TRE, mm':12}" + "".join(f"{column:>10}" for column in columns))
    first = None
    for name in names:
        (errors, liver_s), (ct_errors, ct_s) = score(METHODS[name], liver), score(METHODS[name], thorax)
        first = first or (liver_s, ct_s)
        figures = errors.mean(), errors[outside].mean(), liver_s, liver_s / first[0]
        figures += ct_errors.mean(), ct_s, ct_s / first[1]
        print(f"{name:12}" + "".join(f"{figure:10.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or METHODS)
