"""One safetensors file with JSON metadata and a checksum: what models and populations have in common."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from volmotion.errors import InputError
from volmotion.geometry import Grid, Volume
from volmotion.io.specs import FileSpec
from volmotion.io.stored import reading

METADATA_KEY = "volmotion"
MODEL, POPULATION, NEURAL = "volmotion-model", "volmotion-population", "volmotion-neural-population"
# In place of a path, this names the population that ships with volmotion.
DEFAULT = "default"
# What a spec's `sha256` holds until `write_tensors` fills it in.
NO_CHECKSUM = "0" * 64
# A safetensors file starts with the length of its header, and then the header.
HEADER_START, HEADER_MAGIC = 8, b'{"__metadata__":{"volmotion"'

SpecT = TypeVar("SpecT", bound=FileSpec)


def write_tensors(path: Path, spec: FileSpec, arrays: Mapping[str, np.ndarray]) -> None:
    """`spec` has a field `sha256`. Take `path` from `new_file`, as this writes in place."""
    tensors = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    spec = spec.model_copy(update={"sha256": _checksum(spec, tensors)})
    path.write_bytes(safetensors.numpy.save(tensors, {METADATA_KEY: spec.model_dump_json()}))


def read_tensors(path: Path, layout: type[SpecT]) -> tuple[SpecT, dict[str, np.ndarray]]:
    """Refuses a file that is not, to the last bit, what `write_tensors` wrote."""
    with _opened(path, layout.KIND) as file:
        spec = _spec(file, layout)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(spec, tensors) != spec.model_dump()["sha256"]:
            raise layout.damaged("its checksum does not match")
        return spec, tensors


def read_spec(path: Path, layout: type[SpecT]) -> SpecT:
    """The metadata alone, whose checksum is not tested."""
    with _opened(path, layout.KIND) as file:
        return _spec(file, layout)


def is_tensor_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return file.read(HEADER_START + len(HEADER_MAGIC))[HEADER_START:] == HEADER_MAGIC


def stated_format(path: Path) -> str:
    """Such as `MODEL`; empty for anything that is not ours or cannot be read."""
    try:
        with _opened(path, "file") as file:
            return _format(file)
    except InputError:
        return ""


def packed_masks(prefix: str, masks: Mapping[str, Volume]) -> dict[str, np.ndarray]:
    """Tensors `prefix.0`, `prefix.1`, ... of one bit a voxel."""
    return {f"{prefix}.{n}": np.packbits(mask.array) for n, mask in enumerate(masks.values())}


def unpacked_mask(bits: np.ndarray, grid: Grid) -> Volume:
    return Volume(np.unpackbits(bits, count=grid.n_voxels).view(bool).reshape(grid.shape), grid)


@contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    with reading(path):
        # safetensors reports a folder or a refused file without its cause.
        path.open("rb").close()
        try:
            with safe_open(path, framework="numpy") as file:
                yield file
        except (SafetensorError, TypeError):
            raise InputError(
                f"This file is truncated or damaged, or is not a volmotion {kind}. Copy it or make it again."
            ) from None


def _format(file: Any) -> str:
    try:
        return str(json.loads(file.metadata()[METADATA_KEY])["format"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def _spec(file: Any, layout: type[SpecT]) -> SpecT:
    wants_model, found = layout.model_fields["format"].default == MODEL, _format(file)
    if wants_model and found in (POPULATION, NEURAL):
        raise InputError(
            "This is a population, not one patient's model. "
            "Make one from it with `volmotion fit SCAN --population FILE`."
        )
    if not wants_model and found == MODEL:
        raise InputError(
            "This is one patient's model, not a population. Give a file that `volmotion population` wrote."
        )
    text = (file.metadata() or {}).get(METADATA_KEY)
    if text is None:
        raise InputError(
            f"This safetensors file is not a volmotion {layout.KIND}, or is damaged. "
            f"Give a file that `volmotion {'fit' if wants_model else 'population'}` wrote."
        )
    return layout.parse(text)


def _checksum(spec: FileSpec, tensors: dict[str, np.ndarray]) -> str:
    layout = {name: [array.dtype.str, array.shape] for name, array in tensors.items()}
    digest = hashlib.sha256(
        json.dumps([spec.model_dump(exclude={"sha256"}), layout], sort_keys=True).encode()
    )
    for name in sorted(tensors):
        digest.update(tensors[name].data)
    return digest.hexdigest()
