"""A run: the patient, a close-up of the target with its forecast, and the trace."""

import textwrap
from bisect import bisect_left
from collections.abc import Collection, Mapping

import numpy as np
import pyvista as pv

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation import Targets
from volmotion.evaluation.truth import positions_at
from volmotion.geometry import Grid, Landmarks, Track
from volmotion.geometry.intensity import intensity_range
from volmotion.io.cine import Cine
from volmotion.io.run_folder import Run
from volmotion.monitor import Step
from volmotion.motion import MotionState
from volmotion.view.chart import AFTER_S, AHEAD_COLOUR, BEFORE_S, TraceChart
from volmotion.view.controls import INK
from volmotion.view.parts import Sheet
from volmotion.view.pictures import grey
from volmotion.view.scene import PANEL, SOLID, WINDOW_PIXELS, Scene, plain_text

TRAIL_S, N_TRAIL_POINTS = 5.0, 64
TRE_RANGE_MM = (0.0, 3.0)
MAX_PLANES = 3
POINT_RADIUS_MM = 3.0
UNTRUSTED_COLOUR = "#6e7681"


class RunScene(Scene):
    layers = ("landmarks", "trail", "forecast", "magnitude", "arrows", "organs", "cine", "volume", "slices")
    DEFAULT = ("slices", "cine", "organs", "forecast", "trail", "landmarks")

    def __init__(
        self,
        run: Run,
        *,
        cine: Cine | None = None,
        truth: Mapping[str, Track] | None = None,
        shown: Collection[str] | None = None,
        off_screen: bool | None = None,
    ) -> None:
        if not len(run):
            raise InputError(f"{run.path} has no steps yet. Send it a frame first.")
        layout = {"shape": (2, 2), "row_weights": [3, 1], "col_weights": [5, 3], "groups": [(1, np.s_[:])]}
        plotter = pv.Plotter(
            **layout, border=False, window_size=list(WINDOW_PIXELS), off_screen=off_screen, title="volmotion"
        )
        super().__init__(run.model, self.DEFAULT if shown is None else shown, plotter)
        self.run, self.n_steps, self._cine, self._truth = run, len(run), cine, truth or {}
        self._start_s, self.rate_hz = run.time_s(0), run.rate_hz
        self._followed = self._choose_followed()
        self._add_cine([plane.grid for plane in cine.planes] if cine else run.planes)
        self._add_landmarks()
        self._add_forecast()
        plotter.subplot(1, 0)
        self._chart = TraceChart(plotter, "S-I, mm", run.settings.horizon_s)
        plotter.subplot(0, 0)
        self.go_to(len(run) - 1)

    def state_at(self, step: int) -> MotionState:
        return self.run[step].now

    def step_at(self, time_s: float) -> int:
        return min(bisect_left(range(self.n_steps), time_s - 1e-6, key=self.run.time_s), self.n_steps - 1)

    def catch_up(self) -> bool:
        if self.run.finished or len(latest := self.run.reopened()) == self.n_steps:
            return False
        at_end = self.step == self.n_steps - 1
        self.run, self.n_steps, self.rate_hz = latest, len(latest), latest.rate_hz
        if at_end:
            self.go_to(self.n_steps - 1)
        return at_end

    def go_to(self, step: int) -> None:
        self.step, found = step, self.run[step]
        self.show_state(found.now)
        self._show_cine(found.now.time_s)
        self._show_forecast(found)
        self._show_landmarks(found)
        self._show_past(found.now.time_s)
        self.caption.set_text(
            "upper_left",
            f"{found.now.time_s - self._start_s:.1f} s"
            + "\nMotion learned from simulation" * self.model.quality.simulated,
        )

    def _choose_followed(self) -> Targets:
        """The target's centre, or a given point, or the tissue that moves most."""
        if self.target is not None:
            return Targets(self.model, names=[self.target])
        if self.run.targets.names:
            self.focus_mm = self.run.targets.reference_mm[0]
        return Targets(self.model, Landmarks((*self.run.targets.names, "organs")[:1], self.focus_mm[None]))

    def _add_cine(self, grids: Collection[Grid]) -> None:
        self._frames: dict[int, Sheet] = {}
        for n, grid in enumerate(list(grids)[:MAX_PLANES]):
            if grid.shape[0] == 1:
                sheet = Sheet(grid)
                edges = sheet.mesh.extract_feature_edges()
                self.actors["cine"].append(self.plotter.add_mesh(edges, color="#484f58", line_width=1.5))
                if self._cine:
                    self._frames[n] = sheet
                    self.actors["cine"].append(self.add_sheet(sheet))

    def _show_cine(self, time_s: float) -> None:
        for n, sheet in self._frames.items() if self._cine and "cine" in self.shown else ():
            plane = self._cine.planes[n]  # type: ignore[union-attr]
            _, pixels = plane.read(max(int(plane.times_s.searchsorted(time_s + 1e-6)) - 1, 0))
            sheet.show(grey(pixels, intensity_range(pixels)))
            # A frame takes the place of the slice that lies along it.
            for own, actor in zip(self.sheets, self.actors["slices"], strict=True):
                normal = own.grid.direction[:, own.grid.size.argmin()]
                if abs(normal @ sheet.grid.direction[:, 2]) > 0.9 and "magnitude" not in self.shown:
                    actor.SetVisibility(False)

    def _add_landmarks(self) -> None:
        targets = self.run.targets
        self._marks = [n for n, name in enumerate(targets.names) if name not in self.model.structures]
        if self._marks:
            self._cloud = pv.PolyData(targets.reference_mm[self._marks])
            self._cloud["TRE"] = np.full(len(self._marks), np.nan)
            look = {"cmap": "plasma", "clim": TRE_RANGE_MM, "nan_color": "white", "show_scalar_bar": False}
            dots = {"point_size": 9, "render_points_as_spheres": True}
            self.actors["landmarks"] = [self.plotter.add_mesh(self._cloud, scalars="TRE", **look, **dots)]
            if self._truth:
                self.actors["landmarks"].append(self.add_bar("forecast's TRE, mm", "plasma", TRE_RANGE_MM, 1))

    def _show_landmarks(self, step: Step) -> None:
        if self._marks and "landmarks" in self.shown:
            targets, when_s = self.run.targets, np.array([step.ahead.time_s])
            rest_mm, unknown = targets.reference_mm[self._marks], np.full((1, 3), np.nan)
            tracks = (self._truth.get(targets.names[n]) for n in self._marks)
            true_mm = np.vstack(
                [positions_at(t, when_s) if t and step.status == "ok" else unknown for t in tracks]
            )
            self._cloud.points[:] = step.now.move_points(rest_mm)
            self._cloud["TRE"][:] = np.linalg.norm(step.ahead.move_points(rest_mm) - true_mm, axis=1)

    def _add_forecast(self) -> None:
        plotter, centre_mm = self.plotter, self._followed.reference_mm[0]
        self._moving = self.surfaces.get(self.target or "")
        self._now = self._moving.mesh if self._moving else pv.Sphere(POINT_RADIUS_MM, center=centre_mm)
        self._rest_mm = np.array(self._now.points)
        self._ghost, self._shell = self._now.copy(), self._now.copy()
        self._trail = pv.lines_from_points(np.tile(centre_mm, (N_TRAIL_POINTS, 1)))
        self._colour = self.colours.get(self.target or "", "#D55E00")
        self._ghosts = []
        for column in (0, 1):
            plotter.subplot(0, column)
            if column or not self._moving:
                self.target_actors.append(plotter.add_mesh(self._now, opacity=0.6, **SOLID))
            self._ghosts.append(plotter.add_mesh(self._ghost, color=AHEAD_COLOUR, opacity=0.35, **SOLID))
            self.actors["trail"].append(plotter.add_mesh(self._trail, color="white", line_width=2.5))
        outline = {"color": AHEAD_COLOUR, "line_width": 1.5}
        self._ghosts.append(plotter.add_silhouette(self._shell, **outline))
        self._ghosts.append(plotter.add_mesh(self._shell, color=AHEAD_COLOUR, opacity=0.08, lighting=False))
        self._verdict = plotter.add_text("", position="upper_left", font_size=9, color=INK)
        plotter.set_background(PANEL, all_renderers=False)
        middle_mm = self._followed.move(self.model.at_depth(0.5))[0]
        plotter.enable_parallel_projection()
        plotter.camera_position = [
            middle_mm + np.array([600, 0, 6]),
            middle_mm + np.array([0, 0, 6]),
            (0, 0, 1),
        ]
        plotter.camera.parallel_scale = (
            0.7 * np.ptp(self._rest_mm, axis=0).max() + 1.1 * self.model.breath_mm + 8
        )
        plotter.camera.clipping_range = (300, 900)
        self.add_compass()
        self.add_scale()

    def _show_forecast(self, step: Step) -> None:
        ok, radius_mm = step.status == "ok", float(self._followed.uncertainty_mm(step.ahead)[0])
        for mesh, state, grown_mm in (
            (self._now, step.now, 0),
            (self._ghost, step.ahead, 0),
            (self._shell, step.ahead, radius_mm),
        ):
            mesh.points[:] = self._outline_at(state, grown_mm)
        # A position that is not trusted must not look like one that is.
        for actor in self.target_actors:
            actor.prop.color = self._colour if ok else UNTRUSTED_COLOUR
        for actor in self._ghosts:
            actor.SetVisibility(ok and "forecast" in self.shown)
        lines = [f"{plain_text(self._followed.names[0])}, from the left: {step.status.replace('_', ' ')}"]
        if ok:
            lines += [
                f"Orange: now. Blue: in {self.run.settings.horizon_s:g} s.",
                f"Outline: its 95% radius, {radius_mm:.1f} mm.",
            ]
        else:
            lines += textwrap.wrap(step.reason, 44)
        self._verdict.set_text("upper_left", "\n".join(lines))

    def _outline_at(self, state: MotionState, grown_mm: float) -> FloatArray:
        if self._moving:
            return self._moving.points_at(state, grown_mm)
        outward = self._rest_mm - self._followed.reference_mm[0]
        return self._followed.move(state)[0] + outward * (1 + grown_mm / POINT_RADIUS_MM)

    def _show_past(self, time_s: float) -> None:
        """Only the steps on the chart are read, so a long run costs no more than a short one."""
        start_s = max(self._start_s, min(time_s - BEFORE_S, self.run.time_s(-1) + 1 - BEFORE_S - AFTER_S))
        stop_s = start_s + BEFORE_S + AFTER_S
        line = self.run[self.step_at(start_s) : self.step_at(stop_s) + 1].timeline
        places_mm = self._followed.move_all(line.coefficients)[:, :, 0]
        times_s = np.array([line.times_s, line.target_times_s]) - self._start_s
        heights_mm = places_mm[..., 2] - self._followed.reference_mm[0, 2]
        span_s = start_s - self._start_s, stop_s - self._start_s
        self._chart.show(time_s - self._start_s, span_s, times_s, heights_mm, line.statuses)
        recent = (line.statuses == "ok") & (line.times_s <= time_s) & (line.times_s > time_s - TRAIL_S)
        trail_mm = places_mm[0, recent] if recent.any() else self._followed.reference_mm
        self._trail.points[:] = trail_mm[
            np.linspace(0, len(trail_mm) - 1, N_TRAIL_POINTS).round().astype(int)
        ]
