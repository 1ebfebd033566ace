"""The live loop: frames in, answers out, and the run on disk."""

import ipaddress
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from statistics import median

from volmotion.errors import InputError
from volmotion.geometry import Frame
from volmotion.io.run_folder import RunWriter
from volmotion.monitor import MotionMonitor
from volmotion.monitor.gating import STALE_S
from volmotion.monitor.monitor import MOST_LATE_S
from volmotion.serve.answers import Answers
from volmotion.serve.clients import LOG, Client
from volmotion.serve.inbox import Inbox

POLL_S = 0.05
# Each costs two threads.
MAX_CLIENTS = 256
# A slow cine is stale after this many of its own intervals.
STALE_INTERVALS, MOST_STALE_S = 2.5, 3.0


@dataclass(frozen=True)
class ServeReport:
    """`n_refused` frames missed the patient, and are not in the run. A full disk ends `recorded`."""

    n_frames: int
    statuses: dict[str, int]
    n_dropped: int
    n_refused: int
    recorded: bool


@contextmanager
def listening(host: str, port: int) -> Iterator[socket.socket]:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        LOG.warning("Anyone who reaches this port can send frames and read the patient's images.")
    with listener:
        yield listener


class Server:
    def __init__(
        self, make_monitor: Callable[[], MotionMonitor], answers: Answers, tick_ms: float | None
    ) -> None:
        self._make_monitor, self._answers, self._tick_ms = make_monitor, answers, tick_ms
        self._monitor, self._inbox = make_monitor(), Inbox()
        self._clients: list[Client] = []
        self._statuses, self._n_refused, self._recording = Counter[str](), 0, True
        # The run's clock is the sender's plus an offset, which grows if the sender's clock starts again.
        self._offset_s, self._last_s = 0.0, -float("inf")
        self._intervals_s: deque[float] = deque([0.0], maxlen=9)

    def run(self, listener: socket.socket, run: RunWriter, stop: threading.Event) -> ServeReport:
        threading.Thread(target=self._accept, args=(listener, stop), daemon=True).start()
        answered_s = None
        try:
            while not stop.is_set():
                if (frame := self._inbox.take(POLL_S)) is not None:
                    self._answer(frame, run)
                    answered_s = time.monotonic()
                elif answered_s and time.monotonic() - answered_s > self._stale_s:
                    LOG.warning("Frames have stopped, so the forecast is stale.")
                    self._tell("stale: Frames have stopped.", max(self._last_s - self._offset_s, 0))
                    answered_s = None
        finally:
            stop.set()
            self._tell("stale: The server is stopping.", max(self._last_s - self._offset_s, 0))
            for client in self._clients:
                client.close()
        statuses = self._statuses
        return ServeReport(
            statuses.total(), dict(statuses), self._inbox.n_dropped, self._n_refused, self._recording
        )

    @property
    def _stale_s(self) -> float:
        return min(max(STALE_S, STALE_INTERVALS * median(self._intervals_s)), MOST_STALE_S)

    def _open_clients(self) -> list[Client]:
        return [client for client in self._clients if client.is_open]

    def _tell(self, text: str, time_s: float) -> None:
        self._answers.of_nothing(self._open_clients(), text, time_s)

    def _accept(self, listener: socket.socket, stop: threading.Event) -> None:
        listener.settimeout(4 * POLL_S)
        while not stop.is_set():
            with suppress(OSError):
                link, address = listener.accept()
                if len(clients := self._open_clients()) >= MAX_CLIENTS:
                    LOG.warning("A client is turned away, as there are %d already.", MAX_CLIENTS)
                    link.close()
                    continue
                client = Client(
                    link, f"{address[0]}:{address[1]}", self._inbox, self._answers.images, self._tick_ms
                )
                self._clients = [*clients, client]
                client.start()

    def _answer(self, frame: Frame, run: RunWriter) -> None:
        if frame.time_s + self._offset_s < self._last_s - MOST_LATE_S:
            LOG.warning(
                "The sender's clock has gone back, so the monitor warms up again. The run's clock goes on."
            )
            self._monitor, self._offset_s = self._make_monitor(), self._last_s + MOST_STALE_S - frame.time_s
        time_s, start_s = frame.time_s + self._offset_s, time.perf_counter()
        try:
            step = self._monitor.step(Frame(frame.array, frame.grid, time_s))
        except InputError as error:
            if not self._n_refused:
                LOG.warning("%s", error)
            self._n_refused += 1
            self._tell(f"unreliable: {error}", frame.time_s)
            return
        step_time_s = time.perf_counter() - start_s
        if 0 < time_s - self._last_s < MOST_STALE_S:
            self._intervals_s.append(time_s - self._last_s)
        self._last_s = max(time_s, self._last_s)
        self._statuses[step.status] += 1
        # What a listener has been told must be on disk, should the process be killed.
        if self._recording:
            try:
                run.n_dropped = self._inbox.n_dropped
                run.append(step, step_time_s=step_time_s, grid=frame.grid)
            except (OSError, InputError):
                LOG.error(
                    "The run cannot be written, as the disk may be full. It ends here, and forecasts go on."
                )
                self._recording = False
        self._answers.of_step(self._open_clients(), step, frame.time_s, self._inbox.n_dropped)
