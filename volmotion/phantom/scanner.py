"""From the moving body to an image: voxels of finite size, coil shading and noise."""

from collections.abc import Iterator
from itertools import product

import numba
import numpy as np

from volmotion.geometry import Grid
from volmotion.phantom.atlas import LOW_MM, VOXEL_MM, Atlas, coverage
from volmotion.phantom.motion import Motion, undo_setup
from volmotion.phantom.pose import Pose
from volmotion.phantom.shapes import Coordinates, Field

# Voxels are averaged over samples about this far apart, which is the finest detail that the atlas holds.
SAMPLE_MM = 2.3
# Few enough points for the intermediate arrays to stay in the processor's cache.
CHUNK_POINTS = 16_384
# Two receive elements in front and two behind, fixed in the scanner, and how far each sees.
COILS_MM = ((-90.0, -170.0, -10.0), (100.0, -170.0, -70.0), (-80.0, 170.0, -80.0), (90.0, 170.0, 20.0))
COIL_REACH_MM = 150.0
# Fat has about this value, as on a scanner.
FULL_SIGNAL = 1000.0


@numba.njit(cache=True, fastmath=True)
def _add_samples(picture: Field, x: Field, y: Field, z: Field, weights: Field, total: Field) -> None:
    """Add weighted trilinear samples of an atlas picture at points in mm."""
    nz, ny, nx = picture.shape
    for n in range(len(total)):
        if weights[n] == 0:
            continue
        u = min(max((x[n] - LOW_MM[0]) / VOXEL_MM, 0.0), nx - 1.001)
        v = min(max((y[n] - LOW_MM[1]) / VOXEL_MM, 0.0), ny - 1.001)
        w = min(max((z[n] - LOW_MM[2]) / VOXEL_MM, 0.0), nz - 1.001)
        i, j, k = int(u), int(v), int(w)
        u, v, w = u - i, v - j, w - k
        value = 0.0
        for plane, share in ((k, 1 - w), (k + 1, w)):
            near = (1 - u) * picture[plane, j, i] + u * picture[plane, j, i + 1]
            far = (1 - u) * picture[plane, j + 1, i] + u * picture[plane, j + 1, i + 1]
            value += share * ((1 - v) * near + v * far)
        total[n] += weights[n] * value


def body_grid(grid: Grid, pose: Pose) -> Grid:
    """The grid as the body sees it, with the set-up undone."""
    origin, *tips = undo_setup(grid.to_world(np.vstack([np.zeros(3), np.eye(3)])), pose)
    affine = np.eye(4)
    affine[:3] = np.column_stack([*(tips - origin), origin])
    return Grid(grid.shape, affine)


def voxel_chunks(grid: Grid) -> Iterator[tuple[slice, Coordinates]]:
    """Runs of voxels in array order, with their centres in float32."""
    nz, ny, nx = grid.shape
    along_row = (grid.affine[:3, :1] * np.arange(nx)).astype(np.float32)
    step = max(1, CHUNK_POINTS // nx)
    for first in range(0, nz * ny, step):
        k, j = np.divmod(np.arange(first, min(first + step, nz * ny)), ny)
        starts = grid.to_world(np.column_stack([0 * j, j, k])).T.astype(np.float32)
        x, y, z = (starts[:, :, None] + along_row[:, None, :]).reshape(3, -1)
        yield slice(first * nx, first * nx + len(x)), (x, y, z)


def tissue_signal(atlas: Atlas, motion: Motion, pose: Pose, grid: Grid) -> Field:
    """The mean signal in each voxel, flat in array order."""
    grid = body_grid(grid, pose)
    counts = np.maximum(np.rint(grid.spacing_mm / SAMPLE_MM), 1)
    offsets = np.array(list(product(*((np.arange(n) + 0.5) / n - 0.5 for n in counts))))
    offsets_mm = (offsets @ grid.affine[:3, :3].T).tolist()
    total = np.zeros(grid.n_voxels, np.float32)
    for run, (x, y, z) in voxel_chunks(grid):
        for dx, dy, dz in offsets_mm:
            rest = motion.to_rest((x + dx, y + dy, z + dz), pose)
            inside = coverage(rest.outside_cavity_mm)
            _add_samples(atlas.organs, *rest.organs, inside, total[run])
            _add_samples(atlas.wall, *rest.wall, 1 - inside, total[run])
    total /= len(offsets_mm)
    return total


def _sensitivity(x: Field, y: Field, z: Field) -> Field:
    squares = ((x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2 for cx, cy, cz in COILS_MM)
    return np.sqrt(sum((1 + square / COIL_REACH_MM**2) ** -3 for square in squares))


def receive(signal: Field, grid: Grid, rng: np.random.Generator, *, noise: float, shading: float) -> Field:
    """The magnitude image of a signal, after the coils and complex Gaussian noise."""
    at_centre = float(_sensitivity(*np.zeros((3, 1)))[0])
    image = np.empty_like(signal)
    for run, at in voxel_chunks(grid):
        real, imaginary = np.float32(noise) * rng.standard_normal((2, len(at[0])), np.float32)
        real += signal[run] * (_sensitivity(*at) / at_centre) ** shading
        image[run] = FULL_SIGNAL * np.sqrt(real * real + imaginary * imaginary)
    return image.reshape(grid.shape)
