"""Which steps of a run a user means."""

from dataclasses import dataclass

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation.truth import SAME_TIME_S

# With nothing asked for: about one breath, in as many states as a 4D scan has.
DEFAULT_SPAN_S, DEFAULT_COUNT = 5.0, 10
# A time farther than this from every state is a mistake: a tumour moves some millimetres in it.
NEAREST_STATE_S = 0.25


@dataclass(frozen=True)
class Selection:
    """Either `times_s`, or a range that is thinned evenly to at most `count` states."""

    times_s: tuple[float, ...] = ()
    start_s: float | None = None
    stop_s: float | None = None
    count: int | None = None

    def __post_init__(self) -> None:
        if self.times_s and (self.start_s, self.stop_s, self.count) != (None, None, None):
            raise InputError("Give either --time, or a range with --start, --stop and --count.")
        if self.count is not None and self.count < 1:
            raise InputError(f"--count must be 1 or more, not {self.count}.")

    def steps(self, times_s: FloatArray, usable: np.ndarray) -> list[int]:
        """Indices into the states' times. Only a range may include steps that are not `usable`."""
        if not usable.any():
            raise InputError("No step is ok. See the reasons in steps.csv, or pass --include-untrusted.")
        # Of simultaneous frames, the last step has seen them all.
        steps = np.flatnonzero(np.diff(times_s, append=np.inf) > 0)
        if self.times_s:
            return sorted({_nearest(time_s, steps, times_s, usable) for time_s in self.times_s})
        start_s = -np.inf if self.start_s is None else self.start_s
        stop_s = np.inf if self.stop_s is None else self.stop_s
        count = self.count
        if self.start_s is None and self.stop_s is None and count is None:
            stop_s = times_s[usable][-1]
            start_s, count = stop_s - DEFAULT_SPAN_S, DEFAULT_COUNT
        steps = steps[(times_s[steps] >= start_s - SAME_TIME_S) & (times_s[steps] <= stop_s + SAME_TIME_S)]
        if not usable[steps].any():
            good_s = times_s[usable]
            raise InputError(
                f"No state from {start_s:g} to {stop_s:g} s is ok. Those that are lie between "
                f"{good_s[0]:.2f} and {good_s[-1]:.2f} s."
            )
        if count is not None:
            steps = steps[usable[steps]]
            steps = steps[np.linspace(len(steps) - 1, 0, min(count, len(steps))).round().astype(int)]
        return sorted(steps.tolist())


def _nearest(time_s: float, steps: np.ndarray, times_s: FloatArray, usable: np.ndarray) -> int:
    step = int(steps[np.abs(times_s[steps] - time_s).argmin()])
    if not abs(times_s[step] - time_s) <= NEAREST_STATE_S:
        raise InputError(f"No state is near {time_s:g} s. They span {times_s[0]:.2f} to {times_s[-1]:.2f} s.")
    if not usable[step]:
        raise InputError(
            f"The state at {times_s[step]:.2f} s is not ok. Choose another time, or pass --include-untrusted."
        )
    return step
