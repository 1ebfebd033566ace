from dataclasses import astuple, replace

import numpy as np
import pytest
import SimpleITK as sitk

import volmotion as vm
from volmotion.evaluation.frames import score_frames
from volmotion.evaluation.overlap import Overlap
from volmotion.evaluation.stages import stage_errors
from volmotion.evaluation.structures import score_structures

TIMES_S = np.arange(10) / 5


def steps_of(model, now_mm, ahead_mm):
    """A patient at rest, of whom the estimate and the forecast are off by these shifts."""

    def state(shift_mm, time_s):
        return replace(model.state(np.r_[np.zeros(model.n_modes), shift_mm]), time_s=time_s)

    return [vm.Step(state(now_mm, t), state(ahead_mm, t + 0.4), 1.0) for t in TIMES_S]


def test_each_stage_gets_the_error_that_was_put_into_it(phantom, phantom_model):
    marks = phantom.landmarks()
    truth = {
        n: vm.Track(TIMES_S, np.tile(p, (10, 1))) for n, p in zip(marks.names, marks.points_mm, strict=True)
    }
    phases = [
        vm.Landmarks(
            marks.names, phantom_model.at_phase(n).move_points(marks.points_mm) + np.array([0, 3, 0])
        )
        for n in range(4)
    ]
    steps, targets = steps_of(phantom_model, (1, 0, 0), (1, 0, 2)), vm.Targets(phantom_model, marks)
    found = stage_errors(phantom_model, steps, targets, truth, phases)
    assert astuple(found.overall) == pytest.approx((3, 0, 1, 2), abs=1e-3)
    truth["tumour"] = vm.Track(TIMES_S, truth["tumour"].points_mm + 5)
    assert stage_errors(phantom_model, steps, targets, truth).points["tumour"].model > 6
    few = stage_errors(phantom_model, steps, targets, {"tumour": truth["tumour"]}).overall
    assert astuple(few)[:3] == (None, None, None)
    with pytest.raises(vm.InputError, match="2 tables of landmarks for 4 phases"):
        stage_errors(phantom_model, steps, targets, truth, phases[:2])


def test_frames_alone_show_how_far_a_state_is_off(phantom, phantom_model):
    frames = [phantom.frame(vm.Pose(), phantom.plane("coronal"), time_s) for time_s in (0.8, 1.1, 9.0)]
    steps = steps_of(phantom_model, (0, 0, 3), (0, 0, -1.5))
    found = score_frames(phantom_model, steps, frames)
    misses = [part.miss_mm for part in (found.no_motion_model, found.no_forecast, found.ahead)]
    assert (found.n_frames, misses) == (2, pytest.approx([0, 3, 1.5], abs=0.4))
    with pytest.raises(vm.InputError, match="No frame falls"):
        score_frames(phantom_model, steps, frames[2:])


def test_overlap_agrees_with_simpleitk(oblique_grid):
    offsets = oblique_grid.points() - oblique_grid.centre_mm
    one, other = (
        vm.Volume(
            (np.linalg.norm(offsets - shift, axis=1) < radius).reshape(oblique_grid.shape), oblique_grid
        )
        for shift, radius in ((0, 20), (4, 17))
    )
    overlap, distance = sitk.LabelOverlapMeasuresImageFilter(), sitk.HausdorffDistanceImageFilter()
    for measure in (overlap, distance):
        measure.Execute(one.to_sitk(), other.to_sitk())
    found = Overlap.between(one, other)
    assert found.dice == pytest.approx(overlap.GetDiceCoefficient())
    assert (
        found.hausdorff_95_mm < found.hausdorff_mm == pytest.approx(distance.GetHausdorffDistance(), abs=0.01)
    )


def test_masks_that_cannot_be_scored_are_refused(phantom_model):
    tumour = phantom_model.structures["tumour"]
    for shift_mm, time_s, message in (((0, 0, 0), 50.0, "No ok step"), ((900, 0, 0), 0.8, "out of the scan")):
        with pytest.raises(vm.InputError, match=message):
            score_structures(steps_of(phantom_model, shift_mm, shift_mm), [(time_s, "tumour", tumour)])
