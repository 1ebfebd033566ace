"""From the scans of a cohort to a population file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from volmotion.errors import InputError, import_extra
from volmotion.io.atomic import new_file, require_apart
from volmotion.io.population_file import save_population
from volmotion.population import fit_population_model
from volmotion.workflows.cohort import ModelFiles, find_members, fit_members

METHODS, ALIGNMENTS = ("statistical", "neural"), ("native", "ants")


@dataclass(frozen=True)
class SubjectReport:
    """A subject with a `problem` is left out. `name` is shown, and never stored.

    `left_out_error_mm` is the RMS error of the subject's full breath when rebuilt from the others.
    """

    name: str
    reused: bool
    problem: str
    likeness: float | None = None
    breath_mm: float | None = None
    left_out_error_mm: float | None = None


@dataclass(frozen=True)
class PopulationReport:
    """`error_mm` is the subjects' mean left-out error or, for the neural method, the validation error."""

    method: str
    n_used: int
    error_mm: float | None
    work_folder: str
    subjects: tuple[SubjectReport, ...]


def population_files(
    paths: Sequence[Path],
    out: Path,
    *,
    method: str = "statistical",
    alignment: str | None = None,
    device: str | None = None,
    n_steps: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> PopulationReport:
    """Each subject's model is kept in the folder `OUT.work`, so that the same call resumes a killed job."""
    _check_options(method, alignment, device, n_steps)
    members = find_members(paths)
    if len(members) < 2:
        raise InputError(
            f"A population needs at least 2 subjects, but there is {len(members) or 'none'}. "
            "Give a scan or model for each, or a manifest."
        )
    require_apart(out, [*paths, *(m.scan for m in members), *(p for m in members for _, p in m.structures)])
    with new_file(out, overwrite=overwrite) as temporary, _work_folder(out) as work:
        outcomes = fit_members(members, work, scheduler=scheduler, progress=progress)
        rows = [SubjectReport(m.name, o.reused, o.problem) for m, o in zip(members, outcomes, strict=True)]
        files = {n: outcome.model for n, outcome in enumerate(outcomes) if outcome.model}
        if len(files) < 2:
            problems = " ".join(f"[{row.name}] {row.problem}" for row in [r for r in rows if r.problem][:3])
            raise InputError(f"Only {len(files)} of {len(rows)} subjects can be used; 2 must. {problems}")
        models = ModelFiles(list(files.values()))
        error_mm: float | None
        if method == "neural":
            from volmotion.workflows.neural import train_files

            error_mm = train_files(
                models, temporary, work, n_steps=n_steps, device=device or "cpu", progress=progress
            )
        else:
            population = fit_population_model(
                models,
                names=[rows[n].name for n in files],
                alignment=alignment or "native",
                progress=progress,
            )
            save_population(population, temporary)
            for n, subject in zip(files, population.subjects, strict=True):
                rows[n] = replace(rows[n], **vars(subject))
            errors_mm = [row.left_out_error_mm for row in rows if row.left_out_error_mm is not None]
            error_mm = sum(errors_mm) / len(errors_mm) if errors_mm else None
    return PopulationReport(method, sum(not row.problem for row in rows), error_mm, str(work), tuple(rows))


def _check_options(method: str, alignment: str | None, device: str | None, n_steps: int | None) -> None:
    """Before the subjects are fitted, which may take hours."""
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose {' or '.join(METHODS)}.")
    if alignment not in (None, *ALIGNMENTS):
        raise InputError(f"There is no alignment {alignment!r}. Choose {' or '.join(ALIGNMENTS)}.")
    if method == "neural" and alignment:
        raise InputError("--alignment is for the statistical method. Leave it out.")
    if method != "neural" and (device or n_steps is not None):
        raise InputError("--device and --steps are for --method neural. Leave them out.")
    if n_steps is not None and n_steps < 1:
        raise InputError(f"--steps is {n_steps}. Give 1 or more.")
    if alignment == "ants":
        import_extra("ants", extra="ants")


@contextmanager
def _work_folder(out: Path) -> Iterator[Path]:
    """It outlasts a failure, unless it is empty."""
    work = out.with_name(f"{out.name}.work")
    if work.exists() and not work.is_dir():
        raise InputError(f"{work} is a file, but finished subjects are kept there. Choose another --out.")
    work.mkdir(exist_ok=True)
    try:
        yield work
    finally:
        with suppress(OSError):
            work.rmdir()
