"""One connection: a thread that reads it, and one that writes to it, so that neither holds up the monitor."""

import logging
import socket
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Frame
from volmotion.serve import igtl, mrd
from volmotion.serve.answers import Answer, Answers
from volmotion.serve.inbox import HANDOVER_S, Inbox

LOG = logging.getLogger("volmotion.serve")
# A listener that is this many answers behind loses the oldest, and positions this old give way to later news.
MOST_BEHIND, MOST_LAG_S = 32, 0.25
# What the system holds for a listener can no longer be taken back, so it gets little at a time.
UNSENT_BYTES = 16_384
# An MRD client is known by its first bytes. It has this long to send them before it is sent a notice.
GREETING_S = 1.0
# A client may go on making one mistake with every frame.
MOST_COMPLAINTS = 20
FLUSH_S = 1.0


class Client:
    def __init__(
        self, link: socket.socket, label: str, inbox: Inbox, answers: Answers, tick_ms: float | None
    ) -> None:
        self.is_open = True
        self._link, self._label, self._inbox = link, label, inbox
        self._answers, self._tick_ms = answers, tick_ms
        self._is_mrd: bool | None = None
        self._unread, self._patience_s = b"", HANDOVER_S
        self._always: frozenset[str] = frozenset()
        self._once: set[str] = set()
        self._outbox: deque[Answer] = deque(maxlen=MOST_BEHIND)
        self._changed, self._said = threading.Condition(), set[str]()
        self._writer = threading.Thread(target=self._write, daemon=True)

    def start(self) -> None:
        with suppress(OSError, AttributeError):
            self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            self._link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, UNSENT_BYTES)
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()
        LOG.info("%s connected.", self._label)

    def send(self, answer: Answer, *, last: bool = False) -> None:
        """Never waits."""
        with self._changed:
            if self.is_open:
                if len(self._outbox) == MOST_BEHIND:
                    self._log("It reads too slowly, so it loses its oldest answers.")
                self._outbox.append(answer)
                self.is_open = not last
                self._changed.notify()

    def close(self, flush_s: float = FLUSH_S) -> None:
        with self._changed:
            self.is_open = False
            self._changed.notify()
        self._writer.join(flush_s)
        self._hang_up()
        self._link.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def _write(self) -> None:
        with self._changed:
            self._changed.wait_for(self._may_speak, GREETING_S)
        try:
            while answer := self._next():
                self._link.sendall(mrd.text(answer.text) if self._is_mrd else self._packed(answer))
            if self._is_mrd:
                self._link.sendall(mrd.GOODBYE)
        except OSError:
            # The reader reports it, once it has taken what did arrive.
            pass
        except Exception:
            LOG.exception("%s: Its answer could not be made. The connection is closed.", self._label)
            self._hang_up()

    def _may_speak(self) -> bool:
        return self._is_mrd is not None or not self.is_open or any(a.status != "stale" for a in self._outbox)

    def _next(self) -> Answer | None:
        with self._changed:
            self._changed.wait_for(lambda: self._outbox or not self.is_open)
            return self._fresh(self._outbox.popleft()) if self._outbox else None

    def _fresh(self, answer: Answer) -> Answer:
        """This answer or, if its positions have been overtaken, a later one."""
        while (
            answer.status == "ok"
            and time.monotonic() - answer.made_s > MOST_LAG_S
            and any(later.status != "error" for later in self._outbox)
        ):
            self._log("It reads too slowly, so it loses its oldest answers.")
            answer = self._outbox.popleft()
        return answer

    def _packed(self, answer: Answer) -> bytes:
        with self._changed:
            wanted = self._always | self._once
        if not (wanted and answer.image):
            return answer.positions + answer.ending
        with self._answers.decoding:
            images = [answer.image(name) for name in sorted(wanted)]
        with self._changed:
            # Frames have gone on arriving meanwhile.
            if (answer := self._fresh(answer)).status != "ok":
                return answer.ending
            self._once -= wanted
        return b"".join([answer.positions, *images, answer.ending])

    def _read(self) -> None:
        try:
            if self._has_more():
                self._unread = self._exactly(2)
            with self._changed:
                self._is_mrd = self._unread in mrd.STARTS
                self._changed.notify()
            stream = mrd.MrdReader(self._exactly, self._tick_ms) if self._is_mrd else None
            while self._has_more() and self._take_message(stream):
                pass
            LOG.info("%s left.", self._label)
        except InputError as error:
            self._complain(f"{error} The connection is closed.", always=True)
            self.send(self._answers.of_nothing("stale: The connection is closed.", 0), last=True)
        except OSError as error:
            if self.is_open:
                LOG.warning("%s vanished: %s.", self._label, error.strerror)
        finally:
            self._inbox.release(self)
            self.close()

    def _take_message(self, stream: mrd.MrdReader | None) -> bool:
        try:
            with np.errstate(all="ignore"):
                if stream is None:
                    self._handle(igtl.read_message(self._exactly))
                elif (frame := stream.next_frame()) is not None:
                    self._put(frame)
                else:
                    return False
        except igtl.LostStream:
            raise
        except InputError as error:
            self._complain(str(error))
        return True

    def _put(self, frame: Frame) -> None:
        # Were a refused sender to wait with each frame, they would pile up, and later pass for new ones.
        patience_s, self._patience_s = self._patience_s, 0.0
        self._inbox.put(self, frame, patience_s)

    def _handle(self, message: igtl.Message) -> None:
        if message.kind == "IMAGE":
            self._put(message.frame())
        elif message.kind == "GET_IMAGE":
            with self._changed:
                self._once |= self._known([message.name or "volume"])
        elif (message.kind, message.name) == ("STRING", "request"):
            self._always = self._known([word.strip() for word in message.text().split(",") if word.strip()])
        else:
            self._log(f"It sent the unknown message type {message.kind}, which is skipped.")

    def _known(self, names: Sequence[str]) -> frozenset[str]:
        if set(names) - set(self._answers.images):
            raise InputError(f"It asked for an unknown image. There are: {', '.join(self._answers.images)}.")
        return frozenset(names)

    def _has_more(self) -> bool:
        return bool(self._unread or self._link.recv(1, socket.MSG_PEEK))

    def _exactly(self, n_bytes: int) -> bytes:
        first, self._unread = self._unread[:n_bytes], self._unread[n_bytes:]
        # Memory grows with the bytes that arrive, not with those that are announced.
        pieces, left = [first], n_bytes - len(first)
        while left:
            if not (piece := self._link.recv(min(left, 1 << 20))):
                raise igtl.LostStream(f"It vanished in the middle of a message, {left} bytes short.")
            pieces.append(piece)
            left -= len(piece)
        if len(pieces) > 2 and n_bytes == igtl.HEADER.size:
            self._log("A header came split in pieces, which were joined.")
        return b"".join(pieces)

    def _complain(self, reason: str, *, always: bool = False) -> None:
        self._log(reason, always=always)
        self.send(self._answers.of_mistake(reason))

    def _log(self, reason: str, *, always: bool = False) -> None:
        if always or (reason not in self._said and len(self._said) < MOST_COMPLAINTS):
            self._said.add(reason)
            LOG.warning("%s: %s", self._label, reason)
