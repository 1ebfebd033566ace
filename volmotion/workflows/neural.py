"""Train a neural population, from subjects' models to its file."""

from collections.abc import Sequence
from pathlib import Path

from volmotion.io.neural_file import save_neural
from volmotion.motion import MotionModel
from volmotion.neural import fit_neural_population


def train_files(
    models: Sequence[MotionModel],
    out: Path,
    work_folder: Path,
    *,
    n_steps: int | None,
    device: str,
    progress: bool,
) -> float:
    """Writes over `out`. Returns the error on the subjects held out, in mm."""
    population = fit_neural_population(models, work_folder, n_steps=n_steps, device=device, progress=progress)
    save_neural(population, out, overwrite=True)
    return population.validation.error_mm
