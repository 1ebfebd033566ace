"""Linear extrapolation, offline ridge, the autoregressive model, and a particle filter on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import ridge_regression

from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.ridge import PENALTY
from volmotion.forecast.rivals.windows import LAG_S, Examples, WindowForecaster

# About one breath.
ORDER = 16
N_PARTICLES, N_FILTERED = 400, 5
# Of the one-step error's deviation, this share is put down to the measurement.
MEASURED_SHARE = 0.35


@dataclass(frozen=True)
class Filter:
    """Weights on the lags, relative to the last value, and the RMS error that they leave."""

    weights: FloatArray
    error: float

    def change(self, windows: FloatArray) -> FloatArray:
        return _relative(windows) @ self.weights


def _relative(windows: FloatArray) -> FloatArray:
    return windows[..., 1 : ORDER + 1] - windows[..., :1]


class Extrapolation(WindowForecaster):
    """Goes on at the speed of the last 0.2 s."""

    initial_model, memory_s, frozen_from_s = (), 20.0, 0.0

    def _predict(self, model: Any, windows: FloatArray) -> FloatArray:
        return (windows[:, 0] - windows[:, 1]) * self.horizon_s / LAG_S


class OfflineRidge(WindowForecaster):
    """Learns this person from the first 30 s, and then stays as it is."""

    frozen_from_s = 30.0

    def _fit(self, model: Any, examples: Examples, rng: np.random.Generator) -> Filter:
        lags, weights = _relative(examples.windows), examples.weights
        penalty = PENALTY * weights @ (lags**2).mean(axis=1) + 1e-12
        found = ridge_regression(lags, examples.changes, penalty, sample_weight=weights, check_input=False)
        return Filter(
            found, float(np.sqrt(np.average((lags @ found - examples.changes) ** 2, weights=weights)))
        )

    def _predict(self, model: Filter, windows: FloatArray) -> FloatArray:
        return model.change(windows)


class Autoregression(OfflineRidge):
    """A one-step model of the last minute, fed its own output up to the horizon."""

    frozen_from_s = np.inf

    @property
    def lead_s(self) -> float:
        return LAG_S

    def _predict(self, model: Filter, windows: FloatArray) -> FloatArray:
        n_whole, share = divmod(self.horizon_s / LAG_S, 1)
        ahead = windows
        for _ in range(int(n_whole)):
            ahead = _pushed(ahead, ahead[..., 0] + model.change(ahead))
        return ahead[..., 0] + share * model.change(ahead) - windows[..., 0]


def _pushed(windows: FloatArray, newest: FloatArray) -> FloatArray:
    return np.concatenate([newest[..., None], windows[..., :ORDER]], axis=-1)


class ParticleFilter(Autoregression):
    """Particles follow the autoregressive model through the last second, weighted by the samples."""

    def _predict(self, model: Filter, windows: FloatArray) -> FloatArray:
        rng, error = np.random.default_rng(0), model.error + 1e-6
        particles = np.repeat(windows[:, None, N_FILTERED : N_FILTERED + ORDER + 1], N_PARTICLES, axis=1)
        log_weights, gain = np.zeros(particles.shape[:2]), 1 - MEASURED_SHARE**2
        for seen in windows.T[N_FILTERED - 1 :: -1]:
            # Drawn with the sample in mind, which keeps the weights even enough to need no resampling.
            expected = particles[..., 0] + model.change(particles)
            miss = seen[:, None] - expected
            noise = MEASURED_SHARE * np.sqrt(gain) * error * rng.standard_normal(N_PARTICLES)
            particles = _pushed(particles, expected + gain * miss + noise)
            log_weights -= 0.5 * (miss / error) ** 2
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        ahead = particles[..., 0] + super()._predict(model, particles)
        return np.average(ahead, axis=1, weights=weights) - windows[:, 0]
