"""A 4D scan that stays on disk until a phase is needed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import overload

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.io.folders import image_files
from volmotion.io.formats import open_image
from volmotion.io.stored import StoredImage, VoxelReader
from volmotion.io.structures import mask_labels


@dataclass(frozen=True)
class _Phase:
    reader: VoxelReader
    index: int
    from_folder: bool

    @property
    def index_text(self) -> str:
        return f"[{self.index}]" if self.reader.image.n_volumes > 1 else ""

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
        self.names = tuple(phase.reader.image.path.name + phase.index_text for phase in phases)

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


def read_scan(*paths: str | Path, without: Iterable[Path] = ()) -> Scan:
    """One 4D file, a folder of 3D files in natural order, or 3D files in the order given.

    `without` names files that lie among the phases but are something else, such as masks.
    """
    others = {path.resolve() for path in without}
    images = [open_image(path) for path in image_files(paths) if path.resolve() not in others]
    if not images:
        raise InputError(f"{paths[0]} is given both as the scan and as a structure. Give it as one of them.")
    for image in images:
        if image.is_vector or 1 in image.grid.shape:
            raise InputError(f"{image.path} holds {image.contents}, not a 3D or 4D scan. Leave it out.")
        if image.n_volumes > 1 and len(images) > 1:
            raise InputError(f"{image.path} holds {image.contents}. Give it alone, or give only 3D files.")
    grid = _shared_grid(images)
    named = set(map(Path, paths))
    phases = [
        _Phase(reader, index, from_folder=reader.image.path not in named)
        for reader in map(VoxelReader, images)
        for index in range(reader.image.n_volumes)
    ]
    return Scan(phases, grid)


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
