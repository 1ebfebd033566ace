"""A motion model as one safetensors file."""

import hashlib
import json
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from volmotion import __version__
from volmotion.errors import InputError
from volmotion.geometry import Grid, Volume
from volmotion.io.atomic import new_file
from volmotion.io.specs import GridSpec, ModelSpec
from volmotion.io.stored import reading
from volmotion.motion import MotionModel
from volmotion.motion.shapes import Shapes

SUFFIX = ".vmm"
METADATA_KEY = "volmotion"
# A safetensors file starts with the length of its header, and then the header.
HEADER_START, HEADER_MAGIC = 8, b'{"__metadata__":{"volmotion"'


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
            **{f"structure.{n}": np.packbits(mask.array) for n, mask in enumerate(model.structures.values())},
        }
        tensors = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        spec = ModelSpec(
            volmotion_version=__version__,
            grid=GridSpec.from_grid(model.reference.grid),
            nodes=GridSpec.from_grid(model.nodes),
            reference_phase=model.reference_phase,
            quality=model.quality,
            structures=tuple(model.structures),
            sha256="0" * 64,
        )
        spec = spec.model_copy(update={"sha256": _checksum(spec, tensors)})
        temporary.write_bytes(safetensors.numpy.save(tensors, {METADATA_KEY: spec.model_dump_json()}))


def load_model(path: str | Path) -> MotionModel:
    """Refuses a file that is not, to the last bit, what `save_model` wrote."""
    spec, tensors = _read(Path(path), with_tensors=True)
    with reading(Path(path)):
        if _checksum(spec, tensors) != spec.sha256:
            raise ModelSpec.damaged("its checksum does not match")
        grid = spec.grid.to_grid()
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
                name: _mask(tensors[f"structure.{n}"], grid) for n, name in enumerate(spec.structures)
            },
        )


def model_checksum(path: Path) -> str:
    """The checksum that the file states, which identifies the model."""
    return _read(path, with_tensors=False)[0].sha256


def is_model_file(path: Path) -> bool:
    """By its suffix or, under any other name, by how it starts."""
    if path.suffix.lower() == SUFFIX or not path.is_file():
        return path.is_file()
    with reading(path), path.open("rb") as file:
        return file.read(HEADER_START + len(HEADER_MAGIC))[HEADER_START:] == HEADER_MAGIC


def _read(path: Path, *, with_tensors: bool) -> tuple[ModelSpec, dict[str, np.ndarray]]:
    with reading(path):
        # safetensors reports a folder or a refused file without its cause.
        path.open("rb").close()
        try:
            with safe_open(path, framework="numpy") as file:
                text = (file.metadata() or {}).get(METADATA_KEY)
                if text is None:
                    raise InputError(
                        "This safetensors file is not a volmotion model, or is damaged. "
                        "Give a file that `volmotion fit` wrote."
                    )
                spec = ModelSpec.parse(text)
                names = file.keys() if with_tensors else []
                return spec, {name: file.get_tensor(name) for name in names}
        except (SafetensorError, TypeError):
            raise InputError(
                "This file is truncated or damaged, or is not a volmotion model. Copy it or make it again."
            ) from None


def _checksum(spec: ModelSpec, tensors: dict[str, np.ndarray]) -> str:
    layout = {name: [array.dtype.str, array.shape] for name, array in tensors.items()}
    digest = hashlib.sha256(
        json.dumps([spec.model_dump(exclude={"sha256"}), layout], sort_keys=True).encode()
    )
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()


def _mask(bits: np.ndarray, grid: Grid) -> Volume:
    return Volume(np.unpackbits(bits, count=grid.n_voxels).view(bool).reshape(grid.shape), grid)
