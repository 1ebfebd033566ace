"""The live loop: frames in, answers out, and the run on disk."""

import ipaddress
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from math import inf

import numba
import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Frame
from volmotion.io.run_folder import RunWriter
from volmotion.monitor import MotionMonitor
from volmotion.serve.answers import Answer, Answers
from volmotion.serve.clients import FLUSH_S, LOG, Client
from volmotion.serve.clock import Clock
from volmotion.serve.inbox import Arrival, Inbox

POLL_S = 0.05
# Each costs two threads.
MAX_CLIENTS = 256


@dataclass(frozen=True)
class ServeReport:
    """`n_refused` frames could not be followed, and are not in the run. A full disk ends `recorded`."""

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
        self, make_monitor: Callable[[], MotionMonitor], answers: Answers, tick_ms: float | None = None
    ) -> None:
        self._make_monitor, self._answers, self._tick_ms = make_monitor, answers, tick_ms
        self._monitor, self._inbox = make_monitor(), Inbox()
        answers.rehearse()
        # Numba's fallback for machines with no OpenMP aborts if two threads are in its kernels at once.
        self._turn = answers.decoding if numba.threading_layer() == "workqueue" else nullcontext()
        self._clients: list[Client] = []
        self._statuses, self._n_refused, self._recording = Counter[str](), 0, True
        self._clock, self._refusal = Clock(), ""
        # Keeps a notice from overtaking an answer. The forecast is stale from `_stale_at_s` on.
        self._telling, self._stale_at_s, self._stamp_s = threading.Lock(), inf, 0.0

    def run(self, listener: socket.socket, run: RunWriter, stop: threading.Event) -> ServeReport:
        threads = [
            threading.Thread(target=self._accept, args=(listener, stop), daemon=True),
            threading.Thread(target=self._watch, args=(stop,), daemon=True),
        ]
        for thread in threads:
            thread.start()
        try:
            while not stop.is_set():
                if (arrival := self._inbox.take(POLL_S)) is not None:
                    with self._turn:
                        answer = self._answer(arrival, run)
                    self._publish(answer, arrival)
        finally:
            stop.set()
            for thread in threads:
                thread.join()
            self._tell(self._answers.of_nothing("stale: The server is stopping.", self._stamp_s), last=True)
            deadline_s = time.monotonic() + FLUSH_S
            for client in self._clients:
                client.close(max(deadline_s - time.monotonic(), 0))
        run.n_dropped, statuses = self._inbox.n_dropped, self._statuses
        return ServeReport(statuses.total(), dict(statuses), run.n_dropped, self._n_refused, self._recording)

    def _tell(self, answer: Answer, *, last: bool = False) -> None:
        for client in self._clients:
            client.send(answer, last=last)

    def _publish(self, answer: Answer, arrival: Arrival) -> None:
        stamp_s, stale_s = arrival.frame.time_s, self._clock.stale_s
        with self._telling:
            if answer.status == "ok" and time.monotonic() - arrival.heard_s > stale_s:
                LOG.warning("A step took too long, so its forecast is stale.")
                answer = self._answers.of_nothing("stale: The answer took too long.", stamp_s)
            self._tell(answer)
            self._stale_at_s, self._stamp_s = time.monotonic() + stale_s, stamp_s

    def _watch(self, stop: threading.Event) -> None:
        """Apart from the loop, which a slow disk or a new monitor may hold up."""
        while not stop.wait(POLL_S):
            with self._telling:
                if time.monotonic() > self._stale_at_s:
                    self._stale_at_s = inf
                    self._tell(self._answers.of_nothing("stale: Frames have stopped.", self._stamp_s))
                    LOG.warning("Frames have stopped, so the forecast is stale.")

    def _accept(self, listener: socket.socket, stop: threading.Event) -> None:
        listener.settimeout(POLL_S)
        while not stop.is_set():
            try:
                link, address = listener.accept()
            except TimeoutError:
                continue
            except OSError:
                stop.wait(POLL_S)
                continue
            if len(clients := [client for client in self._clients if client.is_open]) >= MAX_CLIENTS:
                LOG.warning("A client is turned away, as there are %d already.", MAX_CLIENTS)
                link.close()
                continue
            client = Client(link, f"{address[0]}:{address[1]}", self._inbox, self._answers, self._tick_ms)
            self._clients = [*clients, client]
            client.start()

    def _answer(self, arrival: Arrival, run: RunWriter) -> Answer:
        frame = arrival.frame
        if self._clock.starts_again(frame.time_s, arrival.sender):
            LOG.warning("The sender's clock has gone back, so the monitor warms up again.")
            self._monitor = self._make_monitor()
        try:
            timed = self._clock.timed(frame)
            start_s = time.perf_counter()
            step = self._monitor.step(timed)
            step_time_s = time.perf_counter() - start_s
            radii_mm = self._answers.targets.uncertainty_mm(step.ahead)
            if not np.isfinite(step.ahead.coefficients.sum() + radii_mm.sum()):
                raise FloatingPointError("The forecast is not finite.")
        except InputError as error:
            return self._refuse(str(error), frame)
        except Exception:
            LOG.exception("The monitor failed on a frame, so it warms up again.")
            self._monitor = self._make_monitor()
            return self._refuse("The monitor failed on this frame.", frame)
        self._clock.advance(timed)
        self._statuses[step.status] += 1
        # What a listener has been told must be on disk, should the process be killed.
        if self._recording:
            try:
                run.append(step, step_time_s=step_time_s, grid=frame.grid, radii_mm=radii_mm)
            except (OSError, InputError):
                LOG.error(
                    "The run cannot be written, as the disk may be full. It ends here; forecasts go on."
                )
                self._recording = False
        return self._answers.of_forecast(
            step.ahead, radii_mm, frame.time_s, self._monitor.horizon_s, self._inbox.n_dropped
        )

    def _refuse(self, reason: str, frame: Frame) -> Answer:
        if reason != self._refusal:
            LOG.warning("%s", reason)
        self._refusal, self._n_refused = reason, self._n_refused + 1
        return self._answers.of_nothing(f"unreliable: {reason}", frame.time_s)
