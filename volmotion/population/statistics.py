"""The running statistics of a cohort's motion on a template, in memory that does not grow with the cohort."""

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.geometry import Grid, Volume
from volmotion.geometry.resample import resample_field
from volmotion.kernels.smooth import blur
from volmotion.motion import MotionModel
from volmotion.motion.pca import FieldPca
from volmotion.motion.shapes import organ_reach_mm
from volmotion.population.model import PopulationModel, Subject
from volmotion.registration.alignment import Alignment, Anatomy

N_WITHIN, N_BETWEEN, N_PHASES = 2, 4, 10
# Departures from the straight path under this share of the breath are not worth a mode.
LEAST_WITHIN = 0.005
# Of the motion. A few subjects may agree by chance.
LEAST_DOUBT = 0.15
# The mean of a small cohort is mostly its members' quirks. At this many, half of its detail is kept.
TRUSTED_COUNT, SUBJECTS_PER_VARIATION = 6, 5
# Of the organs' motion: tissue that moves less than the first is wall, and more than the second is organ.
MOBILE_SHARES, PLAIN_SIGMA_MM = (0.12, 0.35), 45.0


def breaths_of(model: MotionModel) -> FloatArray:
    """The full breath, and then the RMS departures from its straight path, for 1 mm of organ motion."""
    coefficients = (
        model.phase_coefficients - model.phase_coefficients[model.phase_coefficients[:, 0].argmin()]
    )
    full = coefficients[coefficients[:, 0].argmax()]
    departures = coefficients - np.outer(coefficients[:, 0] / full[0], full)
    _, sizes, axes = np.linalg.svd(departures / np.sqrt(len(departures)), full_matrices=False)
    mixes = np.vstack([full, (sizes[:, None] * axes)[: min(N_WITHIN, model.n_modes - 1)]]) / model.breath_mm
    return np.tensordot(mixes.astype(np.float32), model.modes_mm, 1)


def _plain_breath(breath: FloatArray, body: BoolArray, nodes: Grid) -> FloatArray:
    """Only what all breaths share: organs that move smoothly, within a wall that does so too."""
    reach = np.linalg.norm(breath, axis=-1) / organ_reach_mm(breath, body)
    mobile = np.interp(reach, MOBILE_SHARES, (0, 1)).astype(np.float32)

    def smoothed(weights: FloatArray) -> FloatArray:
        weights, sigma = weights + np.float32(1e-4), PLAIN_SIGMA_MM / nodes.spacing_mm
        return np.stack([blur(breath[..., a] * weights, sigma) / blur(weights, sigma) for a in range(3)], -1)

    organs, wall = smoothed(mobile * body * (mobile == 1)), smoothed(1 - mobile)
    return wall + mobile[..., None] * (organs - wall)


class Statistics:
    def __init__(self, model: MotionModel, template: Anatomy) -> None:
        self._template, self._nodes, self._body = template, template.image.grid, template.body.array
        self._own = resample_field(breaths_of(model)[0], model.nodes, self._nodes)
        self._within, self._between = FieldPca(self._body), FieldPca(self._body)
        self._total, self._squares = np.zeros_like(self._own), np.zeros(self._nodes.shape, np.float32)
        self._n_departures = 0
        self._energies: list[float] = []
        self._breaths_mm: list[float] = []

    def carried(self, model: MotionModel, alignment: Alignment) -> FloatArray:
        """A subject's breaths on the template. Where its scan ends, the mean so far stands in."""
        breaths = alignment.carry_vectors(breaths_of(model), model.nodes, self._nodes)
        seen = alignment.carry(np.ones(model.nodes.shape), model.nodes, self._nodes, extend=False) > 0
        usual = self._total / len(self._energies) if self._energies else self._own
        # Scans cover different organs, so each is scaled to the others where they overlap.
        theirs, own = (organ_reach_mm(field, seen & self._body) + 1e-6 for field in (usual, breaths[0]))
        breaths *= np.float32(np.clip(theirs / own, 0.5, 2))
        breaths[0, ~seen] = usual[~seen]
        return breaths

    def cosine(self, breath: FloatArray) -> float:
        a, b = breath[self._body].ravel(), self._own[self._body].ravel()
        return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-12))

    def add(self, breaths: FloatArray, breath_mm: float) -> None:
        self._between.add(breaths[0])
        for departure in breaths[1:]:
            self._within.add(departure)
        self._n_departures += len(breaths) - 1
        self._total += breaths[0]
        self._squares += (squares := (breaths[0] ** 2).sum(axis=-1))
        self._energies.append(float(squares[self._body].mean()))
        self._breaths_mm.append(breath_mm)

    def left_out_errors(self) -> FloatArray:
        """For each subject, the RMS that the others' mean and strongest variations leave of its breath."""
        scores = self._between.components().scores
        moments, errors = scores.T @ scores, []
        for score, energy in zip(scores, self._energies, strict=True):
            axes = np.linalg.eigh(moments - np.outer(score, score))[1][:, ::-1]
            explained = ((score @ axes[:, : min(N_BETWEEN + 1, len(scores) - 1)]) ** 2).sum()
            errors.append(np.sqrt(max(energy - explained, 0)))
        return np.array(errors)

    def population(self, subjects: tuple[Subject, ...]) -> PopulationModel:
        count = len(self._energies)
        mean = self._total / np.float32(count)
        plain = _plain_breath(mean, self._body, self._nodes)
        variance = np.maximum(self._squares / count - (mean**2).sum(axis=-1), 0) * (count + 1) / (count - 1)
        within_mm, sizes = self._within_modes(count)
        angles = 2 * np.pi * np.arange(N_PHASES) / N_PHASES
        waves = [np.sqrt(2) * size * np.sin((n + 1) * angles) for n, size in enumerate(sizes)]
        organs = self._template.pyramid[-1].organs
        return PopulationModel(
            self._template.image,
            {name: Volume(share > 0.5, self._nodes) for name, share in organs.items()},
            self._nodes,
            np.array(
                [plain + np.float32(count**2 / (count**2 + TRUSTED_COUNT**2)) * (mean - plain), *within_mm]
            ),
            *self._variations(count),
            doubt=np.maximum(np.sqrt(variance), LEAST_DOUBT * np.linalg.norm(mean, axis=-1)).astype(
                np.float32
            ),
            cycle=np.median(self._breaths_mm) * np.column_stack([(1 - np.cos(angles)) / 2, *waves]),
            subjects=subjects,
        )

    def _within_modes(self, count: int) -> tuple[list[FloatArray], list[float]]:
        if not self._n_departures:
            return [], []
        found = self._within.components(n_modes=N_WITHIN)
        sizes = np.sqrt((found.scores**2).sum(axis=0) / count)
        return list(found.modes_mm[sizes > LEAST_WITHIN]), sizes[sizes > LEAST_WITHIN].tolist()

    def _variations(self, count: int) -> tuple[FloatArray, FloatArray]:
        """Scalar shapes of RMS 1, which the extractor may point in any direction, and their deviations."""
        found = self._between.components()
        _, sizes, axes = np.linalg.svd(found.scores - found.scores.mean(axis=0), full_matrices=False)
        n_kept = min(N_BETWEEN, count // SUBJECTS_PER_VARIATION, len(sizes))
        if not n_kept:
            return np.empty((0, *self._nodes.shape), np.float32), np.empty(0)
        mixes = (sizes[:, None] * axes)[:n_kept] / np.sqrt(count - 1)
        parts = np.moveaxis(np.tensordot(mixes.astype(np.float32), found.modes_mm, 1), -1, 1)
        parts = parts.reshape(-1, *self._nodes.shape)
        inside = parts[:, self._body].astype(np.float64)
        energy, axes = np.linalg.eigh(inside @ inside.T / inside.shape[1])
        sizes = np.sqrt(np.maximum(energy[-n_kept:], 1e-8))
        return np.tensordot((axes[:, -n_kept:] / sizes).T.astype(np.float32), parts, 1), sizes
