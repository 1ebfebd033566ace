"""The cine encoder as a model carries it. Torch is imported only once frames are to be read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from volmotion.errors import InputError
from volmotion.motion.model import CineReader, MotionModel

# Sagittal and then coronal planes are trained up to this far from the middle of the body.
PLANE_REACH_MM = (140.0, 100.0)
ERROR_KEY = "error_mm"


@dataclass(frozen=True, eq=False, repr=False)
class NeuralEncoder:
    """`error_mm` is the RMS error of its latent on subjects that it was not trained on."""

    weights: Mapping[str, np.ndarray]
    error_mm: float

    def __post_init__(self) -> None:
        if not 0 < self.error_mm < np.inf or not all(np.isfinite(a).all() for a in self.weights.values()):
            raise InputError("The cine encoder's weights or error are not finite. Train it again.")

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        weights = dict(tensors)
        error_mm = weights.pop(ERROR_KEY, np.zeros(1)).item()
        return cls(weights, error_mm)

    def tensors(self) -> dict[str, np.ndarray]:
        return {**self.weights, ERROR_KEY: np.array([self.error_mm])}

    def reader(self, model: MotionModel) -> CineReader:
        from volmotion.neural.reader import Reader

        return Reader(self, model)
