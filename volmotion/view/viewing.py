"""From files to a window, or to a picture."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from volmotion.errors import InputError
from volmotion.io.atomic import require_apart
from volmotion.io.cine import Cine
from volmotion.io.landmarks import read_tracks
from volmotion.io.run_folder import Run
from volmotion.io.viewable import open_viewable
from volmotion.view.graphics import require_graphics
from volmotion.view.model_scene import ModelScene
from volmotion.view.outputs import STILLS, require_format, write_scene
from volmotion.view.plotting import plot
from volmotion.view.run_scene import RunScene

# With no times given, a movie shows about three breaths.
MOVIE_S = 12.0
POLL_S = 0.2


@dataclass(frozen=True)
class Moments:
    """On the clock of a run."""

    time_s: float | None = None
    start_s: float | None = None
    stop_s: float | None = None


def view_files(
    path: Path,
    out: Path | None,
    moments: Moments,
    *,
    cine: Cine | None = None,
    truth: Path | None = None,
    show: Sequence[str] = (),
    hide: Sequence[str] = (),
    overwrite: bool = False,
    progress: bool = False,
) -> int:
    """Returns the number of steps drawn."""
    if out:
        require_format(out)
        require_apart(out, [path, truth])
    opened = open_viewable(path)
    require_graphics(window=out is None)
    while out is None and isinstance(opened, Run) and not len(opened) and not opened.finished:
        time.sleep(POLL_S)
        opened = opened.reopened()
    kind = RunScene if isinstance(opened, Run) else ModelScene
    kind.require_layers([*show, *hide])
    shown, tracks = {*kind.DEFAULT, *show} - set(hide), read_tracks(truth) if truth else None
    plotter = plot(opened, cine=cine, truth=tracks, shown=shown, off_screen=bool(out), controls=not out)
    try:
        steps = _steps(plotter.scene, moments, still=out is None or out.suffix.lower() in STILLS)
        plotter.scene.go_to(steps[0])
        if out:
            write_scene(plotter.scene, out, steps, overwrite=overwrite, progress=progress)
        else:
            plotter.show()
        return len(steps)
    finally:
        plotter.close()


def _steps(scene: RunScene | ModelScene, moments: Moments, *, still: bool) -> Sequence[int]:
    if isinstance(scene, ModelScene):
        if moments != Moments():
            raise InputError("A model has no times. Leave --time, --start and --stop out.")
        return [scene.step] if still else range(scene.n_steps)
    first_s, last_s = scene.run.time_s(0), scene.run.time_s(-1)
    for given_s in (moments.time_s, moments.start_s):
        if given_s is not None and not first_s - 1e-6 <= given_s <= last_s + 1e-6:
            raise InputError(
                f"There is no step at {given_s:.2f} s. They span {first_s:.2f} to {last_s:.2f} s."
            )
    start_s = moments.start_s if moments.time_s is None else moments.time_s
    stop_s = moments.stop_s
    if stop_s is None:
        stop_s = last_s if start_s is None else start_s + MOVIE_S
    first, last = scene.step_at(stop_s - MOVIE_S if start_s is None else start_s), scene.step_at(stop_s)
    if last < first:
        raise InputError("--stop comes before --start. Swap them.")
    if not still:
        return range(first, last + 1)
    if start_s is not None or not scene.run.finished:
        return [last if start_s is None else first]
    # The moment at which the forecast matters most.
    line = scene.run[first : last + 1].timeline
    changes = np.abs(line.coefficients[1, :, 0] - line.coefficients[0, :, 0])
    return [first + int(np.where(line.statuses == "ok", changes, -1).argmax())]
