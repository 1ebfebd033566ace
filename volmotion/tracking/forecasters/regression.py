"""Image regression: what followed the past moments that looked most like this one."""

from collections import deque

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.forecast.waiting import Waiting
from volmotion.geometry import Frame, Volume
from volmotion.geometry.resample import resample
from volmotion.tracking.forecasters.patches import Recent, blurred, shifted, side_mm, square
from volmotion.tracking.forecasters.protocol import LastContour

MARGIN_MM, BLUR_MM, N_PIXELS = 20.0, 3.0, 24
# About a minute of cine, and the few moments in it that share a phase and a depth.
N_REMEMBERED, N_SIMILAR = 400, 12
# As a share of the mean squared difference: it keeps the weights from chasing noise.
PENALTY = 0.2


class ImageRegression(LastContour):
    """Rebuilds the last half second of images from similar ones, and moves the contour as they went on."""

    def __init__(self, *, horizon_s: float) -> None:
        super().__init__(horizon_s=horizon_s)
        self._recent = Recent()
        self._waiting: Waiting | None = None
        self._looks: deque[FloatArray] = deque(maxlen=N_REMEMBERED)
        self._changes_mm: deque[FloatArray] = deque(maxlen=N_REMEMBERED)

    def _forecast(self, frame: Frame, mask: Volume, centroid_mm: FloatArray) -> FloatArray | None:
        centroid = np.array(centroid_mm, np.float64)
        if self._waiting is None:
            self._window = square(frame.grid, centroid, side_mm(mask, MARGIN_MM), N_PIXELS)
            self._waiting = Waiting(frame.time_s, centroid)
        patch = resample(blurred(frame, BLUR_MM), frame.grid, self._window, extend=True)
        look = np.ravel(self._recent.add(frame.time_s, patch))
        waiting, arrivals = self._waiting.receive(frame.time_s, centroid)
        self._waiting = waiting.add(frame.time_s + self.horizon_s, np.concatenate([centroid, look]))
        for arrival in arrivals:
            self._looks.append(arrival.note[3:].astype(np.float32))
            self._changes_mm.append(arrival.truth - arrival.note[:3])
        if len(self._looks) < N_SIMILAR:
            return None
        differences = np.array(self._looks) - look
        similar = np.argsort(np.einsum("ij,ij->i", differences, differences))[:N_SIMILAR]
        gram = (differences[similar] @ differences[similar].T).astype(np.float64)
        penalty = PENALTY * gram.diagonal().mean() + 1e-12
        weights = np.linalg.solve(gram + penalty * np.eye(N_SIMILAR), np.ones(N_SIMILAR))
        return shifted(mask, weights @ np.array(self._changes_mm)[similar] / weights.sum())
