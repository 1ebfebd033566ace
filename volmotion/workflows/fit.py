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
from volmotion.io.tensor_file import DEFAULT
from volmotion.motion import Quality, QualityWarning, fit_subject_model, motion_range_mm
from volmotion.motion.phases import from_exhale_to_inhale


@dataclass(frozen=True)
class FitReport:
    """`phase_names` are the phases' files. They are shown, and never stored.

    `structures` has the travel of each structure's centre along x, y and z, in mm.
    With a population, `reference_phase` is the exhale among the one or two volumes given.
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
    population: str | Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> FitReport:
    """A file that is given as a structure, mask or field is not a phase, even if it lies among the phases."""
    if population is not None:
        if fields or mask or n_modes is not None or engine != "native":
            raise InputError(
                "--fields, --mask, --modes and --engine are for a 4D scan, not for --population."
            )
        require_apart(out, [None if population == DEFAULT else Path(population)])
    field_files = image_files(fields) if fields else []
    others = [*structure_files(*structures), *filter(None, [mask]), *field_files]
    require_apart(out, [*scan_paths, *others])
    with new_file(out, overwrite=overwrite) as temporary, warnings.catch_warnings():
        # The report names the same problems.
        warnings.simplefilter("ignore", QualityWarning)
        scan = read_scan(*scan_paths, series=series, phase_key=phase_key, without=others)
        drawn = read_structure_set(structures, scan.grid, rois, scan.provenance.frame_of_reference)
        drawn_phase = _phase_drawn_on(scan, drawn, reference)
        reference = reference if drawn_phase is None else drawn_phase
        if population is not None:
            from volmotion.io.population_file import load_population

            reference = _exhale(scan, reference)
            model = load_population(population).personalize(
                scan[reference],
                structures=drawn.masks,
                inhale=scan[1 - reference] if len(scan) == 2 else None,
            )
        elif len(scan) == 1 and not fields:
            raise InputError(
                f"{scan_paths[0]} holds one volume. A motion model needs at least 2 phases, "
                "or other people's motion: pass --population FILE or --population default."
            )
        else:
            model = fit_subject_model(
                scan,
                reference=reference,
                n_modes=n_modes,
                structures=drawn.masks,
                engine=engine,
                mask=read_mask(mask, scan.grid) if mask else None,
                fields=FieldFiles(field_files),
                progress=progress,
            )
            reference = model.reference_phase
        save_model(model, temporary)
    return FitReport(
        n_phases=model.n_phases,
        reference_phase=reference,
        phase_names=scan.names if len(scan) > 1 else (*scan.names, *(path.name for path in field_files)),
        n_modes=model.n_modes,
        breath_mm=model.breath_mm,
        structures={name: tuple(motion_range_mm(model, name).tolist()) for name in model.structures},
        quality=model.quality,
        reference_is_drawn_on=drawn_phase is not None,
        sorted_by=scan.provenance.sorted_by,
        skipped=(*scan.provenance.skipped, *(f"{name} (no voxel in the scan)" for name in drawn.empty)),
    )


def _exhale(scan: Scan, reference: int | None) -> int:
    """Of the one or two volumes that a population is placed on."""
    if len(scan) > 2:
        raise InputError(
            f"--population takes one volume, or an exhale and an inhale, but the scan has {len(scan)}. "
            "Leave --population out to fit the patient's own motion."
        )
    if reference is None:
        return from_exhale_to_inhale(scan)[0] if len(scan) == 2 else 0
    if not 0 <= reference < len(scan):
        raise InputError(f"There is no phase {reference}. Choose a reference from 0 to {len(scan) - 1}.")
    return reference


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
