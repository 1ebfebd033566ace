from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm
from volmotion.neural import NeuralEncoder, reader
from volmotion.surrogate import extractor


@pytest.fixture(scope="module")
def inhale(phantom):
    return phantom.phase_poses(4)[2]


@pytest.fixture(scope="module")
def frames(phantom, inhale):
    return [phantom.frame(inhale, phantom.plane(name, pixel_mm=3), 0.0) for name in ("sagittal", "coronal")]


def test_first_mode_takes_the_liver_down(neural_model, liver_points):
    assert neural_model.quality.engine == "neural population"
    assert (neural_model.at_depth(1).move_points(liver_points) - liver_points)[:, 2].mean() < -3


def test_two_slices_find_the_breath_within_the_radius(neural_model, phantom, inhale, frames, liver_points):
    state, truth = vm.estimate_motion(neural_model, frames), phantom.move_points(liver_points, inhale)
    errors_mm = np.linalg.norm(state.move_points(liver_points) - truth, axis=1)
    assert state.status == "ok"
    assert errors_mm.mean() < 0.4 * np.linalg.norm(truth - liver_points, axis=1).mean()
    assert np.mean(errors_mm < state.uncertainty_mm(liver_points)) >= 0.9


def test_encoder_reads_the_same_however_a_frame_is_stored(neural_model, frames):
    frame, read = frames[0], neural_model.encoder.reader(neural_model).read
    size = frame.grid.size
    grid = frame.grid.window(start=(size[0] - 1, 0, 0), step=(-1, 1, 1), size=size)
    latent = read([frame], np.zeros(3))
    assert latent[0] > 0
    np.testing.assert_allclose(
        read([vm.Frame(frame.array[..., ::-1], grid, 0.0)], np.zeros(3)), latent, atol=0.1
    )


def test_monitor_flags_what_it_cannot_read(neural_model, phantom, inhale, frames):
    monitor, frame = vm.MotionMonitor(neural_model, horizon_s=0.4, forecaster="ridge"), frames[0]
    aside = frame.grid.window(start=(0, 0, 40), step=1, size=frame.grid.size)
    cases = [
        (frame, "The forecaster has not yet seen a whole breath."),
        (frame, extractor.STALE),
        (replace(frame, array=frame.array * np.nan), extractor.BLANK),
        (replace(frame, array=np.random.default_rng(0).random(frame.array.shape)), extractor.STRANGE),
        (replace(frame, array=frame.array[:, ::-1]), extractor.STRANGE),
        (phantom.frame(inhale, phantom.plane("axial", pixel_mm=6), 0.0), reader.NOT_UPRIGHT),
        (replace(frame, grid=aside), reader.OFF_CENTRE),
    ]
    for n, (shown, reason) in enumerate(cases):
        step = monitor.step(replace(shown, time_s=0.2 * n))
        assert (step.status, step.reason) == ("unreliable" if n else "warming_up", reason)


def test_model_file_keeps_the_encoder(neural_model, tmp_path):
    vm.save_model(neural_model, tmp_path / "patient.vmm")
    loaded = vm.load_model(tmp_path / "patient.vmm")
    np.testing.assert_equal(loaded.encoder.tensors(), neural_model.encoder.tensors())


def test_an_inhale_gives_the_first_mode(population, phantom, phantom_scan, inhale, liver_points):
    model = population.personalize(phantom_scan[0], inhale=phantom_scan[2])
    errors_mm = model.at_depth(1).move_points(liver_points) - phantom.move_points(liver_points, inhale)
    assert np.linalg.norm(errors_mm, axis=1).mean() < 2
    with pytest.raises(vm.InputError, match="Swap"):
        population.personalize(phantom_scan[2], inhale=phantom_scan[0])


def test_a_slab_unlike_the_cohorts_scans_is_refused(population, phantom_scan):
    volume = phantom_scan[0]
    slab = volume.within(volume.grid.window(start=(0, 0, 20), step=1, size=(*volume.grid.size[:2], 10)))
    with pytest.raises(vm.InputError, match="litres of body"):
        population.personalize(slab)


def test_an_encoder_that_does_not_fit_is_refused(neural_model, phantom_model):
    with pytest.raises(vm.InputError, match="do not fit"):
        NeuralEncoder({}, 1.0).reader(neural_model)
    with pytest.raises(vm.InputError, match="reads 4 modes"):
        neural_model.encoder.reader(phantom_model)
    with pytest.raises(vm.InputError, match="not finite"):
        NeuralEncoder({"weight": np.array([np.nan])}, 1.0)
