"""From the frames and contours so far to the contour a little later."""

from volmotion.tracking.forecasters.protocol import (
    CONTOUR_FORECASTERS,
    DEFAULT_CONTOUR_FORECASTER,
    ContourForecaster,
    make_contour_forecaster,
)

__all__ = [
    "CONTOUR_FORECASTERS",
    "DEFAULT_CONTOUR_FORECASTER",
    "ContourForecaster",
    "make_contour_forecaster",
]
