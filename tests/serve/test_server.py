import errno
import socket
import struct
import threading
from dataclasses import replace

import numba
import numpy as np
import pytest

import volmotion as vm
from volmotion.io import run_folder
from volmotion.monitor import gating
from volmotion.motion.targets import Targets
from volmotion.serve import clients, igtl, inbox, server
from volmotion.serve.answers import Answers


def status(answer):
    return answer["status"].text().partition(":")[0]


def packed(frame):
    return igtl.image("cine", frame.time_s, frame.array, frame.grid)


class Hold:
    """Keeps the thread that calls it until `go` is set."""

    def __init__(self):
        self.reached, self.go = threading.Event(), threading.Event()

    def __call__(self, *_):
        self.reached.set()
        assert self.go.wait(60)


def test_each_fault_is_logged_and_the_next_client_is_served(start, frames):
    live, good = start(), packed(frames[0])
    faults = {
        "bad CRC": good[:-1] + bytes([good[-1] ^ 1]),
        "oversized: 1099511627776": good[:42] + struct.pack(">QQ", 2**40, 0),
        "unknown message type MY-TYPE": igtl.packed("MY-TYPE", "x", 0, b"abc"),
        "garbage": b"GET / HTTP/1.1\r\n" * 8,
        "middle of a message, 100 bytes": good[:-100],
        "middle of a message, 1 bytes": b"\0",
        "oversized: 4294967295": struct.pack("<HI", 3, 2**32 - 1),
        "raw MRD message 1008": struct.pack("<H", 1008),
        "header is in mm": packed(
            replace(frames[0], grid=frames[0].grid.window(start=0, step=1e-3, size=frames[0].grid.size))
        ),
    }
    for frame, (reason, data) in zip(frames, faults.items(), strict=False):
        bad = live.connect()
        bad.send(data)
        bad.leave()
        live.logs(reason)
        peer = live.connect()
        assert status(peer.ask(frame)) == "warming_up"
        peer.leave()
    assert live.stop().n_frames == len(faults)


def test_connection_outlasts_a_split_header_and_a_bad_crc(start, frames, caplog, until):
    live = start()
    peer = live.connect()
    peer.send(packed(frames[0])[:-4] + b"oops")
    assert "CRC" in peer.answer("error")["error"].text()
    # Pieces that the server finds already joined leave nothing to log, so it may take several tries.
    for frame in frames:
        data = packed(frame)
        for at in range(0, 60, 20):
            peer.send(data[at : at + 20])
            threading.Event().wait(0.05)
        peer.send(data[60:])
        assert peer.answer()["status"].time_s == frame.time_s
        if "split" in caplog.text:
            break
    assert "split" in caplog.text


def test_reset_connection_is_logged(start, frames):
    live = start()
    with live.connect() as peer:
        peer.send(packed(frames[0])[:500])
        peer.link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    live.logs("vanished")
    assert status(live.connect().ask(frames[0])) == "warming_up"


def test_no_position_image_or_beam_unless_ok(warm, frames, phantom_model):
    _, sender = warm(gate=gating.Gate(phantom_model, margin_mm=100))
    answer = sender.ask(frames[20])
    assert list(answer) == ["tumour", "beam", "status"]
    assert answer["beam"].text() == "on"
    sender.send(igtl.packed("GET_IMAGE", "", 0, b""))
    for frame in (replace(frames[21], array=0 * frames[21].array), frames[19], frames[21]):
        answer = sender.ask(frame)
        assert (list(answer), status(answer)) == (["beam", "status"], "unreliable")
        assert answer["beam"].text() == "off"
    assert "twice with one timestamp" in answer["status"].text()
    # The request has waited, and is met once.
    assert list(sender.ask(frames[22])) == ["tumour", "volume", "beam", "status"]
    assert "volume" not in sender.ask(frames[23])
    sender.send(b"x" * 58)
    assert [status(answer := sender.answer()), answer["beam"].text()] == ["stale", "off"]


def test_second_sender_is_refused_until_the_first_has_left(start, frames):
    live = start()
    first, second = live.connect(), live.connect()
    first.ask(frames[0])
    second.put(frames[1])
    assert "Another client" in second.answer("error")["error"].text()
    first.leave()
    assert second.ask(frames[2])["status"].time_s == frames[2].time_s
    assert live.stop().n_frames == 2


def test_listener_that_never_reads_holds_no_one_up(warm, frames, monkeypatch):
    monkeypatch.setattr(clients, "MOST_BEHIND", 2)
    live, sender = warm()
    slow = live.connect()
    slow.send(igtl.string("request", 0, "volume,field") + igtl.string("request", 0, "?"))
    slow.answer("error")
    assert set(sender.statuses(frames[20:])) == {"ok"}
    live.logs("reads too slowly")


def test_slow_image_holds_no_one_up_and_is_withheld_once_trust_is_lost(warm, frames, monkeypatch):
    live, sender = warm()
    if numba.threading_layer() == "workqueue":
        pytest.skip("needs numba with OpenMP or TBB")
    viewer, hold = live.connect(), Hold()
    monkeypatch.setattr(live.answers, "_image", lambda *_: hold() or igtl.string("volume", 0, ""))
    viewer.send(igtl.string("request", 0, "volume") + igtl.string("request", 0, "?"))
    viewer.answer("error")
    sender.ask(frames[20])
    assert hold.reached.wait(60)
    assert sender.statuses([frames[21], replace(frames[22], array=0 * frames[22].array)]) == [
        "ok",
        "unreliable",
    ]
    # This answer shows that the one before has gone to every client.
    sender.ask(replace(frames[23], array=0 * frames[23].array))
    monkeypatch.setattr(clients, "MOST_LAG_S", 0)
    hold.go.set()
    answer = viewer.answer()
    assert (list(answer), status(answer)) == (["status"], "unreliable")


def test_image_that_cannot_be_made_closes_only_its_own_connection(warm, frames, monkeypatch):
    live, sender = warm()
    viewer = live.connect()
    monkeypatch.setattr(live.answers, "_image", lambda *_: 1 / 0)
    viewer.send(igtl.string("request", 0, "volume") + igtl.string("request", 0, "?"))
    viewer.answer("error")
    assert sender.statuses(frames[20:22]) == ["ok", "ok"]
    assert viewer.stream.read() == b""


def test_overrun_takes_the_newest_frame_and_counts_the_rest(start, frames, monkeypatch):
    monkeypatch.setattr(inbox, "MOST_WAIT_S", -1)
    live = start()
    sender, live.before_step = live.connect(), (hold := Hold())
    sender.put(frames[0])
    assert hold.reached.wait(60)
    sender.send(b"".join(map(packed, frames[1:11])) + igtl.string("request", 0, "?"))
    sender.answer("error")
    hold.go.set()
    first, newest = sender.answer()["status"], sender.answer()["status"]
    assert (first.time_s, newest.time_s) == (0, frames[10].time_s)
    assert newest.text().endswith("dropped=9")
    assert (live.stop().n_dropped, len(vm.read_run(live.folder))) == (9, 2)
    assert '"n_dropped": 9' in (live.folder / "run.json").read_text()


def test_listeners_hear_of_a_stale_forecast_even_while_the_loop_is_stuck(warm, frames, monkeypatch):
    live, sender = warm()
    listener = live.connect()
    assert status(sender.ask(frames[20])) == status(listener.answer()) == "ok"
    monkeypatch.setattr(gating, "MOST_STALE_S", 0.05)
    sender.ask(frames[21])
    live.before_step = hold = Hold()
    sender.put(frames[22])
    listener.answer()
    assert listener.answer()["status"].text() == "stale: Frames have stopped."
    assert hold.reached.wait(60)
    threading.Event().wait(0.06)
    hold.go.set()
    late = listener.answer()
    assert (list(late), late["status"].text()) == (["status"], "stale: The answer took too long.")


def test_sender_may_return_with_its_clock_going_on_or_starting_again(warm, frames, tumour_ras):
    live, sender = warm()
    sender.leave()
    sender = live.connect()
    assert sender.statuses(frames[20:22]) == ["ok", "ok"]
    sender.leave()
    sender = live.connect()
    assert set(sender.statuses(frames[:20])) == {"warming_up"}
    answer = sender.ask(frames[20])
    assert answer["status"].time_s == frames[20].time_s
    assert struct.unpack(">12f", answer["tumour"].content)[9:] == pytest.approx(tumour_ras[20], abs=0.01)
    # Also within one connection, where 0 must not be taken for the lack of a clock.
    answer = sender.ask(frames[0])
    assert (status(answer), answer["status"].time_s) == ("warming_up", 0)
    live.stop()
    assert (np.diff(vm.read_run(live.folder).timeline.times_s) > 0).all()


def test_frame_that_misses_the_patient_or_breaks_the_monitor_is_refused(start, frames):
    live = start()
    sender, grid = live.connect(), frames[0].grid
    far = replace(frames[0], grid=grid.window(start=(0, 0, 500), step=1, size=grid.size))
    assert "misses the patient" in sender.ask(far)["status"].text()
    live.before_step = lambda _: 1 / 0
    assert sender.statuses(frames[1:2]) == ["unreliable"]
    live.before_step = lambda _: None
    assert sender.statuses(frames[2:3]) == ["warming_up"]
    assert (live.stop().n_refused, len(vm.read_run(live.folder))) == (2, 1)


def test_forecast_that_is_not_finite_is_never_sent(warm, frames, monkeypatch):
    live, sender = warm()
    monkeypatch.setattr(live.answers.targets, "uncertainty_mm", lambda _: np.array([np.nan]))
    answer = sender.ask(frames[20])
    assert (list(answer), status(answer)) == (["status"], "unreliable")


def test_disk_that_fills_at_a_new_plane_ends_the_run_but_not_the_answers(start, frames, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    live = start()
    sender = live.connect()
    sender.ask(frames[0])
    monkeypatch.setattr(run_folder, "_write_spec", full)
    assert set(sender.statuses(frames[1:4])) == {"warming_up"}
    assert not live.stop().recorded
    run = vm.read_run(live.folder)
    assert (len(run), run.finished) == (1, False)


def test_client_beyond_the_limit_is_turned_away(start, frames, monkeypatch, peer_of):
    monkeypatch.setattr(server, "MAX_CLIENTS", 1)
    live = start()
    first = live.connect()
    with peer_of(live.port) as second:
        assert second.stream.read() == b""
    assert status(first.ask(frames[0])) == "warming_up"


def test_busy_port_is_refused():
    with server.listening("127.0.0.1", 0) as taken, pytest.raises(vm.InputError, match="another --port"):
        server.listening("127.0.0.1", taken.getsockname()[1]).__enter__()


def test_every_message_has_a_name_of_its_own(phantom_model):
    def answers(*names):
        points = vm.Landmarks(names, [phantom_model.reference.grid.centre_mm] * len(names))
        return Answers(phantom_model, Targets(phantom_model, points), None)

    assert answers("tumour_mask").images == ("volume", "field", "mask_1")
    with pytest.raises(vm.InputError, match="Shorten"):
        answers("x" * 20 + "a", "x" * 20 + "b")
    with pytest.raises(vm.InputError, match="Rename"):
        answers("status")
