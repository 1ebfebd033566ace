"""An ordinary motion model from modes that were not measured on its patient."""

from collections.abc import Mapping

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import body_mask
from volmotion.motion import MotionModel, Quality
from volmotion.motion.doubt import doubt_map
from volmotion.motion.model import require_structures
from volmotion.motion.quality import PhaseQuality
from volmotion.motion.shapes import Shapes, focus_points, make_shapes, organ_reach_mm

# Another person's breath differs this many times as much as one's own on another day.
STRANGER_GAIN = 1.6


def borrowed_model(
    volume: Volume,
    nodes: Grid,
    modes_mm: FloatArray,
    cycle: FloatArray,
    doubt: FloatArray,
    structures: Mapping[str, Volume],
    engine: str,
    variations: FloatArray | None = None,
    variation_gains: FloatArray | None = None,
) -> MotionModel:
    """`cycle` is the (phases, modes) coefficients of a usual breath.

    `doubt` is the RMS error of each node for a first coefficient of 1. `variations` are further scalar shapes
    in which people differ, as `Shapes` has them.
    """
    require_structures(structures, volume.grid)
    body = body_mask(volume, nodes)
    sizes = np.sqrt((modes_mm[:, body] ** 2).sum(axis=-1).mean(axis=1)) + np.float32(1e-6)
    modes_mm, cycle, doubt = modes_mm / sizes[:, None, None, None, None], cycle * sizes, doubt / sizes[0]
    shapes = make_shapes(modes_mm[0], nodes, body, focus_points(structures))
    shapes = Shapes(shapes.values, shapes.sizes, STRANGER_GAIN * shapes.gains)
    if variations is not None and variation_gains is not None:
        shapes = Shapes(
            np.concatenate([shapes.values, variations]),
            np.r_[shapes.sizes, variation_gains],
            np.r_[shapes.gains, variation_gains],
        )
    reach_mm, energy = organ_reach_mm(modes_mm[0], body), (cycle**2).sum(axis=0)
    phases = (PhaseQuality(None, None, 1.0, (1.0, 1.0), 0.0, float(abs(c) * reach_mm)) for c in cycle[:, 0])
    doubt = np.hypot(doubt, doubt_map(modes_mm[0], nodes, body, None)).astype(np.float32)
    quality = Quality(engine, tuple(phases), tuple((energy / energy.sum()).tolist()), None)
    return MotionModel(volume, nodes, modes_mm, shapes, doubt, cycle, 0, quality, dict(structures))
