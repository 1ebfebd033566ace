"""Each server is the test's own, on a loopback port that the system picks."""

import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import pytest

import volmotion as vm
from volmotion.io.run_folder import write_run
from volmotion.io.specs import RunSettings
from volmotion.monitor import gating
from volmotion.motion.targets import Targets
from volmotion.serve import clients, igtl, inbox
from volmotion.serve.answers import Answers
from volmotion.serve.server import Server, listening

TIMEOUT_S, NEVER_S = 60.0, 1e6


def wait_until(condition):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (found := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
    return found


class Peer:
    """A plain OpenIGTLink client."""

    def __init__(self, port):
        self.link = socket.create_connection(("127.0.0.1", port), TIMEOUT_S)
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream, self.send = self.link.makefile("rb"), self.link.sendall

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.link.close()

    def answer(self, end="status"):
        """Messages by name, up to and with `end`."""
        found = {}
        while end not in found:
            message = igtl.read_message(self.stream.read)
            found[message.name] = message
        return found

    def put(self, frame):
        self.send(igtl.image("cine", frame.time_s, frame.array, frame.grid))

    def ask(self, frame):
        self.put(frame)
        return self.answer()

    def statuses(self, frames):
        return [self.ask(frame)["status"].text().partition(":")[0] for frame in frames]

    def leave(self):
        """Returns once the server has let go."""
        with suppress(OSError):
            self.link.shutdown(socket.SHUT_WR)
            self.stream.read()


class Live:
    """A server in a thread. `before_step` is called with each frame, in the server's loop."""

    def __init__(self, model, folder, stack, caplog, *, forecaster="none", gate=None, tick_ms=None):
        self.folder, self._stack, self._caplog = folder, stack, caplog
        self.before_step = lambda frame: None
        live = self

        class Monitor(vm.MotionMonitor):
            def step(self, frame):
                live.before_step(frame)
                return super().step(frame)

        self.answers = Answers(model, Targets(model), gate)
        server = Server(partial(Monitor, model, horizon_s=0.4, forecaster=forecaster), self.answers, tick_ms)
        listener, self._stop = stack.enter_context(listening("127.0.0.1", 0)), threading.Event()
        self.port = listener.getsockname()[1]

        def serve():
            with write_run(folder, model, RunSettings(horizon_s=0.4, forecaster=forecaster)) as run:
                return server.run(listener, run, self._stop)

        folder.mkdir()
        self._served = stack.enter_context(ThreadPoolExecutor(1)).submit(serve)
        stack.callback(self.stop)

    def stop(self):
        self._stop.set()
        return self._served.result(TIMEOUT_S)

    def connect(self):
        peer = self._stack.enter_context(Peer(self.port))
        self.logs(f":{peer.link.getsockname()[1]} connected")
        return peer

    def logs(self, words, count=1):
        wait_until(lambda: sum(words in message for message in self._caplog.messages) >= count)


@pytest.fixture(scope="session")
def until():
    return wait_until


@pytest.fixture(scope="session")
def peer_of():
    return Peer


@pytest.fixture
def start(phantom_model, tmp_path, caplog, monkeypatch):
    """Every time limit is lifted, so that load changes nothing. A test of one puts it back."""
    caplog.set_level(logging.INFO, "volmotion.serve")
    for module, name in [(gating, "STALE_S"), (gating, "STALE_INTERVALS"), (inbox, "SILENT_S")]:
        monkeypatch.setattr(module, name, TIMEOUT_S)
    monkeypatch.setattr(gating, "MOST_STALE_S", NEVER_S)
    monkeypatch.setattr(clients, "MOST_LAG_S", NEVER_S)
    with ExitStack() as stack:
        yield partial(Live, phantom_model, tmp_path / "run", stack, caplog)


@pytest.fixture(scope="session")
def frames(phantom):
    """At 4 Hz, so that each time is exact in either protocol. The first 20 warm the monitor up."""
    planes = [phantom.plane(name, pixel_mm=4.0) for name in ("sagittal", "coronal")]
    return list(phantom.cine(vm.Breathing.simulate(3, 20), planes, duration_s=10, rate_hz=4))


@pytest.fixture(scope="session")
def steps(phantom_model, frames):
    monitor = vm.MotionMonitor(phantom_model, horizon_s=0.4, forecaster="none")
    found = [monitor.step(frame) for frame in frames]
    assert [step.status for step in found] == ["warming_up"] * 20 + ["ok"] * 20
    return found


@pytest.fixture(scope="session")
def tumour_ras(phantom_model, steps):
    targets = Targets(phantom_model)
    return [targets.move(step.ahead)[0] * (-1, -1, 1) for step in steps]


@pytest.fixture
def warm(start, frames):
    """A server and its sender, whose next frame is the first that is ok."""

    def run(**options):
        live = start(**options)
        sender = live.connect()
        assert set(sender.statuses(frames[:20])) == {"warming_up"}
        return live, sender

    return run
