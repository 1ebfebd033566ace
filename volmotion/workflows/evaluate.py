"""A run against whatever there is to check it by."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from volmotion.errors import InputError, blame
from volmotion.evaluation import Evaluation, Targets, evaluate_steps
from volmotion.evaluation.frames import FrameScores, score_frames
from volmotion.evaluation.gating import GatingScores, score_gating
from volmotion.evaluation.stages import StageErrors, estimated_tracks, stage_errors
from volmotion.evaluation.structures import StructureScores, score_structures
from volmotion.evaluation.truth import MAX_GAP_S
from volmotion.forecast import FORECASTERS
from volmotion.geometry import Frame, Volume
from volmotion.io.cine import Cine, read_cine
from volmotion.io.folders import natural_key
from volmotion.io.landmarks import read_landmarks, read_tracks
from volmotion.io.run_folder import Run, read_run
from volmotion.io.structures import read_mask
from volmotion.io.tables import listed_path, read_table
from volmotion.monitor import MotionMonitor
from volmotion.monitor.gating import Gating
from volmotion.workflows.forecast import read_points
from volmotion.workflows.reports import with_progress

# Of a longer cine, frames are checked at an even stride.
MAX_FRAMES = 300


@dataclass(frozen=True)
class Evidence:
    """The files to check a run by. All may be absent."""

    truth: Path | None = None
    phase_landmarks: Sequence[Path] = ()
    masks: Path | None = None
    cine: Sequence[Path] = ()
    hold_out: Path | None = None
    series: Sequence[str] = ()
    rate_hz: float | None = None

    def read_cine(self, *more: Path) -> Cine:
        return read_cine(*self.cine, *more, rate_hz=self.rate_hz, series=self.series)


@dataclass(frozen=True)
class EvaluateReport:
    """With no truth, `later` scores the forecasts against the run's own later estimates."""

    tre: Evaluation | None = None
    stages: StageErrors | None = None
    later: Evaluation | None = None
    structures: dict[str, StructureScores] | None = None
    frames: FrameScores | None = None
    held_out: FrameScores | None = None
    gating: GatingScores | None = None


def evaluate_files(
    run_path: Path,
    evidence: Evidence,
    *,
    points: Path | None = None,
    coordinates: str | None = None,
    gating: Gating | None = None,
    latency_s: float | None = None,
    start_s: float | None = None,
    include_untrusted: bool = False,
    max_gap_s: float | None = None,
    progress: bool = False,
) -> EvaluateReport:
    """`points` takes the place of those that the run was given. Steps before `start_s` are not looked at."""
    run, report = read_run(run_path), EvaluateReport()
    landmarks = read_points(points, run.model, coordinates) if points else run.points
    targets, gate = Targets(run.model, landmarks), gating.gate(run.model, landmarks) if gating else None
    max_gap_s = MAX_GAP_S if max_gap_s is None else max_gap_s
    _require_usable(evidence, targets)
    times_s = run.timeline.times_s
    if start_s is not None:
        if not (times_s >= start_s).any():
            raise InputError(f"{run_path} has no step from {start_s:g} s on. Give an earlier --start.")
        run = run[int(times_s.searchsorted(start_s)) :]
    if evidence.truth or targets.names:
        truth = read_tracks(evidence.truth) if evidence.truth else estimated_tracks(run, targets)
        phases = [
            read_landmarks(path, coordinates=coordinates, grid=run.model.reference.grid)
            for path in _tables(evidence.phase_landmarks)
        ]
        with blame(f"{run_path} against {evidence.truth}" if evidence.truth else run_path):
            scores = evaluate_steps(
                with_progress(run, "Scoring", unit="step", show=progress),
                targets,
                truth,
                include_untrusted=include_untrusted,
                max_gap_s=max_gap_s,
            )
            report = (
                EvaluateReport(tre=scores, stages=stage_errors(run.model, run, targets, truth, phases))
                if evidence.truth
                else EvaluateReport(later=scores)
            )
            if gate:
                if gate.name not in truth:
                    raise InputError(f"The truth has no track of {gate.name!r}, which is gated on. Add one.")
                latency_s = run.settings.horizon_s if latency_s is None else latency_s
                report = replace(
                    report, gating=score_gating(run, gate, truth[gate.name], latency_s, max_gap_s=max_gap_s)
                )
    if evidence.masks:
        masks = _true_masks(evidence.masks, run)
        with blame(evidence.masks):
            report = replace(report, structures=score_structures(run, masks))
    if evidence.cine:
        frames = _some_frames(evidence.read_cine(), progress)
        with blame(run_path):
            report = replace(report, frames=score_frames(run.model, run, frames))
    if evidence.hold_out:
        report = replace(report, held_out=_held_out(run, evidence, evidence.hold_out, start_s, progress))
    return report


def _require_usable(evidence: Evidence, targets: Targets) -> None:
    if evidence.phase_landmarks and not evidence.truth:
        raise InputError("--phase-landmarks adds to the stages that --truth gives. Give that too.")
    if evidence.hold_out and not evidence.cine:
        raise InputError("To hold a plane out, give the other planes with --cine.")
    if (evidence.rate_hz is not None or evidence.series) and not evidence.cine:
        raise InputError("--rate and --series say how to read a cine. Give --cine, or leave them out.")
    if not (targets.names or evidence.truth or evidence.cine):
        raise InputError("The run follows no point or structure. Give --points, or its cines with --cine.")


def _tables(paths: Sequence[Path]) -> Iterator[Path]:
    """In the order given, each folder replaced by its tables in natural order."""
    for path in paths:
        yield from sorted(path.glob("*.csv"), key=natural_key) if path.is_dir() else [path]


def _true_masks(path: Path, run: Run) -> Iterator[tuple[float, str, Volume]]:
    table = read_table(path, numbers=["time_s"], texts=["name", "path"])
    rows = zip(table.numbers["time_s"].tolist(), table.texts["name"], table.texts["path"], strict=True)
    return (
        (time_s, name, read_mask(listed_path(path, file), run.model.reference.grid))
        for time_s, name, file in rows
    )


def _some_frames(cine: Cine, progress: bool) -> Iterator[Frame]:
    # A stride of one more than a multiple of the planes takes each plane in turn.
    stride = 1 + len(cine) // (MAX_FRAMES * len(cine.planes)) * len(cine.planes)
    frames = with_progress(cine, "Checking frames", unit="frame", show=progress, total=len(cine))
    return islice(frames, 0, None, stride)


def _held_out(run: Run, evidence: Evidence, held: Path, start_s: float | None, progress: bool) -> FrameScores:
    """Follow the other planes again, and check against this one."""
    # All are read together, as DICOM counts its time from the first frame of any plane.
    whole = evidence.read_cine()
    if not whole.named(held):
        whole = evidence.read_cine(held)
    planes = whole.named(held)
    others = [plane for plane in whole.planes if plane not in planes]
    if not others:
        raise InputError(f"{held} is the only cine, so it cannot be held out. Give another with --cine.")
    # A run does not keep the file of a user's own forecaster.
    name = run.settings.forecaster if run.settings.forecaster in FORECASTERS else "transformer"
    monitor, cine = (
        MotionMonitor(run.model, horizon_s=run.settings.horizon_s, forecaster=name),
        Cine(others),
    )
    frames = with_progress(cine, "Following the other planes", unit="frame", show=progress, total=len(cine))
    steps = [step for step in map(monitor.step, frames) if start_s is None or step.now.time_s >= start_s]
    checked = _some_frames(Cine(planes), progress)
    with blame(held):
        return score_frames(run.model, steps, checked)
