"""From the values of some channels so far to their values a little later."""

from volmotion.forecast.catalogue import FORECASTERS, forecaster_label, make_forecaster
from volmotion.forecast.protocol import MAX_HORIZON_S, Forecast, Forecaster
from volmotion.forecast.trace import Trace

__all__ = [
    "FORECASTERS",
    "MAX_HORIZON_S",
    "Forecast",
    "Forecaster",
    "Trace",
    "forecaster_label",
    "make_forecaster",
]
