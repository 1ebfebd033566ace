"""Sending a recorded cine as a scanner would."""

import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from volmotion.errors import InputError
from volmotion.io.cine import Cine
from volmotion.serve import igtl
from volmotion.workflows.reports import with_progress

TIMEOUT_S = 10.0


@dataclass(frozen=True)
class ReplayReport:
    """`statuses` counts the server's answers."""

    n_frames: int
    statuses: dict[str, int]


def replay(
    cine: Cine, *, host: str = "127.0.0.1", port: int, speed: float = 1.0, progress: bool = False
) -> ReplayReport:
    if not 0 < speed < float("inf"):
        raise InputError(f"The speed must be above 0, not {speed:g}.")
    if not cine.placed:
        raise InputError("A TrackRAD cine has no place in a 3D scan. Use `volmotion track` for it.")
    statuses, errors = Counter[str](), list[str]()
    # OpenIGTLink has no negative times.
    offset_s, start_s = max(-cine.times_s[0], 0), None
    try:
        with socket.create_connection((host, port), TIMEOUT_S) as link:
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link.settimeout(None)
            reader = threading.Thread(target=_listen, args=(link, statuses, errors), daemon=True)
            reader.start()
            for frame in with_progress(cine, "Sending", unit="frame", show=progress, total=len(cine)):
                message = igtl.image("cine", frame.time_s + offset_s, frame.array, frame.grid)
                start_s = start_s or time.monotonic()
                time.sleep(max(start_s + (frame.time_s - cine.times_s[0]) / speed - time.monotonic(), 0))
                if errors:
                    break
                link.sendall(message)
            link.shutdown(socket.SHUT_WR)
            reader.join(TIMEOUT_S)
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{host}:{port}: {cause}. Check that `volmotion serve` is listening there."
        ) from None
    if errors:
        raise InputError(f"The server refused the frames: {errors[0]}")
    return ReplayReport(len(cine), dict(statuses))


def _listen(link: socket.socket, statuses: Counter[str], errors: list[str]) -> None:
    def read(n_bytes: int) -> bytes:
        if len(data := stream.read(n_bytes)) < n_bytes:
            raise EOFError
        return data

    with suppress(EOFError, OSError, InputError), link.makefile("rb") as stream:
        while True:
            message = igtl.read_message(read)
            if (message.kind, message.name) == ("STRING", "status"):
                statuses[message.text().partition(":")[0]] += 1
            elif (message.kind, message.name) == ("STRING", "error"):
                errors.append(message.text())
