"""Frames that wait for the monitor, from one sender at a time."""

import threading
import time
from collections import deque

from volmotion.errors import InputError
from volmotion.geometry import Frame

# A short hitch is caught up with. After a longer one, only the newest moment is worth answering.
MOST_WAIT_S, MOST_WAITING = 0.1, 6
# A sender that has been silent this long gives way, as it may have vanished without a word.
SILENT_S = 2.0
# The goodbye of one sender may still be on its way when the next one starts.
HANDOVER_S = 0.2


class Inbox:
    def __init__(self) -> None:
        self.n_dropped = 0
        self._changed = threading.Condition()
        self._waiting: deque[tuple[float, Frame]] = deque()
        self._sender: object = None
        self._heard_s, self._busy = 0.0, False
        self._untimed: dict[bytes, float] = {}

    def put(self, sender: object, frame: Frame) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._is_free(sender), HANDOVER_S):
                raise InputError("Another client is sending frames, and only one may at a time.")
            if sender is not self._sender:
                self._sender, self._untimed = sender, {}
            self._heard_s = time.monotonic()
            self._waiting.append((self._heard_s, self._timed(frame)))
            if len(self._waiting) > MOST_WAITING:
                self._keep_newest()
            self._changed.notify_all()

    def take(self, timeout_s: float) -> Frame | None:
        with self._changed:
            if self._busy:
                self._busy = False
                self._changed.notify_all()
            if not self._changed.wait_for(lambda: self._waiting, timeout_s):
                return None
            if time.monotonic() - self._waiting[0][0] > MOST_WAIT_S:
                self._keep_newest()
            self._busy = True
            return self._waiting.popleft()[1]

    def release(self, sender: object) -> None:
        """Make way for another sender, and wait until this one's frames are answered."""
        with self._changed:
            if sender is self._sender:
                self._sender = None
                self._changed.notify_all()
                self._changed.wait_for(lambda: not (self._waiting or self._busy), SILENT_S)

    def _is_free(self, sender: object) -> bool:
        return self._sender in (None, sender) or time.monotonic() - self._heard_s > SILENT_S

    def _timed(self, frame: Frame) -> Frame:
        """A recording may start at 0. A plane that comes at 0 again has no clock, and gets ours."""
        if frame.time_s != 0:
            return frame
        plane = frame.grid.direction.round(1).tobytes()
        if plane not in self._untimed and b"" not in self._untimed:
            self._untimed[plane] = self._heard_s
            return frame
        start_s = self._untimed.setdefault(b"", min(self._untimed.values()))
        return Frame(frame.array, frame.grid, self._heard_s - start_s)

    def _keep_newest(self) -> None:
        newest_s = self._waiting[-1][1].time_s
        while self._waiting[0][1].time_s != newest_s or len(self._waiting) > MOST_WAITING:
            self._waiting.popleft()
            self.n_dropped += 1
