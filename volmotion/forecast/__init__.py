"""From the values of some channels so far to their values a little later."""

from volmotion.forecast.catalogue import FORECASTERS, make_forecaster
from volmotion.forecast.protocol import MAX_HORIZON_S, Forecast, Forecaster

__all__ = ["FORECASTERS", "MAX_HORIZON_S", "Forecast", "Forecaster", "make_forecaster"]
