"""The last contour, moved by the forecast change of its centroid."""

from pathlib import Path

from volmotion.arrays import FloatArray
from volmotion.forecast import make_forecaster
from volmotion.geometry import Frame, Volume
from volmotion.tracking.forecasters.patches import shifted
from volmotion.tracking.forecasters.protocol import LastContour


class ShiftForecaster(LastContour):
    def __init__(self, *, horizon_s: float, forecaster: str | Path = "transformer") -> None:
        super().__init__(horizon_s=horizon_s)
        self._forecaster = make_forecaster(forecaster, horizon_s=horizon_s)

    def _forecast(self, frame: Frame, mask: Volume, centroid_mm: FloatArray) -> FloatArray | None:
        grid = frame.grid
        in_plane_mm = (grid.to_index(centroid_mm) * grid.spacing_mm)[:2]
        change_mm = self._forecaster.step(frame.time_s, in_plane_mm).mean - in_plane_mm
        return shifted(mask, grid.direction[:, :2] @ change_mm)
