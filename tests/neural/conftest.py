from dataclasses import replace

import pytest

from volmotion.geometry import Volume
from volmotion.neural import fit_neural_population


@pytest.fixture(scope="session")
def cohort(phantom_model):
    """One anatomy in three contrasts: enough to test the machinery, and nothing to take figures from."""
    image = phantom_model.reference
    return [
        replace(phantom_model, reference=Volume(image.array**power, image.grid)) for power in (0.8, 0.9, 1.1)
    ]


@pytest.fixture(scope="session")
def work_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("neural")


@pytest.fixture(scope="session")
def population(cohort, work_folder):
    return fit_neural_population(cohort, work_folder, n_steps=12)


@pytest.fixture(scope="session")
def neural_model(population, phantom_model):
    return population.personalize(phantom_model.reference, structures=phantom_model.structures)
