"""The target's trace round the present, with a cursor and the stretches that are not ok."""

from typing import Any

import numpy as np
import pyvista as pv

from volmotion.arrays import FloatArray
from volmotion.view.labels import AHEAD_COLOUR, INK, NOW_COLOUR, PANEL
from volmotion.view.pictures import clock_origin_s, time_label

BEFORE_S, AFTER_S = 14.0, 6.0
UNRELIABLE_COLOUR, WARMING_COLOUR = "#CC79A7", "#8b949e"


class TraceChart:
    def __init__(self, plotter: Any, label: str, horizon_s: float, start_s: float) -> None:
        self._origin_s = clock_origin_s(start_s)
        self.chart = chart = pv.Chart2D(
            size=(1.0, 1.0), loc=(0.0, 0.0), x_label=time_label(self._origin_s), y_label=label
        )
        chart.background_color, chart.border_width, chart.grid = PANEL, 0, False
        none = ([0.0, 0.0], [0.0, 0.0])
        self._shades = {
            "warming_up": chart.area(*none, color=pv.Color(WARMING_COLOUR, 0.25), label="warming up"),
            "unreliable": chart.area(*none, color=pv.Color(UNRELIABLE_COLOUR, 0.5), label="unreliable"),
        }
        self._ahead = chart.line(
            *none, color=AHEAD_COLOUR, width=2, label=f"forecast, {horizon_s:g} s before"
        )
        self._now = chart.line(*none, color=NOW_COLOUR, width=2, label="estimate")
        self._cursor = chart.line(*none, color="white", width=2)
        ink = pv.Color(INK).float_rgb
        for axis in (chart.x_axis, chart.y_axis):
            axis.pen.color, axis.label_size, axis.tick_label_size = INK, 14, 12
            axis.GetLabelProperties().SetColor(*ink)
            axis.GetTitleProperties().SetColor(*ink)
            axis.GetTitleProperties().BoldOff()
        legend = chart.GetLegend()
        legend.GetLabelProperties().SetColor(*ink)
        legend.GetBrush().SetColor(22, 27, 34, 230)
        legend.SetInline(False)
        legend.GetPen().SetLineType(0)
        plotter.add_chart(chart)

    def show(
        self,
        cursor_s: float,
        span_s: tuple[float, float],
        times_s: FloatArray,
        values_mm: FloatArray,
        statuses: np.ndarray,
    ) -> None:
        """Times and values are (2, n): now and ahead. Of a step that is not ok, nothing is drawn."""
        cursor_s, times_s = cursor_s - self._origin_s, times_s - self._origin_s
        ok = statuses == "ok"
        values_mm = np.where(ok, values_mm, np.nan)
        low, high = (
            5 * f(g(values_mm[:, ok], initial=0) / 5 + s)
            for f, g, s in ((np.floor, np.min, -0.2), (np.ceil, np.max, 0.2))
        )
        for plot, when_s, shown_mm in zip((self._now, self._ahead), times_s, values_mm, strict=True):
            plot.update(when_s, shown_mm)
        edges_s = np.repeat(np.r_[times_s[0], times_s[1, -1]], 2)[1:-1]
        for status, shade in self._shades.items():
            shade.update(
                edges_s, np.full(len(edges_s), low), np.repeat(np.where(statuses == status, high, low), 2)
            )
        self._cursor.update([cursor_s] * 2, [low, high])
        self.chart.x_range, self.chart.y_range = np.subtract(span_s, self._origin_s), (low, high)
