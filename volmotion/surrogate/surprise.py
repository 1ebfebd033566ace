"""Whether a frame's motion is like the breathing before it."""

import numpy as np

from volmotion.arrays import FloatArray

COUGH = "The organs moved too suddenly for a breath, as in a cough."
OUT_OF_STEP = "Successive frames disagree on the depth of the breath. Check that the planes share one clock."

# Surprises are in mm for the set-up's shift, the depth and the organs' shape, and a share of the match lost.
SHIFT, DEPTH, SHAPE, MATCH = range(4)
# A surprise is this many times the usual RMS, within these bounds.
RATIO = np.array([3.5, 4.5, 4.5, 4.5])
LEAST, MOST = np.array([1.3, 5.0, 2.0, 0.09]), np.array([4.0, 12.0, 4.0, 0.3])
FIRST_RMS = np.array([0.6, 2.5, 1.0, 0.06])
MEMORY_FRAMES = 30
# Several signs that each fall short are a surprise too, if their shares of the bounds have this length.
TOGETHER = 1.15
# The bounds hold for frames up to this far apart. Over longer, a breath changes with the square of the time.
USUAL_INTERVAL_S = 0.22
# After one upset frame, one that looks calm may be chance. After several, a cough may only be turning.
SETTLING_S, LONG_SETTLING_S = 0.3, 0.7
# One upset frame may start a cough, so the surprises just after it count this much more.
WARINESS = 1.3
# Steps are counted up to a bound, so that one cough cannot fill the memory.
ZIGZAG_MM, MOST_STEP_MM, ZIGZAG_MEMORY_FRAMES = 1.3, 3.0, 15


class Surprises:
    def __init__(self) -> None:
        self._squares, self._count = FIRST_RMS**2, 2

    def judge(self, surprises: FloatArray, elapsed_s: float) -> np.ndarray:
        """Which are too large. The others teach what is usual."""
        slack = max(elapsed_s / USUAL_INTERVAL_S, 1)
        scaled = surprises / [1, slack**2, np.sqrt(slack), 1]
        shares = np.abs(scaled) / np.clip(RATIO * np.sqrt(self._squares), LEAST, MOST)
        too_large = shares > 1
        too_large[DEPTH] |= np.linalg.norm(shares) > TOGETHER
        if not too_large.any():
            self._count = min(self._count + 1, MEMORY_FRAMES)
            self._squares = self._squares + (scaled**2 - self._squares) / self._count
        return too_large


class Settling:
    """How long frames stay in doubt after a surprise."""

    def __init__(self) -> None:
        self.end_s = self._upset_s = -np.inf
        self._several = False

    def upset(self, time_s: float) -> None:
        self._several, self._upset_s = time_s - self._upset_s < LONG_SETTLING_S, time_s
        self.end_s = time_s + (LONG_SETTLING_S if self._several else SETTLING_S)

    def wariness(self, time_s: float) -> float:
        return WARINESS if not self._several and time_s - self._upset_s < LONG_SETTLING_S else 1.0


class Zigzag:
    """Notices a depth that goes to and fro with every frame, which no breath does."""

    def __init__(self) -> None:
        self.present = False
        self._last_step_mm = self._reversal = 0.0

    def add(self, step_mm: float) -> None:
        reversal = np.clip(-step_mm * self._last_step_mm, -(MOST_STEP_MM**2), MOST_STEP_MM**2)
        self._reversal += (reversal - self._reversal) / ZIGZAG_MEMORY_FRAMES
        self._last_step_mm = step_mm
        # Planes out of step still agree twice in each breath, so the doubt is slow to lift.
        self.present = self._reversal > ZIGZAG_MM**2 / (6 if self.present else 1)
