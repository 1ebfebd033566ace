"""Carry a model over to a new 3D scan of the same patient."""

from dataclasses import replace

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry import Deformation, Grid, Volume
from volmotion.geometry.intensity import unit_range
from volmotion.geometry.pyramid import coarser
from volmotion.geometry.resample import pull, resample, resample_field
from volmotion.kernels.smooth import blur
from volmotion.motion.inspection import Inspector
from volmotion.motion.model import MotionModel
from volmotion.motion.nodes import model_nodes
from volmotion.motion.screening import image_problems
from volmotion.motion.shapes import focus_points, make_shapes
from volmotion.registration import register

ALIGNMENT_VOXEL_MM = 8.0
N_POINTS, N_FITS, USUAL_MISS_MM = 4000, 15, 1.5


def carry_over(model: MotionModel, daily: Volume) -> MotionModel:
    """The model, with its structures, on a scan that may have another grid, set-up and depth of breath.

    Points must then be given on `daily`, which is cropped to what the old reference covers.
    """
    old = _shifted(model.reference, offset_mm := _offset_mm(model.reference, daily))
    daily = _cropped_to(daily, old.grid)
    inspector = Inspector(daily, model_nodes(daily.grid), None)
    nodes, motion = inspector.nodes, register(daily, old)
    field_mm = resample_field(motion.vectors_mm, motion.nodes, nodes)
    for problem in image_problems({0: inspector.inspect(field_mm, old)}).values():
        raise InputError(f"The daily scan {problem}. Check that it shows the model's patient.")

    def carried(values: FloatArray) -> FloatArray:
        source = _moved_grid(model.nodes, offset_mm)
        return pull(np.ascontiguousarray(values), source, nodes, field_mm, nodes, extend=True)

    points = Volume(inspector.body, nodes).sample_points(N_POINTS)
    old_mm = Deformation.from_vectors(field_mm, nodes).move_points(points) - offset_mm
    coefficients, turn = _breath_and_turn(model, old_mm, points)
    modes_mm = np.array([np.stack([carried(mode[..., a]) for a in range(3)], -1) for mode in model.modes_mm])
    modes_mm = modes_mm @ turn.T.astype(np.float32)
    structures = {
        name: _carried_mask(name, mask, offset_mm, motion) for name, mask in model.structures.items()
    }
    return replace(
        model,
        reference=daily,
        nodes=nodes,
        modes_mm=modes_mm,
        shapes=make_shapes(modes_mm[0], nodes, inspector.body, focus_points(structures)),
        doubt=carried(model.doubt),
        phase_coefficients=model.phase_coefficients - coefficients,
        structures=structures,
    )


def _moved_grid(grid: Grid, offset_mm: FloatArray) -> Grid:
    return grid.window(start=grid.inverse_affine[:3, :3] @ offset_mm, step=1, size=grid.size)


def _shifted(volume: Volume, offset_mm: FloatArray) -> Volume:
    return Volume(volume.array, _moved_grid(volume.grid, offset_mm))


def _offset_mm(old: Volume, daily: Volume) -> FloatArray:
    """The shift that lays the old scan on the daily one, by the correlation of their coarse detail."""
    from scipy.signal import correlate

    images, origins = [], []
    for volume in (daily, old):
        low, high = volume.grid.corners_mm.min(axis=0), volume.grid.corners_mm.max(axis=0)
        nx, ny, nz = ((high - low) // ALIGNMENT_VOXEL_MM + 1).astype(int)
        box = Grid.from_axes(
            (nz, ny, nx), spacing_mm=[ALIGNMENT_VOXEL_MM] * 3, origin_mm=low, direction=np.eye(3)
        )
        array, grid = coarser(unit_range(volume.array), volume.grid, ALIGNMENT_VOXEL_MM)
        images.append(resample(array - blur(array, 2), grid, box))
        origins.append(low)
    scores = correlate(*images, method="fft")
    lag = np.unravel_index(scores.argmax(), scores.shape) - (np.array(images[1].shape) - 1)
    return origins[0] - origins[1] + ALIGNMENT_VOXEL_MM * lag[::-1]


def _cropped_to(volume: Volume, grid: Grid) -> Volume:
    """The model knows nothing of the motion beyond its scan."""
    covered = resample(np.ones(grid.shape, np.float32), grid, volume.grid) > 0
    return volume.within(Volume(covered, volume.grid).cropped().grid)


def _breath_and_turn(model: MotionModel, old_mm: Points, new_mm: Points) -> tuple[FloatArray, FloatArray]:
    """The coefficients of the daily scan's breath, and the rotation of its set-up."""
    from scipy.spatial.transform import Rotation

    depth_mm = model.basis.channels(old_mm)[:, :3]
    weights, depth, turn = np.ones(len(old_mm)), 0.0, np.eye(3)
    for _ in range(N_FITS):
        old, new, varying = (part - weights @ part / weights.sum() for part in (old_mm, new_mm, depth_mm))
        turn = Rotation.align_vectors(new, old + depth * varying, weights)[0].as_matrix()
        left = new @ turn - old
        depth = float(weights @ (left * varying).sum(axis=1) / (weights @ (varying**2).sum(axis=1)))
        # Points at a sliding surface are often on its wrong side, in one scan or the other.
        weights = 1 / (1 + ((left - depth * varying) ** 2).sum(axis=1) / USUAL_MISS_MM**2)
    return np.r_[depth, np.zeros(model.n_modes - 1)], turn


def _carried_mask(name: str, mask: Volume, offset_mm: FloatArray, motion: Deformation) -> Volume:
    carried = motion.inverse().warp(_shifted(mask, offset_mm))
    if not carried.array.any():
        raise InputError(f"The structure {name!r} lies outside the daily scan. Give a scan that covers it.")
    return carried
