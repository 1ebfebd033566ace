"""A motion model as one safetensors file."""

from pathlib import Path

from volmotion import __version__
from volmotion.geometry import Volume
from volmotion.io.atomic import new_file
from volmotion.io.neural_file import ENCODER, prefixed, under
from volmotion.io.specs import GridSpec, ModelSpec
from volmotion.io.stored import reading
from volmotion.io.tensor_file import (
    NO_CHECKSUM,
    is_tensor_file,
    packed_masks,
    read_spec,
    read_tensors,
    unpacked_mask,
    write_tensors,
)
from volmotion.motion import MotionModel
from volmotion.motion.shapes import Shapes
from volmotion.neural import NeuralEncoder

SUFFIX = ".vmm"


def save_model(model: MotionModel, path: str | Path, *, overwrite: bool = False) -> None:
    """The file holds the reference image and the structures' names, but no file names."""
    with new_file(path, overwrite=overwrite) as temporary:
        arrays = {
            "reference": model.reference.array,
            "modes_mm": model.modes_mm,
            "shape_values": model.shapes.values,
            "shape_sizes": model.shapes.sizes,
            "shape_gains": model.shapes.gains,
            "doubt": model.doubt,
            "phase_coefficients": model.phase_coefficients,
            **packed_masks("structure", model.structures),
            **prefixed(ENCODER, model.encoder.tensors() if model.encoder else {}),
        }
        spec = ModelSpec(
            volmotion_version=__version__,
            grid=GridSpec.from_grid(model.reference.grid),
            nodes=GridSpec.from_grid(model.nodes),
            reference_phase=model.reference_phase,
            quality=model.quality,
            structures=tuple(model.structures),
            sha256=NO_CHECKSUM,
        )
        write_tensors(temporary, spec, arrays)


def load_model(path: str | Path) -> MotionModel:
    """Refuses a file that is not, to the last bit, what `save_model` wrote."""
    spec, tensors = read_tensors(Path(path), ModelSpec)
    with reading(Path(path)):
        grid, encoder = spec.grid.to_grid(), under(ENCODER, tensors)
        return MotionModel(
            reference=Volume(tensors["reference"], grid),
            nodes=spec.nodes.to_grid(),
            modes_mm=tensors["modes_mm"],
            shapes=Shapes(tensors["shape_values"], tensors["shape_sizes"], tensors["shape_gains"]),
            doubt=tensors["doubt"],
            phase_coefficients=tensors["phase_coefficients"],
            reference_phase=spec.reference_phase,
            quality=spec.quality,
            structures={
                name: unpacked_mask(tensors[f"structure.{n}"], grid) for n, name in enumerate(spec.structures)
            },
            encoder=NeuralEncoder.from_tensors(encoder) if encoder else None,
        )


def model_checksum(path: Path) -> str:
    """The checksum that the file states, which identifies the model."""
    return read_spec(path, ModelSpec).sha256


def is_model_file(path: Path) -> bool:
    """By its suffix or, under any other name, by how it starts."""
    return path.is_file() and (path.suffix.lower() == SUFFIX or is_tensor_file(path))
