"""What the scenes of a run and of a model share: the anatomy, the structures and the field."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from volmotion.errors import InputError
from volmotion.geometry import Volume
from volmotion.geometry.intensity import intensity_range
from volmotion.geometry.resample import pull, resample
from volmotion.geometry.surface import structure_colours
from volmotion.motion import MotionModel, MotionState
from volmotion.view import labels, looks
from volmotion.view.controls import Controls
from volmotion.view.labels import EDGE_PIXELS, ROW_PIXELS, TOP_LEFT, UNTRUSTED_COLOUR, Label
from volmotion.view.parts import ARROW_SCALE, Arrows, MovingSurface, Sheet
from volmotion.view.pictures import (
    body_box,
    body_outline,
    farthest_mm,
    focus_mm,
    grey,
    slice_along,
    target_name,
    volume_change,
)

WINDOW_PIXELS = (1280, 800)
JACOBIAN_RANGE = (0.5, 1.5)
# A structure larger than this is the body's outline, which would hide the rest.
OUTLINE_ML = 9000.0
# So would a solid target larger than this.
SOLID_ML = 500.0
MAX_SURFACES = 8
# Of the overview's width and height. The rest is for the text and the controls.
ANATOMY_SHARES = np.array([0.6, 0.87])
UNTRUSTED_SHADE = "#555555"


class Scene(ABC):
    """`plotter` has the overview active. `go_to` changes the meshes and textures that are there."""

    # VTK has its own uses for e, f, i, m, p, q, r, v and w.
    KEYS: ClassVar = {
        **{"slices": "s", "axial": "x", "volume": "u", "cine": "c", "organs": "o", "arrows": "a"},
        **{
            "magnitude": "d",
            "jacobian": "j",
            "envelope": "n",
            "forecast": "g",
            "trail": "t",
            "landmarks": "l",
        },
    }
    layers: ClassVar[tuple[str, ...]]
    n_steps: int
    rate_hz: float

    def __init__(self, model: MotionModel, shown: Collection[str], plotter: Any) -> None:
        self.model, self.shown, self.plotter, self.step = model, set(shown), plotter, 0
        self.target, self.focus_mm = target_name(model), focus_mm(model)
        self.actors: dict[str, list[Any]] = defaultdict(list)
        self.controls: Controls | None = None
        self.outline = body_outline(model.reference)
        self._window, self._box = (
            intensity_range(model.reference.array),
            body_box(model.reference, self.outline),
        )
        self._reach_mm = 2 * max(int(np.ceil(farthest_mm(model) / 2)), 1)
        self._shades = grey(model.reference.array, self._window).astype(np.float32)
        self._volume: Any = None
        plotter.set_background(labels.BACKGROUND)
        # Blending that ignores order leaves jagged rims on the glass.
        plotter.renderer.UseOITOff()
        self.front = looks.front_layer(plotter, 1)
        self.caption = Label(plotter.renderer, TOP_LEFT, (EDGE_PIXELS, EDGE_PIXELS))
        self.notes = [self.caption]
        self._add_slices()
        self._add_structures()
        self._arrows = Arrows(model)
        colours = {"cmap": "viridis", "clim": (0, self._reach_mm), "show_scalar_bar": False, "ambient": 0.5}
        self.actors["arrows"] = [plotter.add_mesh(self._arrows.glyphs, **colours)]
        note = f"arrows \N{MULTIPLICATION SIGN}{ARROW_SCALE}"
        self.actors["arrows"].append(Label(plotter.renderer, labels.BOTTOM_RIGHT, (24, 28), note).actor)
        self.bars = {
            "magnitude": labels.add_bar(plotter, "motion, mm", "viridis", (0, self._reach_mm), 0),
            "jacobian": labels.add_bar(plotter, "Jacobian", "PuOr", JACOBIAN_RANGE, 0),
        }
        if model.quality.simulated:
            note = "Motion learned from simulation"
            self.notes.append(
                Label(plotter.renderer, labels.BOTTOM_LEFT, (EDGE_PIXELS, 36), note, labels.FAINT)
            )

    @classmethod
    def require_layers(cls, names: Collection[str]) -> None:
        for name in sorted(set(names) - set(cls.layers)):
            raise InputError(f"This scene has no layer {name!r}. Choose from {', '.join(cls.layers)}.")

    @abstractmethod
    def refresh(self) -> None:
        """Bring the meshes and textures up to date."""

    def go_to(self, step: int) -> None:
        """A negative step counts from the end."""
        if not -self.n_steps <= step < self.n_steps:
            raise InputError(f"There is no step {step}. The {self.n_steps} steps count from 0.")
        self.step = step % self.n_steps
        self.refresh()
        if self.controls:
            self.controls.show_step()

    def catch_up(self) -> bool:
        """Show what has arrived since the last call, if anything has."""
        return False

    def set_shown(self, name: str, shown: bool) -> None:
        self.require_layers([name])
        self.shown = self.shown | {name} if shown else self.shown - {name}
        self.refresh()
        if self.controls:
            self.controls.show_layers()

    def add_controls(self) -> None:
        self.controls = Controls(self)

    def add(self, actor: Any) -> Any:
        self.plotter.renderer.AddActor(actor)
        return actor

    def add_sheet(self, sheet: Sheet) -> Any:
        options = {"lighting": False, "color": "white", "reset_camera": False, "render": False}
        return looks.cut_out(self.plotter.add_mesh(sheet.mesh, texture=sheet.texture, **options))

    @property
    def tint(self) -> str | None:
        return next((name for name in ("jacobian", "magnitude") if name in self.shown), None)

    def show_state(self, state: MotionState) -> None:
        """A state that is not ok is grey and dim, and has no field."""
        ok = state.status == "ok"
        shown = self.shown if ok else self.shown - {"arrows", "volume", "landmarks", "trail", "forecast"}
        tint = self.tint if ok else None
        for name, actors in self.actors.items():
            for actor in actors:
                actor.SetVisibility(name in shown)
        keyed = {tint or "magnitude" * ("arrows" in shown), *shown & {"landmarks"}}
        for name, bar in self.bars.items():
            for actor in bar.actors:
                actor.SetVisibility(name in keyed)
        for actor, colour in self.coloured:
            actor.prop.color = colour if ok else UNTRUSTED_COLOUR
        for actor in self.slice_actors:
            actor.prop.color = "white" if ok else UNTRUSTED_SHADE
        for name, moving in self.surfaces.items():
            if name == self.target or "organs" in shown:
                moving.mesh.points[:] = moving.points_at(state)
        if "arrows" in shown:
            self._arrows.show(state)
        self._show_slices(state, tint)
        if "volume" in shown:
            self._show_volume(state)

    def _add_slices(self) -> None:
        """A scan of one slice has only that one."""
        box = self._box
        thin = np.flatnonzero(self.model.reference.grid.size == 1).tolist()
        self.sheets = [Sheet(slice_along(box, axis, self.focus_mm)) for axis in thin or range(3)]
        self.slice_actors = list(map(self.add_sheet, self.sheets))
        axial = None if thin else np.abs(box.direction[2]).argmax()
        for n, actor in enumerate(self.slice_actors):
            self.actors["axial" if n == axial else "slices"].append(actor)

    def _show_slices(self, state: MotionState, tint: str | None) -> None:
        model, field = self.model, state.field()
        images = [self.outline]
        if tint == "magnitude":
            images.append(Volume(np.linalg.norm(field.vectors_mm, axis=-1) / self._reach_mm, model.nodes))
        elif tint:
            images.append(Volume(grey(volume_change(state), JACOBIAN_RANGE), model.nodes))
        for sheet in self.sheets:
            inside, *values = (
                pull(image.array, image.grid, sheet.grid, *field.pull_field, extend=True) for image in images
            )
            # What comes from beyond the scan is black, as its edge would be drawn out into streaks.
            shades = pull(
                self._shades,
                model.reference.grid,
                sheet.grid,
                *field.pull_field,
                extend=len(self.sheets) == 1,
            )
            sheet.show(shades, inside, *values, diverging=tint == "jacobian")

    def _show_volume(self, state: MotionState) -> None:
        volume = state.volume().within(self._box)
        if self._volume is None:
            self._in_body = resample(self.outline.array, self.outline.grid, self._box, extend=True) > 0.5
            image = volume.to_pyvista()
            image["values"] = np.zeros(image.n_points, np.uint8)
            look = {"cmap": "bone", "clim": (0, 255), "opacity": [0, 0, 0.01, 0.02, 0.04, 0.12]}
            actor = self.plotter.add_volume(
                image,
                **look,
                opacity_unit_distance=5,
                show_scalar_bar=False,
                reset_camera=False,
                render=False,
            )
            self.actors["volume"], self._volume = [actor], actor.mapper.dataset
        self._volume.active_scalars[:] = 255 * (grey(volume.array, self._window) * self._in_body).ravel()
        self._volume.Modified()

    def _add_structures(self) -> None:
        masks, colours = self.model.structures, structure_colours(self.model.structures)
        organs = [name for name, mask in masks.items() if name != self.target and mask.volume_ml < OUTLINE_ML]
        names = ([] if self.target is None else [self.target]) + organs[: MAX_SURFACES - 1]
        self.surfaces = {name: MovingSurface(self.model, masks[name]) for name in names}
        self.coloured: list[tuple[Any, str]] = []
        for row, (name, moving) in enumerate(self.surfaces.items()):
            colour = labels.NOW_COLOUR if name == self.target else colours[name]
            if name == self.target:
                look = looks.solid if masks[name].volume_ml < SOLID_ML else looks.glass
                self.front.AddActor(actor := look(moving.mesh, colour))
            else:
                self.actors["organs"].append(actor := self.add(looks.glass(moving.mesh, colour)))
            self.coloured.append((actor, colour))
            place = EDGE_PIXELS, EDGE_PIXELS + ROW_PIXELS * (row + 3)
            self.notes.append(Label(self.plotter.renderer, TOP_LEFT, place, labels.short_name(name), colour))

    def frame_overview(self, compass: tuple[float, float, float, float]) -> None:
        """From the front, and from the side away from the target, so that the slices open like a book."""
        plotter, centre = self.plotter, self._box.centre_mm
        side = 1 if self.focus_mm[0] <= centre[0] + 20 else -1
        across_mm, deep_mm, _ = np.ptp(self._box.corners_mm, axis=0)
        eye = np.array([side * deep_mm, -across_mm, 0.22 * np.hypot(across_mm, deep_mm)])
        eye, up = eye / np.linalg.norm(eye), np.array([0.0, 0.0, 1.0])
        if len(self.sheets) == 1:
            normal = self.sheets[0].normal
            eye, up = normal * np.sign(normal @ eye), np.array([0, -1, 0]) if abs(normal[2]) > 0.9 else up
        right = np.cross(up, eye) / np.linalg.norm(np.cross(up, eye))
        screen = np.array([right, np.cross(eye, right)])
        body_mm = Volume(self.outline.array > 0.5, self.outline.grid).sample_points(4000)
        sheets_mm = [sheet.mesh.points for sheet in self.sheets if abs(sheet.normal[2]) < 0.7]
        seen_mm = (np.vstack([body_mm, *sheets_mm]) - centre) @ screen.T
        centre = centre + (seen_mm.min(axis=0) + seen_mm.max(axis=0)) / 2 @ screen
        width, height = plotter.renderer.GetSize()
        height_mm = (np.ptp(seen_mm, axis=0) / ANATOMY_SHARES * (height / width, 1)).max()
        plotter.enable_parallel_projection()
        plotter.camera_position = [centre + 4 * height_mm * eye, centre, up]
        plotter.camera.parallel_scale = height_mm / 2
        plotter.camera.clipping_range = 2 * height_mm, 6 * height_mm
        labels.add_compass(plotter, compass)
        labels.add_scale(plotter.renderer, 52)
