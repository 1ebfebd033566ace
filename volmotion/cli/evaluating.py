"""The verb that scores a run."""

from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from volmotion.cli.options import (
    Boundary,
    CineRate,
    Coordinates,
    GateTarget,
    Json,
    Margin,
    Points,
    Series,
    Truth,
    Untrusted,
)
from volmotion.cli.text import counted, evaluation_lines, figure, listed, show, table, tre_table

if TYPE_CHECKING:
    from volmotion.evaluation import Evaluation
    from volmotion.evaluation.frames import FrameScores
    from volmotion.evaluation.gating import GatingScores
    from volmotion.workflows.evaluate import EvaluateReport

METHODS = {"no_motion_model": "No motion model", "no_forecast": "No forecast", "ahead": "Forecast"}


def evaluate(
    run: Annotated[Path, Argument(metavar="RUN", help="A folder that `forecast` or `serve` wrote.")],
    truth: Truth = None,
    phase_landmarks: Annotated[
        list[Path] | None, Option(metavar="CSV...", help="True positions in each phase of the scan.")
    ] = None,
    masks: Annotated[Path | None, Option(metavar="CSV", help="True masks: time_s,name,path.")] = None,
    cine: Annotated[
        list[Path] | None, Option(metavar="CINE...", help="Check each forecast against the frame that came.")
    ] = None,
    hold_out: Annotated[
        Path | None,
        Option(
            metavar="PLANE", help="Follow the others again, and check against this file or, say, coronal."
        ),
    ] = None,
    series: Series = None,
    rate: CineRate = None,
    points: Points = None,
    coordinates: Coordinates = None,
    start: Annotated[float | None, Option(metavar="S", help="Score frames from this time on.")] = None,
    max_gap: Annotated[
        float | None,
        Option(metavar="S", help="Interpolate the truth across gaps up to this.  [default: 0.35]"),
    ] = None,
    latency: Annotated[
        float | None, Option(metavar="S", help="Score gating for a beam this late.  [default: the horizon]")
    ] = None,
    gate: GateTarget = None,
    margin: Margin = None,
    boundary: Boundary = None,
    include_untrusted: Untrusted = False,
    each: Annotated[bool, Option("--each", help="Also list each point.")] = False,
    as_json: Json = False,
) -> None:
    """Score a run against the truth, or against the frames that came later."""
    from volmotion.monitor.gating import Gating
    from volmotion.workflows.evaluate import Evidence, evaluate_files

    gating = Gating(gate, margin, boundary)
    report = evaluate_files(
        run,
        Evidence(truth, phase_landmarks or (), masks, cine or (), hold_out, series or (), rate),
        points=points,
        coordinates=coordinates,
        gating=None if gating == Gating() and latency is None else gating,
        latency_s=latency,
        start_s=start,
        include_untrusted=include_untrusted,
        max_gap_s=max_gap,
        progress=True,
    )
    show(report, ["\n\n".join(map("\n".join, _paragraphs(report, each)))], as_json=as_json)


def _paragraphs(report: "EvaluateReport", each: bool) -> Iterator[list[str]]:
    from volmotion.geometry.masks import is_target

    if report.tre:
        yield evaluation_lines(report.tre)
        if report.tre.not_scored:
            yield [
                f"Not scored: {listed(report.tre.not_scored)}.",
                "A name is scored if it is in the truth, and among the structures or --points.",
            ]
    if report.later:
        rows = {label: getattr(report.later.overall, key) for key, label in METHODS.items()}
        yield [
            *tre_table("From the later estimate, mm", rows),
            f"Over {listed(list(report.later.points))}.",
            "With no truth, this shows the forecast's error but not the estimate's.",
        ]
    if each and (scores := report.tre or report.later):
        yield _point_lines(scores)
    if report.stages:
        named = {n: s for n, s in report.stages.points.items() if each or is_target(n)}
        cells = (
            [n, *map(figure, astuple(s))] for n, s in [("All points", report.stages.overall), *named.items()]
        )
        yield table([["By stage, mm", "registration", "model", "extraction", "forecast"], *cells])
    for name, found in (report.structures or {}).items():
        cells = ([label, *map(figure, astuple(getattr(found, key)))] for key, label in METHODS.items())
        yield table([[f"{name}, {counted(found.n_masks, 'mask')}", "Dice", "Hausdorff, mm", "95th"], *cells])
    if report.gating:
        yield _gating_lines(report.gating, has_truth=report.tre is not None)
    if report.frames:
        yield _frame_lines("later frame", report.frames, METHODS)
    if report.held_out:
        yield _frame_lines("held-out frame", report.held_out, METHODS | {"now": "Estimate of the present"})


def _gating_lines(scores: "GatingScores", *, has_truth: bool) -> list[str]:
    rows = [["Beam", "duty cycle", "accuracy", "on while out, s", "tracking RMS, mm", "95% margin, mm"]]
    beams = {"Forecast": scores.forecast, "No forecast": scores.no_forecast}
    for label, beam in (beams | {"  at the same duty": scores.no_forecast_same_duty}).items():
        rows.append(
            [label, f"{beam.duty_cycle:.1%}", f"{beam.accuracy:.1%}", *map(figure, astuple(beam)[2:])]
        )
    return [
        f"Gating on {scores.target}, {scores.latency_s:g} s late.",
        f"By {'the truth' if has_truth else 'later estimates'}, "
        f"it was inside for {scores.inside_share:.0%} of {scores.duration_s:.0f} s.",
        *table(rows),
    ]


def _point_lines(result: "Evaluation") -> list[str]:
    rows = [["Mean, mm", "no model", "no forecast", "forecast", "present"]]
    for name, s in result.points.items():
        rows.append([name, *(figure(t.mean_mm) for t in (s.no_motion_model, s.no_forecast, s.ahead, s.now))])
    return table(rows)


def _frame_lines(noun: str, scores: "FrameScores", methods: dict[str, str]) -> list[str]:
    cells = ([label, *map(figure, astuple(getattr(scores, key)))] for key, label in methods.items())
    return table([[f"Against {counted(scores.n_frames, noun)}", "match", "organs' miss, mm"], *cells])
