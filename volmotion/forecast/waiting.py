"""Holding what was known at a forecast until its target has arrived, which keeps learning causal."""

from dataclasses import dataclass

from volmotion.forecast.protocol import FloatArray

# Timestamps are often rounded to milliseconds, which should not make a target wait a whole sample.
TIME_TOLERANCE_S = 1e-3
# Longer than a step at 2 Hz. A straight line across a longer gap says little about a breath.
GAP_S = 0.75


@dataclass(frozen=True)
class Arrival:
    """A note left with an earlier forecast, and the values that came true."""

    note: FloatArray
    truth: FloatArray


@dataclass(frozen=True)
class Waiting:
    """The latest sample, and notes in the order of the times that they wait for."""

    time_s: float
    values: FloatArray
    notes: tuple[tuple[float, FloatArray], ...] = ()

    def add(self, due_s: float, note: FloatArray) -> "Waiting":
        """Keep `note` until the values at `due_s` are known."""
        return Waiting(self.time_s, self.values, (*self.notes, (due_s, note)))

    def receive(self, time_s: float, values: FloatArray) -> tuple["Waiting", list[Arrival]]:
        """Release the notes that are due. Targets between samples are interpolated, or lost in a gap."""
        due = [entry for entry in self.notes if entry[0] <= time_s + TIME_TOLERANCE_S]
        interval_s = time_s - self.time_s
        arrivals = []
        for due_s, note in due:
            if due_s >= time_s - TIME_TOLERANCE_S:
                arrivals.append(Arrival(note, values))
            elif interval_s <= GAP_S:
                share = (due_s - self.time_s) / interval_s
                arrivals.append(Arrival(note, self.values + share * (values - self.values)))
        return Waiting(time_s, values, self.notes[len(due) :]), arrivals
