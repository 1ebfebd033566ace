import copy

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from volmotion.errors import InputError
from volmotion.geometry import Frame, Grid
from volmotion.tracking import make_tracker
from volmotion.tracking.unet_images import paint_canvases, zoom_for

TILT = Rotation.from_euler("xyz", (70, 10, 25), degrees=True).as_matrix()
GRID = Grid.from_axes((1, 96, 110), spacing_mm=(1.6, 2.2, 5), origin_mm=(-40, 12, 90), direction=TILT)
TEXTURE = 60 + 150 * gaussian_filter(np.random.default_rng(0).normal(size=(96, 110)), 4)


def scene(down=0, *, contrast=60):
    """A frame and its mask, with everything moved down by whole pixels."""
    y, x = np.indices(TEXTURE.shape)
    mask = np.hypot((y - 40 - down) / 9, (x - 60) / 10) < 1
    image = np.roll(TEXTURE, down, 0) + contrast * mask + np.random.default_rng(down).normal(0, 4, mask.shape)
    return Frame(image[None], GRID, down), mask


def train(downs, **options):
    return make_tracker("unet", *zip(*map(scene, downs), strict=True), **options)


@pytest.fixture(scope="module")
def trained():
    return train((0, 2, 4), n_steps=80, n_folds=2)


@pytest.fixture
def tracker(trained):
    return copy.deepcopy(trained)


def test_target_is_followed_beyond_its_labels_on_an_oblique_plane(tracker):
    for down in (1, 10, 20, 28):
        frame, mask = scene(down)
        contour = tracker.step(frame)
        assert contour.status == "ok" and contour.confidence > 0.7
        assert 2 * (contour.mask & mask).sum() / (contour.mask.sum() + mask.sum()) > 0.9
        np.testing.assert_allclose(contour.centroid_mm, GRID.to_world([60, 40 + down, 0]), atol=1)


def test_every_label_is_validated_unless_there_is_only_one(trained):
    assert trained.validation_dice.shape == (3,) and trained.validation_dice.min() > 0.85
    assert train((0,), n_steps=1, n_folds=1).validation_dice.size == 0


def test_batches_hold_nothing_of_a_label_that_is_held_out():
    (frame, mask), rng = scene(), np.random.default_rng(0)
    zoom = zoom_for([mask], GRID.spacing_mm[1::-1])
    canvases = paint_canvases([frame.array[0]] * 2, [mask] * 2, zoom, rng)
    canvases.pairs[canvases.sources == 1] = np.nan
    assert np.isfinite(canvases.batch(np.array([0]), 50, rng)).all()


@pytest.mark.parametrize("fault", ["absent", "noise", "blotches", "blank"])
def test_missing_target_is_lost_and_then_found_again(tracker, fault):
    noise = np.random.default_rng(1).random(TEXTURE.shape)
    images = {"absent": scene(3, contrast=0)[0].array[0], "noise": noise, "blank": 0 * noise}
    images["blotches"] = gaussian_filter(noise, 5)
    before = tracker.step(scene(3)[0])
    contour = tracker.step(Frame(images[fault][None], GRID, 4))
    assert contour.status == "lost" and contour.reason and contour.confidence < 0.6
    np.testing.assert_array_equal(contour.mask, before.mask)
    assert tracker.step(scene(5)[0]).status == "ok"


def test_scanner_gain_and_a_hot_pixel_do_not_move_the_contour(trained):
    frame, _ = scene(3)
    scaled = 0.001 * frame.array
    scaled[0, 20, 45] = 1
    one, other = (copy.deepcopy(trained).step(f) for f in (frame, Frame(scaled, GRID, 3)))
    assert other.status == "ok"
    np.testing.assert_allclose(other.centroid_mm, one.centroid_mm, atol=0.2)


def test_seed_fixes_the_networks_and_leaves_torch_alone():
    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (
        train((0,), n_steps=2, n_folds=1, seed=seed)._networks[0].last.weight for seed in (1, 1, 2)
    )
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state()) and torch.get_num_threads() == n_threads


@pytest.mark.parametrize(
    "options", [{"n_steps": 0}, {"n_folds": 1.5}, {"seed": -1}, {"device": "cuda"}, {"device": "tpu"}]
)
def test_bad_options_are_named(options, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match=next(iter(options))):
        train((0,), **options)
