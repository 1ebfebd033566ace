"""A 4D scan that stays on disk until a phase is needed."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.io.folders import existing, holds_dicom, image_files, images_in
from volmotion.io.formats import image_suffix, open_image
from volmotion.io.images import open_export
from volmotion.io.stored import Choice, Provenance, StoredImage, VoxelReader
from volmotion.io.structures import mask_labels


@dataclass(frozen=True)
class _Phase:
    reader: VoxelReader
    index: int
    from_folder: bool

    @property
    def index_text(self) -> str:
        return f"[{self.index}]" if self.reader.image.n_volumes > 1 else ""

    @property
    def name(self) -> str:
        image = self.reader.image
        return image.names[self.index] if image.names else image.path.name + self.index_text

    def load(self, grid: Grid) -> Volume:
        array = self.reader.read(self.index)
        with blame(f"{self.reader.image.path}{self.index_text}"):
            # A mask beside the phases shares their grid, so only its values give it away.
            if self.from_folder and array.dtype.kind in "iu" and mask_labels(array):
                raise InputError(
                    "This looks like a mask, not a phase. Move it, or name the phases one by one."
                )
            return Volume(array, grid)


class Scan(Sequence[Volume]):
    """Volumes on one grid. Each is read when it is asked for, and is not kept."""

    def __init__(self, phases: Sequence[_Phase], grid: Grid) -> None:
        self._phases = phases
        self.grid = grid
        self.names = tuple(phase.name for phase in phases)
        self.provenance = phases[0].reader.image.provenance if phases else Provenance()

    def phases_showing(self, uids: frozenset[str]) -> list[int]:
        """The phases that share most of these DICOM series and instances, if any."""
        counts = [len(uids & self.provenance.uids[phase.index]) for phase in self._phases]
        return [n for n, count in enumerate(counts) if count == max(counts) > 0]

    def __len__(self) -> int:
        return len(self._phases)

    @overload
    def __getitem__(self, index: int) -> Volume: ...

    @overload
    def __getitem__(self, index: slice) -> "Scan": ...

    def __getitem__(self, index: int | slice) -> "Volume | Scan":
        if isinstance(index, slice):
            return Scan(self._phases[index], self.grid)
        return self._phases[index].load(self.grid)

    def __repr__(self) -> str:
        return f"Scan({len(self)} volumes, {self.grid})"


def read_scan(
    *paths: str | Path, series: Sequence[str] = (), phase_key: str | None = None, without: Iterable[Path] = ()
) -> Scan:
    """A DICOM export, one 4D file, a folder of 3D files in natural order, or 3D files in the order given.

    `series` picks from an export, and `phase_key` is the DICOM keyword that parts the phases of a series.
    `without` names files that lie among the phases but are something else, such as masks.
    """
    others, given = {path.resolve() for path in without}, existing(paths)
    if any(is_export(path, others) for path in given):
        for path in filter(image_suffix, given):
            raise InputError(f"{path} is given together with DICOM. Give the phases in one format.")
        images = [open_export(given, Choice(series, phase_key))]
    elif series or phase_key:
        raise InputError(f"{given[0]} is not DICOM, so it has no series or phase key. Leave those out.")
    else:
        images = [open_image(path) for path in image_files(given) if path.resolve() not in others]
    if not images:
        raise InputError(f"{paths[0]} is given both as the scan and as a structure. Give it as one of them.")
    return scan_of(images, named=given)


def scan_of(images: list[StoredImage], *, named: Collection[Path] = ()) -> Scan:
    """`named` are the files that the user gave one by one."""
    for image in images:
        if image.is_vector or 1 in image.grid.shape:
            raise InputError(f"{image.path} holds {image.contents}, not a 3D or 4D scan. Leave it out.")
        if image.n_volumes > 1 and len(images) > 1:
            raise InputError(f"{image.path} holds {image.contents}. Give it alone, or give only 3D files.")
    grid = _shared_grid(images)
    phases = [
        _Phase(reader, index, from_folder=reader.image.path not in named)
        for reader in map(VoxelReader, images)
        for index in range(reader.image.n_volumes)
    ]
    return Scan(phases, grid)


def is_export(path: Path, others: Collection[Path] = ()) -> bool:
    """A stray 3D file, such as a mask, may lie among DICOM, and a structure set among other files."""
    images = [file for file in images_in(path) if file.resolve() not in others] if path.is_dir() else []
    return len(images) < 2 and all(open_image(file).n_volumes == 1 for file in images) and holds_dicom(path)


def _shared_grid(images: list[StoredImage]) -> Grid:
    groups: list[list[StoredImage]] = []
    for image in images:
        group = next((group for group in groups if image.grid.difference(group[0].grid) is None), None)
        if group is None:
            groups.append([image])
        else:
            group.append(image)
    # The majority sets the grid, so that the odd file is blamed even when it comes first.
    usual, *odd = sorted(groups, key=len, reverse=True)
    if odd:
        others = usual[0].path.name if len(usual) == 1 else f"{len(usual)} other phases"
        raise InputError(
            f"{odd[0][0].path} {odd[0][0].grid.difference(usual[0].grid)}, so it is not on the grid of "
            f"{others}. Check its header, or leave it out."
        )
    return usual[0].grid
