"""What is usual for each plane of a cine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from volmotion.geometry import Frame

# A plane that turns by less than about 10 degrees, and moves less than this, is still the same plane.
SAME_COSINE, SAME_PLANE_MM = 0.985, 3.0
MAX_PLANES = 64
# Three planes in turn at 4 Hz each come again within this time.
ARRIVING_S = 0.8
# Noise and unrelated anatomy match less than this.
LEAST_MATCH = 0.25
# A frame must reach this share of its plane's usual match.
LEAST_SHARE = 0.7
# If its organs stay under this share of their usual match, other depths are tried.
DOUBTED_SHARE = 0.7
MATCH_MEMORY_FRAMES, DEPTH_MEMORY_FRAMES = 10, 60
# An unusually deep breath brings other tissue into the plane, and so loses this share of the match.
LOST_PER_MM, MOST_EXCUSED = 0.02, 0.45
# Another brightness curve than the scan's shifts every blurred edge, so a power that undoes it is sought:
# in steps of this factor, on each of a plane's first frames, and now and then later.
POWER_STEP, MAX_POWER_STEPS, LEAST_POWER_GAIN = 1.3, 4, 0.003
N_EAGER_FRAMES, LATER_EVERY = 10, 15


@dataclass(eq=False)
class Plane:
    last: Frame | None = None
    usual_match: float = 0.0
    usual_organ_match: float = 0.0
    usual_depth_mm: float = 0.0
    depth_variance: float = 0.0
    n_matched: int = 0
    confirms: bool = False
    power_steps: int = 0
    power_trend: int = 1

    @property
    def power(self) -> float:
        return POWER_STEP**self.power_steps

    def repeats(self, frame: Frame) -> bool:
        """Even in a breath-hold the noise changes, so equal pixels are a stale image."""
        return self.last is not None and np.array_equal(self.last.array, frame.array)

    def excused_share(self, depth_mm: float) -> float:
        """How much of the usual match a breath of this depth may lose."""
        beyond_mm = abs(depth_mm - self.usual_depth_mm) - np.sqrt(self.depth_variance)
        return float(np.clip(LOST_PER_MM * beyond_mm, 0, MOST_EXCUSED))

    def lost_share(self, match: float, organ_match: float) -> float:
        """How much of the usual match is lost, both in the whole frame and in its organs."""
        if not self.usual_organ_match:
            return 0.0
        return 1 - max(match / self.usual_match, organ_match / self.usual_organ_match)

    def doubts(self, organ_match: float) -> bool:
        return organ_match < DOUBTED_SHARE * self.usual_organ_match

    def accepts(self, match: float, depth_mm: float) -> bool:
        return match >= max(LEAST_MATCH, LEAST_SHARE * self.usual_match * (1 - self.excused_share(depth_mm)))

    def learn(self, match: float, organ_match: float, depth_mm: float) -> None:
        self.n_matched, self.confirms = self.n_matched + 1, True
        rate = 1 / min(self.n_matched, DEPTH_MEMORY_FRAMES)
        self.usual_depth_mm += rate * (depth_mm - self.usual_depth_mm)
        self.depth_variance += rate * ((depth_mm - self.usual_depth_mm) ** 2 - self.depth_variance)
        rate = 1 / min(self.n_matched, MATCH_MEMORY_FRAMES)
        self.usual_match += rate * (match - self.usual_match)
        self.usual_organ_match += rate * (organ_match - self.usual_organ_match)

    def tune(self, match: float, match_under: Callable[[float], float]) -> None:
        """Try one other power on a frame that matched this well."""
        if self.n_matched > N_EAGER_FRAMES and self.n_matched % LATER_EVERY:
            return
        steps = self.power_steps + self.power_trend
        if abs(steps) <= MAX_POWER_STEPS and match_under(POWER_STEP**steps) > match + LEAST_POWER_GAIN:
            self.power_steps = steps
        else:
            self.power_trend *= -1


class Planes:
    def __init__(self) -> None:
        self._planes: list[Plane] = []

    def doubt_all(self) -> None:
        for plane in self._planes:
            plane.confirms = False

    def unconfirmed(self, time_s: float) -> bool:
        """Whether a plane that is still arriving has not matched since the start, or since the last move."""
        return any(not p.confirms and p.last and time_s - p.last.time_s < ARRIVING_S for p in self._planes)

    def of(self, frame: Frame) -> Plane:
        normal = frame.grid.direction[:, 2]
        for plane in self._planes:
            if plane.last is not None:
                grid = plane.last.grid
                apart_mm = abs((grid.centre_mm - frame.grid.centre_mm) @ normal)
                if abs(grid.direction[:, 2] @ normal) > SAME_COSINE and apart_mm < SAME_PLANE_MM:
                    return plane
        self._planes = [*self._planes[1 - MAX_PLANES :], Plane()]
        return self._planes[-1]
