import numpy as np
import pytest
import SimpleITK as sitk

import volmotion as vm


@pytest.fixture
def grid(oblique_grid):
    return oblique_grid.window(start=0, step=1, size=(52, 44, 1))


def box(rows, columns):
    mask = np.zeros((44, 52), bool)
    mask[slice(*rows), slice(*columns)] = True
    return mask


def test_shifted_square_scores_its_shift(grid):
    scores = vm.score_contours([box((10, 30), (13, 33))], [box((10, 30), (10, 30))], grid)
    assert scores.dice == pytest.approx(17 / 20)
    assert (scores.hausdorff_mm, scores.hausdorff_95_mm, scores.centroid_mm) == pytest.approx([3 * 1.8] * 3)


def test_distances_between_outlines_match_simpleitk(grid):
    y, x = np.indices(grid.shape[1:])
    one, other = np.hypot(y - 20, x - 22) < 12, np.hypot(1.6 * (y - 24), x - 25) < 9
    outlines = []
    for mask in (one, other):
        image = sitk.GetImageFromArray(mask.astype(np.uint8))
        image.SetSpacing(grid.spacing_mm[:2].tolist())
        outlines.append(sitk.BinaryContour(image, fullyConnected=False))
    distance = sitk.HausdorffDistanceImageFilter()
    distance.Execute(*outlines)
    scores = vm.score_contours([one], [other], grid)
    assert scores.hausdorff_mm == pytest.approx(distance.GetHausdorffDistance(), abs=1e-4)
    assert scores.mean_surface_mm == pytest.approx(distance.GetAverageHausdorffDistance(), abs=1e-4)


def test_trackrad_drops_the_first_frame_and_measures_one_way(grid):
    dot, line, empty = box((5, 6), (5, 6)), box((5, 6), (5, 16)), box((0, 0), (0, 0))
    scores = vm.score_contours([empty, dot, dot], [line, line, empty], grid, scoring="trackrad")
    assert (scores.n_frames, scores.mean_surface_mm) == (1, 0)
    assert scores.hausdorff_95_mm == pytest.approx(9.5 * 1.8)
    assert vm.score_contours([dot], [line], grid).mean_surface_mm == pytest.approx(5 * 1.8 / 2)


def test_empty_prediction_costs_the_side_of_the_frame(grid):
    scores = vm.score_contours([box((0, 0), (0, 0))], [box((5, 9), (5, 9))], grid)
    assert (scores.dice, scores.centroid_mm) == pytest.approx((0, 44 * 2.2))


def test_only_standard_scoring_uses_the_finer_centroid(grid):
    mask = box((5, 9), (5, 9))
    contours = [vm.Contour(mask, vm.Volume(mask[None], grid).centroid_mm + np.eye(3)[0], 0, 1, "ok")] * 2
    assert vm.score_contours(contours, [mask] * 2, grid).centroid_mm == pytest.approx(1)
    assert vm.score_contours(contours, [mask] * 2, grid, scoring="trackrad").centroid_mm == 0


def test_bad_input_is_refused(grid):
    mask = box((5, 9), (5, 9))
    for words, true, scoring in [
        ("no scoring", [mask], "mine"),
        ("has shape", [mask.T], "standard"),
        ("one a frame", [], "standard"),
        ("No frame", [mask], "trackrad"),
    ]:
        with pytest.raises(vm.InputError, match=words):
            vm.score_contours([mask], true, grid, scoring=scoring)
