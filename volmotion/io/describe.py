"""What a file or folder holds, and how it will be read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from volmotion.errors import blame
from volmotion.geometry import Grid, Volume
from volmotion.io.cine import Plane, read_cine
from volmotion.io.folders import list_folder
from volmotion.io.formats import format_name, open_image
from volmotion.io.images import read_vectors
from volmotion.io.landmarks import LANDMARK_COLUMNS, NOT_READ_YET, read_landmarks, read_tracks
from volmotion.io.model_file import is_model_file, load_model
from volmotion.io.run_folder import RUN_FILE, read_run
from volmotion.io.scan import read_scan
from volmotion.io.stored import StoredImage, VoxelReader, reading
from volmotion.io.structures import mask_labels, read_structures
from volmotion.io.tables import has_column
from volmotion.motion import MotionModel

Kind = Literal["volume", "mask", "scan", "cine", "field", "landmarks", "tracks", "model", "run"]
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
PLANE_NAMES = ("sagittal", "coronal", "axial")
# Planes set by hand on the console are a few degrees off, and still go by the plain name.
OBLIQUE_DEGREES = 10.0


@dataclass(frozen=True)
class Description:
    """`facts` holds only what JSON can."""

    kind: Kind
    facts: dict[str, Any]


def describe(path: str | Path) -> Description:
    """Reads every voxel and row, so that a file which can be described is also sound."""
    path = Path(path)
    with reading(path):
        path.stat()
    if (path / RUN_FILE).exists():
        return _run(path)
    if is_model_file(path):
        return Description("model", _model_facts(load_model(path)))
    if path.is_dir():
        listing = list_folder(path)
        description = _images([open_image(file) for file in listing.images], path)
        skipped = [file.name for file in listing.skipped]
        return Description(description.kind, {**description.facts, "skipped": skipped})
    if path.suffix.lower() in NOT_READ_YET:
        return _landmarks(path)
    if path.suffix.lower() in TABLE_SUFFIXES:
        return _tracks(path) if has_column(path, "time_s", among=LANDMARK_COLUMNS) else _landmarks(path)
    description = _images([open_image(path)], path)
    return Description(description.kind, {"format": format_name(path), **description.facts})


def _images(images: list[StoredImage], path: Path) -> Description:
    first = images[0]
    if first.is_vector and len(images) == 1:
        return _field(first)
    if all(1 in image.grid.shape and image.n_volumes > 1 for image in images):
        return _cine(path)
    if all(image.n_volumes == 1 and mask_labels(VoxelReader(image).read(0)) for image in images):
        return _masks(path, first.grid)
    if first.n_volumes == 1 and not path.is_dir():
        return _volume(first)
    return _scan(path)


def _grid_facts(grid: Grid) -> dict[str, Any]:
    nearest = np.abs(grid.direction).argmax(axis=0)
    towards = [
        ["RL", "AP", "IS"][row][int(grid.direction[row, axis] > 0)] for axis, row in enumerate(nearest)
    ]
    return {
        "size": grid.size.tolist(),
        "spacing_mm": grid.spacing_mm.tolist(),
        "origin_mm": grid.origin_mm.tolist(),
        "axes_towards": "".join(towards),
    }


def _volume(image: StoredImage) -> Description:
    stored = VoxelReader(image).read(0)
    with blame(image.path):
        array = Volume(stored, image.grid).array
    return Description(
        "volume", {**_grid_facts(image.grid), "range": [float(array.min()), float(array.max())]}
    )


def _masks(path: Path, grid: Grid) -> Description:
    structures = _structure_facts(read_structures(path, grid=grid))
    return Description("mask", {**_grid_facts(grid), "structures": structures})


def _structure_facts(structures: Mapping[str, Volume]) -> list[dict[str, Any]]:
    return [
        {"name": name, "volume_ml": mask.volume_ml, "centroid_mm": mask.centroid_mm.tolist()}
        for name, mask in structures.items()
    ]


def _model_facts(model: MotionModel) -> dict[str, Any]:
    return {
        **_grid_facts(model.reference.grid),
        "n_phases": model.n_phases,
        "reference_phase": model.reference_phase,
        "n_modes": model.n_modes,
        "breath_mm": model.breath_mm,
        "structures": _structure_facts(model.structures),
        "engine": model.quality.engine,
        "faulty_phases": [f"{n} {problem}" for n, problem in model.quality.problems.items()],
        "variance_shares": list(model.quality.variance_shares),
    }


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
        "model": _model_facts(run.model),
    }
    return Description("run", facts)


def _scan(path: Path) -> Description:
    scan = read_scan(path)
    ranges = np.array([(volume.array.min(), volume.array.max()) for volume in scan])
    facts = {
        "n_phases": len(scan),
        "phases": list(scan.names),
        "range": [float(ranges.min()), float(ranges.max())],
    }
    return Description("scan", {**_grid_facts(scan.grid), **facts})


def _cine(path: Path) -> Description:
    cine = read_cine(path)
    n_frames = sum(1 for _ in cine)
    return Description(
        "cine", {"n_frames": n_frames, "planes": [_plane_facts(plane) for plane in cine.planes]}
    )


def _plane_facts(plane: Plane) -> dict[str, Any]:
    normal = np.abs(np.cross(*plane.grid.direction.T[:2]))
    tilt_degrees = float(np.degrees(np.arccos(min(1.0, normal.max() / np.linalg.norm(normal)))))
    duration_s = float(plane.times_s[-1] - plane.times_s[0])
    return {
        "file": plane.path.name,
        "orientation": ("oblique " if tilt_degrees > OBLIQUE_DEGREES else "") + PLANE_NAMES[normal.argmax()],
        "tilt_degrees": tilt_degrees,
        "size": plane.grid.size[:2].tolist(),
        "spacing_mm": plane.grid.spacing_mm[:2].tolist(),
        "thickness_mm": float(plane.grid.spacing_mm[2]),
        "centre_mm": plane.grid.centre_mm.tolist(),
        "n_frames": len(plane.times_s),
        "rate_hz": (len(plane.times_s) - 1) / duration_s,
        "start_s": float(plane.times_s[0]),
        "duration_s": duration_s,
    }


def _field(image: StoredImage) -> Description:
    vectors, grid = read_vectors(image.path)
    lengths_mm = np.hypot.reduce(vectors, axis=-1, dtype=np.float64)
    facts = {
        "stored_as": "LPS" if image.vector_signs == (1, 1, 1) else "RAS",
        "mean_displacement_mm": float(lengths_mm.mean()),
        "max_displacement_mm": float(lengths_mm.max()),
    }
    return Description("field", {**_grid_facts(grid), **facts})


def _landmarks(path: Path) -> Description:
    landmarks = read_landmarks(path)
    facts = {
        "n_points": len(landmarks),
        "names": list(landmarks.names),
        "min_mm": landmarks.points_mm.min(axis=0).tolist(),
        "max_mm": landmarks.points_mm.max(axis=0).tolist(),
    }
    return Description("landmarks", facts)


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
