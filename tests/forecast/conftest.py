from collections.abc import Callable

import numpy as np
import pytest


@pytest.fixture
def breathing() -> Callable:
    """A closed-form breath that shares no code with the training simulator."""

    def at(times_s):
        phase = np.pi * (times_s / 4.1 + 0.12 * np.sin(times_s / 3.7) + 0.08 * np.sin(times_s / 1.9))
        depth = 1 + 0.2 * np.sin(times_s / 2.9)
        modes = [10 * depth * np.cos(phase) ** 4, 2 * np.sin(2 * phase), 0.3 * np.cos(4 * phase)]
        return np.stack(modes, axis=-1)

    return at


@pytest.fixture
def replay() -> Callable:
    """Feed samples to a forecaster, and stack its means and its deviations."""

    def run(forecaster, times_s, values):
        forecasts = [forecaster.step(*sample) for sample in zip(times_s, values, strict=True)]
        return np.array([f.mean for f in forecasts]), np.array([f.std for f in forecasts])

    return run
