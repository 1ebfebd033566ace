"""From the files of a 4D scan to a model file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.atomic import new_file, require_apart
from volmotion.io.folders import image_files
from volmotion.io.model_file import save_model
from volmotion.io.scan import read_scan
from volmotion.io.structures import read_structures, structure_files
from volmotion.motion import fit_subject_model


@dataclass(frozen=True)
class FitReport:
    """`reference_name` is the name of the reference's file. It is shown, and never stored."""

    n_phases: int
    reference_phase: int
    reference_name: str
    n_modes: int
    breath_mm: float
    structures: tuple[str, ...]


def fit_files(
    scan_paths: Sequence[Path],
    out: Path,
    *,
    structures: Sequence[str | Path] = (),
    reference: int | None = None,
    n_modes: int | None = None,
    engine: str = "native",
    overwrite: bool = False,
    progress: bool = False,
) -> FitReport:
    """A file that is given as a structure is not a phase, even if it lies among the phases."""
    mask_files = structure_files(*structures)
    require_apart(out, [*image_files(scan_paths), *mask_files])
    with new_file(out, overwrite=overwrite) as temporary:
        scan = read_scan(*scan_paths, without=mask_files)
        if len(scan) == 1:
            raise InputError(f"{scan_paths[0]} holds one volume. A motion model needs at least 2 phases.")
        model = fit_subject_model(
            scan,
            reference=reference,
            n_modes=n_modes,
            structures=read_structures(*structures, grid=scan.grid),
            engine=engine,
            progress=progress,
        )
        save_model(model, temporary)
    return FitReport(
        n_phases=model.n_phases,
        reference_phase=model.reference_phase,
        reference_name=scan.names[model.reference_phase],
        n_modes=model.n_modes,
        breath_mm=model.breath_mm,
        structures=tuple(model.structures),
    )
