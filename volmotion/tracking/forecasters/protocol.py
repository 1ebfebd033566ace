"""What every contour forecaster promises, and the forecasters by name."""

import inspect
import math
from dataclasses import replace
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.forecast.protocol import MAX_HORIZON_S
from volmotion.geometry import Frame, Grid, Volume
from volmotion.geometry.masks import binarize
from volmotion.tracking.protocol import Contour

# Named rather than imported, as torch takes seconds to load.
CONTOUR_FORECASTERS = {
    "last": "protocol:LastContour",
    "shift": "shift:ShiftForecaster",
    "pca": "pca:PcaForecaster",
    "regression": "regression:ImageRegression",
    "convlstm": "networks:ContourLstm",
    "convgru-stn": "networks:ImageGru",
}
DEFAULT_CONTOUR_FORECASTER = "shift"


class ContourForecaster(Protocol):
    """Takes the frames of one plane in time order, each with its tracked contour."""

    horizon_s: float

    def step(self, frame: Frame, contour: Contour) -> Contour:
        """The contour at `frame.time_s + horizon_s`. A lost one is not learned from, and stays lost."""
        ...


class LastContour:
    """Says that nothing will move. The others inherit its checks, and replace `_forecast`."""

    def __init__(self, *, horizon_s: float) -> None:
        if not 0 <= horizon_s <= MAX_HORIZON_S:
            raise InputError(f"The horizon is {horizon_s} s. Choose one from 0 to {MAX_HORIZON_S} s.")
        self.horizon_s = float(horizon_s)
        self._grid: Grid | None = None
        self._last_time_s = -math.inf

    def step(self, frame: Frame, contour: Contour) -> Contour:
        self._check(frame, contour)
        self._grid, self._last_time_s = self._grid or frame.grid, frame.time_s
        held = replace(contour, time_s=frame.time_s + self.horizon_s)
        if contour.status == "lost" or self.horizon_s == 0:
            return held
        if not contour.mask.any() or not np.isfinite(contour.centroid_mm).all():
            return _lost(held, "the contour is empty")
        if not -np.inf < frame.array.min() < frame.array.max() < np.inf:
            return _lost(held, "the frame is blank or holds NaN")
        now = Volume(contour.mask[None].astype(np.float32), frame.grid)
        if (share := self._forecast(frame, now, contour.centroid_mm)) is None:
            return held
        if not share.max() >= 0.5:
            return _lost(held, "the forecast leaves the frame")
        moved_mm = Volume(share, frame.grid).centroid_mm - now.centroid_mm
        return replace(held, mask=binarize(share)[0], centroid_mm=contour.centroid_mm + moved_mm)

    def _forecast(self, frame: Frame, mask: Volume, centroid_mm: FloatArray) -> FloatArray | None:
        """Each pixel's share of the future target, (1, y, x), or None to keep the last contour."""
        return None

    def _check(self, frame: Frame, contour: Contour) -> None:
        if frame.time_s <= self._last_time_s:
            raise InputError(
                f"A frame at {frame.time_s} s follows one at {self._last_time_s} s. Give them in time order."
            )
        if self._grid and frame.grid is not self._grid and (difference := frame.grid.difference(self._grid)):
            raise InputError(f"The frame at {frame.time_s} s {difference}. Give the frames of one plane.")
        if (1, *contour.mask.shape) != frame.grid.shape:
            raise InputError(f"The contour has shape {contour.mask.shape}, but its frame {frame.grid.shape}.")


def make_contour_forecaster(name: str = "default", *, horizon_s: float, **options: Any) -> ContourForecaster:
    """One of `CONTOUR_FORECASTERS`. "shift" and "pca" take `forecaster`, a name for `make_forecaster`."""
    name = DEFAULT_CONTOUR_FORECASTER if name == "default" else name
    if name not in CONTOUR_FORECASTERS:
        raise InputError(
            f"There is no contour forecaster named {name!r}. Choose from {', '.join(CONTOUR_FORECASTERS)}."
        )
    module, _, class_name = CONTOUR_FORECASTERS[name].partition(":")
    kind = getattr(import_module(f"volmotion.tracking.forecasters.{module}"), class_name)
    for option in options.keys() - inspect.signature(kind).parameters.keys():
        raise InputError(f"The contour forecaster {name!r} takes no {option}. Leave it out.")
    return kind(horizon_s=horizon_s, **options)


def _lost(contour: Contour, reason: str) -> Contour:
    return replace(contour, confidence=0.0, status="lost", reason=reason)
