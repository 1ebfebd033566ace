"""A patient as the networks see one: in a box of fixed size along the world's axes, centred on the body."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import FloatArray
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask, unit_range
from volmotion.geometry.resample import resample
from volmotion.motion.nodes import model_nodes

# As x, y, z. What is kept of a subject is larger than what is decoded, to leave room for augmentation.
KEPT_MM, DECODED_MM = (432, 336, 432), (384, 288, 384)
PIXEL_MM, KEPT_NODE_MM, DECODED_NODE_MM = 4, 8, 12
# Of the new voxel's size: enough against aliasing, and it leaves the larger vessels.
BLUR_SHARE = 0.4


def box(centre_mm: ArrayLike, size_mm: ArrayLike, spacing_mm: int) -> Grid:
    nx, ny, nz = size = np.asarray(size_mm) // spacing_mm
    origin_mm = np.asarray(centre_mm) - (size - 1) / 2 * spacing_mm
    return Grid.from_axes((nz, ny, nx), spacing_mm=[spacing_mm] * 3, origin_mm=origin_mm, direction=np.eye(3))


def blurred(array: FloatArray, grid: Grid, voxel_mm: float) -> FloatArray:
    """An image scaled from 0 to 1, ready to be sampled this coarsely."""
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(unit_range(array), BLUR_SHARE * voxel_mm / grid.spacing_mm[::-1], mode="nearest")


@dataclass(frozen=True, eq=False)
class Anatomy:
    """`channels` is (3, z, y, x) on `nodes`: the image, the body, and what the scan covers."""

    channels: FloatArray
    nodes: Grid

    @classmethod
    def of(cls, volume: Volume) -> "Anatomy":
        grid, own = volume.grid, model_nodes(volume.grid)
        image = blurred(volume.array, grid, KEPT_NODE_MM)
        body = Volume(body_mask(volume, own), own)
        nodes = box(body.centroid_mm, KEPT_MM, KEPT_NODE_MM)
        channels = [
            resample(image, grid, nodes),
            resample(body.array.astype(np.float32), own, nodes),
            resample(np.ones(grid.shape, np.float32), grid, nodes),
        ]
        return cls(np.array(channels), nodes)

    @property
    def body_litres(self) -> float:
        return float(self.channels[1].sum()) * KEPT_NODE_MM**3 / 1e6
