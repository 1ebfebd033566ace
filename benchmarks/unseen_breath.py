"""Real 4D MRI: fit on exhale and one inhale, then estimate the other inhale from two slices of it."""

import numpy as np
from real_scans import liver_subjects, slices_through

import volmotion as vm


def main():
    errors = {"uncorrected": [], "replay": [], "free-form": [], "estimated": [], "exhale slices": []}
    n_covered, statuses = 0, []
    for subject in liver_subjects():
        exhale, marks = subject.volumes["exhale"], subject.landmarks
        liver = [name.startswith("liver") for name in marks["exhale"].names]
        points = marks["exhale"].points_mm[liver]
        for seen, unseen in (("inhale_a", "inhale_b"), ("inhale_b", "inhale_a")):
            model = vm.fit_subject_model([exhale, subject.volumes[seen]])
            truth = marks[unseen].points_mm[liver]
            frames = slices_through(subject.volumes[unseen], points.mean(axis=0))
            state = vm.estimate_motion(model, frames)
            at_rest = vm.estimate_motion(model, slices_through(exhale, points.mean(axis=0)))
            replay = vm.register(exhale, subject.volumes[seen])
            moved = (
                points,
                replay.move_points(points),
                vm.register_slices(exhale, frames).move_points(points),
                state.move_points(points),
                at_rest.move_points(points),
            )
            for rows, guess, right in zip(errors.values(), moved, (*[truth] * 4, points), strict=True):
                rows.append(np.linalg.norm(guess - right, axis=1))
            n_covered += np.count_nonzero(errors["estimated"][-1] <= state.uncertainty_mm(points))
            statuses += [state.status, at_rest.status]
    print("Mean liver TRE in mm, real data: all landmarks, then each pair")
    for name, rows in errors.items():
        print(f"{name:14}{np.concatenate(rows).mean():6.2f}   ", *(f"{row.mean():5.2f}" for row in rows))
    n_points = sum(map(len, errors["estimated"]))
    print(f"In the 95% radius: {n_covered / n_points:.0%}. Ok: {statuses.count('ok')} of {len(statuses)}.")


if __name__ == "__main__":
    main()
