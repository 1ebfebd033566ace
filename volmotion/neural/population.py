"""A trained neural population, and the motion model that it gives a new patient."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Grid, Volume
from volmotion.geometry.resample import resample, resample_field
from volmotion.motion import MotionModel, fit_subject_model
from volmotion.motion.nodes import model_nodes
from volmotion.motion.pca import EXHALE_DIRECTION
from volmotion.neural.box import DECODED_MM, DECODED_NODE_MM, Anatomy, box
from volmotion.neural.encoder import NeuralEncoder
from volmotion.population.borrowed import borrowed_model

ENGINE = "neural population"
N_STEPS, FEWEST_SUBJECTS, N_PHASES = 1400, 3, 10
# A scan may show this many times more or less of the body than any of the cohort's did.
BODY_FACTOR = 1.6


@dataclass(frozen=True)
class Validation:
    """The errors are means over the moving organs of the subjects held out, against their own models.

    `error_mm` is that of the latent read from two slices, and `rebuilt_error_mm` that of the best latent.
    `doubt_scale` makes the decoder's doubt hold 95% of the latter. `latent_shares` is each latent's RMS
    beside the depth's. `full_breath` is the cohort's median, and `body_litres` the least and most in a scan.
    """

    n_trained: int
    n_held_out: int
    error_mm: float
    rebuilt_error_mm: float
    uncorrected_mm: float
    doubt_scale: float
    latent_shares: tuple[float, ...]
    full_breath: float
    body_litres: tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class NeuralPopulation:
    """The weights of the decoder, the cine encoder, and how well both did on subjects held out."""

    decoder: Mapping[str, np.ndarray]
    encoder: NeuralEncoder
    validation: Validation

    def __repr__(self) -> str:
        found = self.validation
        return f"NeuralPopulation({found.n_trained} subjects, {found.error_mm:.2f} mm held out)"

    def personalize(
        self, volume: Volume, *, structures: Mapping[str, Volume] | None = None, inhale: Volume | None = None
    ) -> MotionModel:
        """A model from a scan at exhale. With an `inhale` on the same grid, the first mode is measured."""
        nodes = model_nodes(volume.grid)
        modes_mm, doubt = self._decode(volume, nodes)
        full_breath = self.validation.full_breath
        if inhale is not None:
            own = fit_subject_model([volume, inhale], reference=0)
            if (full_breath := own.phase_coefficients[1, 0]) <= 0:
                raise InputError(
                    "The organs lie higher in the inhale than in the exhale. Swap the two scans."
                )
            modes_mm[0] = resample_field(own.modes_mm[0], own.nodes, nodes)
            doubt = resample(own.doubt, own.nodes, nodes, extend=True)
        cycle = _cycle(full_breath, self.validation.latent_shares)
        model = borrowed_model(volume, nodes, modes_mm, cycle, doubt, structures or {}, ENGINE)
        return replace(model, encoder=self.encoder)

    def _decode(self, volume: Volume, nodes: Grid) -> tuple[FloatArray, FloatArray]:
        import torch

        from volmotion.neural.networks import Decoder, restore
        from volmotion.neural.samples import decoded_points_mm, look

        anatomy, (least, most) = Anatomy.of(volume), self.validation.body_litres
        if not least / BODY_FACTOR <= anatomy.body_litres <= most * BODY_FACTOR:
            raise InputError(
                f"The scan shows {anatomy.body_litres:.1f} litres of body, but the cohort's "
                f"showed {least:.1f} to {most:.1f}. Give a scan with a field of view like theirs."
            )
        restore(decoder := Decoder(), self.decoder)
        channels = look(torch.tensor(anatomy.channels), decoded_points_mm()).movedim(-1, 0)
        modes, log_doubt = (part.numpy() for part in decoder(channels))
        modes[0] *= np.copysign(1, -modes[0][channels[1].numpy() > 0.5].mean(axis=0) @ EXHALE_DIRECTION)
        decoded = box(anatomy.nodes.centre_mm, DECODED_MM, DECODED_NODE_MM)
        modes_mm = np.array([resample_field(mode, decoded, nodes) for mode in modes])
        doubt = self.validation.doubt_scale * resample(np.exp(log_doubt), decoded, nodes, extend=True)
        # Beyond the box, tissue may move as far as the body does on average, whatever the edge says.
        beyond = ~decoded.contains(nodes.points()).reshape(nodes.shape)
        return modes_mm, np.hypot(doubt, beyond, dtype=np.float32)


def _cycle(full_breath: float, shares: Sequence[float]) -> FloatArray:
    """A plain breath. The other latents swing by their usual size, which the monitor takes as their prior."""
    angles = 2 * np.pi * np.arange(N_PHASES) / N_PHASES
    depth = full_breath * (1 - np.cos(angles)) / 2
    swing = np.sqrt(2 * np.mean(depth**2))
    return np.column_stack([depth, *(swing * s * np.sin(n * angles) for n, s in enumerate(shares[1:], 1))])


def fit_neural_population(
    models: Sequence[MotionModel],
    work_folder: str | Path,
    *,
    n_steps: int | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> NeuralPopulation:
    """Train on the subjects' own models, of which one in six is held out. Only one is in memory at a time.

    `work_folder` keeps a small copy of each subject and a checkpoint, from which the same call resumes.
    """
    if len(models) < FEWEST_SUBJECTS:
        raise InputError(f"A neural population needs at least {FEWEST_SUBJECTS} subjects, not {len(models)}.")
    if n_steps is not None and n_steps < 1:
        raise InputError(f"Training needs at least 1 step, not {n_steps}.")
    from volmotion.neural.training import train

    return train(models, Path(work_folder), n_steps=n_steps or N_STEPS, device_name=device, progress=progress)
