"""Register two image files."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from volmotion.arrays import Points
from volmotion.errors import InputError, blame
from volmotion.evaluation import Tre
from volmotion.geometry import Grid
from volmotion.geometry.resample import resample_field
from volmotion.io.atomic import new_file, require_apart
from volmotion.io.formats import written_format
from volmotion.io.images import read_volume, write_vectors, write_volume
from volmotion.io.landmarks import read_landmarks
from volmotion.io.structures import read_mask
from volmotion.motion.inspection import Inspector
from volmotion.motion.nodes import model_nodes
from volmotion.motion.quality import PhaseQuality
from volmotion.motion.screening import image_problems
from volmotion.registration import register


@dataclass(frozen=True)
class RegisterReport:
    """`before` and `after` are the errors of the landmarks that both tables name, if any were given."""

    mean_displacement_mm: float
    max_displacement_mm: float
    quality: PhaseQuality
    n_landmarks: int
    before: Tre | None
    after: Tre | None


def register_files(
    fixed: Path,
    moving: Path,
    out: Path,
    *,
    warped: Path | None = None,
    landmarks: tuple[Path, Path] | None = None,
    coordinates: str | None = None,
    series: tuple[str | None, str | None] = (None, None),
    engine: str = "native",
    mask: Path | None = None,
    overwrite: bool = False,
) -> RegisterReport:
    """Write the ITK field, on the fixed grid, that pulls `moving` onto `fixed`."""
    if warped and warped.resolve() == out.resolve():
        raise InputError(f"{out} is given for both the field and the warped image. Give two names.")
    with ExitStack() as outputs:
        staged = {}
        for path in filter(None, (out, warped)):
            written_format(path)
            require_apart(path, [fixed, moving, mask])
            staged[path] = outputs.enter_context(new_file(path, overwrite=overwrite))
        fixed_volume, moving_volume = (
            read_volume(fixed, series=series[0]),
            read_volume(moving, series=series[1]),
        )
        pairs = landmarks and _pairs(landmarks, (fixed_volume.grid, moving_volume.grid), coordinates)
        tissue = read_mask(mask, fixed_volume.grid) if mask else None
        with blame(fixed):
            inspector = Inspector(fixed_volume, model_nodes(fixed_volume.grid), tissue)
        with blame(moving):
            deformation = register(fixed_volume, moving_volume, engine=engine, mask=tissue)
            at_nodes = resample_field(deformation.vectors_mm, deformation.nodes, inspector.nodes)
            inspection = inspector.inspect(at_nodes, moving_volume)
            for problem in image_problems({0: inspection}).values():
                raise InputError(f"It {problem}. Check that both images show one patient.")
        field_mm = deformation.inverse().itk_field()
        write_vectors(field_mm, fixed_volume.grid, staged[out])
        if warped:
            write_volume(deformation.inverse().warp(moving_volume), staged[warped])
        lengths_mm = np.linalg.norm(field_mm, axis=-1)
        return RegisterReport(
            mean_displacement_mm=float(lengths_mm.mean()),
            max_displacement_mm=float(lengths_mm.max()),
            quality=inspection.quality,
            n_landmarks=len(pairs[0]) if pairs else 0,
            before=Tre.between(*pairs) if pairs else None,
            after=Tre.between(deformation.move_points(pairs[0]), pairs[1]) if pairs else None,
        )


def _pairs(
    paths: tuple[Path, Path], grids: tuple[Grid, Grid], coordinates: str | None
) -> tuple[Points, Points]:
    """The points that both tables name, in one order."""
    tables = []
    for path, grid in zip(paths, grids, strict=True):
        landmarks = read_landmarks(path, coordinates=coordinates, grid=grid)
        with blame(path):
            landmarks.require_inside(grid)
        tables.append(dict(zip(landmarks.names, landmarks.points_mm, strict=True)))
    fixed, moving = tables
    names = [name for name in fixed if name in moving]
    if not names:
        raise InputError(
            f"{paths[0]} and {paths[1]} have no name in common. Name each landmark alike in both."
        )
    return np.array([fixed[name] for name in names]), np.array([moving[name] for name in names])
