"""Real scans: TRE and time per pair, beside other tools. Name methods as arguments to run only those."""

import sys
import time

import numpy as np
from peers import METHODS
from real_scans import liver_subjects, thorax_phases


def score(method, pairs):
    """Each pair is a fixed and a moving (volume, landmarks). Returns all errors, and the median time."""
    errors, seconds = [], []
    for (fixed, start), (moving, end) in pairs:
        began = time.perf_counter()
        deformation = method(fixed, moving)
        seconds.append(time.perf_counter() - began)
        errors.append(np.linalg.norm(deformation.move_points(start.points_mm) - end.points_mm, axis=1))
    # The median passes over the first pair's imports and compiling.
    return np.concatenate(errors), np.median(seconds)


def main(names):
    liver = [
        [(subject.volumes[state], subject.landmarks[state]) for state in ("exhale", inhale)]
        for subject in liver_subjects()
        for inhale in ("inhale_a", "inhale_b")
    ]
    outside = np.array([name.startswith("outside") for (_, marks), _ in liver for name in marks.names])
    phases = thorax_phases()
    thorax = [(phases[1], phase) for phase in (phases[0], *phases[2:])]
    print(
        f"{'':12}{'liver MRI: all':>16}{'outside':>9}{'s/pair':>8}{'ratio':>7}{'4D CT':>10}{'s/pair':>8}{'ratio':>7}"
    )
    ours = None
    for name in names:
        (errors, liver_s), (ct_errors, ct_s) = score(METHODS[name], liver), score(METHODS[name], thorax)
        ours = ours or (liver_s, ct_s)
        print(
            f"{name:12}{errors.mean():16.2f}{errors[outside].mean():9.2f}{liver_s:8.2f}{liver_s / ours[0]:7.1f}"
            f"{ct_errors.mean():10.2f}{ct_s:8.2f}{ct_s / ours[1]:7.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or METHODS)
