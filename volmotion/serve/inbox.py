"""Frames that wait for the monitor, from one sender at a time."""

import threading
import time
from collections import deque
from dataclasses import dataclass, replace

from volmotion.errors import InputError
from volmotion.geometry import Frame

# A short hitch is caught up with. After a longer one, only the newest moment is worth answering.
MOST_WAIT_S, MOST_WAITING = 0.1, 6
# A sender that has been silent this long gives way, as it may have vanished without a word.
SILENT_S = 2.0
# The goodbye of one sender may still be on its way when the next one starts.
HANDOVER_S = 0.2
# Beyond these the header is wrong, or in other units.
LEAST_SPACING_MM, MOST_SPACING_MM = 0.05, 200.0


@dataclass(frozen=True)
class Arrival:
    """`heard_s` is on `time.monotonic`."""

    frame: Frame
    sender: object
    heard_s: float


class Inbox:
    def __init__(self) -> None:
        self.n_dropped = 0
        self._changed = threading.Condition()
        self._waiting: deque[Arrival] = deque()
        self._sender: object = None
        self._heard_s, self._busy = 0.0, False
        self._planes_at_zero: list[bytes] = []
        self._zero_s, self._has_clock = 0.0, True

    def put(self, sender: object, frame: Frame, patience_s: float = 0.0) -> None:
        """Waits at most `patience_s` for another sender to leave."""
        if (
            not LEAST_SPACING_MM
            <= frame.grid.spacing_mm.min()
            <= frame.grid.spacing_mm.max()
            <= MOST_SPACING_MM
        ):
            raise InputError(f"A frame has {frame.grid}. Check that its header is in mm.")
        with self._changed:
            if not self._changed.wait_for(lambda: self._is_free(sender), patience_s):
                raise InputError("Another client is sending frames, and only one may at a time.")
            if sender is not self._sender or frame.time_s != 0:
                self._sender, self._planes_at_zero, self._has_clock = sender, [], True
            self._heard_s = time.monotonic()
            self._waiting.append(Arrival(self._timed(frame), sender, self._heard_s))
            if len(self._waiting) > MOST_WAITING:
                self._keep_newest()
            self._changed.notify_all()

    def take(self, timeout_s: float) -> Arrival | None:
        """Also says that the frame before has been answered."""
        with self._changed:
            if self._busy:
                self._busy = False
                self._changed.notify_all()
            if not self._changed.wait_for(lambda: self._waiting, timeout_s):
                return None
            if time.monotonic() - self._waiting[0].heard_s > MOST_WAIT_S:
                self._keep_newest()
            self._busy = True
            return self._waiting.popleft()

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
        """A recording may start at 0. A sender that stays there has no clock, and gets ours."""
        if frame.time_s == 0 and self._has_clock:
            plane, earlier = frame.grid.affine.tobytes(), self._planes_at_zero
            self._zero_s = self._zero_s if earlier else self._heard_s
            self._has_clock = plane not in earlier and len(earlier) < MOST_WAITING
            earlier.append(plane)
        return frame if self._has_clock else replace(frame, time_s=self._heard_s - self._zero_s)

    def _keep_newest(self) -> None:
        newest_s = self._waiting[-1].frame.time_s
        while self._waiting[0].frame.time_s != newest_s or len(self._waiting) > MOST_WAITING:
            self._waiting.popleft()
            self.n_dropped += 1
