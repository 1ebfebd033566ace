"""From a model file and cine files to a run."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import get_args

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.forecast import forecaster_label
from volmotion.geometry import Frame, Landmarks
from volmotion.io.atomic import new_folder, require_apart
from volmotion.io.cine import Cine, read_cine
from volmotion.io.landmarks import read_landmarks
from volmotion.io.model_file import load_model
from volmotion.io.run_folder import RUN_FILE, write_run
from volmotion.io.specs import RunSettings
from volmotion.monitor import MotionMonitor
from volmotion.motion import MotionModel, Status
from volmotion.surrogate import estimate_motion
from volmotion.workflows.reports import with_progress

# A plane that follows the target is a new one at every frame.
MAX_PLANES_CHECKED = 8


@dataclass(frozen=True)
class ForecastReport:
    """`reasons` counts the unreliable frames. `shadowed` are structures whose name a given point took."""

    horizon_s: float
    forecaster: str
    n_frames: int
    statuses: dict[Status, int]
    reasons: dict[str, int]
    median_step_ms: float
    shadowed: tuple[str, ...]
    simulated_motion: bool


def forecast_files(
    model_path: Path,
    cine_paths: Sequence[Path],
    out: Path,
    *,
    horizon_s: float,
    points: Path | None = None,
    coordinates: str | None = None,
    series: Sequence[str] = (),
    rate_hz: float | None = None,
    forecaster: str = "transformer",
    overwrite: bool = False,
    progress: bool = False,
) -> ForecastReport:
    """Follow the cines frame by frame, as if they were live."""
    require_apart(out, [*cine_paths, points])
    with new_folder(out, overwrite=overwrite, marker=RUN_FILE) as folder:
        model, cine = load_model(model_path), read_cine(*cine_paths, rate_hz=rate_hz, series=series)
        landmarks = read_points(points, model, coordinates) if points else None
        _require_overlap(cine, model)
        monitor = MotionMonitor(model, horizon_s=horizon_s, forecaster=forecaster)
        statuses: dict[Status, int] = dict.fromkeys(get_args(Status), 0)
        reasons: Counter[str] = Counter()
        step_times_s = array("f")
        frames = with_progress(
            cine.with_sources(), "Forecasting", unit="frame", show=progress, total=len(cine)
        )
        with write_run(
            folder,
            model,
            RunSettings(horizon_s=horizon_s, forecaster=forecaster_label(forecaster)),
            landmarks,
        ) as run:
            for source, frame in frames:
                start_s = perf_counter()
                with blame(source):
                    step = monitor.step(frame)
                step_times_s.append(perf_counter() - start_s)
                run.append(step, step_time_s=step_times_s[-1], grid=frame.grid)
                statuses[step.status] += 1
                if step.status == "unreliable":
                    reasons[step.reason] += 1
    return ForecastReport(
        horizon_s=horizon_s,
        forecaster=forecaster_label(forecaster),
        n_frames=len(cine),
        statuses=statuses,
        reasons=dict(reasons.most_common()),
        median_step_ms=1000 * float(np.median(step_times_s)),
        simulated_motion=model.quality.simulated,
        shadowed=tuple(name for name in model.structures if landmarks and name in landmarks.names),
    )


def read_points(path: Path, model: MotionModel, coordinates: str | None = None) -> Landmarks:
    """Landmarks that lie on the model's reference."""
    landmarks = read_landmarks(path, coordinates=coordinates, grid=model.reference.grid)
    with blame(path):
        landmarks.require_inside(model.reference.grid)
    return landmarks


def _require_overlap(cine: Cine, model: MotionModel) -> None:
    """A monitor outlasts a stray plane in mid-stream, but a cold start refuses it, whatever its pixels."""
    if not cine.placed:
        raise InputError(f"{cine.planes[0].path} is a TrackRAD cine, which has no place in a 3D scan.")
    for plane in cine.planes[:MAX_PLANES_CHECKED]:
        with blame(plane.path):
            estimate_motion(model, [Frame(np.zeros(plane.grid.shape, np.float32), plane.grid, 0.0)])
