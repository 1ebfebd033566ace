"""The phases of a scan: their names, their order, and which is end-exhale."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask
from volmotion.geometry.lattice import turned_to
from volmotion.motion.pca import EXHALE_DIRECTION
from volmotion.registration.native import LEVELS, NativeEngine


def phase_name(scan: Sequence[Volume], index: int) -> str:
    """The name of the phase's file, where the scan knows it."""
    return f"phase {index} ({scan.names[index]})" if hasattr(scan, "names") else f"phase {index}"


class Turned(Sequence[Volume]):
    """A scan on one grid, with its voxels in the order of some axes."""

    def __init__(self, scan: Sequence[Volume], grid: Grid, direction: FloatArray) -> None:
        self._scan, self._grid, self._direction = scan, grid, direction
        if hasattr(scan, "names"):
            self.names = scan.names

    def __len__(self) -> int:
        return len(self._scan)

    def __getitem__(self, index: Any) -> Any:
        volume = self._scan[index]
        if difference := volume.grid.difference(self._grid):
            raise InputError(f"{phase_name(self, index)} {difference}. All phases must share one grid.")
        return turned_to(volume, self._direction)


def counted_off(indices: Iterable[int], label: str, *, progress: bool) -> Iterator[int]:
    return iter(tqdm(indices, desc=label, unit="phase", disable=None if progress else True, leave=False))


def from_exhale_to_inhale(scan: Sequence[Volume], *, progress: bool = False) -> list[int]:
    """The phases by how high the body's tissue lies in them, by a coarse registration."""
    first = scan[0]
    with blame(phase_name(scan, 0)):
        engine = NativeEngine(first, levels=LEVELS[:2])
    heights_mm = [0.0]
    for index in counted_off(range(1, len(scan)), "Finding end-exhale", progress=progress):
        volume = scan[index]
        with blame(phase_name(scan, index)):
            motion = engine.register(volume)
        heights_mm.append(motion.vectors_mm[body_mask(first, motion.nodes)].mean(axis=0) @ EXHALE_DIRECTION)
    return np.argsort(np.negative(heights_mm), kind="stable").tolist()
