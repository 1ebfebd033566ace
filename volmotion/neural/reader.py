"""The cine encoder at work on one patient's frames."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.forecast.threads import one_thread
from volmotion.geometry import Frame, Grid, Volume
from volmotion.geometry.resample import resample
from volmotion.motion import MotionModel
from volmotion.neural.box import PIXEL_MM, blurred
from volmotion.neural.encoder import PLANE_REACH_MM, NeuralEncoder
from volmotion.neural.networks import (
    CELL_PIXELS,
    N_CELLS,
    N_LATENT,
    N_PIXELS,
    Encoder,
    Slices,
    evidence,
    restore,
    solve,
)

NOT_UPRIGHT = "The cine encoder reads only single sagittal and coronal slices."
OFF_CENTRE = "The plane lies farther from the middle of the body than the cine encoder was trained for."
MAX_TILT_DEG = 15.0
# The other plane's last frame helps for this long, while the depth may change this fast.
OTHER_PLANE_S, BREATHS_PER_S = 0.6, 1.0


class Reader:
    def __init__(self, encoder: NeuralEncoder, model: MotionModel) -> None:
        if model.n_modes != N_LATENT:
            raise InputError(f"The cine encoder reads {N_LATENT} modes, but the model has {model.n_modes}.")
        self._model, self._network = model, Encoder()
        restore(self._network, encoder.weights)
        self._image = blurred(model.reference.array, model.reference.grid, PIXEL_MM)
        self._body = model.body.astype(np.float32)
        self._centre_mm = Volume(model.body, model.nodes).centroid_mm
        # By the axis of the plane's normal: the time and the evidence of a frame.
        self._trusted: dict[int, tuple[float, Tensor, Tensor]] = {}
        self._latest: dict[int, tuple[float, Tensor, Tensor]] = {}

    def refusal(self, grid: Grid) -> str:
        normal, axis = grid.direction[:, 2], _normal_axis(grid)
        if grid.shape[0] > 1 or abs(normal[axis]) < np.cos(np.radians(MAX_TILT_DEG)):
            return NOT_UPRIGHT
        return OFF_CENTRE if abs((grid.centre_mm - self._centre_mm) @ normal) > PLANE_REACH_MM[axis] else ""

    def read(self, frames: Sequence[Frame], shift_mm: FloatArray) -> FloatArray:
        time_s = frames[0].time_s
        with one_thread():
            parts = zip(*(self._cut(frame, shift_mm) for frame in frames), strict=True)
            slices = Slices(*(torch.tensor(np.array(part), dtype=torch.float32) for part in parts))
            matrices, vectors = evidence(slices, *self._network(slices))
            self._latest = {
                _normal_axis(frame.grid): (time_s, matrices[n], vectors[n]) for n, frame in enumerate(frames)
            }
            matrix, vector = matrices.sum(0), vectors.sum(0)
            for axis, (then_s, old_matrix, old_vector) in self._trusted.items():
                if axis not in self._latest and time_s - then_s < OTHER_PLANE_S:
                    # The older frame is given a depth of its own, which is then eliminated.
                    variance = (BREATHS_PER_S * (time_s - then_s) * self._model.full_breath) ** 2
                    share = old_matrix[0] * variance / (1 + old_matrix[0, 0] * variance)
                    matrix += old_matrix - share[:, None] * old_matrix[0]
                    vector += old_vector - share * old_vector[0]
            return solve(matrix, vector).double().numpy()

    def trust(self) -> None:
        self._trusted |= self._latest

    def _cut(self, frame: Frame, shift_mm: FloatArray) -> tuple[FloatArray, ...]:
        """One frame's part of `Slices`."""
        model, normal = self._model, frame.grid.direction[:, 2]
        up = np.eye(3)[2] - normal[2] * normal
        up /= np.linalg.norm(up)
        across = np.cross(up, normal)
        across *= np.sign(across[1 - _normal_axis(frame.grid)])
        centre_mm = self._centre_mm + (frame.grid.centre_mm - self._centre_mm) @ normal * normal

        def window(middle_mm: FloatArray, n: int, step_mm: float) -> Grid:
            return Grid.from_axes(
                (1, n, n),
                spacing_mm=(step_mm, step_mm, 1),
                origin_mm=middle_mm - (n - 1) / 2 * step_mm * (across + up),
                direction=np.column_stack([across, up, normal]),
            )

        seen, at_rest = (window(mm, N_PIXELS, PIXEL_MM) for mm in (centre_mm, centre_mm - shift_mm))
        cells = window(centre_mm - shift_mm, N_CELLS, PIXEL_MM * CELL_PIXELS)
        cells_mm = cells.points()
        return (
            resample(blurred(frame.array, frame.grid, PIXEL_MM), frame.grid, seen, extend=True)[0],
            resample(self._image, model.reference.grid, at_rest, extend=True)[0],
            model.basis.channels(cells_mm)[:, : 3 * N_LATENT].reshape(-1, N_LATENT, 3),
            resample(self._body, model.nodes, cells).ravel() * frame.grid.contains(cells_mm + shift_mm),
            np.array([across, up]),
        )


def _normal_axis(grid: Grid) -> int:
    """0 for a plane that is nearer to sagittal, and 1 for coronal."""
    return int(np.abs(grid.direction[:2, 2]).argmax())
