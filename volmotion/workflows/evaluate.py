"""A run against a table of true positions."""

from pathlib import Path

from volmotion.errors import InputError, blame
from volmotion.evaluation import Evaluation, Targets, evaluate_steps
from volmotion.evaluation.truth import MAX_GAP_S
from volmotion.io.landmarks import read_tracks
from volmotion.io.run_folder import read_run
from volmotion.workflows.forecast import read_points
from volmotion.workflows.reports import with_progress


def evaluate_files(
    run_path: Path,
    truth_path: Path,
    *,
    points: Path | None = None,
    start_s: float | None = None,
    include_untrusted: bool = False,
    max_gap_s: float | None = None,
    progress: bool = False,
) -> Evaluation:
    """`points` takes the place of those that the run was given. Steps before `start_s` are not looked at."""
    run, truth = read_run(run_path), read_tracks(truth_path)
    targets = Targets(run.model, read_points(points, run.model)) if points else run.targets
    times_s = run.timeline.times_s
    if start_s is not None:
        if not (times_s >= start_s).any():
            raise InputError(f"{run_path} has no step from {start_s:g} s on. Give an earlier --start.")
        run = run[int(times_s.searchsorted(start_s)) :]
    with blame(f"{run_path} against {truth_path}"):
        return evaluate_steps(
            with_progress(run, "Scoring", unit="step", show=progress),
            targets,
            truth,
            include_untrusted=include_untrusted,
            max_gap_s=MAX_GAP_S if max_gap_s is None else max_gap_s,
        )
