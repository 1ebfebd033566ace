"""Adapting to the patient by leaning towards a second forecast as far as that has lately paid."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from volmotion.forecast.protocol import MIN_STD, FloatArray, Forecast
from volmotion.forecast.waiting import GAP_S, Waiting

# Which forecaster suits a patient changes slowly, and the evidence is noisy.
BLEND_MEMORY_S = 120.0
# The second forecast's share before any evidence, and the seconds of clear disagreement that this is worth.
PRIOR_SHARE, PRIOR_S = 0.2, 4.0
# Until then the second forecast is itself still learning, so it is neither judged nor used.
SETTLING_S = 8.0
# In deviations of the first forecast. After a gap or in a hold, a linear filter can be far off.
MAX_PULL = 2.0


@dataclass(frozen=True)
class Blend:
    """One share for all channels, fitted by least squares to the targets that have arrived."""

    waiting: Waiting
    agreement_s: float = 0.0
    evidence_s: float = 0.0

    @classmethod
    def start(cls, n_channels: int) -> Self:
        return cls(Waiting(0.0, np.zeros(n_channels)))

    def advance(
        self, time_s: float, values: FloatArray, due_s: float, first: Forecast, second: FloatArray
    ) -> tuple["Blend", FloatArray]:
        """Learn from the forecasts that are due, and mix the two new ones."""
        waiting, arrivals = self.waiting.receive(time_s, values)
        if time_s < SETTLING_S:
            return Blend(waiting), first.mean
        step_s = min(time_s - self.waiting.time_s, GAP_S)
        decay = math.exp(-step_s / BLEND_MEMORY_S)
        agreement_s, evidence_s = decay * self.agreement_s, decay * self.evidence_s
        for arrival in arrivals:
            mean, std, difference = arrival.note
            # Relative to the expected error, so that one cough does not decide the share.
            weight = step_s / (std @ std + MIN_STD**2)
            agreement_s += weight * (difference @ (arrival.truth - mean))
            evidence_s += weight * (difference @ difference)
        share = min(max((agreement_s + PRIOR_SHARE * PRIOR_S) / (evidence_s + PRIOR_S), 0.0), 1.0)
        difference = (second - first.mean).clip(-MAX_PULL * first.std, MAX_PULL * first.std)
        waiting = waiting.add(due_s, np.array([first.mean, first.std, difference]))
        return Blend(waiting, agreement_s, evidence_s), first.mean + share * difference
