"""Find the state that explains some frames: from nearby by Gauss-Newton steps, or from cold by a search."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.geometry import Frame
from volmotion.geometry.intensity import unit_range
from volmotion.motion.basis import MotionBasis
from volmotion.surrogate.belief import Belief, Dynamics
from volmotion.surrogate.view import Evidence, Seen, View

# Neighbouring pixels err together, so each node counts for far less than its 16 pixels.
INFORMATION_PER_NODE = 1.2
# The views, 0 being the finest, each with the step in mm that is small enough to move on.
WARM_VIEWS, MAX_LOOKS = ((1, 2.0), (0, 0.5)), 3
# The views of successive iterations.
ROUGH_VIEWS, OFFSET_VIEWS, FINISHING_VIEWS = (2, 2, 2, 2, 2, 2), (2, 1), (1, 1, 0, 0)
COLD_DEPTHS_BREATHS = np.arange(-1.0, 2.6, 1 / 3)
# A scan may have caught a shallow breath, and the search must reach an ordinary one.
LEAST_BREATH_MM = 12.0
# A second opinion must start this far from the first, and match the organs this many times as well.
OTHER_DEPTH_MM, CLEARLY_BETTER = 4.0, 1.2
# Gradients do not reach across a slice, so these offsets through it are tried in turn.
COLD_OFFSETS_MM = (-15, -10, -5, 5, 10, 15)
# A frame's likeness is its match plus its lead over slices this far beside it. Strangers stay under 0.57,
# and in the organs under 0.38. Either likeness will do.
BESIDE_MM, LEAST_LIKENESS, LEAST_ORGAN_LIKENESS = 8.0, 0.6, 0.5
MOST_BESIDE, SURE_MATCH = 0.75, 0.72


class Sight:
    """A frame, raised to a power, and prepared for each of its views when that is first needed."""

    def __init__(self, frame: Frame, views: Sequence[View], power: float = 1.0) -> None:
        self.grid, self._views, self._pixels = frame.grid, views, unit_range(frame.array)
        if power != 1:
            self._pixels **= np.float32(power)
        self._seen: dict[int, Seen] = {}

    def compare(self, level: int, basis: MotionBasis, coefficients: FloatArray) -> Evidence:
        if level not in self._seen:
            self._seen[level] = self._views[level].prepare(self._pixels)
        return self._views[level].compare(self._seen[level], basis, coefficients)


@dataclass(frozen=True, eq=False)
class Fit:
    """What frames say on their own: their normal equations and their match, at the state `at`."""

    at: FloatArray
    information: FloatArray
    gradient: FloatArray
    match: float = 0.0
    organ_match: float = 0.0

    def posterior(self, prior: Belief) -> Belief:
        covariance = np.linalg.inv(self.information + prior.precision)
        return Belief(self.at - covariance @ self._slope(prior), covariance)

    def best_state(self, prior: Belief) -> FloatArray:
        return self.at - np.linalg.solve(self.information + prior.precision, self._slope(prior))

    def _slope(self, prior: Belief) -> FloatArray:
        return self.gradient + prior.precision @ (self.at - prior.mean)


class Fitter:
    def __init__(self, basis: MotionBasis, dynamics: Dynamics, sights: Sequence[Sight]) -> None:
        self._basis, self._dynamics, self._sights = basis, dynamics, sights

    def follow(self, prior: Belief, state: FloatArray) -> Fit:
        """Each view is looked at again while the depth still changes by much."""
        for level, close_mm in WARM_VIEWS:
            for _ in range(MAX_LOOKS):
                fit = self._look(state, level)
                state = fit.best_state(prior)
                if abs(state[0] - fit.at[0]) * self._dynamics.depth_mm < close_mm:
                    break
        return fit

    def second_opinion(self, prior: Belief, fit: Fit) -> Fit:
        """The better of a fit and one from the best of all depths, as a sudden breath can lock on wrongly."""
        start = self._best_depth(prior, 1)
        if abs(start[0] - fit.at[0]) * self._dynamics.depth_mm < OTHER_DEPTH_MM:
            return fit
        other = self.follow(prior, start)
        return other if other.organ_match > CLEARLY_BETTER * fit.organ_match else fit

    def search(self, prior: Belief) -> Fit:
        state = self._descend(prior, self._best_depth(prior, 2), ROUGH_VIEWS).best_state(prior)
        across = self._across(self._sights[0])
        fits = [self._descend(prior, state + mm * across, OFFSET_VIEWS) for mm in (0, *COLD_OFFSETS_MM)]
        return self._descend(prior, max(fits, key=lambda fit: fit.match).best_state(prior), FINISHING_VIEWS)

    def match_at(self, state: FloatArray) -> float:
        return self._look(state, 0).match

    def recognises(self, fit: Fit) -> bool:
        """Whether each frame shows this patient: a stranger's outline fits too, but also fits nearby."""
        for sight in self._sights:
            alone, across = Fitter(self._basis, self._dynamics, [sight]), self._across(sight)
            here = fit if len(self._sights) == 1 else alone._look(fit.at, 0)
            if here.match >= SURE_MATCH:
                continue
            sides = [alone._look(fit.at + sign * BESIDE_MM * across, 0) for sign in (-1, 1)]
            match, *others = np.array([(part.match, part.organ_match) for part in (here, *sides)])
            beside = np.mean(others, axis=0)
            alike = 2 * match - beside >= (LEAST_LIKENESS, LEAST_ORGAN_LIKENESS)
            if not (alike & (beside <= MOST_BESIDE * match)).any():
                return False
        return True

    def _best_depth(self, prior: Belief, level: int) -> FloatArray:
        breath = max(self._dynamics.full_breath, LEAST_BREATH_MM / self._dynamics.depth_mm)
        starts = [np.r_[depth * breath, prior.mean[1:]] for depth in COLD_DEPTHS_BREATHS]
        return max((self._look(start, level) for start in starts), key=lambda fit: fit.organ_match).at

    def _across(self, sight: Sight) -> FloatArray:
        """The change of state that shifts the patient 1 mm through a frame."""
        change = np.zeros_like(self._dynamics.prior.mean)
        change[self._dynamics.shift] = sight.grid.direction[:, 2]
        return change

    def _descend(self, prior: Belief, state: FloatArray, levels: Sequence[int]) -> Fit:
        fit = self._look(state, levels[0])
        for level in levels[1:]:
            fit = self._look(fit.best_state(prior), level)
        return fit

    def _look(self, state: FloatArray, level: int) -> Fit:
        coefficients, jacobian = self._dynamics.linearize(state)
        evidence = [sight.compare(level, self._basis, coefficients) for sight in self._sights]
        # The pixels that one coarse voxel renders all share its error.
        weight = INFORMATION_PER_NODE / self._dynamics.coarseness**2
        return Fit(
            state,
            weight * jacobian.T @ sum(part.matrix for part in evidence) @ jacobian,
            weight * sum(part.gradient for part in evidence) @ jacobian,
            min(part.match for part in evidence),
            min(part.organ_match for part in evidence),
        )
