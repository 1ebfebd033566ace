"""Simulated: registration against exact truth, for several voxel sizes and hardships.

    python benchmarks/registration_phantom.py [--seed 1000] [--subjects 3]

Each row pools the subjects. Body voxels count even if they leave the field of view.
"""

import argparse
import time

import numpy as np
from scipy import ndimage

import volmotion as vm
from volmotion.geometry.resample import resample
from volmotion.kernels.jacobian import least_jacobian

ORGANS = ("liver", "lungs", "kidneys", "spine")
N_POINTS = 20_000
USUAL_SHAPE = (96, 128, 160)
# A name, the grid's shape, the poses, and how the images are made.
CONDITIONS = (
    ("10-phase scan", USUAL_SHAPE, vm.Phantom(0).phase_poses(10)[1::2], {}),
    ("full inhale", USUAL_SHAPE, [vm.Pose(1)], {}),
    ("3 x 3 x 5.6 mm", (64, 96, 128), [vm.Pose(1)], {}),
    ("6 mm voxels", (60, 48, 64), [vm.Pose(1)], {}),
    ("1.5 mm voxels", (160, 192, 256), [vm.Pose(1)], {}),
    ("twice as deep", USUAL_SHAPE, [vm.Pose(2)], {}),
    ("bSSFP, noisy, shaded", USUAL_SHAPE, [vm.Pose(1)], {"contrast": "bssfp", "noise": 0.06, "shading": 1.5}),
)


def measure(phantom, shape, poses, imaging):
    """Yields, for each pose: the errors of body voxels, the least Jacobian, the tumour's miss and seconds."""
    grid = phantom.grid(shape)
    fixed, masks = phantom.volume(grid=grid, **imaging), phantom.masks(grid=grid)
    points = masks["body"].sample_points(N_POINTS)
    organs = np.any([masks[name].array for name in ORGANS], axis=0).astype(np.float32)
    tumour = masks["tumour"]
    for pose in poses:
        moving = phantom.volume(pose, grid, **imaging)
        began = time.perf_counter()
        motion = vm.register(fixed, moving)
        seconds = time.perf_counter() - began
        errors = vm.target_registration_error(motion.move_points(points), phantom.move_points(points, pose))
        inside = ndimage.binary_erosion(resample(organs, grid, motion.nodes) > 0.5)
        centre = motion.move_points(tumour.sample_points(grid.n_voxels)).mean(axis=0)
        miss = np.linalg.norm(motion.warp(tumour).centroid_mm - centre)
        yield errors, least_jacobian(motion.vectors_mm, motion.nodes.affine)[inside].min(), miss, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--subjects", type=int, default=3)
    options = parser.parse_args()
    phantoms = [vm.Phantom(options.seed + n) for n in range(options.subjects)]
    columns = ("mean, mm", "within 2 mm", "least Jacobian", "tumour, mm", "s a megavoxel")
    print(f"{'':22}" + "".join(f"{column:>15}" for column in columns))
    for name, shape, poses, imaging in CONDITIONS:
        rows = [row for phantom in phantoms for row in measure(phantom, shape, poses, imaging)]
        errors, jacobians, misses, seconds = map(np.array, zip(*rows, strict=True))
        pace = np.median(seconds) / np.prod(shape) * 1e6
        figures = f"{errors.mean():15.2f}{(errors < 2).mean():15.1%}{jacobians.min():15.2f}"
        print(f"{name:22}{figures}{misses.max():15.2f}{pace:15.2f}", flush=True)


if __name__ == "__main__":
    main()
