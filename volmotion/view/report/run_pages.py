"""The sections on a run."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation import Targets, evaluate_steps
from volmotion.evaluation.gating import score_gating
from volmotion.evaluation.horizons import Followed, errors_by_horizon
from volmotion.evaluation.stages import stage_errors
from volmotion.evaluation.truth import positions_at
from volmotion.forecast.catalogue import FORECASTERS
from volmotion.geometry import Landmarks, Track
from volmotion.geometry.masks import is_target
from volmotion.io.run_folder import Run
from volmotion.monitor.gating import Gate
from volmotion.view.pictures import clock_origin_s, focus_mm, target_name, time_label
from volmotion.view.report.page import Page, new_figure

# A longer run is scored at an even stride. What needs every frame takes a stretch of this length.
MAX_STEPS, TRACE_S, MAX_REPLAYED = 1500, 60.0, 450
# A stretch starts this many steps before the first that is ok.
LEAD_STEPS = 50
HORIZONS_S = (0.2, 0.4, 0.6, 0.8, 1.0)
NOW, AHEAD, TRUE, LATE = "#D55E00", "#0072B2", "#222222", "#999999"
SHADES = {"warming_up": "#DDDDDD", "unreliable": "#F2C9E0"}
METHODS = {
    "no_motion_model": "No motion model",
    "no_forecast": "No forecast",
    "ahead": "Forecast",
    "now": "Present",
}


def add_run(page: Page, run: Run, truth: Mapping[str, Track] | None) -> None:
    line, model = run.timeline, run.model
    counts = Counter(line.statuses.tolist())
    page.heading("The run")
    page.text(
        f"{len(run)} frames, each forecast {run.settings.horizon_s:g} s ahead by {run.settings.forecaster}: "
        f"{counts['ok']} ok, {counts['warming_up']} warming up and {counts['unreliable']} unreliable."
    )
    if not run.finished:
        page.warning("The run is not finished. These are its steps so far.")
    if reasons := Counter(run[n].reason for n in np.flatnonzero(line.statuses == "unreliable").tolist()):
        page.table(["Reason", "frames"], reasons.most_common(10))
    if counts["ok"] < 10:
        page.warning("Too few frames are ok to score. No position in this run can be trusted.")
        return
    targets = (
        run.targets if run.targets.names else Targets(model, Landmarks(("organs",), focus_mm(model)[None]))
    )
    places_mm, ok = targets.move_all(line.coefficients), line.statuses == "ok"
    last = (
        ok
        & (np.diff(line.times_s, append=np.inf) > 0)
        & (np.maximum.accumulate(line.times_s) == line.times_s)
    )
    tracks = truth or {
        name: Track(line.times_s[last], places_mm[0, last, n]) for n, name in enumerate(targets.names)
    }
    sample = run[:: 1 + (len(run) - 1) // MAX_STEPS]
    stretch = run[max(int(ok.argmax()) - LEAD_STEPS, 0) :][:MAX_STEPS]
    result = evaluate_steps(sample, targets, tracks)
    name = next(name for name in (target_name(model), *result.points) if name in result.points)
    index, against = targets.names.index(name), "the truth" if truth else "the run's own later estimates"

    page.heading("Forecast against what happened")
    if not truth:
        page.warning(
            "With no truth, the errors below are those of the forecast, and leave out those of the estimate."
        )
    page.figure(
        _trace(stretch, targets, index, tracks[name], bool(truth)),
        f"{name}, from its place on the reference. Grey is warm-up and pink is unreliable.",
    )
    groups = {name: result.points[name]} | ({"all points": result.overall} if len(result.points) > 1 else {})
    for title, scores in groups.items():
        rows = [(label, getattr(scores, key)) for key, label in METHODS.items() if truth or key != "now"]
        header = [f"TRE of {title}, mm", "mean", "SD", "95th", "max", "L-R", "A-P", "S-I"]
        page.table(header, ([label, *astuple(tre)[:4], *tre.axis_mean_mm] for label, tre in rows))
    if len(sample) < len(run):
        page.text(
            f"Those errors are of {len(sample)} frames spread through the run. Stages and gating need every "
            f"frame, and are scored from {stretch.time_s(0):.1f} to {stretch.time_s(-1):.1f} s."
        )
    if truth:
        stages = stage_errors(model, stretch, targets, truth)
        parts = [(name, stages.points[name]), ("all points", stages.overall)]
        page.table(
            ["By stage, mm", "model", "extraction", "forecast"], ([n, *astuple(s)[1:]] for n, s in parts)
        )

    page.heading("Horizon, uncertainty and latency")
    figure = new_figure(2.8)
    by_horizon, coverage, latency = figure.subplots(1, 3)
    _draw_horizons(by_horizon, stretch, targets, index, tracks[name])
    _draw_coverage(coverage, sample, targets, tracks)
    _draw_latency(latency, run.step_times_ms())
    page.figure(
        figure,
        f"Against {against}. Left: {name}, with the start of the run forecast again at each horizon. "
        f"Middle: the 95% radius held {result.overall.ahead_coverage:.0%} of all forecasts. "
        "Right: the monitor's time for a frame.",
    )
    if is_target(name) or name == target_name(model):
        _add_gating(page, stretch, name, tracks[name], against)


def _add_gating(page: Page, run: Run, name: str, track: Track, against: str) -> None:
    page.heading("Gating")
    gate = Gate(run.model, name, points=run.points)
    try:
        scores = score_gating(run, gate, track, run.settings.horizon_s)
    except InputError as error:
        page.warning(str(error))
        return
    page.text(
        f"Against {against}, with a gate {gate.margin_mm:g} mm round {name} on the reference "
        f"and a latency of {scores.latency_s:g} s. The target was inside for {scores.inside_share:.0%} of "
        f"{scores.duration_s:.0f} s. The last two columns are for a beam that follows it."
    )
    beams = {
        "Forecast": scores.forecast,
        "No forecast": scores.no_forecast,
        "No forecast, same duty cycle": scores.no_forecast_same_duty,
    }
    page.table(
        ["Beam", "duty cycle, %", "right, %", "on while out, s", "RMS miss, mm", "95% margin, mm"],
        ([label, 100 * b.duty_cycle, 100 * b.accuracy, *astuple(b)[2:]] for label, b in beams.items()),
    )


def _trace(run: Run, targets: Targets, index: int, track: Track, is_truth: bool) -> Figure:
    start_s, origin_s = run.time_s(0), clock_origin_s(run.time_s(0))
    part = run[: int(np.searchsorted(run.timeline.times_s, start_s + TRACE_S))]
    line, rest_mm = part.timeline, targets.reference_mm[index]
    now, ahead = np.where(
        (line.statuses == "ok")[:, None], targets.move_all(line.coefficients)[:, :, index] - rest_mm, np.nan
    )
    radii = np.array([targets.uncertainty_mm(step.ahead)[index] for step in part])
    times_s, due_s = line.times_s - origin_s, line.target_times_s - origin_s
    figure = new_figure(4.4)
    panels = figure.subplots(3, 1, sharex=True, height_ratios=[2.4, 1, 1])
    for panel, axis, label in zip(panels, (2, 1, 0), ("S-I", "A-P", "L-R"), strict=True):
        panel.fill_between(
            due_s,
            ahead[:, axis] - radii,
            ahead[:, axis] + radii,
            color=AHEAD,
            alpha=0.15,
            lw=0,
            label="95% radius",
        )
        if is_truth:
            near = (track.times_s >= start_s) & (track.times_s <= line.target_times_s[-1])
            panel.plot(
                track.times_s[near] - origin_s,
                track.points_mm[near, axis] - rest_mm[axis],
                color=TRUE,
                lw=1,
                label="truth",
            )
        panel.plot(times_s, now[:, axis], color=NOW, lw=1, label="estimate")
        panel.plot(
            due_s,
            ahead[:, axis],
            color=AHEAD,
            lw=1,
            label=f"forecast, made {run.settings.horizon_s:g} s before",
        )
        for status, colour in SHADES.items():
            shaded = (line.statuses == status).astype(float)
            panel.fill_between(
                times_s, shaded, step="post", color=colour, lw=0, transform=panel.get_xaxis_transform()
            )
        panel.set(ylabel=f"{label}, mm", xlim=(times_s[0], due_s[-1]))
    panels[-1].set_xlabel(time_label(origin_s))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _draw_horizons(panel: Any, run: Run, targets: Targets, index: int, track: Track) -> None:
    line = run[:MAX_REPLAYED].timeline
    # A run does not keep the file of a user's own forecaster.
    name = run.settings.forecaster if run.settings.forecaster in FORECASTERS else "transformer"
    followed = Followed(line.times_s, line.coefficients[0], line.statuses, run.model.n_modes)
    ahead, late = errors_by_horizon(
        followed, lambda c: targets.move_all(c)[:, index], track, name, HORIZONS_S
    )
    panel.plot(HORIZONS_S, late, ".-", color=LATE, label="no forecast")
    panel.plot(HORIZONS_S, ahead, ".-", color=AHEAD, label=name)
    panel.set(xlabel="horizon, s", ylabel="mean error, mm", ylim=0)
    panel.legend()


def _draw_coverage(panel: Any, run: Run, targets: Targets, tracks: Mapping[str, Track]) -> None:
    steps = [step.ahead for step in run if step.status == "ok"]
    times_s = np.array([state.time_s for state in steps])
    places_mm, radii_mm = (
        np.array([*map(targets.move, steps)]),
        np.array([*map(targets.uncertainty_mm, steps)]),
    )
    shares = np.concatenate(
        [
            np.linalg.norm(places_mm[:, n] - positions_at(tracks[name], times_s), axis=1) / radii_mm[:, n]
            for n, name in enumerate(targets.names)
            if name in tracks
        ]
    )
    shares = np.sort(shares[np.isfinite(shares)])
    panel.plot(shares, np.linspace(0, 100, len(shares)), color=AHEAD)
    panel.plot([1, 1, 0], [0, 95, 95], ":", color=TRUE, lw=1)
    panel.set(xlabel="error over the 95% radius", ylabel="forecasts within, %", xlim=(0, 2), ylim=(0, 101))


def _draw_latency(panel: Any, times_ms: FloatArray) -> None:
    median_ms, slow_ms = np.percentile(times_ms, [50, 99])
    panel.hist(np.minimum(times_ms, 1.2 * slow_ms), 30, range=(0, 1.2 * slow_ms + 1e-6), color=AHEAD)
    panel.set(xlabel="step, ms", ylabel="frames", title=f"median {median_ms:.1f} ms, 99th {slow_ms:.1f} ms")
