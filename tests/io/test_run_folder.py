import csv
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from volmotion import Landmarks, MotionState, Step, read_run, save_model
from volmotion.io.run_folder import write_run
from volmotion.io.specs import RunSettings

SETTINGS = RunSettings(horizon_s=0.5, forecaster="none")
POINTS = Landmarks(("=1+1",), [[10.0, 20.0, -30.0]])


def make_step(model, n):
    rng = np.random.default_rng(n)
    status, reason = ("ok", "") if n % 2 else ("unreliable", "x" + "é" * 200)

    def state(time_s):
        spread = np.tril(rng.normal(size=(model.basis.n_channels,) * 2))
        return MotionState(model, rng.normal(size=model.n_coefficients), spread, time_s, status, reason)

    return Step(state(1.8e9 + n / 8), state(1.8e9 + n / 8 + 0.5), rng.random())


def write(folder, model, n_steps, points=POINTS):
    folder.mkdir()
    with write_run(folder, model, SETTINGS, points) as run:
        for n in range(n_steps):
            run.append(make_step(model, n), step_time_s=0.01)
    return folder


@pytest.fixture
def folder(phantom_model, tmp_path):
    return write(tmp_path / "run", phantom_model, 4)


def test_steps_come_back_as_they_were_written(folder, phantom_model):
    run = read_run(folder)
    assert (len(run), len(run[1:3]), run.finished, run.settings) == (4, 2, True, SETTINGS)
    assert run[-1].now.time_s == run.timeline.times_s[3]
    for n, step in enumerate(run):
        written = make_step(phantom_model, n)
        assert (step.match, step.status, step.reason) == (written.match, written.status, written.reason[:128])
        for got, wanted in ((step.now, written.now), (step.ahead, written.ahead)):
            assert got.time_s == wanted.time_s
            np.testing.assert_array_equal(got.coefficients, wanted.coefficients)
            np.testing.assert_allclose(got.spread, wanted.spread, rtol=1e-6)


def test_points_csv_holds_the_forecast_and_keeps_names_as_text(folder, phantom_model):
    header, given, centre, *rest = csv.reader((folder / "points.csv").read_text().splitlines())
    assert ",".join(header) == "time_s,target_time_s,name,x_mm,y_mm,z_mm,uncertainty_mm,status"
    assert (given[2], centre[2], given[7], len(rest)) == ("'=1+1", "tumour", "unreliable", 6)
    assert float(given[1]) - float(given[0]) == 0.5
    ahead = make_step(phantom_model, 0).ahead
    expected = np.r_[ahead.move_points(POINTS.points_mm)[0], ahead.uncertainty_mm(POINTS.points_mm)]
    np.testing.assert_allclose(np.array(given[3:7], float), expected, atol=1e-4)


def test_points_csv_has_its_header_even_with_nothing_to_follow(phantom_model, tmp_path):
    folder = write(tmp_path / "run", replace(phantom_model, structures={}), 2, None)
    assert len((folder / "points.csv").read_text().splitlines()) == 1
    assert read_run(folder).targets.names == ()


def test_a_run_opens_while_it_is_written_and_after_it_is_cut_off(phantom_model, tmp_path):
    with pytest.raises(KeyboardInterrupt), write_run(tmp_path, phantom_model, SETTINGS) as run:
        for n in range(3):
            assert len(read_run(tmp_path)) == n
            run.append(make_step(phantom_model, n), step_time_s=0.01)
        raise KeyboardInterrupt
    states = tmp_path / "states.bin"
    states.write_bytes(states.read_bytes()[:-10])
    assert [step.status for step in read_run(tmp_path)] == ["unreliable", "ok"]
    assert not read_run(tmp_path).finished


def test_memory_does_not_grow_with_the_length_of_a_run(folder, phantom_model, tmp_path):
    peaks = []
    for n_steps in (4, 400):
        tracemalloc.start()
        read_run(write(tmp_path / str(n_steps), phantom_model, n_steps))[-1]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.2 * (tmp_path / "400" / "states.bin").stat().st_size


@pytest.mark.parametrize(
    ("name", "change", "word"),
    [
        ("states.bin", lambda data: data[:-1], "of 4 steps"),
        ("states.bin", lambda data: data[: len(data) // 2], "2 of 4 steps"),
        ("states.bin", lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "checksum"),
        ("run.json", lambda data: data[:40], "damaged"),
        ("run.json", lambda data: b"[]", "damaged"),
        ("run.json", lambda data: data.replace(b'"horizon_s": 0.5', b'"horizon_s": -1'), "horizon_s"),
        ("run.json", lambda data: data.replace(b'"format_version": 1', b'"format_version": 2'), "newer"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(folder, refused, name, change, word):
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    refused(lambda: list(read_run(folder)), name, word)
    refused(lambda: read_run(folder).timeline, name, word)


def test_a_run_with_another_model_is_refused(folder, phantom_model, refused):
    save_model(replace(phantom_model, modes_mm=-phantom_model.modes_mm), folder / "model.vmm", overwrite=True)
    refused(lambda: read_run(folder), "model.vmm", "not the model")
    refused(lambda: read_run(folder.parent), "not a run")
