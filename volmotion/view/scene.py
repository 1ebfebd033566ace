"""What the scenes of a run and of a model share: the anatomy, the structures and the field."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
import pyvista as pv
from vtkmodules.vtkRenderingCore import vtkActor2D, vtkPolyDataMapper2D

from volmotion.errors import InputError
from volmotion.geometry.intensity import intensity_range
from volmotion.geometry.resample import pull
from volmotion.geometry.surface import structure_colours
from volmotion.kernels.jacobian import least_jacobian
from volmotion.motion import MotionModel, MotionState
from volmotion.view.controls import INK, Controls
from volmotion.view.parts import Arrows, MovingSurface, Sheet
from volmotion.view.pictures import body_box, focus_mm, grey, slice_along, target_name

BACKGROUND, PANEL = "#0d1117", "#161b22"
WINDOW_PIXELS = (1280, 800)
JACOBIAN_RANGE = (0.5, 1.5)
# A structure larger than this is the body's outline, which would hide the rest.
OUTLINE_ML = 9000.0
MAX_SURFACES = 12
SOLID = {
    "smooth_shading": False,
    "specular": 0.25,
    "specular_power": 20,
    "ambient": 0.25,
    "interpolation": "phong",
}


class Scene(ABC):
    """`plotter` has the overview active. `go_to` changes the meshes and textures that are there."""

    KEYS: ClassVar = {
        **{"slices": "i", "volume": "u", "cine": "c", "organs": "o", "arrows": "a", "magnitude": "m"},
        **{"jacobian": "j", "envelope": "n", "forecast": "g", "trail": "t", "landmarks": "l"},
    }
    layers: tuple[str, ...]
    n_steps: int
    rate_hz: float

    def __init__(self, model: MotionModel, shown: Collection[str], plotter: Any) -> None:
        for name in set(shown) - set(self.layers):
            raise InputError(f"This scene has no layer {name!r}. Choose from {', '.join(self.layers)}.")
        self.model, self.shown, self.plotter, self.step = model, set(shown), plotter, 0
        self.target, self.focus_mm = target_name(model), focus_mm(model)
        self.actors: dict[str, list[Any]] = defaultdict(list)
        self.controls: Controls | None = None
        self._window, self._box = intensity_range(model.reference.array), body_box(model.reference)
        self._reach_mm = max(round(1.2 * model.breath_mm), 1)
        self._volume: Any = None
        plotter.set_background(BACKGROUND)
        self.sheets = [Sheet(slice_along(self._box, axis, self.focus_mm)) for axis in range(3)]
        self.actors["slices"] = list(map(self.add_sheet, self.sheets))
        self._add_structures()
        self._arrows = Arrows(model)
        colours = {"cmap": "viridis", "clim": (0, self._reach_mm), "show_scalar_bar": False, "ambient": 0.5}
        self.actors["arrows"] = [plotter.add_mesh(self._arrows.glyphs, **colours)]
        self._bars = {
            "motion": self.add_bar("motion, mm", "viridis", (0, self._reach_mm), 0),
            "jacobian": self.add_bar("Jacobian", "PuOr", JACOBIAN_RANGE, 0),
        }
        self.caption = plotter.add_text("", position="upper_left", font_size=10, color=INK)
        self._frame_overview()

    @abstractmethod
    def go_to(self, step: int) -> None: ...

    def catch_up(self) -> bool:
        """Show what has arrived since the last call, if anything has."""
        return False

    def refresh(self) -> None:
        self.go_to(self.step)

    def set_shown(self, name: str, shown: bool) -> None:
        self.shown = self.shown | {name} if shown else self.shown - {name}
        self.refresh()

    def add_controls(self) -> None:
        self.controls = Controls(self)

    def add_sheet(self, sheet: Sheet, **options: Any) -> Any:
        actor = self.plotter.add_mesh(sheet.mesh, texture=sheet.texture, lighting=False, **options)
        # Clear pixels are dropped, so the rest can hide what is behind it.
        actor.ForceOpaqueOn()
        return actor

    def add_bar(self, title: str, colour_map: str, limits: tuple[float, float], row: int) -> Any:
        mapper = pv.DataSetMapper(pv.PolyData())
        mapper.lookup_table = pv.LookupTable(colour_map, scalar_range=limits)
        mapper.scalar_range = limits
        place = {"position_x": 0.72, "position_y": 0.87 - 0.13 * row, "width": 0.24, "height": 0.07}
        fonts = {"title_font_size": 14, "label_font_size": 12, "color": INK, "fmt": "%.3g", "n_labels": 3}
        return self.plotter.add_scalar_bar(title, mapper=mapper, **place, **fonts)

    def show_state(self, state: MotionState) -> None:
        shown = self.shown
        tint = next((name for name in ("jacobian", "magnitude") if name in shown), None)
        for name, actors in self.actors.items():
            for actor in actors:
                actor.SetVisibility(name in shown or (name == "slices" and tint is not None))
        self._bars["jacobian"].SetVisibility(tint == "jacobian")
        self._bars["motion"].SetVisibility(tint == "magnitude" or (tint is None and "arrows" in shown))
        for moving in self.surfaces.values():
            moving.mesh.points[:] = moving.points_at(state)
        if "arrows" in shown:
            self._arrows.show(state)
        if "slices" in shown or tint:
            self._show_slices(state, tint)
        if "volume" in shown:
            self._show_volume(state)

    def _show_slices(self, state: MotionState, tint: str | None) -> None:
        model, field = self.model, state.field()
        values = None
        if tint == "magnitude":
            values = np.linalg.norm(field.vectors_mm, axis=-1) / np.float32(self._reach_mm)
        elif tint:
            values = grey(least_jacobian(field.vectors_mm, model.nodes.affine), JACOBIAN_RANGE)
        for sheet in self.sheets:
            pixels = pull(
                model.reference.array, model.reference.grid, sheet.grid, *field.pull_field, extend=True
            )
            tinted = (
                None
                if values is None
                else pull(values, model.nodes, sheet.grid, *field.pull_field, extend=True)
            )
            sheet.show(grey(pixels, self._window), tinted, "PuOr" if tint == "jacobian" else "viridis")

    def _show_volume(self, state: MotionState) -> None:
        shades = 255 * grey(state.volume().within(self._box).array, self._window).ravel()
        if self._volume is None:
            image = state.volume().within(self._box).to_pyvista()
            image["values"] = shades.astype(np.uint8)
            look = {
                "cmap": "bone",
                "clim": (0, 255),
                "opacity": [0, 0, 0.01, 0.03, 0.08, 0.15],
                "shade": False,
            }
            actor = self.plotter.add_volume(image, **look, opacity_unit_distance=3, show_scalar_bar=False)
            self.actors["volume"], self._volume = [actor], actor.mapper.dataset
        self._volume.active_scalars[:] = shades
        self._volume.Modified()

    def _add_structures(self) -> None:
        masks, self.colours = self.model.structures, structure_colours(self.model.structures)
        organs = [name for name, mask in masks.items() if name != self.target and mask.volume_ml < OUTLINE_ML]
        names = [self.target] * (self.target is not None) + organs[: MAX_SURFACES - 1]
        self.surfaces = {name: MovingSurface(self.model, masks[name]) for name in names if name is not None}
        self.target_actors = []
        for row, (name, moving) in enumerate(self.surfaces.items()):
            opacity = 1.0 if name == self.target else 0.22
            actor = self.plotter.add_mesh(moving.mesh, color=self.colours[name], opacity=opacity, **SOLID)
            (self.target_actors if name == self.target else self.actors["organs"]).append(actor)
            place = (0.015, 0.85 - 0.037 * row)
            self.plotter.add_text(
                plain_text(name), position=place, font_size=8, color=self.colours[name], viewport=True
            )

    def _frame_overview(self) -> None:
        """From the front, from above, and from the side that the target is on."""
        plotter, centre = self.plotter, self._box.centre_mm
        side = -1 if self.focus_mm[0] <= centre[0] + 20 else 1
        extent_mm = float(np.linalg.norm(np.ptp(self._box.corners_mm, axis=0)))
        plotter.enable_parallel_projection()
        plotter.camera_position = [
            centre + 2 * extent_mm * np.array([0.62 * side, -0.72, 0.3]),
            centre,
            (0, 0, 1),
        ]
        plotter.camera.parallel_scale = 0.42 * extent_mm
        plotter.reset_camera_clipping_range()
        self.add_compass()
        self.add_scale()

    def add_compass(self) -> None:
        labels = {"xlabel": "L", "ylabel": "P", "zlabel": "S", "label_size": (0.3, 0.14)}
        colours = {"x_color": "#E69F00", "y_color": "#009E73", "z_color": "#56B4E9", "color": INK}
        self.plotter.add_axes(**labels, **colours, viewport=(0.8, 0.05, 1.0, 0.3))

    def add_scale(self) -> None:
        """A bar that holds at every depth, as the projection is parallel, and follows the zoom."""
        renderer = self.plotter.renderer
        ends = pv.PolyData(np.zeros((2, 3)), lines=[2, 0, 1])
        mapper = vtkPolyDataMapper2D()
        mapper.SetInputData(ends)
        bar = vtkActor2D()
        bar.SetMapper(mapper), bar.GetProperty().SetLineWidth(3), renderer.AddViewProp(bar)
        label = self.plotter.add_text("", position=(0, 0), font_size=8, color=INK)

        def fit(*_: object) -> None:
            width, height = renderer.GetSize()
            pixel_mm = 2 * renderer.camera.parallel_scale / max(height, 1)
            length_mm = min((1, 2, 5, 10, 20, 50, 100, 200), key=lambda mm: abs(np.log(mm / (90 * pixel_mm))))
            left = (width - length_mm / pixel_mm) / 2
            ends.points[:] = [[left, 48, 0], [width - left, 48, 0]]
            label.SetInput(f"{length_mm} mm"), label.SetPosition(width / 2 - 22, 52)

        renderer.AddObserver("StartEvent", fit)


def plain_text(text: str) -> str:
    """VTK hands text with these signs to a typesetter of mathematics."""
    return " ".join(text.replace("$", "S").replace("|", "/").split())[:60]
