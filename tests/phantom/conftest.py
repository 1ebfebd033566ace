import pytest

from volmotion.phantom import Phantom


@pytest.fixture(scope="session")
def phantom():
    return Phantom(seed=0)
