import sys

import numpy as np
import pytest
from scipy.ndimage import center_of_mass

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.phantom import Breathing, Phantom
from volmotion.phantom.radial import ANGLE_STEP_RAD, REPETITION_S, RadialScan, density_weights, trajectory

GRID = Grid.from_axes((1, 25, 32), spacing_mm=(2, 2, 5), origin_mm=(0, 0, 0), direction=np.eye(3))


def blob(x=13.0, y=11.0, fineness=1):
    rows, columns = (np.indices((25 * fineness, 32 * fineness)) + 0.5) / fineness - 0.5
    return np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 8)


def fourier_matrix(numbers):
    ky, kx = trajectory(numbers, GRID)
    rows, columns = np.indices((25, 32)).reshape(2, -1)
    return np.exp(-1j * (ky[..., None] * (rows - 12) + kx[..., None] * (columns - 16)))


def test_spokes_turn_by_the_tiny_golden_angle():
    assert np.degrees(ANGLE_STEP_RAD) == pytest.approx(16.95, abs=0.005)


def test_sampling_and_reconstruction_match_a_direct_fourier_transform():
    image = np.random.default_rng(0).random((25, 32))
    scan = RadialScan.acquire(lambda _: image, GRID, n_spokes=20)
    np.testing.assert_allclose(scan.samples, fourier_matrix(np.arange(20)) @ image.ravel(), atol=2e-3)
    window = np.arange(5, 17)
    direct = np.tensordot(scan.samples[window] * density_weights(window, GRID), fourier_matrix(window).conj())
    np.testing.assert_allclose(scan.frame(5, 12).array.ravel(), abs(direct), atol=1e-4)


@pytest.mark.parametrize("fineness", [1, 2, 3])
def test_enough_spokes_give_the_image_back_in_place(fineness):
    scan = RadialScan.acquire(lambda _: blob(fineness=fineness), GRID, n_spokes=75)
    np.testing.assert_allclose(scan.frame(0, 75).array[0], blob(), atol=0.01)


def test_window_shows_a_moving_target_where_it_was_at_its_middle():
    scan = RadialScan.acquire(lambda time_s: blob(x=10 + 10 * (time_s - 2)), GRID, n_spokes=300, start_s=2)
    for first in (0, 110, 260):
        frame = scan.frame(first, 40)
        assert frame.time_s == pytest.approx(2 + (first + 19.5) * REPETITION_S)
        centre = center_of_mass(np.maximum(frame.array[0] - 0.2, 0))
        np.testing.assert_allclose(centre, (11, 10 + 10 * (frame.time_s - 2)), atol=0.15)


def test_noise_is_as_asked_when_fully_sampled_and_grows_with_fewer_spokes():
    scan = RadialScan.acquire(lambda _: np.zeros((25, 32)), GRID, n_spokes=50, noise=3)
    full, quarter = (np.sqrt((scan.frame(0, n).array ** 2).mean() / 2) for n in (50, 12))
    assert full == pytest.approx(3, rel=0.15)
    assert quarter / full == pytest.approx(2, rel=0.2)


def test_radial_image_of_the_phantom_resembles_its_cartesian_one(phantom):
    plane, breathing = phantom.plane("sagittal", pixel_mm=8), Breathing.simulate(0, 2)
    frame = RadialScan.of_phantom(phantom, breathing, plane, n_spokes=75).frame(0, 75)
    plain = phantom.frame(breathing.pose(frame.time_s), plane, frame.time_s, contrast="bssfp")
    assert np.corrcoef(frame.array.ravel(), plain.array.ravel())[0, 1] > 0.95


def test_bad_requests_are_refused(monkeypatch):
    scan = RadialScan.acquire(lambda _: blob(), GRID, n_spokes=10)
    with pytest.raises(InputError, match="scan has 10"):
        scan.frame(5, 10)
    with pytest.raises(InputError, match="Draw a multiple"):
        RadialScan.acquire(lambda _: blob().T, GRID, n_spokes=10)
    monkeypatch.setitem(sys.modules, "finufft", None)
    with pytest.raises(InputError, match=r"\[radial\]"):
        scan.frame(0, 10)


def test_tumour_of_the_study_has_the_size_asked_for():
    phantom = Phantom(0, tumour_radius_mm=20)
    area_mm2 = 16 * phantom.masks(grid=phantom.plane("sagittal", pixel_mm=4))["tumour"].array.sum()
    assert np.sqrt(area_mm2 / np.pi) == pytest.approx(20, rel=0.2)
    with pytest.raises(InputError, match="tumour_radius_mm"):
        Phantom(0, tumour_radius_mm=0)
