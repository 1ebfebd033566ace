"""Verbs that make and use runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from volmotion.cli.options import (
    CineRate,
    Coordinates,
    Forecaster,
    Json,
    Overwrite,
    Points,
    Series,
    Untrusted,
)
from volmotion.cli.text import SIMULATED, counted, listed, show
from volmotion.errors import InputError

MAX_REASONS_SHOWN = 5


def forecast(
    model: Annotated[Path, Argument(metavar="M.vmm", help="A model that `fit` wrote.")],
    cine: Annotated[
        list[Path], Argument(metavar="CINE", help="DICOM, Unity frames, or a 4D file for each plane.")
    ],
    horizon: Annotated[float, Option(metavar="S", help="How far to look ahead, in seconds.")],
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write.")],
    points: Points = None,
    coordinates: Coordinates = None,
    series: Series = None,
    rate: CineRate = None,
    forecaster: Forecaster = "transformer",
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
        coordinates=coordinates,
        series=series or (),
        rate_hz=rate,
        forecaster=forecaster,
        overwrite=overwrite,
        progress=True,
    )
    statuses = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in report.statuses.items())
    lines = [
        f"Wrote {out}: {counted(report.n_frames, 'frame')}, each forecast {horizon:g} s ahead "
        f"in a median of {report.median_step_ms:.1f} ms.",
        *[SIMULATED] * report.simulated_motion,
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


def export(
    run: Annotated[Path, Argument(metavar="RUN|M.vmm", help="A run, or a model.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    time: Annotated[
        list[float] | None, Option(metavar="S...", help="The states nearest these times.")
    ] = None,
    start: Annotated[float | None, Option(metavar="S", help="Every state from this time on.")] = None,
    stop: Annotated[float | None, Option(metavar="S", help="Every state up to this time.")] = None,
    count: Annotated[int | None, Option(metavar="N", help="At most N states, spread evenly.")] = None,
    phase: Annotated[list[float] | None, Option(metavar="N...", help="Of a model: these phases.")] = None,
    depth: Annotated[
        list[float] | None, Option(metavar="D...", help="Of a model: these depths; 0 is exhale, 1 inhale.")
    ] = None,
    ahead: Annotated[
        bool, Option("--ahead/--now", help="The forecasts, or the estimates of the present.")
    ] = True,
    fields: Annotated[bool, Option(help="ITK fields that pull the reference into each state.")] = True,
    volumes: Annotated[bool, Option(help="The reference, moved to each state.")] = True,
    masks: Annotated[bool, Option(help="The structures, moved to each state. In DICOM, an RTSTRUCT.")] = True,
    markups: Annotated[
        bool, Option(help="The points and structures' centres, as CSV and for Slicer.")
    ] = True,
    meshes: Annotated[
        str | None, Option(metavar="stl|ply|vtp", help="Also the structures' surfaces, in this format.")
    ] = None,
    file_format: Annotated[
        str, Option("--format", metavar="nifti|mha|nrrd|dicom", help="Of fields, volumes and masks.")
    ] = "nifti",
    reference_series: Annotated[
        Path | None,
        Option(
            metavar="DICOM", help="For dicom: the scan that the model was fitted on, whose patient is copied."
        ),
    ] = None,
    opposite: Annotated[bool, Option("--opposite", help="Also fields that pull each state back.")] = False,
    include_untrusted: Untrusted = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write fields, volumes, contours and points of a run or a model.

    Times are the moments that the states show. With none given, ten states of the last five trusted seconds
    are written. A model gives its mid-position and the motion envelope of each structure.
    """
    from volmotion.io.model_file import is_model_file
    from volmotion.workflows.export import export_files
    from volmotion.workflows.export_model import export_model_files
    from volmotion.workflows.selection import Selection
    from volmotion.workflows.state_files import Output

    wanted = {"field": fields, "opposite_field": opposite, "volume": volumes, "mask": masks}
    wanted |= {"mesh": meshes is not None, "points": markups}
    contents = [content for content, asked in wanted.items() if asked]
    output = Output(contents, file_format.lower(), (meshes or "stl").lower(), reference_series)
    wrote = "Wrote" if reference_series else "Wrote the reference and"
    notes = ["The DICOM files carry the patient's identity, from the reference series."] * bool(
        reference_series
    )
    selection = Selection(tuple(time or ()), start, stop, count)
    if is_model_file(run):
        if selection != Selection():
            raise InputError(f"{run} is a model, which has no times. Choose states with --phase or --depth.")
        written = export_model_files(
            run, out, output, phases=phase or (), depths=depth or (), overwrite=overwrite
        )
        lines = [f"{wrote} {listed(written.states)} to {out}.", *notes]
        lines += [f"Envelope of {name}: {ml:.1f} ml." for name, ml in written.envelopes_ml.items()]
        if written.faulty_phases:
            lines.append(f"WARNING: the fit found faults in phase {listed(written.faulty_phases)}.")
            lines.append("If the breath is deepest there, the envelopes may be too small.")
        show(written, lines, as_json=as_json)
        return
    if (phase or depth) and run.exists():
        raise InputError(f"--phase and --depth are for a model, and {run} is not one. Give its model.vmm.")
    report = export_files(
        run,
        out,
        selection,
        output,
        ahead=ahead,
        include_untrusted=include_untrusted,
        overwrite=overwrite,
        progress=True,
    )
    until = f" to {report.last_time_s:.2f}" * (report.n_states > 1)
    lines = [
        f"{wrote} {counted(report.n_states, 'forecast' if ahead else 'estimate')}, for "
        f"{report.first_time_s:.2f}{until} s, to {out}. index.csv lists the files.",
        *notes,
    ]
    if report.n_untrusted:
        lines.append(f"Not ok, and named so: {counted(report.n_untrusted, 'state')}.")
    if report.n_left_out:
        lines.append(f"Not ok, and left out: {counted(report.n_left_out, 'state')}.")
    show(report, lines, as_json=as_json)
