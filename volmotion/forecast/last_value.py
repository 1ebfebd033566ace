"""No prediction: the future is taken to be the present."""

from volmotion.forecast.protocol import FloatArray, Forecast, OnlineForecaster
from volmotion.forecast.spread import RecentError


class LastValueForecaster(OnlineForecaster[RecentError]):
    """Repeats the latest sample, with the deviation that doing so has had lately."""

    def _start(self, n_channels: int) -> RecentError:
        return RecentError.start(n_channels)

    def _advance(self, state: RecentError, time_s: float, values: FloatArray) -> tuple[RecentError, Forecast]:
        error = state.advance(time_s, values, time_s + self.horizon_s, values)
        return error, Forecast(values, error.std)
