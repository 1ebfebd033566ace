import os
from pathlib import Path

import pytest
from scipy.spatial.transform import Rotation

from volmotion.geometry import Grid
from volmotion.motion import fit_subject_model
from volmotion.phantom import Phantom


def pytest_xdist_setupnodes():
    """Workers inherit these. Each has one core, on which more threads would only wait for each other."""
    for name in ("OMP", "MKL", "OPENBLAS", "NUMBA", "LP"):
        os.environ.setdefault(f"{name}_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("VOLMOTION_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set VOLMOTION_DATA")
    return Path(folder)


@pytest.fixture(scope="session")
def oblique_grid():
    """Unequal sides and spacings on tilted axes, so that no swap of axes can hide."""
    direction = Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()
    return Grid.from_axes(
        (30, 44, 52), spacing_mm=(1.8, 2.2, 3.0), origin_mm=(-40, 25, 110), direction=direction
    )


@pytest.fixture(scope="session")
def phantom():
    return Phantom(0)


@pytest.fixture(scope="session")
def phantom_scan(phantom):
    return phantom.scan(4, phantom.grid((48, 64, 80)))


@pytest.fixture(scope="session")
def phantom_model(phantom, phantom_scan):
    tumour = phantom.masks(grid=phantom_scan[0].grid)["tumour"]
    return fit_subject_model(phantom_scan, structures={"tumour": tumour})


@pytest.fixture(scope="session")
def liver_points(phantom):
    landmarks = phantom.landmarks()
    return landmarks.points_mm[[name.startswith(("liver", "tumour")) for name in landmarks.names]]
