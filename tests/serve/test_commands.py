"""`serve` as a process, and `replay`."""

import json
import logging
import re
import resource
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import volmotion as vm
from volmotion.cli import app
from volmotion.io.cine import Cine, read_cine, write_cine
from volmotion.io.model_file import save_model
from volmotion.serve import inbox
from volmotion.serve.replay import replay


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def files(tmp_path_factory, phantom_model, frames):
    folder = tmp_path_factory.mktemp("files")
    save_model(phantom_model, folder / "model.vmm")
    for n in (0, 1):
        write_cine(frames[n:26:2], folder / f"plane_{n}.nii")
    return folder / "model.vmm", [folder / "plane_0.nii", folder / "plane_1.nii"]


@contextmanager
def served(model, out, *options):
    words = ["serve", model, "--horizon", "0.4", "--out", out, "--port", "0", *options]
    with subprocess.Popen(
        [sys.executable, "-m", "volmotion", *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process, int(re.fullmatch(r"listening on 127.0.0.1:(\d+)\n", process.stdout.readline())[1])
        finally:
            process.kill()


def send_in_lockstep(peer, frames):
    for frame in frames:
        peer.put(frame)
        # A busy machine may put a stale notice in between.
        while "Frames have stopped" in peer.answer()["status"].text():
            pass


def test_killed_server_leaves_the_run_that_forecast_writes(files, tmp_path, peer_of):
    model, planes = files
    with served(model, tmp_path / "live") as (process, port), peer_of(port) as peer:
        send_in_lockstep(peer, read_cine(*planes))
        assert len(vm.read_run(tmp_path / "live")) == 26
        process.kill()
    assert invoke("forecast", model, *planes, "--horizon", 0.4, "--out", tmp_path / "later").exit_code == 0
    live, later = vm.read_run(tmp_path / "live"), vm.read_run(tmp_path / "later")
    assert (live.finished, live[-1].status, live.settings) == (False, "ok", later.settings)
    assert list(live.timeline.statuses) == list(later.timeline.statuses)
    assert live.timeline.target_times_s == pytest.approx(later.timeline.target_times_s)
    moved = [run.targets.move_all(run.timeline.coefficients) for run in (live, later)]
    assert np.abs(moved[0] - moved[1]).max() < 0.01
    assert sorted(p.name for p in live.path.iterdir()) == sorted(p.name for p in later.path.iterdir())
    result = invoke("evaluate", live.path, "--latency", 0.4, "--margin", 8, "--json")
    assert json.loads(result.stdout)["gating"]["target"] == "tumour"
    assert "at the same duty" in invoke("evaluate", live.path, "--gate", "tumour").stdout


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_full_disk_leaves_whole_steps_and_ctrl_c_reports_it(files, frames, tmp_path, peer_of):
    out = tmp_path / "live"
    with served(files[0], out, "--forecaster", "none", "--json") as (process, port), peer_of(port) as peer:
        send_in_lockstep(peer, frames[:4])
        limit = (out / "states.bin").stat().st_size * 11 // 8
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        send_in_lockstep(peer, frames[4:8])
        process.send_signal(signal.SIGINT)
        report, log = process.communicate(timeout=60)
    assert (process.returncode, json.loads(report)["recorded"], json.loads(report)["n_frames"]) == (
        1,
        False,
        8,
    )
    assert "disk may be full" in log
    run = vm.read_run(out)
    assert (len(run.timeline.times_s), len(run.step_times_ms()), run.finished) == (5, 5, False)


@pytest.mark.parametrize(
    ("options", "words"),
    [(["--tick-ms", 0], "tick"), (["--gate", "spleen"], "spleen"), (["--horizon", -1], "horizon")],
)
def test_bad_option_leaves_no_run(files, tmp_path, options, words, monkeypatch):
    monkeypatch.setattr(logging.getLogger("volmotion.serve"), "handlers", [])
    result = invoke("serve", files[0], "--horizon", 0.4, "--out", tmp_path / "run", "--port", 0, *options)
    assert (result.exit_code, words in result.stderr, list(tmp_path.iterdir())) == (1, True, [])


def test_replay_sends_every_frame_with_its_time(start, files, monkeypatch):
    monkeypatch.setattr(inbox, "MOST_WAIT_S", 60)
    monkeypatch.setattr(inbox, "MOST_WAITING", 60)
    monkeypatch.setattr("volmotion.serve.replay.TIMEOUT_S", 60)
    pauses_s = []
    monkeypatch.setattr(
        "volmotion.serve.replay.time", SimpleNamespace(monotonic=lambda: 7.0, sleep=pauses_s.append)
    )
    live = start()
    result = invoke("replay", *files[1], "--port", live.port, "--speed", 2)
    assert result.stdout == "Sent 26 frames, 20 warming up, 6 ok.\n"
    live.stop()
    run = vm.read_run(live.folder)
    assert run.finished
    assert run.timeline.times_s == pytest.approx(np.arange(26) / 4)
    assert pauses_s == pytest.approx(np.arange(26) / 8)


def test_replay_says_why_it_cannot_send(start, files, frames):
    live, cine = start(), read_cine(*files[1])
    live.connect().ask(frames[0])
    with pytest.raises(vm.InputError, match="Another client"):
        replay(cine, port=live.port, speed=50)
    with pytest.raises(vm.InputError, match="speed"):
        replay(cine, port=live.port, speed=0)
    with pytest.raises(vm.InputError, match="TrackRAD"):
        replay(Cine(cine.planes, placed=False), port=live.port)
    with socket.socket() as deaf, pytest.raises(vm.InputError, match="is listening there"):
        deaf.bind(("127.0.0.1", 0))
        replay(cine, port=deaf.getsockname()[1])
