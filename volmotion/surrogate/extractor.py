"""From frames to coefficients, by Gauss-Newton steps on a Kalman filter's prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Frame
from volmotion.geometry.intensity import unit_range
from volmotion.motion import MotionModel, MotionState, Status
from volmotion.surrogate.belief import Belief, Dynamics
from volmotion.surrogate.views import Views

# Neighbouring pixels err together, so each node counts for far less than its 16 pixels.
INFORMATION_PER_NODE = 0.6
# The views, 0 being the finest, of successive iterations.
COLD_VIEWS = (2, 2, 2, 2, 1, 1, 1, 0, 0, 0)
WARM_VIEWS = (1, 0, 0)
COLD_DEPTHS_BREATHS = np.arange(-1.0, 2.6, 0.25)
LEAST_MATCH = 0.25


@dataclass(frozen=True, eq=False)
class Estimate:
    """The belief after some frames. `problem` says why they could not be trusted, or is empty."""

    belief: Belief
    time_s: float
    match: float
    problem: str = ""


class Extractor(Protocol):
    """Follows a stream of frames with a model's coefficients."""

    def update(self, frames: Sequence[Frame]) -> Estimate:
        """Take in simultaneous frames. Those that cannot be trusted leave no trace."""
        ...

    def state(self, belief: Belief, time_s: float, status: Status, reason: str) -> MotionState: ...


class ImageExtractor:
    def __init__(self, model: MotionModel) -> None:
        self._model = model
        self._views = Views(model)
        self._dynamics = Dynamics(model)
        self._last: Estimate | None = None
        self._depth_per_s = 0.0

    def update(self, frames: Sequence[Frame]) -> Estimate:
        time_s = frames[0].time_s
        prior = self._predict(time_s)
        try:
            views = [self._views.of(frame.grid) for frame in frames]
        except InputError as error:
            if self._last is None:
                raise
            return Estimate(prior, time_s, 0.0, str(error))
        if not all(np.isfinite(frame.array).all() and np.ptp(frame.array) > 0 for frame in frames):
            return Estimate(prior, time_s, 0.0, "The frame is blank or holds NaN.")
        pixels = [unit_range(frame.array) for frame in frames]
        schedule = COLD_VIEWS if self._last is None else WARM_VIEWS
        seen = {
            n: [(v[n], v[n].prepare(p)) for v, p in zip(views, pixels, strict=True)] for n in set(schedule)
        }
        state = prior.mean
        if self._last is None:
            starts = [np.r_[d * self._model.full_breath, state[1:]] for d in COLD_DEPTHS_BREATHS]
            state = max(
                starts,
                key=lambda s: sum(v.compare(i, self._dynamics.linearize(s)[0]).match for v, i in seen[2]),
            )
        precision = np.linalg.inv(prior.covariance)
        for n in schedule:
            coefficients, jacobian = self._dynamics.linearize(state)
            evidence = [view.compare(image, coefficients) for view, image in seen[n]]
            matrix = (
                INFORMATION_PER_NODE * jacobian.T @ sum(e.matrix for e in evidence) @ jacobian + precision
            )
            gradient = INFORMATION_PER_NODE * sum(e.gradient for e in evidence) @ jacobian
            state = state - np.linalg.solve(matrix, gradient + precision @ (state - prior.mean))
        estimate = Estimate(Belief(state, np.linalg.inv(matrix)), time_s, min(e.match for e in evidence))
        if estimate.match < LEAST_MATCH:
            return replace(
                estimate, belief=prior, problem="The frame does not look like the model's anatomy."
            )
        if self._last is not None and time_s > self._last.time_s:
            self._depth_per_s = (state[0] - self._last.belief.mean[0]) / (time_s - self._last.time_s)
        self._last = estimate
        return estimate

    def state(self, belief: Belief, time_s: float, status: Status, reason: str) -> MotionState:
        coefficients, jacobian = self._dynamics.linearize(belief.mean)
        state = self._model.state(coefficients, jacobian @ belief.covariance @ jacobian.T)
        return replace(state, time_s=time_s, status=status, reason=reason)

    def _predict(self, time_s: float) -> Belief:
        if self._last is None:
            return self._dynamics.prior
        elapsed_s = time_s - self._last.time_s
        belief = self._dynamics.advance(self._last.belief, elapsed_s)
        belief.mean[0] += 0.7 * self._depth_per_s * min(elapsed_s, 0.3)
        return belief


def estimate_motion(model: MotionModel, frames: Sequence[Frame]) -> MotionState:
    """The state that explains simultaneous frames, from a cold start."""
    frames = list(frames)
    if not frames:
        raise InputError("There are no frames to estimate the motion from.")
    extractor = ImageExtractor(model)
    estimate = extractor.update(frames)
    status: Status = "unreliable" if estimate.problem else "ok"
    return extractor.state(estimate.belief, estimate.time_s, status, estimate.problem)
