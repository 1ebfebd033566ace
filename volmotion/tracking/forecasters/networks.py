"""Recurrent networks that learn one patient as the cine runs: one on contours, and one on images."""

from abc import ABC, abstractmethod
from collections import deque

import numpy as np
import torch
from scipy.ndimage import distance_transform_edt
from torch import Tensor
from torch.nn import functional

from volmotion.arrays import FloatArray
from volmotion.forecast.threads import one_thread
from volmotion.forecast.waiting import Waiting
from volmotion.geometry import Frame, Grid, Volume
from volmotion.geometry.resample import pull, resample, resample_field
from volmotion.tracking.forecasters.patches import LAGS_S, Recent, blurred, side_mm, square
from volmotion.tracking.forecasters.protocol import LastContour
from volmotion.tracking.forecasters.recurrent import ConvRecurrent, transformed

MARGIN_MM, N_PIXELS = 12.0, 16
N_REMEMBERED, BATCH_SIZE, LEARNING_RATE = 400, 6, 0.005
# About how far a target moves in half a second, which brings inputs and outputs near 1.
TYPICAL_MM = 4.0
BLUR_MM = 3.0
# Of the gradient squared, for images from 0 to 1: flat tissue says nothing of motion.
GRADIENT_FLOOR = 1e-4


class OnlineNetwork(LastContour, ABC):
    """Sees a square round the target. Takes one training step a frame, on examples whose time has passed."""

    def __init__(self, horizon_s: float, n_inputs: int, n_outputs: int, *, lstm: bool) -> None:
        super().__init__(horizon_s=horizon_s)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            self._network = ConvRecurrent(n_inputs, n_outputs, lstm=lstm)
        self._optimizer = torch.optim.Adam(self._network.parameters(), LEARNING_RATE)
        self._rng, self._recent = np.random.default_rng(0), Recent()
        self._waiting: Waiting | None = None
        self._examples: deque[FloatArray] = deque(maxlen=N_REMEMBERED)

    @abstractmethod
    def _picture(self, frame: Frame, mask: Volume) -> FloatArray:
        """What the network is shown of one moment, on the frame's grid."""

    @abstractmethod
    def _output(self, past: Tensor) -> Tensor:
        """From (batch, lags, y, x) pictures."""

    @abstractmethod
    def _loss(self, output: Tensor, now: Tensor, later: Tensor) -> Tensor: ...

    @abstractmethod
    def _share(self, output: FloatArray, window: Grid, mask: Volume, picture: FloatArray) -> FloatArray: ...

    def _forecast(self, frame: Frame, mask: Volume, centroid_mm: FloatArray) -> FloatArray | None:
        grid, picture = frame.grid, self._picture(frame, mask)
        if self._waiting is None:
            self._side_mm = side_mm(mask, MARGIN_MM)
            self._waiting = Waiting(frame.time_s, picture.astype(np.float64))
        window = square(grid, centroid_mm, self._side_mm, N_PIXELS)
        lagged = self._recent.add(frame.time_s, picture)
        past = np.concatenate([resample(one, grid, window, extend=True) for one in lagged])
        waiting, arrivals = self._waiting.receive(frame.time_s, picture.astype(np.float64))
        self._waiting = waiting.add(frame.time_s + self.horizon_s, np.append(centroid_mm, past))
        for arrival in arrivals:
            then = square(grid, arrival.note[:3], self._side_mm, N_PIXELS)
            later = resample(arrival.truth.astype(np.float32), grid, then, extend=True)
            self._examples.append(np.concatenate([arrival.note[3:].reshape(past.shape), later], dtype="f4"))
        if not self._examples:
            return None
        with one_thread():
            self._train()
            with torch.no_grad():
                output = self._output(torch.from_numpy(past)[None])[0].numpy()
        return self._share(output, window, mask, picture)

    def _train(self) -> None:
        chosen = self._rng.integers(len(self._examples), size=BATCH_SIZE)
        batch = torch.from_numpy(np.array([self._examples[n] for n in chosen]))
        past, later = batch.split([len(LAGS_S), 1], 1)
        self._optimizer.zero_grad()
        with torch.enable_grad():
            self._loss(self._output(past), past[:, -1:], later).backward()
        torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        self._optimizer.step()


class ContourLstm(OnlineNetwork):
    """A ConvLSTM on contours as maps of signed distance, whose change it forecasts."""

    def __init__(self, *, horizon_s: float) -> None:
        super().__init__(horizon_s, 3, 1, lstm=True)

    def _picture(self, frame: Frame, mask: Volume) -> FloatArray:
        inside, spacing_mm = mask.array[0] > 0, mask.grid.spacing_mm[1::-1]
        to_other_mm = distance_transform_edt(inside, spacing_mm) + distance_transform_edt(~inside, spacing_mm)
        return (np.where(inside, -1, 1) * (to_other_mm - spacing_mm.min() / 2))[None].astype(np.float32)

    def _output(self, past: Tensor) -> Tensor:
        changes = past.diff(dim=1) / TYPICAL_MM
        # The slopes tell each pixel which way its part of the outline faces.
        slopes = torch.gradient(past[:, 1:], spacing=self._side_mm / N_PIXELS, dim=(2, 3))
        return TYPICAL_MM * self._network(torch.stack([4 * changes, *slopes], 2))

    def _loss(self, output: Tensor, now: Tensor, later: Tensor) -> Tensor:
        near_outline = torch.exp(-((later / (2 * TYPICAL_MM)) ** 2))
        return (near_outline * (now + output - later).abs()).mean()

    def _share(self, output: FloatArray, window: Grid, mask: Volume, picture: FloatArray) -> FloatArray:
        distance_mm = picture + resample(output, window, mask.grid, extend=True)
        return np.clip(0.5 - distance_mm / mask.grid.spacing_mm[:2].min(), 0, 1).astype(np.float32)


class ImageGru(OnlineNetwork):
    """A ConvGRU whose field warps the last image into the future one. The same field moves the contour."""

    def __init__(self, *, horizon_s: float) -> None:
        super().__init__(horizon_s, 3, 2, lstm=False)

    def _picture(self, frame: Frame, mask: Volume) -> FloatArray:
        return blurred(frame, BLUR_MM)

    def _output(self, past: Tensor) -> Tensor:
        change, mean = past.diff(dim=1), (past[:, 1:] + past[:, :-1]) / 2
        # Change times slope shows motion whatever the anatomy, which a few hundred steps could not discover.
        hints = [
            _local_mean(change * slope) / (_local_mean(slope**2) + GRADIENT_FLOOR)
            for slope in torch.gradient(mean, dim=(3, 2))
        ]
        return _local_mean(self._network(torch.stack([past[:, 1:], *(4 * hint for hint in hints)], 2)))

    def _loss(self, output: Tensor, now: Tensor, later: Tensor) -> Tensor:
        return (transformed(now, output) - later)[..., 2:-2, 2:-2].abs().mean()

    def _share(self, output: FloatArray, window: Grid, mask: Volume, picture: FloatArray) -> FloatArray:
        field_mm = np.einsum("ij,jyx->yxi", window.affine[:3, :2], output)[None].astype(np.float32)
        grid = mask.grid
        return pull(mask.array, grid, grid, resample_field(field_mm, window, grid), grid)


def _local_mean(images: Tensor) -> Tensor:
    return functional.avg_pool2d(images, 7, stride=1, padding=3, count_include_pad=False)
