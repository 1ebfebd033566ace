"""Frame in; present and future 3D motion out."""

from dataclasses import dataclass

import numpy as np

from volmotion.errors import InputError
from volmotion.forecast import make_forecaster
from volmotion.geometry import Frame
from volmotion.motion import MotionModel, MotionState, Status
from volmotion.surrogate import Belief, Extractor, ImageExtractor

# About one breath, which the forecaster needs to see.
WARM_UP_S = 5.0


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

    def __init__(self, model: MotionModel, *, horizon_s: float, forecaster: str = "transformer") -> None:
        self.model = model
        self.horizon_s = horizon_s
        self._forecaster = make_forecaster(forecaster, horizon_s=horizon_s)
        self._extractor: Extractor = ImageExtractor(model)
        self._first_time_s = np.inf
        self._last_time_s = -np.inf

    def step(self, frame: Frame) -> Step:
        if frame.time_s < self._last_time_s:
            raise InputError(f"Time runs backwards, from {self._last_time_s} s to {frame.time_s} s.")
        estimate = self._extractor.update([frame])
        self._last_time_s = frame.time_s
        now, ahead = estimate.belief, estimate.belief
        status: Status = "unreliable"
        reason = estimate.problem
        if not reason:
            self._first_time_s = min(self._first_time_s, frame.time_s)
            status = "warming_up" if frame.time_s - self._first_time_s < WARM_UP_S else "ok"
            reason = "" if status == "ok" else "The forecaster has not yet seen a whole breath."
            n = self.model.n_modes
            forecast = self._forecaster.step(frame.time_s, now.mean[:n])
            ahead = Belief(np.r_[forecast.mean, now.mean[n:]], now.covariance.copy())
            ahead.covariance[:n, :n] += np.diag(forecast.std**2)
        return Step(
            self._extractor.state(now, frame.time_s, status, reason),
            self._extractor.state(ahead, frame.time_s + self.horizon_s, status, reason),
            estimate.match,
        )
