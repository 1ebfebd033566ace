"""Support vector regression, and Gaussian kernel regression with slow-drift extrapolation."""

from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.svm import SVR

from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.rivals.windows import Examples, WindowForecaster
from volmotion.forecast.trace import Trace

# The cost of a fit grows with the cube of this.
MAX_EXAMPLES = 400
N_KERNEL_LAGS = 12
# Per squared deviation of a window, older lags counting less.
GAMMA = 0.03
LAG_WEIGHTS = 0.85 ** np.arange(N_KERNEL_LAGS)
# A trend is taken over several breaths, or it follows the breath itself.
FEWEST_DRIFT_S = 20.0


def _features(windows: FloatArray) -> FloatArray:
    lags = windows[:, :N_KERNEL_LAGS]
    return np.hstack([lags, 3 * np.diff(lags[:, :4])]) * np.append(LAG_WEIGHTS, [1, 0.7, 0.5])


class SupportVectors(WindowForecaster):
    refit_s = 3.0

    def _learner(self) -> Any:
        return SVR(C=10, epsilon=0.03, gamma=GAMMA, tol=1e-4)

    def _fit(self, model: Any, examples: Examples, rng: np.random.Generator) -> Any:
        some = examples.at_most(MAX_EXAMPLES, rng)
        return self._learner().fit(_features(some.windows), some.changes, sample_weight=some.weights)

    def _predict(self, model: Any, windows: FloatArray) -> FloatArray:
        return model.predict(_features(windows))


class KernelRegression(SupportVectors):
    """The slow drift goes on as a straight line, and the kernel learns the breath about it."""

    def _learner(self) -> Any:
        return KernelRidge(alpha=0.03, kernel="rbf", gamma=GAMMA)

    def _split(self, history: Trace) -> tuple[Trace, FloatArray | float]:
        ages_s = history.times_s - history.times_s[-1]
        if -ages_s[0] < FEWEST_DRIFT_S:
            return history, 0.0
        offsets_s = ages_s - ages_s.mean()
        slope = offsets_s @ (history.values - history.values[-1]) / (offsets_s @ offsets_s)
        return Trace(history.times_s, history.values - np.outer(ages_s, slope)), slope * self.horizon_s
