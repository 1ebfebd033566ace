"""Fit one patient's model from a 4D scan."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from tqdm import tqdm

from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask
from volmotion.geometry.resample import resample_field
from volmotion.motion.model import MotionModel, require_structures
from volmotion.motion.pca import FieldPca, useful_mode_count
from volmotion.motion.shapes import make_shapes
from volmotion.registration import make_engine
from volmotion.registration.native import LEVELS, NativeEngine

# Decoding inverts the field at every node, so nodes are kept to a share of the voxels, above a modest count.
VOXELS_PER_NODE = 10
NODES_ALWAYS_ALLOWED = 70_000
# On breathing out, organs move up, and a little toward the spine. Only an axial slice needs the latter.
EXHALE_DIRECTION = (0.0, 0.3, 1.0)
LEAST_MOTION_MM = 0.05
# Local refinement is for targets and small organs; each structure adds to the cost of a step.
MAX_FOCUS_STRUCTURES = 3
MAX_FOCUS_ML = 500.0


def fit_subject_model(
    scan: Sequence[Volume],
    *,
    reference: int | None = None,
    n_modes: int | None = None,
    structures: Mapping[str, Volume] | None = None,
    engine: str = "native",
    progress: bool = False,
) -> MotionModel:
    """Register every phase to the reference, and keep the principal modes of the motion.

    `reference` counts from 0 and defaults to end-exhale. `n_modes` defaults to as many as help on phases left
    out. `structures` are masks drawn on the reference phase.
    """
    if len(scan) < 2:
        raise InputError(f"A motion model needs at least 2 phases, but the scan has {len(scan)}.")
    if reference is not None and not 0 <= reference < len(scan):
        raise InputError(f"There is no phase {reference}. Choose a reference from 0 to {len(scan) - 1}.")
    if n_modes is not None and not 1 <= n_modes < len(scan):
        raise InputError(f"{len(scan)} phases give from 1 to {len(scan) - 1} modes, not {n_modes}.")
    structures = dict(structures or {})
    require_structures(structures, scan[0].grid)
    if reference is None:
        reference = find_end_exhale(scan, progress=progress)
    fixed = scan[reference]
    with blame(phase_name(scan, reference)):
        registrar = make_engine(engine, fixed)
    order = [*range(reference + 1, len(scan)), *range(reference)]
    pca = None
    for index, volume in _phases(scan, order, fixed.grid, "Registering" if progress else None):
        with blame(phase_name(scan, index)):
            deformation = registrar.register(volume)
        if pca is None:
            nodes = _model_nodes(deformation.nodes, fixed.grid)
            body = body_mask(fixed, nodes)
            pca = FieldPca(body)
        pca.add(resample_field(deformation.vectors_mm, deformation.nodes, nodes))
    assert pca is not None
    components = pca.components()
    if np.abs(components.scores).max(initial=0) < LEAST_MOTION_MM:
        raise InputError("Nothing moves between the phases. Check that they are not copies of one volume.")
    n_modes = n_modes or useful_mode_count(components.scores)
    modes_mm = components.modes_mm[:n_modes].copy()
    coefficients = np.zeros((len(scan), len(modes_mm)))
    coefficients[order] = components.scores[:, :n_modes]
    shapes = make_shapes(modes_mm[0], nodes, body, _focus_points(structures))
    return MotionModel(fixed, nodes, modes_mm, shapes, coefficients, reference, structures)


def find_end_exhale(scan: Sequence[Volume], *, progress: bool = False) -> int:
    """The phase in which the body's tissue lies highest, by a coarse registration."""
    first = scan[0]
    with blame(phase_name(scan, 0)):
        engine = NativeEngine(first, levels=LEVELS[:2])
    heights_mm = [0.0]
    for index, volume in _phases(
        scan, range(1, len(scan)), first.grid, "Finding end-exhale" if progress else None
    ):
        with blame(phase_name(scan, index)):
            motion = engine.register(volume)
        heights_mm.append(motion.vectors_mm[body_mask(first, motion.nodes)].mean(axis=0) @ EXHALE_DIRECTION)
    return int(np.argmax(heights_mm))


def phase_name(scan: Sequence[Volume], index: int) -> str:
    """The name of the phase's file, where the scan knows it."""
    return scan.names[index] if hasattr(scan, "names") else f"phase {index}"


def _phases(
    scan: Sequence[Volume], order: Sequence[int], grid: Grid, label: str | None
) -> Iterator[tuple[int, Volume]]:
    for index in tqdm(order, desc=label, unit="phase", disable=None if label else True, leave=False):
        volume = scan[index]
        if difference := volume.grid.difference(grid):
            raise InputError(f"{phase_name(scan, index)} {difference}. All phases must share one grid.")
        yield index, volume


def _model_nodes(nodes: Grid, grid: Grid) -> Grid:
    excess = nodes.n_voxels / max(grid.n_voxels / VOXELS_PER_NODE, NODES_ALWAYS_ALLOWED)
    return nodes if excess <= 1 else nodes.nodes(excess ** (1 / np.count_nonzero(nodes.size > 1)))


def _focus_points(structures: Mapping[str, Volume]) -> list[np.ndarray]:
    """The centres of the smallest structures."""
    masks = sorted(structures.values(), key=lambda mask: mask.volume_ml)[:MAX_FOCUS_STRUCTURES]
    return [mask.centroid_mm for mask in masks if mask.volume_ml <= MAX_FOCUS_ML]
