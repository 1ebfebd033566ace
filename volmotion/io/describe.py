"""What a file or folder holds, and how it will be read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.io import point_files
from volmotion.io.cine import Cine, read_cine
from volmotion.io.facts import grid_facts, model_facts, plane_facts, population_facts, structure_facts
from volmotion.io.folders import existing, image_files, images_in, natural_key, walk
from volmotion.io.formats import format_name, open_image
from volmotion.io.frame_files import file_column
from volmotion.io.images import read_vectors
from volmotion.io.landmarks import LANDMARK_COLUMNS, read_landmarks, read_tracks
from volmotion.io.model_file import is_model_file, load_model
from volmotion.io.run_folder import RUN_FILE, read_run
from volmotion.io.scan import Scan, is_export, read_scan, scan_of
from volmotion.io.stored import Choice, Provenance, StoredImage, VoxelReader
from volmotion.io.structures import drawings_in, mask_labels, read_structures
from volmotion.io.tables import TABLE_SUFFIXES, has_column
from volmotion.io.tensor_file import DEFAULT, NEURAL, POPULATION, stated_format
from volmotion.io.trackrad import Case
from volmotion.io.unity import is_unity

Kind = Literal[
    "volume",
    "mask",
    "structures",
    "scan",
    "cine",
    "export",
    "field",
    "landmarks",
    "tracks",
    "model",
    "population",
    "run",
]


@dataclass(frozen=True)
class Description:
    """`facts` holds only what JSON can."""

    kind: Kind
    facts: dict[str, Any]


def describe(
    path: str | Path,
    *,
    series: Sequence[str] = (),
    phase_key: str | None = None,
    rate_hz: float | None = None,
    coordinates: str | None = None,
) -> Description:
    """Reads every voxel and row, so that a file which can be described is also sound."""
    description = _described(path, series, phase_key, rate_hz, coordinates)
    if rate_hz is not None and description.kind != "cine":
        raise InputError(f"{path} is not read as one cine, so it has no rate. Leave --rate out.")
    return description


def _described(
    path: str | Path,
    series: Sequence[str],
    phase_key: str | None,
    rate_hz: float | None,
    coordinates: str | None,
) -> Description:
    if str(path) == DEFAULT and not Path(path).exists():
        return _population(DEFAULT)
    (path,) = existing([path])
    if (path / RUN_FILE).exists():
        return _run(path)
    if is_model_file(path):
        if stated_format(path) in (POPULATION, NEURAL):
            return _population(path)
        return Description("model", model_facts(load_model(path)))
    if Case.at(path) or file_column(path) or any(map(is_unity, walk(path))):
        return _cine(read_cine(path, rate_hz=rate_hz, series=series))
    if path.is_file() and path.suffix.lower() in (*TABLE_SUFFIXES, *point_files.SUFFIXES):
        return _points(path, coordinates)
    if is_export(path):
        return _export(path, series, phase_key, rate_hz)
    if series or phase_key:
        raise InputError(f"{path} is not DICOM, so it has no series or phase key. Leave those out.")
    description = _images(list(map(open_image, image_files([path]))), path, rate_hz)
    if path.is_dir():
        skipped = sorted(set(path.iterdir()) - set(images_in(path)), key=natural_key)
        return Description(
            description.kind, {**description.facts, "skipped": [file.name for file in skipped]}
        )
    return Description(description.kind, {"format": format_name(path), **description.facts})


def _images(images: list[StoredImage], path: Path, rate_hz: float | None) -> Description:
    first = images[0]
    if first.segments and len(images) == 1:
        return _masks(path, first.grid)
    if first.is_vector and len(images) == 1:
        return _field(path, stored_as="LPS" if first.vector_signs == (1, 1, 1) else "RAS")
    # Only a rate tells fast volumes from the phases of a scan.
    in_time = rate_hz is not None or all(1 in image.grid.shape for image in images)
    if in_time and sum(image.n_volumes for image in images) > 1:
        return _cine(read_cine(path, rate_hz=rate_hz))
    if all(image.n_volumes == 1 and mask_labels(VoxelReader(image).read(0)) for image in images):
        return _masks(path, first.grid)
    if first.n_volumes == 1 and not path.is_dir():
        return _volume(first)
    return _scan(read_scan(path))


def _export(path: Path, series: Sequence[str], phase_key: str | None, rate_hz: float | None) -> Description:
    """What `fit` or `forecast` would take from it or, if they would have to ask, all that it holds."""
    from volmotion.io.dicom import fields, structures
    from volmotion.io.dicom.catalogue import read_catalogue
    from volmotion.io.dicom.cines import are_simultaneous, dicom_planes, is_cine
    from volmotion.io.dicom.scans import candidates, open_scan

    catalogue = read_catalogue([path])
    if path.is_file() and fields.KIND in catalogue.others:
        return _field(path, stored_as="LPS")
    if path.is_file() and catalogue.others.keys() & set(structures.KINDS):
        return Description("structures", {"names": [drawing.name for drawing in drawings_in(path)]})
    with blame(path):
        named = catalogue.named(series) or catalogue.series
    cines, scans = list(filter(is_cine, named)), candidates(catalogue)
    scans = [scan for scan in scans if scan.series[0] not in cines and set(scan.series) & set(named)]
    if not cines and (len(scans) == 1 or len(series) > 1 or sum(scan.is_4d for scan in scans) == 1):
        return _scan(scan_of([open_scan(catalogue, path, Choice(series, phase_key))]))
    if named and not scans and (series or len(cines) < 2 or are_simultaneous(cines)):
        cine = _cine(Cine(dicom_planes(catalogue, path, series, rate_hz)))
        return Description("cine", {**cine.facts, "skipped": catalogue.skipped})
    found = {"scans": list(map(str, scans)), "cines": list(map(str, cines)), "other": catalogue.skipped}
    return Description("export", {**found, "choose_with": "--series NUMBER"})


def _population(path: str | Path) -> Description:
    from volmotion.io.population_file import load_population

    return Description("population", population_facts(load_population(path)))


def _scan(scan: Scan) -> Description:
    ranges = np.array([(volume.array.min(), volume.array.max()) for volume in scan])
    facts = {
        "n_phases": len(scan),
        "phases": list(scan.names),
        "range": [float(ranges.min()), float(ranges.max())],
    }
    if (origin := scan.provenance) != Provenance():
        facts |= {"sorted_by": origin.sorted_by or "position", "skipped": list(origin.skipped)}
    return Description("scan", {**grid_facts(scan.grid), **facts})


def _cine(cine: Cine) -> Description:
    facts = {"n_frames": sum(1 for _ in cine), "planes": list(map(plane_facts, cine.planes))}
    return Description("cine", facts | ({} if cine.placed else {"geometry": "not that of the patient"}))


def _field(path: Path, *, stored_as: str) -> Description:
    vectors, grid = read_vectors(path)
    lengths_mm = np.hypot.reduce(vectors, axis=-1, dtype=np.float64)
    facts = {
        "stored_as": stored_as,
        "mean_displacement_mm": float(lengths_mm.mean()),
        "max_displacement_mm": float(lengths_mm.max()),
    }
    return Description("field", {**grid_facts(grid), **facts})


def _points(path: Path, coordinates: str | None) -> Description:
    landmarks = point_files.read_foreign(path, coordinates, None)
    if landmarks is None and has_column(path, "time_s", among=LANDMARK_COLUMNS):
        return _tracks(path)
    landmarks = landmarks or read_landmarks(path)
    facts = {
        "n_points": len(landmarks),
        "names": list(landmarks.names),
        "min_mm": landmarks.points_mm.min(axis=0).tolist(),
        "max_mm": landmarks.points_mm.max(axis=0).tolist(),
    }
    return Description("landmarks", facts)


def _volume(image: StoredImage) -> Description:
    stored = VoxelReader(image).read(0)
    with blame(image.path):
        array = Volume(stored, image.grid).array
    return Description(
        "volume", {**grid_facts(image.grid), "range": [float(array.min()), float(array.max())]}
    )


def _masks(path: Path, grid: Grid) -> Description:
    structures = structure_facts(read_structures(path, grid=grid))
    return Description("mask", {**grid_facts(grid), "structures": structures})


def _run(path: Path) -> Description:
    run = read_run(path)
    facts = {
        "horizon_s": run.settings.horizon_s,
        "forecaster": run.settings.forecaster,
        "finished": run.finished,
        "n_steps": len(run),
        "statuses": dict(Counter(run.timeline.statuses.tolist())),
        "times_s": [*run.timeline.times_s[:1].tolist(), *run.timeline.times_s[-1:].tolist()],
        "names": list(run.targets.names),
        "model": model_facts(run.model),
    }
    return Description("run", facts)


def _tracks(path: Path) -> Description:
    tracks = read_tracks(path)
    times_s = np.concatenate([track.times_s for track in tracks.values()])
    facts = {
        "n_points": len(tracks),
        "names": list(tracks),
        "n_rows": len(times_s),
        "start_s": float(times_s.min()),
        "duration_s": float(np.ptp(times_s)),
    }
    return Description("tracks", facts)
