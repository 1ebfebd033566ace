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
from volmotion.io.scan import Scan, read_scan
from volmotion.io.structures import StructureSet, read_mask, read_structure_set, structure_files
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
    reference_is_drawn_on: bool
    sorted_by: str
    skipped: tuple[str, ...]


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
    series: Sequence[str] = (),
    phase_key: str | None = None,
    rois: Sequence[str] = (),
    overwrite: bool = False,
    progress: bool = False,
) -> FitReport:
    """A file that is given as a structure, mask or field is not a phase, even if it lies among the phases."""
    field_files = image_files(fields) if fields else []
    others = [*structure_files(*structures), *filter(None, [mask]), *field_files]
    require_apart(out, [*scan_paths, *others])
    with new_file(out, overwrite=overwrite) as temporary, warnings.catch_warnings():
        # The report names the same problems.
        warnings.simplefilter("ignore", QualityWarning)
        scan = read_scan(*scan_paths, series=series, phase_key=phase_key, without=others)
        drawn = read_structure_set(structures, scan.grid, rois, scan.provenance.frame_of_reference)
        drawn_phase = _phase_drawn_on(scan, drawn, reference)
        if len(scan) == 1 and not fields:
            raise InputError(f"{scan_paths[0]} holds one volume. A motion model needs at least 2 phases.")
        model = fit_subject_model(
            scan,
            reference=reference if drawn_phase is None else drawn_phase,
            n_modes=n_modes,
            structures=drawn.masks,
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
        reference_is_drawn_on=drawn_phase is not None,
        sorted_by=scan.provenance.sorted_by,
        skipped=(*scan.provenance.skipped, *(f"{name} (no voxel in the scan)" for name in drawn.empty)),
    )


def _phase_drawn_on(scan: Scan, drawn: StructureSet, reference: int | None) -> int | None:
    """DICOM structures name their images, and only that phase may then be the reference."""
    found = None
    for path, uids in drawn.drawn_on.items() if scan.provenance.uids else ():
        phases = scan.phases_showing(uids)
        if len(phases) != 1:
            if reference is None:
                raise InputError(
                    f"{path} was not drawn on a phase, but on another series, such as their average. "
                    "Say which phase it fits with --reference N; `volmotion info` lists them."
                )
        elif reference not in (None, phases[0]):
            raise InputError(
                f"{path} was drawn on phase {phases[0]}, {scan.names[phases[0]]}, but the reference is to be "
                f"phase {reference}. Give structures of one phase, and leave --reference out."
            )
        else:
            found = reference = phases[0]
    return found
