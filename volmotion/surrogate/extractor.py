"""From frames to coefficients: a Kalman filter that judges each frame before it learns from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Frame
from volmotion.kernels.threads import one_blas_thread
from volmotion.motion import MotionModel, MotionState, Status
from volmotion.motion.model import CineEncoder
from volmotion.surrogate import surprise
from volmotion.surrogate.belief import Belief, Dynamics
from volmotion.surrogate.fitting import Fit, Fitter, Sight
from volmotion.surrogate.planes import Plane, Planes
from volmotion.surrogate.views import Views

BLANK = "The frame is blank or holds NaN."
STALE = "The frame repeats the last one of its plane."
STRANGE = "The frame does not look like the model's anatomy."
MOVED = "The patient has moved, or the planes disagree on where the patient lies."
SETTLING = "The motion has not yet settled after a cough or a move."
UNCONFIRMED = "Another plane does not confirm where the patient lies. Check its geometry, or leave it out."

# Each frame is given this much room in the set-up and the corrections, to see whether it asks for others.
PROBING_SHIFT_MM, PROBING_SUPPLENESS = 3.0, 3.0
# The depth goes on at this share of its last speed, for this long at most.
MOMENTUM, MOMENTUM_S = 0.7, 0.3
# The first frames are searched afresh, as one may settle on the wrong slice, and must show this patient.
N_SEARCHED, N_RECOGNISED = 2, 4
# What lasts this long, or shifts the whole body further than this, is no cough but the new state of things.
LASTING_S, COUGH_SHIFT_MM = 1.5, 2.5
# A deep breath comes on within these surprises. A cough is deep too, but does not, and has no excuse.
SMOOTH_DEPTH_MM, SMOOTH_SHAPE_MM = 4.0, 1.0
# A breath deeper than the scan's brings tissue into view that the reference does not hold.
MATCH_LOST_PER_BREATH = 0.1
# Whatever keeps a frame from a perfect match also biases the fit: by this many voxels for each unit of match.
BIAS_VOXELS, PERFECT_MATCH = 0.5, 0.8
# The filter leaves the corrections more room than they use, so that it follows when they do change.
SPREAD_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Estimate:
    """The belief after some frames. `problem` says why it cannot be trusted, or is empty."""

    belief: Belief
    time_s: float
    match: float
    problem: str = ""


class Extractor(Protocol):
    """Follows a stream of frames with a model's coefficients."""

    def update(self, frames: Sequence[Frame]) -> Estimate:
        """Take in simultaneous frames. Those that are useless leave no trace."""
        ...

    def guess(self, time_s: float, problem: str, match: float = 0.0) -> Estimate:
        """What can be said of a moment with no usable frame."""
        ...

    def state(self, belief: Belief, time_s: float, status: Status, reason: str) -> MotionState: ...


class ImageExtractor:
    def __init__(self, model: MotionModel) -> None:
        self._model, self._views, self._dynamics = model, Views(model.reference), Dynamics(model)
        self._planes, self._surprises, self._zigzag = Planes(), surprise.Surprises(), surprise.Zigzag()
        self._last: Estimate | None = None
        self._n_taken = 0
        # The time and depth of the last earlier moment, which give the speed.
        self._before = (-np.inf, 0.0)
        self._settling, self._calm_s = surprise.Settling(), -np.inf
        organs = model.organ_points_mm
        probes = np.einsum("nc,ack->nak", model.basis.channels(organs), model.basis.to_weights)
        self._probes = probes.reshape(-1, model.n_coefficients) / np.sqrt(len(organs))

    def update(self, frames: Sequence[Frame]) -> Estimate:
        time_s = frames[0].time_s
        try:
            views = [self._views.of(frame.grid) for frame in frames]
        except InputError as error:
            if self._last is None:
                raise
            return self.guess(time_s, str(error))
        if not all(-np.inf < frame.array.min() < frame.array.max() < np.inf for frame in frames):
            return self.guess(time_s, BLANK)
        planes = []
        for frame in frames:
            planes.append(self._planes.of(frame))
            if planes[-1].repeats(frame):
                return self.guess(time_s, STALE)
            planes[-1].last = replace(frame, array=frame.array.copy())
        plane, prior = planes[0], self._predict(time_s)

        def fitter(power: float) -> Fitter:
            sights = [Sight(*pair, power) for pair in zip(frames, views, strict=True)]
            return Fitter(self._model.basis, self._dynamics, sights)

        fit, room = self._fit(usual := fitter(plane.power), prior, plane)
        if not self._accepts(plane, fit) or (plane.n_matched < N_RECOGNISED and not usual.recognises(fit)):
            guess = self.guess(time_s, STRANGE, fit.match)
            if self._last is None and self._accepts(plane, fit):
                # With nothing else to go by, a poor fit is a better guess than no motion.
                return replace(guess, belief=Belief(fit.best_state(prior), guess.belief.covariance))
            return guess
        estimate = self._take(fit, prior, room, planes, time_s)
        if not estimate.problem:
            plane.tune(fit.match, lambda power: fitter(power).match_at(fit.at))
        return estimate

    def guess(self, time_s: float, problem: str, match: float = 0.0) -> Estimate:
        return Estimate(self._dynamics.released(self._predict(time_s)), time_s, match, problem)

    def state(self, belief: Belief, time_s: float, status: Status, reason: str) -> MotionState:
        coefficients, jacobian = self._dynamics.linearize(belief.mean)
        state = self._model.state(coefficients, jacobian @ belief.covariance @ jacobian.T)
        return replace(state, time_s=time_s, status=status, reason=reason)

    def _depth_mm(self, fit: Fit) -> float:
        return float(fit.at[0] * self._dynamics.depth_mm)

    def _accepts(self, plane: Plane, fit: Fit) -> bool:
        return plane.accepts(fit.match, self._depth_mm(fit))

    def _calibrated(self, belief: Belief, match: float, free: FloatArray) -> Belief:
        covariance, shift = SPREAD_SHARE**2 * belief.covariance, self._dynamics.shift.start
        bias_mm = BIAS_VOXELS * self._dynamics.voxel_mm * self._dynamics.coarseness
        covariance[shift, shift] += (bias_mm * max(PERFECT_MATCH - match, 0)) ** 2
        # Motion that the frame asks for, and the filter does not grant, may be real.
        covariance[shift, shift] += np.square(self._change_mm(free, belief.mean)).sum()
        return Belief(belief.mean, covariance)

    def _predict(self, time_s: float) -> Belief:
        if self._last is None:
            return self._dynamics.prior
        elapsed_s = max(time_s - self._last.time_s, 0)
        belief = self._dynamics.advance(self._last.belief, elapsed_s)
        speed = (self._last.belief.mean[0] - self._before[1]) / (self._last.time_s - self._before[0])
        belief.mean[0] += MOMENTUM * speed * min(elapsed_s, MOMENTUM_S)
        return belief

    def _fit(self, fitter: Fitter, prior: Belief, plane: Plane) -> tuple[Fit, Belief]:
        """The better of following on and searching afresh, with the room that it was given."""
        if self._last is None:
            return fitter.search(prior), prior
        room = self._dynamics.loosened(prior, PROBING_SHIFT_MM)
        near = fitter.follow(room, room.mean)
        if plane.doubts(near.organ_match):
            near = fitter.second_opinion(room, near)
        if self._accepts(plane, near) and self._n_taken >= N_SEARCHED:
            return near, room
        released = self._dynamics.released(prior)
        return fitter.search(released), released

    def _take(self, fit: Fit, prior: Belief, room: Belief, planes: list[Plane], time_s: float) -> Estimate:
        dynamics, last = self._dynamics, self._last
        elapsed_s = time_s - last.time_s if last else 0.0
        belief, problem = fit.posterior(prior), ""
        free = fit.best_state(dynamics.supple(room, PROBING_SUPPLENESS))
        if last is not None:
            surprises = self._measure(fit, prior, free, planes[0])
            odd = self._surprises.judge(surprises * self._settling.wariness(time_s), elapsed_s)
            moved = odd[surprise.SHIFT] and surprises[surprise.SHIFT] > COUGH_SHIFT_MM
            if moved or (odd.any() and time_s - self._calm_s > LASTING_S):
                belief, problem = fit.posterior(dynamics.released(prior)), MOVED
                self._planes.doubt_all()
            elif odd.any():
                belief, problem = dynamics.unlearned(belief, prior), surprise.COUGH
            if elapsed_s > 0:
                self._before = (last.time_s, last.belief.mean[0])
                self._zigzag.add(self._change_mm(belief.mean, last.belief.mean)[0])
        if problem:
            self._settling.upset(time_s)
            self._before = (-np.inf, 0.0)
        else:
            self._calm_s = time_s
            for plane in planes:
                plane.learn(fit.match, fit.organ_match, self._depth_mm(fit))
            dynamics.learn(belief, elapsed_s)
        self._last, self._n_taken = Estimate(belief, time_s, fit.match), self._n_taken + 1
        if not problem and time_s < self._settling.end_s:
            problem = SETTLING
        if not problem and self._zigzag.present:
            problem = surprise.OUT_OF_STEP
        if not problem and self._planes.unconfirmed(time_s):
            problem = UNCONFIRMED
        said = dynamics.released(belief) if problem else self._calibrated(belief, fit.match, free)
        return Estimate(said, time_s, fit.match, problem)

    def _measure(self, fit: Fit, prior: Belief, free: FloatArray, plane: Plane) -> FloatArray:
        """How far a frame takes the set-up, depth and shape when it is free to, and its loss of match."""
        dynamics, shift = self._dynamics, self._dynamics.shift
        # Of a set-up that is still open, only the excess counts.
        spread_mm = np.sqrt(1 + 4 * np.diag(prior.covariance)[shift])
        shift_mm = np.linalg.norm((free - prior.mean)[shift] / spread_mm)
        if self._n_taken < N_RECOGNISED:
            return np.array([shift_mm, 0, 0, 0])
        beyond = max(abs(free[0]) / dynamics.full_breath - 1, 0)
        depth_mm, shape_mm = self._change_mm(free, prior.mean)
        smooth = abs(depth_mm) < SMOOTH_DEPTH_MM and shape_mm < SMOOTH_SHAPE_MM
        excused = max(MATCH_LOST_PER_BREATH * beyond, smooth * plane.excused_share(self._depth_mm(fit)))
        lost = max(plane.lost_share(fit.match, fit.organ_match) - excused, 0)
        return np.array([shift_mm, depth_mm, shape_mm, lost])

    def _change_mm(self, state: FloatArray, before: FloatArray) -> tuple[float, float]:
        """How far the organs went along the breath, by any coefficient, and how far otherwise."""
        dynamics, along = self._dynamics, self._probes[:, 0]
        change = self._probes @ (dynamics.linearize(state)[0] - dynamics.linearize(before)[0])
        depth = change @ along / (along @ along)
        return float(depth * dynamics.depth_mm), float(np.linalg.norm(change - depth * along))


class EncoderExtractor(ImageExtractor):
    """A model's encoder reads the modes. The frame then refines them, finds the set-up, and is judged."""

    def __init__(self, model: MotionModel, encoder: CineEncoder) -> None:
        super().__init__(model)
        self._reader, self._frames = encoder.reader(model), list[Frame]()
        is_mode = np.arange(len(self._dynamics.prior.mean)) < model.n_modes
        self._information = np.diag(is_mode / encoder.error_mm**2)

    def update(self, frames: Sequence[Frame]) -> Estimate:
        for frame in frames:
            if problem := self._reader.refusal(frame.grid):
                return self.guess(frame.time_s, problem)
        self._frames = list(frames)
        estimate = super().update(frames)
        if not estimate.problem:
            self._reader.trust()
        return estimate

    def _fit(self, fitter: Fitter, prior: Belief, plane: Plane) -> tuple[Fit, Belief]:
        latent = self._reader.read(self._frames, prior.mean[self._dynamics.shift])
        read = np.r_[latent, prior.mean[len(latent) :]]
        guided = Fit(read, self._information, np.zeros_like(read)).posterior(prior)
        fit, room = super()._fit(fitter, guided, plane)
        gradient = fit.gradient + self._information @ (fit.at - read)
        return replace(fit, information=fit.information + self._information, gradient=gradient), room


def make_extractor(model: MotionModel) -> Extractor:
    return EncoderExtractor(model, model.encoder) if model.encoder else ImageExtractor(model)


@one_blas_thread()
def estimate_motion(model: MotionModel, frames: Sequence[Frame]) -> MotionState:
    """The state that explains simultaneous frames, from a cold start."""
    frames = list(frames)
    if not frames:
        raise InputError("There are no frames to estimate the motion from.")
    extractor = make_extractor(model)
    estimate = extractor.update(frames)
    status: Status = "unreliable" if estimate.problem else "ok"
    return extractor.state(estimate.belief, estimate.time_s, status, estimate.problem)
