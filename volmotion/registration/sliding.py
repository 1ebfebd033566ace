"""Put sliding surfaces where the image has an edge.

Matching alone lets the side with more contrast claim a voxel or two of the other, such as the chest wall
of the lung. So near a sliding surface, each node follows the tissue that it looks like.
"""

from itertools import product

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Grid
from volmotion.kernels.guided_median import guided_median
from volmotion.kernels.smooth import blur

REACH_MM = 8.0
# As a share of the intensity range: tissues this far apart are different tissues.
UNLIKE = 0.12
# Head-to-foot motion that changes this fast across the body is sliding.
SLIDING_SHEAR = 0.3
SHEAR_BLUR_MM = 2.5


def snap_to_edges(field: FloatArray, nodes: Grid, image: FloatArray) -> FloatArray:
    """`image` is on the nodes, scaled to its unit range."""
    across = np.arange(3) != np.abs(nodes.direction[2]).argmax()
    across &= nodes.size > 1
    shear = np.zeros(nodes.shape, np.float32)
    for axis in np.flatnonzero(across):
        shear += (
            np.gradient(field[..., 2], np.float32(SLIDING_SHEAR * nodes.spacing_mm[axis]), axis=2 - axis) ** 2
        )
    trust = 1 / (1 + blur(shear, SHEAR_BLUR_MM / nodes.spacing_mm * across))
    reach = np.maximum(REACH_MM / nodes.spacing_mm, 1.5)
    offsets = np.array(list(product(*(range(-n, n + 1) for n in reach.astype(int) * across))))
    offsets = offsets[np.linalg.norm(offsets / reach, axis=1) <= 1]
    return guided_median(field, image / np.float32(UNLIKE), trust, offsets, doubtful=0.5)
