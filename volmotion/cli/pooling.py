"""The verb that learns motion from a cohort."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from volmotion.cli.options import Json, Overwrite
from volmotion.cli.text import figure, show, table


def population(
    scans: Annotated[
        list[Path],
        Argument(metavar="SCAN", help="A 4D scan or model for each subject, a manifest, or phantoms."),
    ],
    out: Annotated[Path, Option(metavar="P", help="The population to write.")],
    method: Annotated[str, Option(metavar="NAME", help="statistical or neural.")] = "statistical",
    alignment: Annotated[
        str | None, Option(metavar="NAME", help="Between subjects: native or ants.  [default: native]")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="NAME", help="For the neural method: cpu or cuda.  [default: cpu]")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="Training steps of the neural method.")] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fit the subjects on this Dask cluster.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Learn motion from a cohort, for patients who have no 4D scan."""
    from volmotion.workflows.population import population_files

    report = population_files(
        scans,
        out,
        method=method,
        alignment=alignment,
        device=device,
        n_steps=steps,
        scheduler=scheduler,
        overwrite=overwrite,
        progress=True,
    )
    lines = [f"Wrote {out}: a {method} population from {report.n_used} of {len(report.subjects)} subjects."]
    if method == "neural":
        lines.append(f"Validation error: {figure(report.error_mm)} mm.")
    else:
        rows = [
            [subject.name, *map(figure, (subject.likeness, subject.breath_mm, subject.left_out_error_mm))]
            for subject in report.subjects
            if not subject.problem
        ]
        lines += ["", *table([["Subject", "likeness", "breath, mm", "left out, mm"], *rows])]
        lines.append(f"Mean error of a breath rebuilt from the other subjects: {figure(report.error_mm)} mm.")
    if Path(report.work_folder).exists():
        lines.append(f"{report.work_folder} keeps the subjects' models, with their images, for the next run.")
    lines += [f"WARNING: {s.name} is left out: {s.problem}" for s in report.subjects if s.problem]
    show(report, lines, as_json=as_json)
