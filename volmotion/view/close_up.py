"""The target now and as forecast, in the overview and in a panel of its own."""

import textwrap

import numpy as np
import pyvista as pv

from volmotion.arrays import FloatArray, Points
from volmotion.evaluation import Targets
from volmotion.monitor import Step
from volmotion.motion import MotionState
from volmotion.view import labels, looks
from volmotion.view.labels import AHEAD_COLOUR, EDGE_PIXELS, INK, NOW_COLOUR, ROW_PIXELS, TOP_LEFT, Label
from volmotion.view.scene import Scene

N_TRAIL_POINTS = 64
POINT_RADIUS_MM = 4.0
EYE_MM = 600.0


class CloseUp:
    """The forecast is drawn in lines, so that its colour never mixes with that of the present."""

    def __init__(self, scene: Scene, followed: Targets, horizon_s: float) -> None:
        self._followed, self._horizon_s = followed, horizon_s
        plotter, centre_mm = scene.plotter, followed.reference_mm[0]
        self._moving = scene.surfaces.get(scene.target or "")
        self.now = self._moving.mesh if self._moving else pv.Sphere(radius=POINT_RADIUS_MM, center=centre_mm)
        self._rest_mm = np.array(self.now.points)
        self.ghost, self._shell = self.now.copy(), self.now.copy()
        self._trail = pv.lines_from_points(np.tile(centre_mm, (N_TRAIL_POINTS, 1)))
        for column in (0, 1):
            plotter.subplot(0, column)
            if column or not self._moving:
                actor = looks.solid(self.now, NOW_COLOUR)
                scene.add(actor) if column else scene.front.AddActor(actor)
                scene.coloured.append((actor, NOW_COLOUR))
            drawn = [
                ("forecast", looks.outline(self.ghost, plotter.camera, AHEAD_COLOUR, 2 + column)),
                ("trail", looks.line(self._trail, "white", 1.5 + column)),
            ]
            if column:
                band = looks.line(self._shell, AHEAD_COLOUR, 1)
                band.prop.opacity, band.prop.culling = 0.25, "front"
                plotter.renderer.AddActor(band)
                scene.actors["forecast"].append(band)
            top = looks.front_layer(plotter, 2)
            for layer, actor in drawn:
                top.AddActor(actor)
                scene.actors[layer].append(actor)
        places = [(EDGE_PIXELS, EDGE_PIXELS + ROW_PIXELS * row) for row in range(4)]
        self.lines = [Label(plotter.renderer, TOP_LEFT, place) for place in places]
        self._frame(scene)

    def show(self, step: Step) -> None:
        radius_mm = float(self._followed.uncertainty_mm(step.ahead)[0])
        self.now.points[:] = self._surface_at(step.now, 0)
        self.ghost.points[:] = self._surface_at(step.ahead, 0)
        self._shell.points[:] = self._surface_at(step.ahead, radius_mm)
        texts = [(f"{labels.short_name(self._followed.names[0])}, from the left", INK)]
        if step.status == "ok":
            texts += [("solid: now", NOW_COLOUR), (f"line: in {self._horizon_s:g} s", AHEAD_COLOUR)]
            texts += [(f"band: its 95% radius, {radius_mm:.1f} mm", AHEAD_COLOUR)]
        else:
            reason = textwrap.fill(step.reason, 40)
            texts += [("Do not trust this position.", labels.WARNING_COLOUR), (reason, INK), ("", INK)]
        for label, (text, colour) in zip(self.lines, texts, strict=True):
            label.show(text, colour)

    def show_trail(self, places_mm: Points) -> None:
        if len(places_mm):
            self._trail.points[:] = places_mm[np.linspace(0, len(places_mm) - 1, N_TRAIL_POINTS).astype(int)]

    def _surface_at(self, state: MotionState, grown_mm: float) -> FloatArray:
        if self._moving:
            return self._moving.points_at(state, grown_mm)
        outward = self._rest_mm - self._followed.reference_mm[0]
        return self._followed.move(state)[0] + outward * (1 + grown_mm / POINT_RADIUS_MM)

    def _frame(self, scene: Scene) -> None:
        plotter = scene.plotter
        half_mm = 0.8 * np.ptp(self._rest_mm, axis=0).max() + 1.2 * scene.model.breath_mm + 6
        middle_mm = self._followed.move(scene.model.at_depth(0.5))[0] + (0, 0, 0.15 * half_mm)
        plotter.set_background(labels.PANEL, all_renderers=False)
        plotter.enable_parallel_projection()
        plotter.camera_position = [middle_mm + np.array([EYE_MM, 0, 0]), middle_mm, (0, 0, 1)]
        plotter.camera.parallel_scale = half_mm
        plotter.camera.clipping_range = (0.5 * EYE_MM, 1.5 * EYE_MM)
        labels.add_compass(plotter, (0.0, 0.0, 0.25, 0.22))
        labels.add_scale(plotter.renderer, 52)
