from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm
from volmotion.io.describe import describe


@pytest.fixture
def saved(tmp_path):
    vm.save_population(vm.default_population(), path := tmp_path / "cohort.vmp")
    return path


def test_population_survives_its_file(saved):
    first, second = vm.default_population(), vm.load_population(saved)
    for name in ("modes_mm", "variations", "variation_gains", "doubt", "cycle"):
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))
    assert (first.subjects, first.simulated) == (second.subjects, second.simulated)
    assert all(np.array_equal(mask.array, second.organs[name].array) for name, mask in first.organs.items())
    assert not first.template.grid.difference(second.template.grid)


@pytest.mark.parametrize("brightest", [1e-7, 1.0, 1e7])
def test_template_keeps_three_digits_at_any_brightness(tmp_path, brightest):
    population = vm.default_population()
    array = population.template.array.astype(np.float32)
    array *= brightest / array.max()
    template = vm.Volume(array, population.template.grid)
    vm.save_population(replace(population, template=template), tmp_path / "p")
    np.testing.assert_allclose(
        vm.load_population(tmp_path / "p").template.array, array, atol=brightest / 1000
    )


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "population is damaged: its checksum"),
        (lambda data: data[:-9], "not a volmotion population"),
        (lambda data: data.replace(b'format_version\\":1', b'format_version\\":2'), "Upgrade"),
    ],
)
def test_spoilt_file_is_refused(saved, spoil, words):
    saved.write_bytes(spoil(saved.read_bytes()))
    with pytest.raises(vm.InputError, match=words):
        vm.load_population(saved)


def test_population_is_not_taken_for_a_model(saved):
    assert describe(saved).kind == "population"
    with pytest.raises(vm.InputError, match="This is a population"):
        vm.load_model(saved)


def test_default_says_that_it_is_simulated():
    assert vm.load_population("default").simulated
    assert "simulation" in describe("default").facts["note"]
