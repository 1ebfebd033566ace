"""Verbs that need no data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from volmotion.cli.options import Json, Overwrite, Seed
from volmotion.cli.text import counted, evaluation_lines, scores_table, show


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")] = Path("volmotion-demo"),
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Simulate a patient, fit a model, forecast, score it and draw it."""
    from volmotion.view.demo import write_demo_animation, write_demo_report
    from volmotion.view.graphics import NoGraphicsError
    from volmotion.workflows.demo import TARGET, run_demo

    report = run_demo(out, seed=seed, overwrite=overwrite, progress=True)
    settings, result = report.phantom.settings, report.evaluation.tre
    assert result is not None
    pictures = [f"Open {write_demo_report(out)} in a browser."]
    try:
        pictures.append(f"The animation is {write_demo_animation(out, progress=True)}.")
    except NoGraphicsError as error:
        pictures.append(f"There is no animation. {error}")
    lines = [
        f"Simulated data, not a patient: a 4D MRI of {settings.n_phases} phases, then "
        f"{settings.duration_s:g} s of sagittal and coronal cine in turn at {settings.rate_hz:g} Hz.",
        "TRE is the distance from the true position. L-R, A-P and S-I are its mean along each axis.",
        "",
        *scores_table("TRE of the tumour, mm", result.points[TARGET], result.horizon_s),
        "",
        *evaluation_lines(result),
        *pictures,
        f"Next: volmotion view {out / 'run'} --cine {out / 'phantom' / 'cine'}",
    ]
    show(report, lines, as_json=as_json)


def phantom(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write.")],
    seed: Seed = 0,
    subjects: Annotated[
        int | None, Option(metavar="N", help="Write a cohort, with seeds from --seed on.")
    ] = None,
    phases: Annotated[int, Option(metavar="N", help="Phases of the 4D scan.")] = 10,
    size: Annotated[tuple[int, int, int], Option(metavar="X Y Z", help="Voxels of the scan.")] = (
        128,
        96,
        64,
    ),
    duration: Annotated[float, Option(metavar="S", help="Length of the cine.")] = 60.0,
    rate: Annotated[float, Option(metavar="HZ", help="Ticks of the cine per second.")] = 5.0,
    interleaved: Annotated[
        bool, Option("--interleaved/--simultaneous", help="Each tick has the next plane, or both.")
    ] = True,
    scan_contrast: Annotated[str, Option(metavar="t1|bssfp", help="The contrast of the scan.")] = "t1",
    cine_contrast: Annotated[str, Option(metavar="t1|bssfp", help="The contrast of the cine.")] = "t1",
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a synthetic patient or cohort, with its ground truth."""
    from volmotion.workflows.phantom import PhantomSettings, write_phantom

    settings = PhantomSettings(phases, size, duration, rate, interleaved, scan_contrast, cine_contrast)
    report = write_phantom(
        folder, settings, seed=seed, n_subjects=subjects, overwrite=overwrite, progress=True
    )
    lines = [
        f"Wrote {counted(len(report.subjects), 'simulated patient')} to {folder}: "
        "scan/, cine/, structures/, landmarks.csv, and the truth for `evaluate`.",
        "The structures and landmarks are on phase 0, so fit with --reference 0.",
    ]
    show(report, lines, as_json=as_json)
