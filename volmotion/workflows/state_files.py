"""One state of the anatomy as files, in the format that the user chose."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import InputError
from volmotion.evaluation import Targets
from volmotion.geometry import Deformation, Landmarks, Volume
from volmotion.geometry.surface import surface
from volmotion.io.atomic import distinct_names
from volmotion.io.dicom import writing
from volmotion.io.dicom.template import Images, find_template
from volmotion.io.images import write_field, write_volume
from volmotion.io.landmarks import write_landmarks
from volmotion.motion import MotionModel, MotionState

SUFFIXES = {"nifti": ".nii.gz", "mha": ".mha", "nrrd": ".nrrd", "dicom": ".dcm"}
MESH_FORMATS = ("stl", "ply", "vtp")
# Before compression, which gains little except on masks.
BYTES_PER_VOXEL = {
    "field": 12.0,
    "opposite_field": 12.0,
    "volume": 4.0,
    "mask": 0.1,
    "mesh": 0.5,
    "points": 0,
}
Row = tuple[str, str, str]
"""A file's content, its structure and its name."""


@dataclass(frozen=True)
class Output:
    contents: Sequence[str] = ("field", "volume", "mask", "points")
    format: str = "nifti"
    mesh_format: str = "stl"
    reference_series: Path | None = None

    def __post_init__(self) -> None:
        if not self.contents or set(self.contents) - set(BYTES_PER_VOXEL):
            raise InputError("Choose what to export from fields, volumes, masks, meshes and markups.")
        for given, known in ((self.format, SUFFIXES), (self.mesh_format, MESH_FORMATS)):
            if given not in known:
                raise InputError(f"There is no format {given!r}. Choose from {', '.join(known)}.")
        if (self.format == "dicom") != (self.reference_series is not None):
            raise InputError(
                "DICOM takes its patient and frame of reference from your scan. "
                "Give both --format dicom and --reference-series, or neither."
            )


class StateWriter:
    """Checks the room and writes the reference, unless the user has it as DICOM, and then any states."""

    def __init__(
        self, folder: Path, model: MotionModel, targets: Targets, output: Output, n_states: int
    ) -> None:
        self._folder, self._targets, self._output = folder, targets, output
        self._suffix, self._names = SUFFIXES[output.format], distinct_names(model.structures)
        self._require_room(model, n_states)
        series = output.reference_series
        self._template = find_template(series, model.reference) if series else None
        if not self._template:
            self._write_volume(model.reference, "reference")
        if "mask" in output.contents:
            self.write_masks(model.structures, "reference_mask_{}", "reference_structures")
        self._surfaces = {
            n: surface(mask) for n, mask in model.structures.items() if "mesh" in output.contents
        }

    def write(self, state: MotionState, tag: str) -> list[Row]:
        contents, rows, images = self._output.contents, [], None
        if "volume" in contents:
            name, images = self._write_volume(state.volume(), f"volume_{tag}")
            rows.append(("volume", "", name))
        if "field" in contents:
            rows.append(("field", "", self._write_field(state.field(), f"field_{tag}", None)))
        if "opposite_field" in contents:
            name = self._write_field(state.field().inverse(), f"opposite_field_{tag}", images)
            rows.append(("opposite_field", "", name))
        if "mask" in contents:
            masks = _MovedMasks(state)
            rows += self.write_masks(masks, f"mask_{{}}_{tag}", f"structures_{tag}", images)
        for structure, mesh in self._surfaces.items():
            moved, name = mesh.copy(), f"mesh_{self._names[structure]}_{tag}.{self._output.mesh_format}"
            moved.points = state.move_points(mesh.points)
            moved.save(self._folder / name)
            rows.append(("mesh", structure, name))
        if "points" in contents and self._targets.names:
            points = Landmarks(self._targets.names, self._targets.move(state).round(4))
            for name in (f"points_{tag}.csv", f"points_{tag}.mrk.json"):
                write_landmarks(points, self._folder / name)
                rows.append(("points", "", name))
        return rows

    def write_masks(
        self, masks: Mapping[str, Volume], each: str, together: str, images: Images | None = None
    ) -> list[Row]:
        """A file for each by a pattern, or one structure set."""
        files = {name: each.format(self._names[name]) + self._suffix for name in masks}
        if self._template and masks:
            files = dict.fromkeys(masks, together + self._suffix)
            path, images = self._folder / (together + self._suffix), images or self._template.images
            writing.write_structure_set(masks, self._template, path, together, images)
        else:
            for name, file in files.items():
                write_volume(masks[name], self._folder / file)
        return [("mask", name, file) for name, file in files.items()]

    def _write_volume(self, volume: Volume, stem: str) -> tuple[str, Images | None]:
        if self._template:
            return stem, writing.write_series(volume, self._template, self._folder / stem, stem)
        write_volume(volume, self._folder / (stem + self._suffix))
        return stem + self._suffix, None

    def _write_field(self, motion: Deformation, stem: str, source: Images | None) -> str:
        path = self._folder / (stem + self._suffix)
        if self._template:
            writing.write_registration(motion, self._template, path, stem, source or self._template.images)
        else:
            write_field(motion, path)
        return path.name

    def _require_room(self, model: MotionModel, n_states: int) -> None:
        counts = dict.fromkeys(("mask", "mesh"), len(model.structures))
        per_voxel = sum(
            BYTES_PER_VOXEL[content] * counts.get(content, 1) for content in self._output.contents
        )
        nothing = not per_voxel and not ("points" in self._output.contents and self._targets.names)
        if nothing or ("mesh" in self._output.contents and not model.structures):
            raise InputError(
                "The model has no structures, so there are no masks or meshes to export. Give them to `fit`."
            )
        needed = n_states * per_voxel * model.reference.grid.n_voxels
        if needed > (free := shutil.disk_usage(self._folder).free):
            raise InputError(
                f"{n_states} states need about {needed / 1e9:.2g} GB, but {free / 1e9:.2g} GB is free. "
                "Export fewer with --count."
            )


class _MovedMasks(Mapping[str, Volume]):
    """Each is made when it is asked for, as a structure set may have dozens."""

    def __init__(self, state: MotionState) -> None:
        self._state = state

    def __getitem__(self, name: str) -> Volume:
        return self._state.mask(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._state.model.structures)

    def __len__(self) -> int:
        return len(self._state.model.structures)
