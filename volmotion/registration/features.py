"""An anatomy as channels that look alike in different people, on a coarse, upright grid."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import enclosed, unit_range
from volmotion.geometry.masks import is_target
from volmotion.geometry.pyramid import coarser
from volmotion.geometry.resample import resample
from volmotion.kernels.smooth import blur

VOXEL_MM = 6.0
LEAST_EXTENT_MM, MOST_EXTENT_MM = 48.0, 2500.0
# As a share of the intensity range. Suppressed fat and muscle in bSSFP are hardly brighter than this.
SKIN_LEVEL = 0.07
ORGANS = ("liver", "lung", "kidney", "spleen")
N_RANKS = 20


@dataclass(frozen=True, eq=False)
class Features:
    """`looks` compare only between like contrasts, and the other channels between any.

    `structure` says along which axes each place resembles its neighbours, as the MIND descriptor does.
    """

    grid: Grid
    tissue: FloatArray
    body: FloatArray
    structure: list[FloatArray]
    looks: list[FloatArray]
    organs: dict[str, FloatArray]


def coarse_anatomy(volume: Volume) -> Volume:
    """The image over the same box, along the patient's axes."""
    low, extent_mm = volume.grid.corners_mm.min(axis=0), np.ptp(volume.grid.corners_mm, axis=0)
    if not LEAST_EXTENT_MM <= extent_mm.min() <= extent_mm.max() <= MOST_EXTENT_MM:
        raise InputError(
            f"It has {volume.grid}. Give a scan of the trunk, {LEAST_EXTENT_MM:g} mm or more a side."
        )
    nx, ny, nz = size = (extent_mm / VOXEL_MM).round().astype(int)
    spacing_mm = extent_mm / size
    grid = Grid.from_axes(
        (nz, ny, nx), spacing_mm=spacing_mm, origin_mm=low + spacing_mm / 2, direction=np.eye(3)
    )
    array, own = coarser(unit_range(volume.array), volume.grid, VOXEL_MM)
    return Volume(unit_range(resample(array, own, grid, extend=True)), grid)


def organ_shares(structures: Mapping[str, Volume], grid: Grid) -> dict[str, FloatArray]:
    """Each voxel's share of the organs that the structures' names mention."""
    found: dict[str, FloatArray] = {}
    for name, mask in structures.items():
        for organ in ORGANS:
            if organ in name.casefold() and not is_target(name):
                share = resample(
                    *coarser(mask.array.astype(np.float32), mask.grid, VOXEL_MM), grid, extend=True
                )
                found[organ] = np.maximum(found.get(organ, 0), share)
    return {organ: share for organ, share in found.items() if share.max() > 0.5}


def feature_pyramid(
    anatomy: Volume, structures: Mapping[str, Volume], factors: tuple[int, ...]
) -> list[Features]:
    """Of a coarse anatomy, with voxels this many times its own."""
    array, grid = anatomy.array, anatomy.grid
    lit = blur(array, 0.6) > SKIN_LEVEL
    inside = ndimage.binary_opening(np.pad(enclosed(lit), 2, "edge"), iterations=2)[2:-2, 2:-2, 2:-2]
    if not (inside & lit).any():
        raise InputError("No body can be made out in it. Give a scan of the trunk.")
    relative = array / (np.median(array[inside & lit]) + np.float32(1e-6))
    ranks = np.linspace(0, 1, N_RANKS)
    rank = np.interp(array, np.quantile(array[inside], ranks), ranks).astype(np.float32)
    channels = [relative / (1 + relative), rank, blur(inside.astype(np.float32), 0.7)]
    organs, pyramid = organ_shares(structures, grid), []
    for factor in factors:
        (tissue, level), (rank, _), (body, _) = (coarser(c, grid, factor * VOXEL_MM) for c in channels)
        shares = {
            name: blur(coarser(share, grid, factor * VOXEL_MM)[0], 0.8) for name, share in organs.items()
        }
        pyramid.append(Features(level, tissue, body, _self_similarity(tissue), [rank, _detail(rank)], shares))
    return pyramid


def _detail(array: FloatArray) -> FloatArray:
    detail = array - blur(array, 2.5)
    return detail / np.sqrt(blur(detail * detail, 2.5) + np.float32(0.04**2))


def _self_similarity(array: FloatArray) -> list[FloatArray]:
    padded = np.pad(array, 1, "edge")
    shifted = (np.roll(padded, step, axis)[1:-1, 1:-1, 1:-1] for axis in range(3) for step in (-1, 1))
    distances = np.array([blur((other - array) ** 2, 0.8) for other in shifted])
    usual = distances.mean(axis=0)
    return list(np.exp(-distances / (usual + 0.15 * usual.mean() + np.float32(1e-12))))
