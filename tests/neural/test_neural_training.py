import numpy as np
import pytest

from volmotion import InputError, load_model, load_neural
from volmotion.neural import fit_neural_population, training
from volmotion.workflows.neural import train_files


def test_resumed_run_equals_an_unbroken_one(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_STEPS", 2)
    monkeypatch.setattr(training, "N_VALIDATION_SAMPLES", 1)
    unbroken = fit_neural_population(cohort, tmp_path, n_steps=4)
    next(tmp_path.glob("checkpoint_*")).unlink()
    loss_of, steps = training.loss_of, []

    def killed_once(*arguments):
        steps.append(None)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return loss_of(*arguments)

    monkeypatch.setattr(training, "loss_of", killed_once)
    with pytest.raises(KeyboardInterrupt):
        fit_neural_population(cohort, tmp_path, n_steps=4)
    resumed = fit_neural_population(cohort, tmp_path, n_steps=4)
    assert len(steps) == 5
    np.testing.assert_equal(resumed.decoder, unbroken.decoder)
    np.testing.assert_equal(resumed.encoder.tensors(), unbroken.encoder.tensors())


def test_subjects_held_out_are_never_trained_on(cohort, work_folder, monkeypatch):
    draw, drawn = training.draw, {True: set(), False: set()}

    def noted(path, rng, device, *, varied=True):
        drawn[varied].add(path)
        return draw(path, rng, device, varied=varied)

    monkeypatch.setattr(training, "draw", noted)
    monkeypatch.setattr(training, "N_VALIDATION_SAMPLES", 2)
    fit_neural_population(cohort, work_folder, n_steps=5)
    assert len(drawn[True]) == 2 and len(drawn[False]) == 1 and not drawn[True] & drawn[False]


def test_file_holds_the_population(cohort, population, work_folder, tmp_path):
    path = tmp_path / "cohort.vmp"
    error_mm = train_files(cohort, path, work_folder, n_steps=12, device="cpu", progress=False)
    loaded = load_neural(path)
    assert loaded.validation == population.validation and error_mm == loaded.validation.error_mm
    assert loaded.validation.rebuilt_error_mm < loaded.validation.uncorrected_mm
    np.testing.assert_equal(loaded.decoder, population.decoder)
    with pytest.raises(InputError, match="is a population"):
        load_model(path)
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(InputError, match="checksum"):
        load_neural(path)


@pytest.mark.parametrize(
    ("subjects", "options", "message"),
    [
        ((0, 1), {}, "at least 3 subjects"),
        ((0, 1, 0), {}, "Subjects 0 and 2 have the same"),
        ((0, 1, 2), {"n_steps": 0}, "at least 1 step"),
        ((0, 1, 2), {"device": "abacus"}, "cannot use the device"),
    ],
)
def test_bad_training_is_refused(cohort, work_folder, subjects, options, message):
    with pytest.raises(InputError, match=message):
        fit_neural_population([cohort[n] for n in subjects], work_folder, **options)
