"""Principal components of fields that arrive one at a time, in memory that does not grow with their number.

The components are taken about the reference, not about the mean, so that zero coefficients are exactly the
reference whatever number of modes is kept.
"""

from dataclasses import dataclass

import numpy as np

from volmotion.arrays import BoolArray, FloatArray

# Up to this many fields the result is exact. Past it, the weakest half of the directions is dropped.
MAX_ROWS = 24
# The second mode is the hysteresis, which a short scan has too few phases to prove.
FEWEST_MODES, MAX_MODES = 2, 6
# Modes that together remove less than this share of the squared error on unseen phases are mostly noise.
ERROR_ALLOWANCE = 0.2
NEGLIGIBLE_MM = 0.03
# Directions this much weaker than the first are rounding noise.
RANK_TOLERANCE = 1e-3
# On breathing out, organs move up, and a little toward the spine. Only an axial slice needs the latter.
EXHALE_DIRECTION = np.array([0.0, 0.3, 1.0])


@dataclass(frozen=True, eq=False)
class Components:
    """Modes of 1 mm RMS over the body, (k, z, y, x, 3), and the (n, k) scores that rebuild each field."""

    modes_mm: FloatArray
    scores: FloatArray

    def field(self, score: FloatArray) -> FloatArray:
        return np.einsum("k,k...->...", score.astype(np.float32), self.modes_mm)


class FieldPca:
    def __init__(self, body: BoolArray) -> None:
        self._body = body
        self._rows = np.empty((MAX_ROWS, *body.shape, 3), np.float32)
        # Each field so far, as a mix of the rows in use.
        self._mixes: FloatArray = np.zeros((0, 0))

    def add(self, field_mm: FloatArray) -> None:
        if self._mixes.shape[1] == MAX_ROWS:
            kept = self.components(n_modes=MAX_ROWS // 2)
            self._rows[: len(kept.modes_mm)], self._mixes = kept.modes_mm, kept.scores
        self._rows[self._mixes.shape[1]] = field_mm
        self._mixes = np.pad(self._mixes, (0, 1))
        self._mixes[-1, -1] = 1

    def components(self, *, n_modes: int = MAX_ROWS, among: BoolArray | None = None) -> Components:
        """The strongest directions of the fields `among` those added, with scores for all of them."""
        rows = self._rows[: self._mixes.shape[1]]
        inside = np.flatnonzero(self._body)
        gram = np.zeros((len(rows), len(rows)))
        for part in np.array_split(inside, len(inside) // 20_000 + 1):
            block = rows.reshape(len(rows), -1, 3)[:, part].reshape(len(rows), -1).astype(np.float64)
            gram += block @ block.T / len(inside)
        energy, axes = np.linalg.eigh(gram)
        mixes = self._mixes if among is None else self._mixes[among]
        left, strength, _ = np.linalg.svd(mixes @ axes * np.sqrt(energy.clip(0)), full_matrices=False)
        n_modes = min(n_modes, int((strength > RANK_TOLERANCE * strength[0]).sum()))
        recipes = (left[:, :n_modes] / strength[:n_modes]).T @ mixes
        scores = self._mixes @ gram @ recipes.T
        modes_mm = np.tensordot(recipes.astype(np.float32), rows, 1)
        # The sign is free; fixing it makes the first coefficient rise with the breath, and runs repeatable.
        sign = np.sign((scores**3).sum(axis=0) + 1e-30)
        if n_modes:
            sign[0] = np.copysign(1, -modes_mm[0][self._body].mean(axis=0) @ EXHALE_DIRECTION)
        modes_mm *= sign[:, None, None, None, None]
        return Components(modes_mm, scores * sign)


def leave_one_out_errors(scores: FloatArray) -> FloatArray:
    """RMS error, (n, k + 1), of each field when rebuilt from 0 to k modes of the other fields."""
    errors = np.empty((len(scores), scores.shape[1] + 1))
    moments = scores.T @ scores
    for n, score in enumerate(scores):
        energy, axes = np.linalg.eigh(moments - np.outer(score, score))
        explained = (score @ axes) ** 2 * (energy > RANK_TOLERANCE**2 * moments.max(initial=0))
        errors[n] = np.sqrt(np.maximum(score @ score - np.cumsum([0, *explained[::-1]]), 0))
    return errors


def useful_mode_count(scores: FloatArray) -> int:
    """The fewest modes that rebuild unseen fields nearly as well as all of them do.

    A field left out cannot test the last mode of a short scan, so it is kept if all before it were needed.
    """
    n_testable = min(len(scores) - 1, scores.shape[1])
    squared = (leave_one_out_errors(scores) ** 2).mean(axis=0)[: n_testable + 1]
    n_modes = int(np.argmax(squared <= squared[-1] * (1 + ERROR_ALLOWANCE) + NEGLIGIBLE_MM**2))
    return int(np.clip(n_modes + (n_modes == n_testable), FEWEST_MODES, min(scores.shape[1], MAX_MODES)))
