"""Frame in; present and future 3D motion out."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from volmotion.errors import InputError
from volmotion.forecast import make_forecaster
from volmotion.geometry import Frame
from volmotion.kernels.threads import one_blas_thread
from volmotion.motion import MotionModel, MotionState, Status
from volmotion.surrogate import Belief, Estimate, estimate_motion
from volmotion.surrogate.extractor import make_extractor

# About one breath, which the forecaster needs to see.
WARM_UP_S = 5.0
# A frame can be overtaken on its way, but not by this much: then the clock is wrong.
MOST_LATE_S = 2.0
# After this long with no frame at all, nothing is known of the breath, and the warm-up starts again.
LONGEST_PAUSE_S = 10.0
# A forecast errs along one line, and it leaves out the corrections, so its 95% radius needs this much more.
FORECAST_MARGIN = 1.2
# Until the forecaster knows the size of a breath, the depth is taken to change this fast.
BREATHS_PER_S = 0.5
LATE = "The frame arrived after a later one."
WARMING_UP = "The forecaster has not yet seen a whole breath."


@dataclass(frozen=True, eq=False)
class Step:
    """The answer to one frame. `match` is the share of its contrast that the model explains, from 0 to 1."""

    now: MotionState
    ahead: MotionState
    match: float

    @property
    def status(self) -> Status:
        return self.now.status

    @property
    def reason(self) -> str:
        return self.now.reason


class MotionMonitor:
    """Follows a cine, one frame at a time, and forecasts the anatomy `horizon_s` ahead."""

    @one_blas_thread()
    def __init__(self, model: MotionModel, *, horizon_s: float, forecaster: str = "transformer") -> None:
        self.model = model
        self.horizon_s = horizon_s
        self._forecaster = make_forecaster(forecaster, horizon_s=horizon_s)
        self._extractor = make_extractor(model)
        self._seen_s = 0.0
        self._last_time_s = self._last_trusted_s = -np.inf
        _rehearse(model)

    @one_blas_thread()
    def step(self, frame: Frame) -> Step:
        if frame.time_s < self._last_time_s - MOST_LATE_S:
            raise InputError(f"Time runs backwards, from {self._last_time_s} s to {frame.time_s} s.")
        if frame.time_s > self._last_time_s + LONGEST_PAUSE_S:
            self._seen_s, self._last_trusted_s = 0.0, -np.inf
        if frame.time_s < self._last_time_s:
            estimate = self._extractor.guess(frame.time_s, LATE)
        else:
            estimate, self._last_time_s = self._extractor.update([frame]), frame.time_s
        if estimate.problem:
            return self._step(estimate, estimate.belief, "unreliable", estimate.problem)
        self._seen_s += min(frame.time_s - self._last_trusted_s, 1.0) * (self._last_trusted_s > -np.inf)
        self._last_trusted_s = frame.time_s
        if self._seen_s < WARM_UP_S - 1e-3:
            return self._step(estimate, self._forecast(estimate), "warming_up", WARMING_UP)
        return self._step(estimate, self._forecast(estimate), "ok", "")

    def _forecast(self, estimate: Estimate) -> Belief:
        """The modes are forecast. The set-up and the corrections change too slowly to need it."""
        n, now = self.model.n_modes, estimate.belief
        forecast = self._forecaster.step(estimate.time_s, now.mean[:n].copy())
        covariance = now.covariance.copy()
        covariance[:n, :n] += np.diag(np.square(FORECAST_MARGIN * np.asarray(forecast.std)))
        unseen = max(1 - self._seen_s / WARM_UP_S, 0)
        covariance[0, 0] += (unseen * self.horizon_s * BREATHS_PER_S * self.model.full_breath) ** 2
        return Belief(np.r_[forecast.mean, now.mean[n:]], covariance)

    def _step(self, estimate: Estimate, ahead: Belief, status: Status, reason: str) -> Step:
        return Step(
            self._extractor.state(estimate.belief, estimate.time_s, status, reason),
            self._extractor.state(ahead, estimate.time_s + self.horizon_s, status, reason),
            estimate.match,
        )


def _rehearse(model: MotionModel) -> None:
    """Follow and decode a slice of the reference, so that no real frame waits for a compiler."""
    grid = model.reference.grid
    # An encoder reads no axial slice.
    axis = int(np.abs(grid.direction[0]).argmax() if model.encoder else grid.size.argmin())
    size = np.where(np.arange(3) == axis, 1, grid.size)
    plane = grid.window(start=(grid.size - size) // 2, step=1, size=size)
    pixels = np.take(model.reference.array, [(grid.size[axis] - 1) // 2], axis=2 - axis)
    with suppress(InputError):
        estimate_motion(model, [Frame(pixels, plane, 0.0)])
    model.at_depth(1).volume()
