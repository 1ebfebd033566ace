"""Structures as smooth surfaces, and the colours that they are drawn in."""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np

from volmotion.geometry.masks import is_target
from volmotion.geometry.volume import Volume
from volmotion.kernels.smooth import blur

BLUR_VOXELS, MARGIN_VOXELS = 0.9, 3
# Okabe and Ito's, which stay apart under every common colour blindness. Their sky blue is the forecast's.
TARGET_COLOUR = "#D55E00"
ORGAN_COLOURS = ("#E69F00", "#009E73", "#CC79A7", "#F0E442", "#0072B2")


def surface(mask: Volume) -> Any:
    """A closed `pyvista.PolyData`, in LPS mm, with the mask's voxel centres inside it and no others."""
    import pyvista

    if not mask.array.any():
        return pyvista.PolyData()
    box = mask.cropped()
    inside = np.pad(box.array, MARGIN_VOXELS)
    share = blur(inside.astype(np.float32), BLUR_VOXELS)
    # Blurring shrinks what is convex, so the level is the one that keeps the volume.
    level = min(float(np.quantile(share, 1 - inside.mean())), 0.5)
    share = np.where(inside, np.maximum(share, 1.05 * level), np.minimum(share, 0.95 * level))
    image = pyvista.ImageData(dimensions=inside.shape[::-1])
    mesh = image.contour([level], share.ravel(), method="flying_edges", compute_scalars=False)
    # PyVista's contour ignores an image's direction, so the points are placed afterwards.
    indices = mesh.points - MARGIN_VOXELS + mask.grid.to_index(box.grid.origin_mm)
    mesh.points = mask.grid.to_world(np.clip(indices, -0.499, mask.grid.size - 0.501))
    return mesh.flip_faces() if np.linalg.det(mask.grid.affine) < 0 else mesh


def structure_colours(names: Iterable[str]) -> dict[str, str]:
    organs = cycle(ORGAN_COLOURS)
    return {name: TARGET_COLOUR if is_target(name) else next(organs) for name in names}
