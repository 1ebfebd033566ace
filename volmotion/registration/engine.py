"""What every registration engine does, and the engines by name."""

from importlib import import_module
from typing import Protocol

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Deformation, Volume
from volmotion.geometry.lattice import reordered, standard_direction, turned_to
from volmotion.geometry.masks import require_mask

# Named rather than imported, as some take seconds to load.
ENGINES = {
    "native": "volmotion.registration.native:NativeEngine",
    "ants": "volmotion.registration.syn:AntsEngine",
    "demons": "volmotion.registration.demons:DemonsEngine",
}
# A breath can carry anything smaller clear of itself.
LEAST_MASK_MM = 60.0


class Engine(Protocol):
    """Registers any number of moving volumes to the one fixed volume that it was made with."""

    def register(self, moving: Volume) -> Deformation:
        """The motion that carries points of the fixed volume to the moving one."""
        ...


def make_engine(name: str, fixed: Volume, *, mask: Volume | None = None) -> Engine:
    """With a `mask` on the fixed volume, only the tissue inside it is matched."""
    if mask is not None:
        require_mask(mask, fixed.grid, "The registration mask")
        if np.ptp(mask.cropped().grid.corners_mm, axis=0).max() < LEAST_MASK_MM:
            raise InputError(f"The registration mask spans under {LEAST_MASK_MM:g} mm. Mask the whole organ.")
    if name not in ENGINES:
        raise InputError(f"There is no engine named {name!r}. Choose from {', '.join(ENGINES)}.")
    module, _, class_name = ENGINES[name].partition(":")
    return getattr(import_module(module), class_name)(fixed, mask=mask)


def register(
    fixed: Volume, moving: Volume, *, engine: str = "native", mask: Volume | None = None
) -> Deformation:
    """The deformation that carries points of `fixed` to `moving`. The two may have different grids."""
    if not moving.grid.contains(fixed.grid.nodes(np.maximum(fixed.grid.size / 16, 1)).points()).any():
        raise InputError("The moving volume does not overlap the fixed one. Check their origins.")
    # How the voxels are stored decides where nodes fall, which must not change the result.
    axes = standard_direction(fixed.grid)
    found = make_engine(engine, turned_to(fixed, axes), mask=mask and turned_to(mask, axes)).register(
        turned_to(moving, standard_direction(moving.grid))
    )
    return Deformation(
        *reordered(found.vectors_mm, found.nodes, fixed.grid.direction), fixed.grid, moving.grid
    )
