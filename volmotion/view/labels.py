"""Text, colour bars and scales. They keep their size in pixels, and their distance from a corner."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pyvista as pv
from vtkmodules.vtkCommonCore import VTK_FONT_FILE
from vtkmodules.vtkRenderingAnnotation import vtkScalarBarActor
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkCoordinate, vtkPolyDataMapper2D, vtkTextActor

BACKGROUND, PANEL, INK, FAINT = "#0d1117", "#161b22", "#e6edf3", "#9da7b3"
NOW_COLOUR, AHEAD_COLOUR, WARNING_COLOUR, UNTRUSTED_COLOUR = "#FF7A1A", "#56B4E9", "#F2A7D3", "#6e7681"
TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT = (0, 1), (1, 1), (0, 0), (1, 0)
# VTK's own font has few letters beyond English.
FONT = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))
TEXT_PIXELS, ROW_PIXELS, EDGE_PIXELS, BAR_PIXELS = 14, 20, 12, 130
MAX_LETTERS = 22


def short_name(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= MAX_LETTERS else f"{name[: MAX_LETTERS - 1]}…"


class Label:
    def __init__(
        self,
        renderer: Any,
        corner: tuple[float, float],
        offset: tuple[int, int],
        text: str = "",
        colour: str = INK,
    ) -> None:
        """`corner` is in shares of the panel, and `offset` counts pixels inwards from it."""
        self.actor: Any = vtkTextActor()
        look = self.actor.GetTextProperty()
        look.SetFontFamily(VTK_FONT_FILE)
        look.SetFontFile(FONT)
        look.SetFontSize(TEXT_PIXELS)
        look.SetJustification(2 * round(corner[0]))
        look.SetVerticalJustification(int(2 * corner[1]) if corner[1] in (0, 1) else 1)
        look.SetLineSpacing(1.25)
        _pin(self.actor, corner, offset)
        renderer.AddViewProp(self.actor)
        self.show(text, colour)

    def show(self, text: str, colour: str = INK) -> None:
        self.text, self.colour = text, colour
        # VTK hands text with these signs to a typesetter of mathematics.
        self.actor.SetInput(text.replace("$", r"\$").replace("|", "\N{DIVIDES}"))
        self.actor.GetTextProperty().SetColor(*pv.Color(colour).float_rgb)


@dataclass(frozen=True)
class Bar:
    title: str
    colour_map: str
    limits: tuple[float, float]
    actors: list[Any]


def add_bar(plotter: Any, title: str, colour_map: str, limits: tuple[float, float], row: int) -> Bar:
    renderer, top, right = plotter.renderer, EDGE_PIXELS + 64 * row, 2 * EDGE_PIXELS
    bar, table = vtkScalarBarActor(), pv.LookupTable(colour_map, scalar_range=limits)
    bar.SetLookupTable(table)
    bar.SetOrientationToHorizontal()
    bar.DrawTickLabelsOff()
    bar.SetBarRatio(1)
    _pin(bar, TOP_RIGHT, (right + BAR_PIXELS, top + 32))
    bar.GetPosition2Coordinate().SetCoordinateSystemToViewport()
    bar.GetPosition2Coordinate().SetValue(BAR_PIXELS, 11)
    renderer.AddViewProp(bar)
    parts = [bar, Label(renderer, TOP_RIGHT, (right, top), title).actor]
    for share, value in zip((1, 0.5, 0), np.linspace(*limits, 3), strict=True):
        tick = Label(renderer, TOP_RIGHT, (right + round(share * BAR_PIXELS), top + 35), f"{value:g}", FAINT)
        tick.actor.GetTextProperty().SetJustificationToCentered()
        parts.append(tick.actor)
    return Bar(title, colour_map, limits, parts)


def add_compass(plotter: Any, viewport: tuple[float, float, float, float]) -> None:
    labels = {"xlabel": "L", "ylabel": "P", "zlabel": "S", "label_size": (0.3, 0.14)}
    colours = {"x_color": FAINT, "y_color": FAINT, "z_color": FAINT, "color": INK}
    plotter.add_axes(**labels, **colours, viewport=viewport)


def add_scale(renderer: Any, height: int) -> None:
    """A bar that holds at every depth, as the projection is parallel, and follows the zoom."""
    ends = pv.PolyData(np.zeros((2, 3)), lines=[2, 0, 1])
    mapper, bar = vtkPolyDataMapper2D(), vtkActor2D()
    mapper.SetInputData(ends)
    bar.SetMapper(mapper)
    bar.GetProperty().SetLineWidth(3)
    renderer.AddViewProp(bar)
    label = Label(renderer, BOTTOM_RIGHT, (2 * EDGE_PIXELS, height + 5))

    def fit(*_: object) -> None:
        width, rows = renderer.GetSize()
        pixel_mm = 2 * renderer.camera.parallel_scale / max(rows, 1)
        length_mm = min((1, 2, 5, 10, 20, 50, 100, 200), key=lambda mm: abs(np.log(mm / (70 * pixel_mm))))
        right = width - 2 * EDGE_PIXELS
        ends.points[:] = [[right - length_mm / pixel_mm, height, 0], [right, height, 0]]
        label.show(f"{length_mm} mm")

    renderer.AddObserver("StartEvent", fit)


def _pin(actor: Any, corner: tuple[float, float], offset: tuple[int, int]) -> None:
    anchor, place = vtkCoordinate(), actor.GetPositionCoordinate()
    anchor.SetCoordinateSystemToNormalizedViewport()
    anchor.SetValue(*corner, 0)
    place.SetCoordinateSystemToViewport()
    place.SetReferenceCoordinate(anchor)
    place.SetValue(*(pixels * (1 - 2 * side) for pixels, side in zip(offset, corner, strict=True)))
