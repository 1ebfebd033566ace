"""Verbs that make and use runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from volmotion.cli.options import Json, Overwrite
from volmotion.cli.text import counted, evaluation_lines, listed, show, table

RunFolder = Annotated[Path, Argument(metavar="RUN", help="A folder that `forecast` wrote.")]
Points = Annotated[Path | None, Option(metavar="CSV", help="Points on the reference: name,x_mm,y_mm,z_mm.")]
Untrusted = Annotated[bool, Option("--include-untrusted", help='Also take steps whose status is not "ok".')]
MAX_REASONS_SHOWN = 5


def forecast(
    model: Annotated[Path, Argument(metavar="M.vmm", help="A model that `fit` wrote.")],
    cine: Annotated[list[Path], Argument(metavar="CINE", help="A 4D file for each plane, or their folder.")],
    horizon: Annotated[float, Option(metavar="S", help="How far to look ahead, in seconds.")],
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write.")],
    points: Points = None,
    forecaster: Annotated[str, Option(help="transformer, ridge or none.")] = "transformer",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Follow cines frame by frame, and forecast the 3D motion."""
    from volmotion.workflows.forecast import forecast_files

    report = forecast_files(
        model,
        cine,
        out,
        horizon_s=horizon,
        points=points,
        forecaster=forecaster,
        overwrite=overwrite,
        progress=True,
    )
    statuses = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in report.statuses.items())
    lines = [
        f"Wrote {out}: {counted(report.n_frames, 'frame')}, each forecast {horizon:g} s ahead "
        f"in a median of {report.median_step_ms:.1f} ms.",
        f"Frames: {statuses}.",
        *(f"  {count} x {reason}" for reason, count in list(report.reasons.items())[:MAX_REASONS_SHOWN]),
    ]
    if len(report.reasons) > MAX_REASONS_SHOWN:
        lines.append("  The other reasons are in steps.csv.")
    if not report.statuses["ok"]:
        lines.append("No frame is ok, so no position in this run can be trusted.")
    if report.shadowed:
        lines.append(
            f"points.csv follows your point, not the structure's centre, for: {listed(report.shadowed)}."
        )
    show(report, lines, as_json=as_json)


def evaluate(
    run: RunFolder,
    truth: Annotated[Path, Option(metavar="CSV", help="True positions: time_s,name,x_mm,y_mm,z_mm.")],
    points: Points = None,
    start: Annotated[float | None, Option(metavar="S", help="Score frames from this time on.")] = None,
    max_gap: Annotated[
        float | None,
        Option(metavar="S", help="Interpolate the truth across gaps up to this.  [default: 0.35]"),
    ] = None,
    include_untrusted: Untrusted = False,
    each: Annotated[bool, Option("--each", help="Also list each point.")] = False,
    as_json: Json = False,
) -> None:
    """Score a run against true positions."""
    from volmotion.workflows.evaluate import evaluate_files

    result = evaluate_files(
        run,
        truth,
        points=points,
        start_s=start,
        include_untrusted=include_untrusted,
        max_gap_s=max_gap,
        progress=True,
    )
    lines = evaluation_lines(result)
    if result.not_scored:
        lines.append(f"Not scored, for lack of a point or of its truth: {listed(result.not_scored)}.")
    if each:
        rows = [["Mean TRE, mm", "no model", "no forecast", "forecast", "present"]]
        for name, s in result.points.items():
            rows.append(
                [name, *(f"{t.mean_mm:.2f}" for t in (s.no_motion_model, s.no_forecast, s.ahead, s.now))]
            )
        lines += ["", *table(rows)]
    show(result, lines, as_json=as_json)


def export(
    run: RunFolder,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    time: Annotated[
        list[float] | None, Option(metavar="S...", help="The states nearest these times.")
    ] = None,
    start: Annotated[float | None, Option(metavar="S", help="Every state from this time on.")] = None,
    stop: Annotated[float | None, Option(metavar="S", help="Every state up to this time.")] = None,
    count: Annotated[int | None, Option(metavar="N", help="At most N states, spread evenly.")] = None,
    ahead: Annotated[
        bool, Option("--ahead/--now", help="The forecasts, or the estimates of the present.")
    ] = True,
    fields: Annotated[bool, Option(help="ITK fields that pull the reference into each state.")] = True,
    volumes: Annotated[bool, Option(help="The reference, moved to each state.")] = True,
    masks: Annotated[bool, Option(help="The structures, moved to each state.")] = True,
    opposite: Annotated[bool, Option("--opposite", help="Also fields that pull each state back.")] = False,
    include_untrusted: Untrusted = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write fields, volumes and masks of a run as NIfTI.

    Times are the moments that the states show. With none given, ten states of the last five trusted seconds
    are written.
    """
    from volmotion.workflows.export import export_files
    from volmotion.workflows.selection import Selection

    wanted = {"field": fields, "opposite_field": opposite, "volume": volumes, "mask": masks}
    report = export_files(
        run,
        out,
        Selection(tuple(time or ()), start, stop, count),
        ahead=ahead,
        contents=[content for content, asked in wanted.items() if asked],
        include_untrusted=include_untrusted,
        overwrite=overwrite,
        progress=True,
    )
    lines = [
        f"Wrote the reference and {counted(report.n_states, 'forecast' if ahead else 'estimate')}, for "
        f"{report.first_time_s:.2f} to {report.last_time_s:.2f} s, to {out}. index.csv lists the files."
    ]
    if report.n_untrusted:
        lines.append(f"Not ok, and named so: {counted(report.n_untrusted, 'state')}.")
    if report.n_left_out:
        lines.append(f"Not ok, and left out: {counted(report.n_left_out, 'state')}.")
    show(report, lines, as_json=as_json)
