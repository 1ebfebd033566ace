from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm
from volmotion.tracking.forecasters import CONTOUR_FORECASTERS
from volmotion.tracking.forecasters.protocol import LastContour

INTERVAL_S, HORIZON_S, N_AHEAD = 0.25, 0.5, 2
QUICK = {"shift": {"forecaster": "ridge"}, "pca": {"forecaster": "ridge", "fit_s": 2.0}}


@pytest.fixture(scope="module")
def grid(oblique_grid):
    return oblique_grid.window(start=0, step=1, size=(56, 48, 1))


def breathing(grid, n_frames, *, depth_mm=8.0, start_s=0.0):
    """A disc in textured tissue, all of which moves along a sine."""
    _, y, x = np.indices(grid.shape) * grid.spacing_mm[::-1, None, None, None]
    steps = []
    for n in range(n_frames):
        centre = np.array([50.0, 52.0]) + depth_mm * np.sin(n * INTERVAL_S * 1.7) * np.array([0.4, 1.0])
        u, v = x - centre[0], y - centre[1]
        image = 2 + np.sin(u / 4) * np.cos(v / 5) + np.sin(u / 9 + v / 7) + np.exp(-(u**2 + v**2) / 200)
        centroid_mm = grid.to_world([*centre / grid.spacing_mm[:2], 0])
        frame = vm.Frame(image, grid, start_s + n * INTERVAL_S)
        steps.append((frame, vm.Contour(np.hypot(u, v)[0] < 14, centroid_mm, frame.time_s, 0.9, "ok")))
    return steps


def make(name, horizon_s=HORIZON_S):
    return vm.make_contour_forecaster(name, horizon_s=horizon_s, **QUICK.get(name, {}))


def run(forecaster, steps):
    return [forecaster.step(*step) for step in steps]


def same(ones, others):
    return all(
        np.array_equal(one.mask, other.mask) and np.array_equal(one.centroid_mm, other.centroid_mm)
        for one, other in zip(ones, others, strict=True)
    )


def is_causal(make_for, grid):
    """Two cines part after 18 frames. The maker is shown the whole cine, so that it could cheat."""
    steps = breathing(grid, 22)
    other = steps[:18] + breathing(grid, 22, depth_mm=-5.0)[18:]
    return same(run(make_for(steps), steps)[:18], run(make_for(other), other)[:18])


@pytest.mark.parametrize("name", CONTOUR_FORECASTERS)
def test_forecast_ignores_frames_that_have_not_arrived(name, grid):
    assert is_causal(lambda _: make(name), grid)


def test_forecasters_that_peek_or_rewrite_the_past_are_caught(grid):
    class Peeking:
        def __init__(self, steps):
            self.later = iter(steps[1:] + steps[-1:])

        def step(self, frame, contour):
            return next(self.later)[1]

    class Rewriting:
        def __init__(self, steps):
            self.centroid_mm = np.zeros(3)

        def step(self, frame, contour):
            self.centroid_mm[:] = contour.centroid_mm
            return replace(contour, centroid_mm=self.centroid_mm)

    assert not is_causal(Peeking, grid)
    assert not is_causal(Rewriting, grid)


@pytest.mark.parametrize("name", ["convlstm", "convgru-stn"])
def test_network_learns_nothing_until_a_target_has_passed(name, grid):
    steps = breathing(grid, 7)
    ahead, contours = run(make(name, horizon_s=1.1), steps), [contour for _, contour in steps]
    assert same(ahead[:5], contours[:5])
    assert not same(ahead[5:], contours[5:])


@pytest.mark.parametrize("name", sorted(set(CONTOUR_FORECASTERS) - {"last"}))
def test_forecast_halves_the_error_of_the_last_contour(name, grid):
    steps = breathing(grid, 80, start_s=1.8e9)
    ahead, contours = run(make(name), steps), [contour for _, contour in steps]
    forecast = vm.score_contours(ahead[60:-N_AHEAD], contours[60 + N_AHEAD :], grid)
    last = vm.score_contours(contours[60:-N_AHEAD], contours[60 + N_AHEAD :], grid)
    assert forecast.centroid_mm < last.centroid_mm / 2
    assert forecast.dice > last.dice
    assert ahead[0].time_s == contours[N_AHEAD].time_s


@pytest.mark.parametrize("name", CONTOUR_FORECASTERS)
def test_lost_contour_stays_lost_and_is_not_learned_from(name, grid):
    steps = breathing(grid, 18)
    frame, contour = steps[5]
    wild = replace(contour, centroid_mm=contour.centroid_mm + 90, status="lost", reason="gone")
    ahead = run(make(name), [*steps[:5], (frame, wild), *steps[6:]])
    assert (ahead[5].status, ahead[5].reason) == ("lost", "gone")
    assert same(ahead[6:], run(make(name), steps[:5] + steps[6:])[5:])


@pytest.mark.parametrize("name", CONTOUR_FORECASTERS)
def test_still_target_stays_where_it_is(name, grid):
    steps = breathing(grid, 16, depth_mm=0.0)
    ahead = run(make(name), steps)[-1]
    assert ahead.centroid_mm == pytest.approx(steps[0][1].centroid_mm, abs=0.2)


def test_default_moves_the_mask_by_a_fraction_of_a_pixel(grid):
    steps = breathing(grid, 30, depth_mm=1.0)
    ahead, now = run(vm.make_contour_forecaster(horizon_s=HORIZON_S), steps)[-1], steps[-1][1]
    moved_mm = vm.Volume(ahead.mask[None], grid).centroid_mm - vm.Volume(now.mask[None], grid).centroid_mm
    assert 0.1 < np.linalg.norm(moved_mm) < grid.spacing_mm.min()
    assert moved_mm == pytest.approx(ahead.centroid_mm - now.centroid_mm, abs=0.05)


def test_what_cannot_be_forecast_is_lost(grid):
    class Leaving(LastContour):
        def _forecast(self, frame, mask, centroid_mm):
            return 0 * mask.array

    ((frame, contour),) = breathing(grid, 1)
    assert "NaN" in make("regression").step(replace(frame, array=frame.array * np.nan), contour).reason
    assert "empty" in make("regression").step(frame, replace(contour, mask=contour.mask & False)).reason
    assert "leaves" in Leaving(horizon_s=0.5).step(frame, contour).reason


def test_bad_input_is_refused(grid):
    (first, contour), (second, _) = breathing(grid, 2)
    forecaster = make("last")
    forecaster.step(first, contour)
    elsewhere = replace(second, grid=grid.window(start=3, step=1, size=grid.size))
    for words, call in {
        "time order": lambda: forecaster.step(first, contour),
        "one plane": lambda: forecaster.step(elsewhere, contour),
        "has shape": lambda: forecaster.step(second, replace(contour, mask=contour.mask.T)),
        "no contour forecaster": lambda: make("oracle"),
        "horizon": lambda: make("last", horizon_s=-1),
        "takes no forecaster": lambda: vm.make_contour_forecaster("last", horizon_s=1, forecaster="ridge"),
        "fit_s": lambda: vm.make_contour_forecaster("pca", horizon_s=1, fit_s=0),
    }.items():
        with pytest.raises(vm.InputError, match=words):
            call()
