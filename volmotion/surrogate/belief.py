"""What is believed of the coefficients between frames: a Kalman filter's state and its prior.

The state is the model's coefficients followed by one gain for each correction. A correction is its own value
plus its gain times the depth of the breath, so the filter learns how today's breath differs from the scan's.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.motion import MotionModel
from volmotion.motion.shapes import N_SETUP_SHAPES, RAMP_MM

# Standard deviations before any frame is seen.
DEPTH_BREATHS = 2.0
SHIFT_MM = 7.0
ROTATION_DEG = 2.0
STRETCH = 0.001
CORRECTION_MM = 1.0
HIGHER_MODE_SHARE = 1.0

# Coarser voxels than this lose the vessels that the fit holds on to.
VESSEL_MM = 3.7

# How quickly the past stops mattering.
DEPTH_SPEED_MM_S = 30.0
HIGHER_MODE_MEMORY_S = 1.0
CORRECTION_MEMORY_S = 3.0
GAIN_MEMORY_S = 60.0
SHIFT_MM_PER_ROOT_S = 0.1
ROTATION_DEG_PER_ROOT_S = 0.02
# Corrections learn their usual value and spread over this time, as when a breath changes for good.
HABIT_MEMORY_S = 6.0


@dataclass(frozen=True, eq=False)
class Belief:
    mean: FloatArray
    covariance: FloatArray

    @cached_property
    def precision(self) -> FloatArray:
        return np.linalg.inv(self.covariance)


class Dynamics:
    def __init__(self, model: MotionModel) -> None:
        n_modes, sizes = model.n_modes, np.repeat(model.shapes.sizes, 3)
        self._n_coefficients, self.full_breath = model.n_coefficients, model.full_breath
        self._corrections = slice(n_modes + 3 * N_SETUP_SHAPES, model.n_coefficients)
        self.shift = slice(n_modes, n_modes + 3)
        self.depth_mm = model.breath_mm / model.full_breath
        """How far the organs move for one unit of the first coefficient."""
        self.voxel_mm = float(np.prod(model.reference.grid.spacing_mm) ** (1 / 3))
        self.coarseness = max(self.voxel_mm / VESSEL_MM, 1)
        higher = np.sqrt(np.mean(model.phase_coefficients[:, 1:] ** 2, axis=0))
        parts = [
            ([DEPTH_BREATHS * model.full_breath], np.inf),
            (HIGHER_MODE_SHARE * higher + 1e-3, HIGHER_MODE_MEMORY_S),
            ([SHIFT_MM] * 3 + [STRETCH * RAMP_MM] * 9, np.inf),
            (CORRECTION_MM * sizes, CORRECTION_MEMORY_S),
            (model.breath_mm * np.repeat(model.shapes.gains, 3), GAIN_MEMORY_S),
        ]
        self._variance = np.concatenate([deviation for deviation, _ in parts]) ** 2
        self._memory_s = np.concatenate([np.full(len(deviation), memory_s) for deviation, memory_s in parts])
        turns = np.zeros((3, len(self._variance)))
        for turn, (a, b) in zip(turns, combinations(range(3), 2), strict=True):
            turn[n_modes + 3 + 3 * a + b], turn[n_modes + 3 + 3 * b + a] = 1, -1
        per_degree = turns.T @ turns * (np.radians(1) * RAMP_MM) ** 2
        self.prior = Belief(
            np.zeros(len(self._variance)), np.diag(self._variance) + per_degree * ROTATION_DEG**2
        )
        self._habit, self._habit_variance = np.zeros((2, len(self._variance)))
        self._wander = per_degree * ROTATION_DEG_PER_ROOT_S**2
        self._wander[self.shift, self.shift] += np.eye(3) * SHIFT_MM_PER_ROOT_S**2

    def advance(self, belief: Belief, elapsed_s: float) -> Belief:
        kept = np.exp(-elapsed_s / self._memory_s)
        covariance = kept[:, None] * belief.covariance * kept + self._wander * elapsed_s
        covariance += np.diag((1 - kept**2) * np.maximum(self._variance, self._habit_variance))
        covariance[0, 0] += min((DEPTH_SPEED_MM_S * elapsed_s / self.depth_mm) ** 2, self._variance[0])
        return Belief(self._habit + kept * (belief.mean - self._habit), covariance)

    def learn(self, belief: Belief, elapsed_s: float) -> None:
        share, part = min(elapsed_s, 1.0) / HABIT_MEMORY_S, self._corrections
        departure = belief.mean[part] - self._habit[part]
        self._habit[part] += share * departure
        self._habit_variance[part] += share * (3 * departure**2 - self._habit_variance[part])

    def loosened(self, belief: Belief, shift_mm: float) -> Belief:
        """With room for the patient to have shifted this far."""
        covariance = belief.covariance.copy()
        covariance[self.shift, self.shift] += shift_mm**2 * np.eye(3)
        return Belief(belief.mean, covariance)

    def supple(self, belief: Belief, factor: float) -> Belief:
        """With room for corrections this many times their usual size."""
        variance = np.zeros_like(self._variance)
        variance[self._corrections] = factor**2 * self._variance[self._corrections]
        return Belief(belief.mean, belief.covariance + np.diag(variance))

    def unlearned(self, belief: Belief, prior: Belief) -> Belief:
        """The passing motion of a belief, with the set-up and the gains as they were before it."""
        lasting = self._memory_s >= GAIN_MEMORY_S
        lasting[0] = False
        return Belief(np.where(lasting, prior.mean, belief.mean), prior.covariance)

    def released(self, belief: Belief) -> Belief:
        """With the set-up and the breath as open as before any frame, and what was learned of the gains."""
        covariance, n = belief.covariance.copy(), self._n_coefficients
        covariance[:n, :n] += self.prior.covariance[:n, :n]
        return Belief(belief.mean, covariance)

    def linearize(self, state: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The model's coefficients for a state, and their Jacobian."""
        n = self._n_coefficients
        jacobian = np.eye(n, len(state))
        jacobian[self._corrections, n:] = np.eye(len(state) - n) * state[0] / self.full_breath
        coefficients = jacobian @ state
        jacobian[self._corrections, 0] = state[n:] / self.full_breath
        return coefficients, jacobian
