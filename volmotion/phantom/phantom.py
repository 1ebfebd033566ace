"""A synthetic patient: its images, and the truth about them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np
from numpy.typing import ArrayLike

from volmotion.arrays import Points
from volmotion.errors import InputError
from volmotion.geometry import Frame, Grid, Landmarks, Volume, as_points
from volmotion.phantom.atlas import Atlas, paint_atlas
from volmotion.phantom.breathing import Breathing, regular_cycle
from volmotion.phantom.checks import require_between, require_positive, require_whole
from volmotion.phantom.motion import Motion
from volmotion.phantom.organs import Organs
from volmotion.phantom.pose import REST, Pose
from volmotion.phantom.scanner import body_grid, receive, tissue_signal, voxel_chunks
from volmotion.phantom.tissues import CONTRASTS
from volmotion.phantom.torso import Torso
from volmotion.phantom.truth import STRUCTURES, find_landmarks, find_structures

# As x, y, z: from the lung apex to below the kidneys, with air all round the body.
FIELD_OF_VIEW_MM = (384.0, 288.0, 360.0)
CENTRE_MM = (0.0, 4.0, -20.0)
# As shares of the signal of fat. They put the liver's signal-to-noise ratio near 28 and 19 in T1.
VOLUME_NOISE, FRAME_NOISE = 0.02, 0.03
# The power to which the coils' sensitivity is raised: 0 is flat, 1 is uncorrected, and scanners undo a part.
SHADING, MAX_SHADING = 0.5, 2.0
# The directions of a plane's rows, columns and normal, as a radiologist views it.
PLANE_AXES = {
    "sagittal": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)),
    "coronal": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "axial": ((1, 0, 0), (0, 1, 0), (0, 0, 1)),
}


def _centred_grid(
    size: ArrayLike, spacing_mm: ArrayLike, direction: np.ndarray, centre_mm: ArrayLike
) -> Grid:
    nx, ny, nz = counts = np.asarray(size, dtype=int)
    origin_mm = centre_mm - direction @ ((counts - 1) / 2 * np.asarray(spacing_mm))
    return Grid.from_axes((nz, ny, nx), spacing_mm=spacing_mm, origin_mm=origin_mm, direction=direction)


def _require_one_slice(grid: Grid) -> None:
    if 1 not in grid.shape:
        raise InputError(f"A frame needs a grid of one slice, not {grid}. Use Phantom.plane to make one.")


def _require_imaging(contrast: str, noise: float, shading: float) -> None:
    if contrast not in CONTRASTS:
        raise InputError(f"There is no contrast {contrast!r}. Choose from {', '.join(CONTRASTS)}.")
    require_between(0, 1, noise=noise)
    require_between(0, MAX_SHADING, shading=shading)


class Phantom:
    """A random thorax and abdomen. The seed fixes its anatomy, its way of moving and its noise."""

    def __init__(self, seed: int = 0, *, tumour_radius_mm: float | None = None) -> None:
        require_whole(0, seed=seed)
        if tumour_radius_mm is not None:
            require_between(3, 30, tumour_radius_mm=tumour_radius_mm)
        self.seed, self._tumour_radius_mm = seed, tumour_radius_mm
        build, organs, motion, self._texture_seed = np.random.SeedSequence(seed).spawn(4)
        torso = Torso(np.random.default_rng(build))
        self._organs = Organs(torso, np.random.default_rng(organs), tumour_radius_mm)
        self._motion = Motion(torso, np.random.default_rng(motion))
        self._atlases: dict[str, Atlas] = {}

    def __repr__(self) -> str:
        size = f", tumour_radius_mm={self._tumour_radius_mm}" if self._tumour_radius_mm else ""
        return f"Phantom(seed={self.seed}{size})"

    def grid(self, shape: tuple[int, int, int] = (64, 96, 128)) -> Grid:
        """An axial grid over the whole body, with this many voxels as (z, y, x)."""
        if len(shape) != 3:
            raise InputError(f"A grid needs three sizes, as (z, y, x), not {shape}.")
        require_whole(1, nz=shape[0], ny=shape[1], nx=shape[2])
        return _centred_grid(shape[::-1], np.divide(FIELD_OF_VIEW_MM, shape[::-1]), np.eye(3), CENTRE_MM)

    def plane(self, orientation: str, *, pixel_mm: float = 2.0, thickness_mm: float = 6.0) -> Grid:
        """A slice across the whole body, through the centre of the tumour at rest."""
        if orientation not in PLANE_AXES:
            raise InputError(f"There is no plane {orientation!r}. Choose from {', '.join(PLANE_AXES)}.")
        require_positive(pixel_mm=pixel_mm, thickness_mm=thickness_mm)
        direction = np.array(PLANE_AXES[orientation], dtype=np.float64).T
        nx, ny, _ = np.ceil(FIELD_OF_VIEW_MM @ np.abs(direction) / pixel_mm)
        centre_mm = np.where(direction[:, 2], self._organs.tumour_mm, CENTRE_MM)
        return _centred_grid((nx, ny, 1), (pixel_mm, pixel_mm, thickness_mm), direction, centre_mm)

    def phase_poses(self, n_phases: int = 10) -> list[Pose]:
        """A regular breath in equal steps of time. Phase 0 is rest, and depth is 1 halfway."""
        return regular_cycle(n_phases)

    def volume(
        self,
        pose: Pose = REST,
        grid: Grid | None = None,
        *,
        contrast: str = "t1",
        noise: float = VOLUME_NOISE,
        shading: float = SHADING,
        repeat: int = 0,
    ) -> Volume:
        """A 3D image. Another `repeat` gives the same image with fresh noise."""
        require_whole(0, repeat=repeat)
        grid = grid or self.grid()
        return Volume(self._image(pose, grid, repeat, contrast, noise, shading), grid)

    def scan(
        self,
        n_phases: int = 10,
        grid: Grid | None = None,
        contrast: str = "t1",
        *,
        noise: float = VOLUME_NOISE,
        shading: float = SHADING,
    ) -> list[Volume]:
        """A 4D scan: one volume for each of `phase_poses`."""
        poses = self.phase_poses(n_phases)
        return [self.volume(pose, grid, contrast=contrast, noise=noise, shading=shading) for pose in poses]

    def frame(
        self,
        pose: Pose,
        grid: Grid,
        time_s: float,
        *,
        contrast: str = "t1",
        noise: float = FRAME_NOISE,
        shading: float = SHADING,
    ) -> Frame:
        """An image on any one-slice grid, averaged over the slice's thickness."""
        _require_one_slice(grid)
        return Frame(self._image(pose, grid, time_s, contrast, noise, shading), grid, time_s)

    def cine(
        self,
        breathing: Breathing,
        planes: Sequence[Grid],
        *,
        duration_s: float,
        rate_hz: float = 5.0,
        interleaved: bool = True,
        contrast: str = "t1",
        noise: float = FRAME_NOISE,
        shading: float = SHADING,
    ) -> Iterator[Frame]:
        """Frames from the start of the breathing: at each tick of `rate_hz` the next plane, or all."""
        require_positive(duration_s=duration_s, rate_hz=rate_hz)
        _require_imaging(contrast, noise, shading)
        if not planes:
            raise InputError("A cine needs at least one plane. Use Phantom.plane to make one.")
        for plane in planes:
            _require_one_slice(plane)
        first_s, last_s = breathing.times_s[[0, -1]]
        times_s = first_s + np.arange(np.ceil(duration_s * rate_hz * (1 - 1e-12))) / rate_hz
        if times_s[-1] > last_s:
            raise InputError(
                f"The breathing lasts {last_s - first_s:g} s, too short for {duration_s:g} s of cine."
            )
        return (
            self.frame(breathing.pose(time_s), plane, time_s, contrast=contrast, noise=noise, shading=shading)
            for tick, time_s in enumerate(times_s)
            for plane in ([planes[tick % len(planes)]] if interleaved else planes)
        )

    def move_points(self, points_mm: ArrayLike, pose: Pose) -> Points:
        """Where points of the body at rest are in a pose."""
        return self._motion.move_points(as_points(points_mm), pose)

    def masks(self, pose: Pose = REST, grid: Grid | None = None) -> dict[str, Volume]:
        """The voxels whose centres are in the body, liver, lungs, kidneys, spine and tumour."""
        grid = grid or self.grid()
        masks = {name: np.empty(grid.n_voxels, bool) for name in STRUCTURES}
        for run, at in voxel_chunks(body_grid(grid, pose)):
            for name, inside in find_structures(self._organs, self._motion.to_rest(at, pose)).items():
                masks[name][run] = inside
        return {name: Volume(mask.reshape(grid.shape), grid) for name, mask in masks.items()}

    def landmarks(self) -> Landmarks:
        """Points at rest: the tumour's centre, forks of liver and lung vessels, kidney poles and ribs."""
        return find_landmarks(self._organs)

    def _image(
        self, pose: Pose, grid: Grid, tag: float, contrast: str, noise: float, shading: float
    ) -> np.ndarray:
        _require_imaging(contrast, noise, shading)
        if contrast not in self._atlases:
            self._atlases[contrast] = paint_atlas(self._organs, contrast, self._texture_seed)
        signal = tissue_signal(self._atlases[contrast], self._motion, pose, grid)
        # Seeding from the request gives each image its own noise, whatever was rendered before it.
        request = np.hstack([tag, *astuple(pose), grid.shape, grid.affine.ravel()]).round(6) + 0.0
        rng = np.random.default_rng([self.seed, CONTRASTS.index(contrast), zlib.crc32(request.tobytes())])
        return receive(signal, grid, rng, noise=noise, shading=float(shading))
