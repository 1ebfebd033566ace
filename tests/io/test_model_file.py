from dataclasses import fields, is_dataclass, replace

import numpy as np
import pytest
import safetensors.numpy

from volmotion import Volume, load_model, save_model
from volmotion.motion import Quality
from volmotion.motion.survey import AT_REST


def assert_same(a, b):
    if is_dataclass(a):
        for field in fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, dict):
        assert list(a) == list(b)
        for key in a:
            assert_same(a[key], b[key])
    else:
        np.testing.assert_array_equal(a, b, strict=True)


@pytest.fixture
def path(phantom_model, tmp_path):
    save_model(phantom_model, tmp_path / "Jane_Doe.vmm")
    return tmp_path / "Jane_Doe.vmm"


def test_every_field_comes_back_exactly(phantom_model, oblique_grid, tmp_path):
    noise = np.random.default_rng(0).random(oblique_grid.shape)
    structures = {name: Volume(noise > n / 3, oblique_grid) for n, name in enumerate(["z", "../=ü", "a"])}
    model = replace(phantom_model, reference=Volume(noise, oblique_grid), structures=structures)
    save_model(model, tmp_path / "m.vmm")
    assert_same(model, load_model(tmp_path / "m.vmm"))


def test_the_file_does_not_depend_on_its_name(phantom_model, path):
    save_model(phantom_model, path.with_name("other.vmm"))
    assert path.read_bytes() == path.with_name("other.vmm").read_bytes()


def test_a_model_is_replaced_only_on_request(phantom_model, path, refused):
    refused(lambda: save_model(phantom_model, path), path.name, "exists")
    save_model(replace(phantom_model, structures={}), path, overwrite=True)
    assert not load_model(path).structures


def test_a_flipped_bit_anywhere_is_refused(phantom_model, path, refused):
    # The last of 17 digits can change without changing the number, so only short numbers are kept.
    phases = (AT_REST,) * phantom_model.n_phases
    save_model(replace(phantom_model, quality=Quality("native", phases, (0.5,), None)), path, overwrite=True)
    data = path.read_bytes()
    header_end = 8 + len(data[8 : 8 + int.from_bytes(data[:8], "little")].rstrip())
    for position in [*range(0, header_end, 23), len(data) // 2, len(data) - 1]:
        path.write_bytes(data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :])
        refused(lambda: load_model(path), path.name)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data.replace(b'format_version\\":1', b'format_version\\":2'), "newer"),
        (lambda data: safetensors.numpy.save({"w": np.zeros(3)}), "not a volmotion model"),
    ],
)
def test_other_files_are_refused_with_the_cause(path, refused, change, word):
    path.write_bytes(change(path.read_bytes()))
    refused(lambda: load_model(path), path.name, word)


def test_a_missing_file_or_a_folder_is_refused(tmp_path, refused):
    refused(lambda: load_model(tmp_path / "none.vmm"), "none.vmm", "no such file")
    refused(lambda: load_model(tmp_path), "directory")
