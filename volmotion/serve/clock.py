"""The run's clock, which goes on when a sender's starts again."""

from collections import deque
from dataclasses import replace
from math import inf

from volmotion.errors import InputError
from volmotion.geometry import Frame
from volmotion.monitor.gating import MOST_STALE_S, stale_after_s
from volmotion.monitor.monitor import MOST_LATE_S

N_INTERVALS = 9


class Clock:
    """The sender's time plus an offset. `stale_s` is how long an answer holds, at the recent pace."""

    def __init__(self) -> None:
        self.stale_s = stale_after_s([])
        self._offset_s, self._last_s = 0.0, -inf
        self._sender: object = None
        self._planes_now: set[bytes] = set()
        self._intervals_s: deque[float] = deque(maxlen=N_INTERVALS)

    def starts_again(self, time_s: float, sender: object) -> bool:
        """Whether this time is too far back for a late frame. If so, the run goes on after a gap."""
        slack_s, self._sender = MOST_LATE_S if sender is self._sender else 0.0, sender
        if time_s + self._offset_s >= self._last_s - slack_s:
            return False
        self._offset_s = self._last_s + MOST_STALE_S - time_s
        return True

    def timed(self, frame: Frame) -> Frame:
        time_s = frame.time_s + self._offset_s
        if time_s == self._last_s and frame.grid.affine.tobytes() in self._planes_now:
            raise InputError("A plane came twice with one timestamp. Check the sender's clock.")
        return replace(frame, time_s=time_s) if self._offset_s else frame

    def advance(self, frame: Frame) -> None:
        """Take note of a frame that `timed` gave, once it is in the run."""
        if (interval_s := frame.time_s - self._last_s) > 0:
            self._last_s, self._planes_now = frame.time_s, set()
            if interval_s < MOST_STALE_S - 1e-3:
                self._intervals_s.append(interval_s)
                self.stale_s = stale_after_s(self._intervals_s)
        if interval_s >= 0:
            self._planes_now.add(frame.grid.affine.tobytes())
