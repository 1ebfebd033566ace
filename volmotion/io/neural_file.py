"""A neural population as one safetensors file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from volmotion import __version__
from volmotion.io.atomic import new_file
from volmotion.io.specs import FileSpec, Sha256
from volmotion.io.stored import reading
from volmotion.io.tensor_file import NO_CHECKSUM, read_tensors, write_tensors
from volmotion.neural import NeuralEncoder, NeuralPopulation, Validation

DECODER, ENCODER = "decoder.", "encoder."


class NeuralSpec(FileSpec):
    """The JSON under the key "volmotion" in the safetensors metadata of a neural population."""

    KIND = "neural population"

    format: Literal["volmotion-neural-population"] = "volmotion-neural-population"
    format_version: Literal[1] = 1
    volmotion_version: str
    validation: Validation
    sha256: Sha256


def save_neural(population: NeuralPopulation, path: str | Path, *, overwrite: bool = False) -> None:
    """The file holds weights and figures, but no subject's image."""
    with new_file(path, overwrite=overwrite) as temporary:
        arrays = prefixed(DECODER, population.decoder) | prefixed(ENCODER, population.encoder.tensors())
        spec = NeuralSpec(volmotion_version=__version__, validation=population.validation, sha256=NO_CHECKSUM)
        write_tensors(temporary, spec, arrays)


def load_neural(path: str | Path) -> NeuralPopulation:
    """Refuses a file that is not, to the last bit, what `save_neural` wrote."""
    spec, tensors = read_tensors(Path(path), NeuralSpec)
    with reading(Path(path)):
        encoder = NeuralEncoder.from_tensors(under(ENCODER, tensors))
        return NeuralPopulation(under(DECODER, tensors), encoder, spec.validation)


def prefixed(prefix: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in tensors.items()}


def under(prefix: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}
