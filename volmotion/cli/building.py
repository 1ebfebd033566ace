"""Verbs that look at scans and build models from them."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from volmotion.cli.options import CineRate, Coordinates, Engine, Json, Mask, Overwrite, PhaseKey, Series
from volmotion.cli.quality_text import population_lines, quality_lines
from volmotion.cli.text import counted, fact_lines, figure, listed, show, table, tre_table


def info(
    path: Annotated[
        Path, Argument(metavar="PATH", help="An image, scan, cine, table, model, population or run.")
    ],
    series: Series = None,
    phase_key: PhaseKey = None,
    rate: CineRate = None,
    coordinates: Coordinates = None,
    as_json: Json = False,
) -> None:
    """Show what a file or folder holds, and how it will be read."""
    from volmotion.io.describe import describe

    description = describe(
        path, series=series or (), phase_key=phase_key, rate_hz=rate, coordinates=coordinates
    )
    show(description, [f"{path}: {description.kind}", *fact_lines(description.facts)], as_json=as_json)


def register(
    fixed: Annotated[Path, Argument(metavar="FIXED", help="The image whose grid the field is on.")],
    moving: Annotated[Path, Argument(metavar="MOVING", help="The image to pull onto it.")],
    out: Annotated[Path, Option(metavar="FIELD", help="The ITK displacement field to write.")],
    warped: Annotated[
        Path | None, Option(metavar="IMAGE", help="Also write MOVING, pulled onto FIXED.")
    ] = None,
    landmarks: Annotated[
        tuple[Path, Path] | None, Option(metavar="FIXED.csv MOVING.csv", help="Report the TRE of these.")
    ] = None,
    coordinates: Coordinates = None,
    series: Annotated[
        tuple[str, str] | None, Option(metavar="FIXED MOVING", help="Which series of DICOM exports to read.")
    ] = None,
    engine: Engine = "native",
    mask: Mask = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write the field that pulls MOVING onto FIXED."""
    from volmotion.workflows.register import register_files

    report = register_files(
        fixed,
        moving,
        out,
        warped=warped,
        landmarks=landmarks,
        coordinates=coordinates,
        series=series or (None, None),
        engine=engine,
        mask=mask,
        overwrite=overwrite,
    )
    lines = [
        f"Wrote {out}: {report.mean_displacement_mm:.1f} mm on average, "
        f"and {report.max_displacement_mm:.1f} mm at most.",
        f"Similarity went from {figure(report.quality.similarity_before)} to "
        f"{figure(report.quality.similarity_after)}. Least Jacobian: {report.quality.least_jacobian:.2f}.",
    ]
    if report.before and report.after:
        title = f"TRE of {counted(report.n_landmarks, 'landmark')}, mm"
        lines += ["", *tre_table(title, {"Not registered": report.before, "Registered": report.after})]
    show(report, lines, as_json=as_json)


def fit(
    scan: Annotated[
        list[Path], Argument(metavar="SCAN", help="A DICOM export, a 4D file, or the phases or their folder.")
    ],
    out: Annotated[Path, Option(metavar="M.vmm", help="The model to write.")],
    reference: Annotated[
        int | None, Option(metavar="N", help="The reference phase, from 0.  [default: end-exhale]")
    ] = None,
    structures: Annotated[
        list[str] | None,
        Option(metavar="MASK...", help="RTSTRUCT, SEG or masks of one phase: files, folders or NAME=path."),
    ] = None,
    roi: Annotated[list[str] | None, Option(metavar="NAME...", help="Keep only these structures.")] = None,
    series: Series = None,
    phase_key: PhaseKey = None,
    fields: Annotated[
        list[Path] | None,
        Option(metavar="FIELD...", help="Your own field for each phase, in place of registration."),
    ] = None,
    population: Annotated[
        str | None,
        Option(metavar="P|default", help="For one or two volumes: take the motion from this population."),
    ] = None,
    modes: Annotated[
        int | None, Option(metavar="N", help="Modes to keep.  [default: as many as help]")
    ] = None,
    engine: Engine = "native",
    mask: Mask = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fit a motion model to a 4D scan, or place a population on a static one."""
    from volmotion.workflows.fit import fit_files

    report = fit_files(
        scan,
        out,
        structures=structures or (),
        reference=reference,
        n_modes=modes,
        engine=engine,
        mask=mask,
        fields=fields or (),
        series=series or (),
        phase_key=phase_key,
        rois=roi or (),
        population=population,
        overwrite=overwrite,
        progress=True,
    )
    skipped = [f"Skipped: {listed(report.skipped)}."] * bool(report.skipped)
    if population is not None:
        wrote = f"Wrote {out}: {counted(report.n_modes, 'mode')} from the population {population}."
        show(report, [wrote, *skipped, *population_lines(report)], as_json=as_json)
        return
    lines = [
        f"Wrote {out}: {counted(report.n_modes, 'mode')} from {report.n_phases} phases. "
        f"The organs move {report.breath_mm:.1f} mm.",
        *[f"The phases were sorted by {report.sorted_by}."] * bool(report.sorted_by),
        *skipped,
        "",
        *quality_lines(report),
        "",
    ]
    chosen = f"The reference is phase {report.reference_phase}, {report.phase_names[report.reference_phase]}"
    if report.reference_is_drawn_on:
        lines.append(f"{chosen}, on which the structures were drawn. Points must be on it too.")
    else:
        lines += [
            f"{chosen}{', found to be end-exhale' if reference is None and not fields else ''}.",
            "Structures and points must be on that phase. If yours are not, fit again with --reference N.",
        ]
    show(report, lines, as_json=as_json)


def daily(
    model: Annotated[Path, Argument(metavar="M.vmm", help="A model that `fit` wrote.")],
    scan: Annotated[
        Path, Argument(metavar="SCAN", help="The day's 3D scan, in the cines' frame of reference.")
    ],
    out: Annotated[Path, Option(metavar="DAY.vmm", help="The model to write.")],
    series: Annotated[str | None, Option(metavar="NUMBER", help="Which series of a DICOM export.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Carry a model and its structures over to a daily scan."""
    from volmotion.workflows.daily import daily_files

    report = daily_files(model, scan, out, series=series, overwrite=overwrite)
    lines = [f"Wrote {out}. The daily scan is at depth {report.depth:.2f}, where 0 is exhale and 1 inhale."]
    if report.shifts_mm:
        rows = [[name, *map(figure, shift)] for name, shift in report.shifts_mm.items()]
        lines += table([["Moved by, mm", "left", "back", "up"], *rows])
    show(report, [*lines, "Points must now be given on the daily scan."], as_json=as_json)
