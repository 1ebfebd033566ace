"""The verb that follows one contour through a 2D cine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from volmotion.cli.options import CineRate, Json, Overwrite, Series
from volmotion.cli.running import MAX_REASONS_SHOWN
from volmotion.cli.text import counted, show, table

if TYPE_CHECKING:
    from volmotion.workflows.track import TrackReport

# Horizons are typed in round numbers, and frame intervals are not.
SAME_HORIZON_S = 0.01


def track(
    cine: Annotated[
        list[Path], Argument(metavar="CINE", help="DICOM, Unity frames, 4D files, or a TrackRAD case.")
    ],
    mask: Annotated[
        list[Path] | None,
        Option(metavar="FIRST...", help="The target on the labelled frames: images, or DICOM structures."),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder to write.  [default: ./CINE-track]")
    ] = None,
    horizon: Annotated[float | None, Option(metavar="S", help="Also forecast this far ahead.")] = None,
    tracker: Annotated[
        str, Option(metavar="NAME", help="templates, registration (the default) or unet.", show_default=False)
    ] = "default",
    forecaster: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="last, shift (the default), pca, regression, convlstm, convgru-stn, "
            "or such as shift:lstm-online.",
        ),
    ] = None,
    truth: Annotated[Path | None, Option(metavar="MASKS", help="A mask a frame, to score against.")] = None,
    second_observer: Annotated[
        Path | None, Option(metavar="MASKS", help="Another person's masks, to compare with the truth.")
    ] = None,
    scoring: Annotated[str, Option(metavar="standard|trackrad", help="Whose rules score.")] = "standard",
    labelled_frames: Annotated[
        list[int] | None, Option(metavar="N...", help="The frames that the masks are on.  [default: 0]")
    ] = None,
    roi: Annotated[str | None, Option(metavar="NAME", help="Which DICOM structure to follow.")] = None,
    plane: Annotated[
        str | None,
        Option(metavar="NAME", help="sagittal, coronal, axial or a file, if the mask fits several."),
    ] = None,
    series: Series = None,
    rate: CineRate = None,
    device: Annotated[str, Option(metavar="NAME", help="For the unet tracker: cpu or cuda.")] = "cpu",
    movie: Annotated[str, Option(metavar="mp4|gif|none", help="The format of the overlay movie.")] = "mp4",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Follow a contour through a 2D cine, and forecast it."""
    from volmotion.io.atomic import safe_name
    from volmotion.io.formats import image_stem
    from volmotion.workflows.track import track_files
    from volmotion.workflows.track_inputs import Labels

    out = out or Path(f"{safe_name(image_stem(cine[0].resolve()))}-track")
    report = track_files(
        cine,
        out,
        Labels(mask or (), labelled_frames or (0,), roi, truth, second_observer),
        tracker=tracker,
        horizon_s=horizon,
        forecaster=forecaster,
        scoring=scoring,
        plane_name=plane,
        series=series or (),
        rate_hz=rate,
        device=device,
        movie=movie,
        overwrite=overwrite,
        progress=True,
    )
    frames = counted(report.n_frames, f"{report.plane or ''} frame".strip())
    ahead = f" and forecast {horizon:g} s ahead by {report.forecaster}" if horizon is not None else ""
    lines = [
        f"Wrote {out}: {frames}, each tracked by {report.tracker}{ahead} "
        f"in a median of {report.median_step_ms:.1f} ms.",
        f"The target was lost in {counted(report.n_lost, 'frame')}.",
        *(f"  {count} x {reason}" for reason, count in list(report.reasons.items())[:MAX_REASONS_SHOWN]),
        *_score_lines(report),
    ]
    if truth and not report.scores:
        lines.append("Nothing was scored: the truth marks no frame but the labelled ones.")
    show(report, lines, as_json=as_json)


def _score_lines(report: "TrackReport") -> list[str]:
    if not report.scores:
        return []
    title = "TrackRAD scores" if report.scoring == "trackrad" else "Scores"
    cells = [[f"{title}, mm", "frames", "Dice", "least", "Hausdorff", "95th", "surface", "centroid"]]
    for name, row in report.scores.items():
        distances_mm = (row.hausdorff_mm, row.hausdorff_95_mm, row.mean_surface_mm, row.centroid_mm)
        figures = [f"{row.dice:.3f}", f"{row.least_dice:.3f}", *(f"{mm:.2f}" for mm in distances_mm)]
        cells.append([name.replace("_", " ").capitalize(), str(row.n_frames), *figures])
    lines = ["", *table(cells)]
    scored_s, horizon_s = report.scored_ahead_s, report.horizon_s
    if scored_s is not None and horizon_s is not None and abs(scored_s - horizon_s) > SAME_HORIZON_S:
        lines.append(
            f"The horizon falls between frames, so forecasts were scored {scored_s:.3f} s ahead. "
            "Give that horizon for a fair score."
        )
    return lines
