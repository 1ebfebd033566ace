"""From the files of a 4D scan to a model file."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.atomic import new_file, require_apart
from volmotion.io.folders import image_files
from volmotion.io.images import FieldFiles
from volmotion.io.model_file import save_model
from volmotion.io.scan import read_scan
from volmotion.io.structures import read_mask, read_structures, structure_files
from volmotion.motion import Quality, QualityWarning, fit_subject_model, motion_range_mm


@dataclass(frozen=True)
class FitReport:
    """`phase_names` are the phases' files. They are shown, and never stored.

    `structures` has the travel of each structure's centre along x, y and z, in mm.
    """

    n_phases: int
    reference_phase: int
    phase_names: tuple[str, ...]
    n_modes: int
    breath_mm: float
    structures: dict[str, tuple[float, float, float]]
    quality: Quality


def fit_files(
    scan_paths: Sequence[Path],
    out: Path,
    *,
    structures: Sequence[str | Path] = (),
    reference: int | None = None,
    n_modes: int | None = None,
    engine: str = "native",
    mask: Path | None = None,
    fields: Sequence[Path] = (),
    overwrite: bool = False,
    progress: bool = False,
) -> FitReport:
    """A file that is given as a structure, mask or field is not a phase, even if it lies among the phases."""
    field_files = image_files(fields) if fields else []
    others = [*structure_files(*structures), *filter(None, [mask]), *field_files]
    require_apart(out, [*image_files(scan_paths), *others])
    with new_file(out, overwrite=overwrite) as temporary, warnings.catch_warnings():
        # The report names the same problems.
        warnings.simplefilter("ignore", QualityWarning)
        scan = read_scan(*scan_paths, without=others)
        if len(scan) == 1 and not fields:
            raise InputError(f"{scan_paths[0]} holds one volume. A motion model needs at least 2 phases.")
        model = fit_subject_model(
            scan,
            reference=reference,
            n_modes=n_modes,
            structures=read_structures(*structures, grid=scan.grid),
            engine=engine,
            mask=read_mask(mask, scan.grid) if mask else None,
            fields=FieldFiles(field_files),
            progress=progress,
        )
        save_model(model, temporary)
    return FitReport(
        n_phases=model.n_phases,
        reference_phase=model.reference_phase,
        phase_names=scan.names if len(scan) > 1 else (*scan.names, *(path.name for path in field_files)),
        n_modes=model.n_modes,
        breath_mm=model.breath_mm,
        structures={name: tuple(motion_range_mm(model, name).tolist()) for name in model.structures},
        quality=model.quality,
    )
