"""Where a structure goes during the scan's breath."""

from itertools import pairwise

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Volume
from volmotion.motion.model import MotionModel

MAX_SAMPLES = 512
# Between two states that are drawn, no part of the structure moves more than this share of a voxel.
STEP_VOXELS = 0.5


def motion_range_mm(model: MotionModel, name: str) -> FloatArray:
    """The peak-to-peak travel of a structure's centre along x, y and z."""
    return np.ptp(model.phase_coefficients @ _sampled_modes(model, name).mean(axis=1), axis=0)


def motion_envelope(model: MotionModel, name: str) -> Volume:
    """Every voxel that a structure passes through, also between phases: for a tumour, its ITV."""
    modes_mm, grid = _sampled_modes(model, name), model.reference.grid
    union, drawn = np.zeros(grid.shape, bool), np.empty((0, *modes_mm.shape[1:]))
    for start, end in pairwise([*model.phase_coefficients, model.phase_coefficients[0]]):
        reach = np.abs(np.tensordot(end - start, modes_mm, 1) @ grid.inverse_affine[:3, :3].T).max()
        for coefficients in np.linspace(start, end, int(reach / STEP_VOXELS) + 1, endpoint=False):
            # A long scan passes the same states again and again.
            moved = np.tensordot(coefficients, modes_mm, 1)[None] @ grid.inverse_affine[:3, :3].T
            if not (np.abs(drawn - moved).max(axis=(1, 2)) < STEP_VOXELS / 10).any():
                union |= model.state(coefficients).mask(name).array
                drawn = np.concatenate([drawn, moved])
    return Volume(union | model.structure(name).array, grid)


def _sampled_modes(model: MotionModel, name: str) -> FloatArray:
    """The modes, (n_modes, n, 3), at points spread through a structure."""
    channels = model.basis.channels(model.structure(name).sample_points(MAX_SAMPLES))
    return channels[:, : 3 * model.n_modes].reshape(-1, model.n_modes, 3).swapaxes(0, 1)
