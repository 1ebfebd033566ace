"""What every tracker must do, and what the two that match patches do beyond that."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import volmotion as vm
from volmotion.tracking import TRACKERS

OPTIONS = {"unet": {"n_steps": 100}}
MATCHERS = ("templates", "registration")


class Scene:
    """A bright ellipse in textured tissue, on an oblique plane of unequal sides and spacings."""

    def __init__(self, oblique_grid, pixel_mm=2.0, width_mm=40.0):
        self.spacing, self.radii = pixel_mm * np.array([0.9, 1.1]), width_mm * np.array([0.55, 0.45])
        nx, ny = (np.array([170, 230]) / self.spacing).astype(int)
        self.grid = vm.Grid.from_axes(
            (1, ny, nx),
            spacing_mm=(*self.spacing, 5),
            origin_mm=(-40, 25, 110),
            direction=oblique_grid.direction,
        )
        self.pixels_mm = np.indices((ny, nx))[::-1].T * self.spacing
        self.centre = np.array([nx // 2 + 0.5, ny // 3 + 0.5]) * self.spacing
        texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 300)), 3, mode="wrap")
        self.texture = 0.05 * texture / texture.std()

    def rest(self, shift_mm, stretch=1.0):
        return (self.pixels_mm - self.centre - shift_mm) / (1, stretch)

    def depth_mm(self, rest):
        return (1 - np.linalg.norm(rest / self.radii, axis=-1).T) * self.radii.mean()

    def mask(self, shift_mm=(0, 0), stretch=1.0):
        return self.depth_mm(self.rest(shift_mm, stretch)) > 0

    def frame(self, shift_mm=(0, 0), time_s=0.0, *, stretch=1.0, at=((0, 0),), noise=0.02, slides=False):
        """Ellipses are `at` these offsets. One that `slides` leaves the tissue where it was."""
        rest = self.rest(shift_mm, stretch)
        image = 0.4 + ndimage.map_coordinates(
            self.texture, (self.rest(0) if slides else rest).T, order=1, mode="wrap"
        )
        for offset in at:
            share = np.clip(0.5 + self.depth_mm(rest - offset) / self.spacing.mean(), 0, 1)
            image += share * (0.9 - image)
        image += np.random.default_rng(round(100 * time_s)).normal(0, noise, image.shape)
        return vm.Frame(image[None], self.grid, time_s)

    def tracker(self, name, **look):
        return vm.make_tracker(name, [self.frame(**look)], [self.mask()], **OPTIONS.get(name, {}))

    def error_mm(self, contour, shift_mm):
        assert contour.status == "ok", contour.reason
        return np.linalg.norm(
            contour.centroid_mm - self.grid.to_world([*(self.centre + shift_mm) / self.spacing, 0])
        )


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.fixture(scope="module")
def scene(oblique_grid):
    return Scene(oblique_grid)


@pytest.fixture(scope="module", params=TRACKERS)
def pristine(request, scene):
    return scene.tracker(request.param)


@pytest.fixture
def tracker(pristine):
    return deepcopy(pristine)


def is_causal(make, scene):
    """Two cines share their start. Its results are read last, so that a later change to them shows."""
    runs = []
    for later in (1, -1):
        frames = [scene.frame((0, n if n < 4 else later * n), n / 4) for n in range(1, 8)]
        tracker = make(frames)
        contours = [tracker.step(frame) for frame in frames]
        runs.append(
            [(c.mask.tobytes(), c.centroid_mm.tolist(), c.confidence, c.status) for c in contours[:3]]
        )
    return runs[0] == runs[1]


def test_contours_ignore_frames_that_have_not_arrived(pristine, scene):
    assert is_causal(lambda _: deepcopy(pristine), scene)


def test_a_tracker_that_peeks_fails_the_causality_test(scene):
    class Leaky:
        def __init__(self, frames):
            self.tracker, self.ahead = scene.tracker("templates"), iter([*frames[1:], frames[-1]])

        def step(self, frame):
            return replace(self.tracker.step(next(self.ahead)), time_s=frame.time_s)

    assert not is_causal(Leaky, scene)


def test_contour_follows_the_target_in_world_millimetres(tracker, scene):
    for n, shift in enumerate([(0.7, 2.5), (-2.2, 7.1), (3.3, 12.6)], 1):
        contour = tracker.step(scene.frame(shift, n / 4))
        assert scene.error_mm(contour, shift) < 1
        assert contour.mask.dtype == bool
        assert dice(contour.mask, scene.mask(shift)) > 0.9
        assert (contour.time_s, contour.reason) == (n / 4, "")
        assert 0.5 < contour.confidence <= 1


@pytest.mark.parametrize("fault", ["blank", "NaN", "noise", "gone", "plane", "shape"])
def test_bad_frame_holds_the_last_contour_and_the_next_one_recovers(tracker, scene, fault):
    before, good = tracker.step(scene.frame((0, 3), 0.25)), scene.frame((0, 4), 0.5)
    bad = {
        "blank": replace(good, array=0 * good.array),
        "NaN": replace(good, array=np.where(good.array > 0.9, np.nan, good.array)),
        "noise": replace(good, array=np.random.default_rng(1).random(good.array.shape)),
        "gone": scene.frame((0, 4), 0.5, at=()),
        "plane": replace(good, grid=good.grid.window(start=(0, 0, 2), step=1, size=good.grid.size)),
        "shape": vm.Frame(good.array[:, :9, :9], good.grid.window(start=0, step=1, size=(9, 9, 1)), 0.5),
    }[fault]
    lost = tracker.step(bad)
    assert (lost.status, lost.time_s, bool(lost.reason)) == ("lost", 0.5, True)
    assert 0 <= lost.confidence < before.confidence
    assert np.array_equal(lost.mask, before.mask)
    assert np.array_equal(lost.centroid_mm, before.centroid_mm)
    assert scene.error_mm(tracker.step(scene.frame((2, 13), 0.75)), (2, 13)) < 1


@pytest.mark.parametrize("name", MATCHERS)
@pytest.mark.parametrize(("pixel_mm", "width_mm"), [(0.8, 10), (0.8, 40), (2, 10), (2, 100), (3.5, 30)])
def test_deep_breath_is_followed_at_any_size(oblique_grid, name, pixel_mm, width_mm):
    scene = Scene(oblique_grid, pixel_mm, width_mm)
    tracker = scene.tracker(name)
    for n, shift in enumerate([(0.4, 1.1), (-6.3, 39.5), (1, -8)], 1):
        assert scene.error_mm(tracker.step(scene.frame(shift, n / 4)), shift) < max(0.3, pixel_mm / 6)


@pytest.mark.parametrize("name", MATCHERS)
@pytest.mark.parametrize("slides", [False, True])
def test_noise_fading_contrast_and_sliding_do_not_lose_the_target(scene, name, slides):
    tracker = scene.tracker(name)
    for n in range(1, 30):
        shift = (0, 12 * max(0, n - 8) % 36)
        frame = scene.frame(shift, n / 4, noise=0.02 + 0.002 * n, slides=slides)
        frame = replace(frame, array=1000 * np.abs(frame.array) ** (1 - n / 60))
        assert scene.error_mm(tracker.step(frame), shift) < 1


@pytest.mark.parametrize("name", MATCHERS)
def test_look_alike_is_not_taken_for_a_target_that_has_left(oblique_grid, name):
    scene, pair = Scene(oblique_grid, width_mm=18), ((0, 0), (5, 36))
    tracker = scene.tracker(name, at=pair)
    assert tracker.step(scene.frame((0, 2), 0.25, at=pair[1:])).status == "lost"
    assert scene.error_mm(tracker.step(scene.frame((0, -25), 0.5, at=pair)), (0, -25)) < 0.5


@pytest.mark.parametrize("name", MATCHERS)
def test_small_target_that_leaves_a_steady_cine_is_lost_until_it_returns(oblique_grid, name):
    scene = Scene(oblique_grid, width_mm=7)
    tracker = scene.tracker(name)
    for n in range(1, 24):
        shift, is_away = (0, n % 5), 14 <= n < 20
        contour = tracker.step(scene.frame(shift, n / 4, at=() if is_away else ((0, 0),)))
        assert contour.status == "lost" if is_away else scene.error_mm(contour, shift) < 1


@pytest.mark.parametrize("name", MATCHERS)
def test_small_blob_in_other_surroundings_is_not_taken_for_the_target(oblique_grid, name):
    scene = Scene(oblique_grid, width_mm=12)
    tracker = scene.tracker(name)
    for n in range(1, 10):
        assert scene.error_mm(tracker.step(scene.frame((0, n), n / 4)), (0, n)) < 1
    assert tracker.step(scene.frame((0, 9), 2.5, at=((-14, 12),))).status == "lost"
    assert scene.error_mm(tracker.step(scene.frame((0, -15), 2.75)), (0, -15)) < 1


@pytest.mark.parametrize("name", MATCHERS)
def test_target_without_signal_on_one_side_is_lost(scene, name):
    frame = scene.frame((0, 1), 0.25)
    frame.array[0, scene.pixels_mm[0, :, 1] > scene.centre[1] + 8] = 0
    assert scene.tracker(name).step(frame).status == "lost"


@pytest.mark.parametrize("name", MATCHERS)
def test_most_similar_label_gives_the_contour(scene, name):
    states = [((0, 0), 1.0), ((0, 15), 1.4), ((0, -10), 0.7)]
    frames = [scene.frame(shift, stretch=stretch) for shift, stretch in states]
    tracker = vm.make_tracker(name, frames, [scene.mask(*state) for state in states])
    for shift, stretch in [((1, 11), 1.4), ((0, -3), 0.7), ((2, 2), 1.0)]:
        contour = tracker.step(scene.frame(shift, 1.0, stretch=stretch))
        assert dice(contour.mask, scene.mask(shift, stretch)) > 0.95


def test_default_follows_a_change_of_shape(scene):
    contour = scene.tracker("default").step(scene.frame((1, 9), 0.25, stretch=1.2))
    assert dice(contour.mask, scene.mask((1, 9), 1.2)) > 0.96
    assert scene.error_mm(contour, (1, 9)) < 0.3


def test_bad_labels_are_refused(scene):
    frame, mask = scene.frame(), scene.mask()
    elsewhere = replace(frame, grid=frame.grid.window(start=(0, 0, 2), step=1, size=frame.grid.size))
    with pytest.raises(vm.InputError, match="no tracker named"):
        vm.make_tracker("optical", [frame], [mask])
    for message, frames, masks in [
        ("1 to 10", [], []),
        ("1 to 10", [frame] * 11, [mask] * 11),
        ("1 to 10", [frame], [mask] * 2),
        ("one plane", [frame, elsewhere], [mask] * 2),
        ("has shape", [frame], [mask.T]),
        ("empty or fills", [frame], [mask & False]),
        ("empty or fills", [frame], [mask | True]),
        ("blank or holds NaN", [replace(frame, array=0 * frame.array)], [mask]),
        ("blank or holds NaN", [replace(frame, array=np.nan * frame.array)], [mask]),
    ]:
        with pytest.raises(vm.InputError, match=message):
            vm.make_tracker("default", frames, masks)
