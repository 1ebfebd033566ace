"""The control grid on which a model keeps its modes."""

import numpy as np

from volmotion.geometry import Grid

NODE_MM = 4.0
# Decoding inverts the field at every node, so nodes are kept to a share of the voxels, above a modest count.
VOXELS_PER_NODE = 10
NODES_ALWAYS_ALLOWED = 100_000
# Organs slide head to foot, so motion changes less that way, and nodes can be this much farther apart.
UPRIGHT_STRETCH = 1.7


def model_nodes(grid: Grid) -> Grid:
    """Nodes on voxel centres, as close as the budget allows."""
    stride = np.maximum(np.round(NODE_MM / grid.spacing_mm), 1)
    stretch = 1 + (UPRIGHT_STRETCH - 1) * np.abs(grid.direction[2])
    while grid.nodes(stride).n_voxels > max(grid.n_voxels / VOXELS_PER_NODE, NODES_ALWAYS_ALLOWED):
        stride[
            np.argmin(np.where(stride < grid.size - 1, (stride + 1) * grid.spacing_mm / stretch, np.inf))
        ] += 1
    return grid.nodes(stride)
