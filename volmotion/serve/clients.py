"""One connection: a thread that reads it, and one that writes to it, so that neither holds up the monitor."""

import logging
import socket
import threading
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np

from volmotion.errors import InputError
from volmotion.serve import igtl, mrd
from volmotion.serve.inbox import Inbox

LOG = logging.getLogger("volmotion.serve")
# A listener that is this many answers behind loses the oldest.
MOST_BEHIND = 8
# A client may go on making one mistake with every frame.
MOST_COMPLAINTS = 20
FLUSH_S = 1.0
Part = bytes | Callable[[], bytes]
"""A message, or what packs a large one."""


class Client:
    """`images` are the names that it may ask for."""

    def __init__(
        self, link: socket.socket, label: str, inbox: Inbox, images: Collection[str], tick_ms: float | None
    ) -> None:
        self.is_mrd, self.is_open = False, True
        self._link, self._label, self._inbox, self._images, self._tick_ms = (
            link,
            label,
            inbox,
            images,
            tick_ms,
        )
        self._always: frozenset[str] = frozenset()
        self._once: set[str] = set()
        self._outbox: deque[Sequence[Part]] = deque(maxlen=MOST_BEHIND)
        self._changed, self._said = threading.Condition(), set[str]()
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._writer = threading.Thread(target=self._write, daemon=True)

    def start(self) -> None:
        LOG.info("%s connected.", self._label)
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, parts: Sequence[Part]) -> None:
        """Never waits."""
        with self._changed:
            if len(self._outbox) == MOST_BEHIND:
                self._log("It reads too slowly, so it loses its oldest answers.")
            self._outbox.append(parts)
            self._changed.notify()

    def take_requests(self) -> list[str]:
        with self._changed:
            wanted, self._once = self._always | self._once, set()
        return sorted(wanted)

    def close(self) -> None:
        with self._changed:
            self.is_open = False
            self._changed.notify()
        self._writer.join(FLUSH_S)
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)
        self._link.close()

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._outbox or not self.is_open)
                    if not self._outbox:
                        return
                    parts = self._outbox.popleft()
                self._link.sendall(b"".join(part() if callable(part) else part for part in parts))

    def _read(self) -> None:
        try:
            self.is_mrd = self._link.recv(2, socket.MSG_PEEK | socket.MSG_WAITALL) in mrd.STARTS
            stream = mrd.MrdReader(self._exactly, self._tick_ms) if self.is_mrd else None
            while self._link.recv(1, socket.MSG_PEEK) and self._take_message(stream):
                pass
            LOG.info("%s left.", self._label)
        except InputError as error:
            self._complain(f"{error} The connection is closed.", always=True)
        except OSError as error:
            LOG.info("%s vanished: %s.", self._label, error.strerror)
        finally:
            self._inbox.release(self)
            if self.is_mrd:
                self.send([mrd.GOODBYE])
            self.close()

    def _take_message(self, stream: mrd.MrdReader | None) -> bool:
        try:
            with np.errstate(all="ignore"):
                if stream is None:
                    self._handle(igtl.read_message(self._exactly))
                elif (frame := stream.next_frame()) is not None:
                    self._inbox.put(self, frame)
                else:
                    return False
        except igtl.LostStream:
            raise
        except ValueError as error:
            self._complain(str(error) if isinstance(error, InputError) else "A message is malformed.")
        return True

    def _handle(self, message: igtl.Message) -> None:
        if message.kind == "IMAGE":
            self._inbox.put(self, message.frame())
        elif message.kind == "GET_IMAGE":
            with self._changed:
                self._once |= self._known([message.name])
        elif (message.kind, message.name) == ("STRING", "request"):
            self._always = self._known([word.strip() for word in message.text().split(",") if word.strip()])
        else:
            self._log(f"It sent the unknown message type {message.kind}, which is skipped.")

    def _known(self, names: Sequence[str]) -> frozenset[str]:
        if set(names) - set(self._images):
            raise InputError("It asked for an unknown image. Ask for volume, field or a structure's name.")
        return frozenset(names)

    def _exactly(self, n_bytes: int) -> bytes:
        # Memory grows with the bytes that arrive, not with those that are announced.
        pieces, left = [], n_bytes
        while left:
            if not (piece := self._link.recv(min(left, 1 << 20))):
                raise igtl.LostStream(f"It vanished in the middle of a message, {left} bytes short.")
            pieces.append(piece)
            left -= len(piece)
        if len(pieces) > 1 and n_bytes == igtl.HEADER.size:
            self._log("A header came split in pieces, which were joined.")
        return b"".join(pieces)

    def _complain(self, reason: str, *, always: bool = False) -> None:
        self._log(reason, always=always)
        self.send([mrd.text(f"error: {reason}") if self.is_mrd else igtl.string("error", 0, reason)])

    def _log(self, reason: str, *, always: bool = False) -> None:
        if always or (reason not in self._said and len(self._said) < MOST_COMPLAINTS):
            self._said.add(reason)
            LOG.warning("%s: %s", self._label, reason)
