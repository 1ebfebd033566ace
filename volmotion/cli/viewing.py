"""Verbs that show things."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from volmotion.cli.options import CineRate, Overwrite, PhaseKey, Series, Truth
from volmotion.cli.text import counted
from volmotion.errors import InputError

Shown = Annotated[
    Path, Argument(metavar="RUN|M.vmm", help="A run, a model, a population, or the word default.")
]


def view(
    path: Shown,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a .png, .gif, .mp4, .html or .pvd, and open no window."),
    ] = None,
    cine: Annotated[
        list[Path] | None, Option(metavar="CINE...", help="Show the frames on their planes.")
    ] = None,
    truth: Truth = None,
    time: Annotated[float | None, Option(metavar="S", help="The moment to show first.")] = None,
    start: Annotated[float | None, Option(metavar="S", help="A movie's first moment.")] = None,
    stop: Annotated[float | None, Option(metavar="S", help="A movie's last moment.")] = None,
    show: Annotated[
        list[str] | None, Option(metavar="LAYER...", help="Such as volume, arrows, magnitude or jacobian.")
    ] = None,
    hide: Annotated[list[str] | None, Option(metavar="LAYER...", help="Such as slices or organs.")] = None,
    series: Series = None,
    rate: CineRate = None,
    overwrite: Overwrite = False,
) -> None:
    """See a run or a model in 3D. A run that is still being written is followed."""
    from volmotion.io.cine import read_cine
    from volmotion.view.viewing import Moments, view_files

    if (rate is not None or series) and not cine:
        raise InputError("--rate and --series say how to read a cine. Give --cine, or leave them out.")
    n_steps = view_files(
        path,
        out,
        Moments(time, start, stop),
        cine=read_cine(*cine, rate_hz=rate, series=series or ()) if cine else None,
        truth=truth,
        show=show or (),
        hide=hide or (),
        overwrite=overwrite,
        progress=True,
    )
    if out:
        typer.echo(f"Wrote {out}: {counted(n_steps, 'step')}.")


def report(
    path: Shown,
    out: Annotated[Path, Option(metavar="FILE.html", help="The file to write.")],
    truth: Truth = None,
    scan: Annotated[
        list[Path] | None, Option(metavar="SCAN...", help="The 4D scan, for overlays of the registration.")
    ] = None,
    series: Series = None,
    phase_key: PhaseKey = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML file on how far a model or a run can be trusted."""
    from volmotion.view.report.writing import write_report

    if (series or phase_key) and not scan:
        raise InputError("--series and --phase-key say how to read a scan. Give --scan, or leave them out.")
    write_report(
        path, out, truth=truth, scan=scan or (), series=series or (), phase_key=phase_key, overwrite=overwrite
    )
    typer.echo(f"Wrote {out}.")
