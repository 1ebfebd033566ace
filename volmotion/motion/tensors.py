"""Fields and volumes as torch tensors, on a GPU or the CPU."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.motion.model import MotionModel
from volmotion.motion.state import MotionState


class TensorDecoder:
    """Keeps the reference on a device. For each state, only the field at the nodes is sent there."""

    def __init__(self, model: MotionModel, device: str | torch.device = "cuda") -> None:
        if torch.device(device).type == "cuda" and not torch.cuda.is_available():
            raise InputError("torch finds no CUDA device. Install a CUDA build, or pass device='cpu'.")
        self._model, self._device, grid = model, device, model.reference.grid
        self._reference = self._tensor(model.reference.array)[None, None]
        self._voxels = self._tensor(grid.to_index(grid.points()).reshape(*grid.shape, 3))
        at_nodes = self._tensor(model.nodes.to_index(grid.points()).reshape(*grid.shape, 3))
        self._at_nodes = self._to_unit(at_nodes, model.nodes)
        self._to_voxels = self._tensor(grid.inverse_affine[:3, :3].T)
        self._middle = self._tensor((grid.size - 1) / 2)

    def field(self, state: MotionState) -> Tensor:
        """The (z, y, x, 3) ITK field, in LPS mm, that pulls the reference into the state."""
        if state.model is not self._model:
            raise InputError("The state is of another model. Make a decoder for that one.")
        at_nodes = self._tensor(state.field().pull_field[0]).permute(3, 0, 1, 2)
        return _sample(at_nodes[None], self._at_nodes).permute(1, 2, 3, 0)

    def volume(self, state: MotionState) -> Tensor:
        """The (z, y, x) reference, moved to the state. What comes from outside it is 0."""
        # Written as a sum, since a GPU may multiply matrices at lower precision.
        source = self._voxels + (self.field(state)[..., None] * self._to_voxels).sum(dim=-2)
        inside = ((source - self._middle).abs() <= self._middle + 0.5).all(dim=-1)
        return _sample(self._reference, self._to_unit(source, self._model.reference.grid))[0] * inside

    def _to_unit(self, indices: Tensor, grid: Grid) -> Tensor:
        return (2 * indices + 1) / self._tensor(grid.size) - 1

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self._device)


def _sample(image: Tensor, where: Tensor) -> Tensor:
    return grid_sample(image, where[None], padding_mode="border", align_corners=False)[0]
