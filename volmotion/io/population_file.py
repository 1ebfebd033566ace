"""A population model as one safetensors file."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from volmotion import __version__
from volmotion.geometry import Volume
from volmotion.io.atomic import new_file
from volmotion.io.specs import FileSpec, GridSpec, Sha256
from volmotion.io.stored import reading
from volmotion.io.tensor_file import (
    DEFAULT,
    NEURAL,
    NO_CHECKSUM,
    packed_masks,
    read_tensors,
    stated_format,
    unpacked_mask,
    write_tensors,
)
from volmotion.population import PopulationModel, Subject
from volmotion.pretrained import POPULATION_WEIGHTS

if TYPE_CHECKING:
    from volmotion.neural import NeuralPopulation

# An array whose largest value lies in this range keeps three digits in half precision.
HALF_RANGE = (1e-2, 6e4)


class PopulationSpec(FileSpec):
    """The JSON under the key "volmotion" in the safetensors metadata of a population file."""

    KIND = "population"

    format: Literal["volmotion-population"] = "volmotion-population"
    format_version: Literal[1] = 1
    volmotion_version: str
    grid: GridSpec
    nodes: GridSpec
    organs: tuple[str, ...] = Field(description="The names of the tensors organ.0, organ.1, ...")
    subjects: tuple[Subject, ...]
    simulated: bool
    sha256: Sha256 = Field(description="Of all other metadata and every tensor.")


def save_population(population: PopulationModel, path: str | Path, *, overwrite: bool = False) -> None:
    """The file holds no subject's name or path. Images and fields are rounded to half precision."""
    with new_file(path, overwrite=overwrite) as temporary:
        arrays = {
            "template": _halved(population.template.array),
            "modes_mm": _halved(population.modes_mm),
            "variations": _halved(population.variations),
            "variation_gains": population.variation_gains,
            "doubt": _halved(population.doubt),
            "cycle": population.cycle,
            **packed_masks("organ", population.organs),
        }
        spec = PopulationSpec(
            volmotion_version=__version__,
            grid=GridSpec.from_grid(population.template.grid),
            nodes=GridSpec.from_grid(population.nodes),
            organs=tuple(population.organs),
            subjects=population.subjects,
            simulated=population.simulated,
            sha256=NO_CHECKSUM,
        )
        write_tensors(temporary, spec, arrays)


def load_population(path: str | Path) -> "PopulationModel | NeuralPopulation":
    """Either kind of population. The text "default" gives the one that ships with volmotion."""
    if path == DEFAULT:
        return default_population()
    if stated_format(Path(path)) == NEURAL:
        from volmotion.io.neural_file import load_neural

        return load_neural(Path(path))
    return _load_statistical(Path(path))


def default_population() -> PopulationModel:
    """Learned from simulated patients, not from people. It is placed by a liver or lung contour."""
    return _load_statistical(POPULATION_WEIGHTS)


def _load_statistical(path: Path) -> PopulationModel:
    spec, stored = read_tensors(path, PopulationSpec)
    tensors = {name: a.astype(np.float32) if a.dtype == np.float16 else a for name, a in stored.items()}
    with reading(path):
        grid = spec.grid.to_grid()
        return PopulationModel(
            template=Volume(tensors["template"], grid),
            organs={name: unpacked_mask(tensors[f"organ.{n}"], grid) for n, name in enumerate(spec.organs)},
            nodes=spec.nodes.to_grid(),
            modes_mm=tensors["modes_mm"],
            variations=tensors["variations"],
            variation_gains=tensors["variation_gains"],
            doubt=tensors["doubt"],
            cycle=tensors["cycle"],
            subjects=spec.subjects,
            simulated=spec.simulated,
        )


def _halved(array: np.ndarray) -> np.ndarray:
    least, most = HALF_RANGE
    return array.astype(np.float16 if least < np.abs(array).max(initial=0) < most else np.float32)
