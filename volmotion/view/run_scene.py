"""A run: the patient, a close-up of the target with its forecast, and the trace."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyvista as pv

from volmotion.arrays import FloatArray
from volmotion.errors import InputError
from volmotion.evaluation import Targets
from volmotion.evaluation.truth import positions_at
from volmotion.geometry import Grid, Landmarks, Track
from volmotion.geometry.intensity import intensity_range
from volmotion.geometry.resample import pull, resample_field
from volmotion.io.cine import Cine
from volmotion.io.run_folder import Run
from volmotion.monitor import Step
from volmotion.motion import MotionState
from volmotion.view import labels, looks
from volmotion.view.chart import AFTER_S, BEFORE_S, TraceChart
from volmotion.view.close_up import CloseUp
from volmotion.view.parts import Sheet
from volmotion.view.pictures import grey
from volmotion.view.scene import WINDOW_PIXELS, Scene

TRAIL_S = 5.0
TRE_RANGE_MM = (0.0, 3.0)
MAX_PLANES = 3


class RunScene(Scene):
    layers = (
        "landmarks",
        "trail",
        "forecast",
        "magnitude",
        "arrows",
        "organs",
        "cine",
        "volume",
        "axial",
        "slices",
    )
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
        self.require_layers(shown or ())
        layout = {"shape": (2, 2), "row_weights": [3, 1], "col_weights": [2, 1], "groups": [(1, np.s_[:])]}
        plotter = pv.Plotter(
            **layout, border=False, window_size=list(WINDOW_PIXELS), off_screen=off_screen, title="volmotion"
        )
        super().__init__(run.model, self.DEFAULT if shown is None else shown, plotter)
        self.run, self.n_steps, self._cine, self._truth = run, len(run), cine, truth or {}
        self._start_s, self.rate_hz = run.time_s(0), run.rate_hz
        self._followed = self._choose_followed()
        self._add_cine([plane.grid for plane in cine.planes] if cine else run.planes)
        self._add_landmarks()
        self.frame_overview((0.83, 0.12, 1.0, 0.36))
        self.close_up = CloseUp(self, self._followed, run.settings.horizon_s)
        plotter.subplot(1, 0)
        self.chart = TraceChart(plotter, "S-I, mm", run.settings.horizon_s, self._start_s)
        self.notes += self.close_up.lines[1:3]
        plotter.subplot(0, 0)
        self.go_to(len(run) - 1)

    def state_at(self, step: int) -> MotionState:
        return self.run[step].now

    def step_at(self, time_s: float) -> int:
        return min(bisect_left(range(self.n_steps), time_s - 1e-6, key=self.run.time_s), self.n_steps - 1)

    def catch_up(self) -> bool:
        if self.run.finished:
            return False
        self.run = latest = self.run.reopened()
        if len(latest) == self.n_steps:
            return False
        at_end = self.step == self.n_steps - 1
        self.n_steps, self.rate_hz = len(latest), latest.rate_hz
        if at_end:
            self.go_to(self.n_steps - 1)
        elif self.controls:
            self.controls.show_step()
        return at_end

    def refresh(self) -> None:
        step = self.run[self.step]
        self.show_state(step.now)
        self._show_cine(step.now)
        self.close_up.show(step)
        self._show_landmarks(step)
        self._show_past(step.now.time_s)
        colour = labels.INK if step.status == "ok" else labels.WARNING_COLOUR
        self.caption.show(f"{step.now.time_s:.1f} s\n{step.status.replace('_', ' ')}", colour)

    def _choose_followed(self) -> Targets:
        """The target's centre, or a given point, or the tissue that moves most."""
        if self.target is not None:
            return Targets(self.model, names=[self.target])
        if self.run.targets.names:
            self.focus_mm = self.run.targets.reference_mm[0]
        return Targets(self.model, Landmarks((*self.run.targets.names, "organs")[:1], self.focus_mm[None]))

    def _add_cine(self, grids: Collection[Grid]) -> None:
        """A plane with no frames is an empty rectangle."""
        self._frames: dict[int, tuple[Sheet, Any]] = {}
        for n, grid in enumerate(list(grids)[:MAX_PLANES]):
            if grid.shape[0] == 1:
                sheet = Sheet(grid)
                if self._cine:
                    self._frames[n] = sheet, (actor := self.add_sheet(sheet))
                else:
                    actor = self.add(looks.line(sheet.mesh.extract_feature_edges(), "#484f58", 1))
                self.actors["cine"].append(actor)

    def _show_cine(self, state: MotionState) -> None:
        if self._cine is None or "cine" not in self.shown:
            return
        for n, (sheet, actor) in self._frames.items():
            plane = self._cine.planes[n]
            latest = int(plane.times_s.searchsorted(state.time_s + 1e-6)) - 1
            # Colours of the field go on the model's slices, which a frame would cover.
            if latest < 0 or (self.tint and state.status == "ok"):
                actor.SetVisibility(False)
                continue
            pixels = np.nan_to_num(plane.read(latest)[1])
            sheet.show(grey(pixels, intensity_range(pixels)), self._body_on(sheet.grid, state))
            for own, replaced in zip(self.sheets, self.slice_actors, strict=True):
                if abs(own.normal @ sheet.normal) > 0.9:
                    replaced.SetVisibility(False)

    def _body_on(self, grid: Grid, state: MotionState) -> FloatArray:
        """A state that is not ok cannot say where the body is, so the whole frame shows."""
        if state.status != "ok":
            return np.ones(grid.shape, np.float32)
        field_mm = resample_field(*state.field().pull_field, grid)
        return pull(self.outline.array, self.outline.grid, grid, field_mm, grid, extend=True)

    def _add_landmarks(self) -> None:
        targets = self.run.targets
        self._marks = [n for n, name in enumerate(targets.names) if name not in self.model.structures]
        if self._marks:
            self._cloud = pv.PolyData(targets.reference_mm[self._marks])
            self._cloud["TRE"] = np.full(len(self._marks), np.nan)
            look = {"cmap": "plasma", "clim": TRE_RANGE_MM, "nan_color": "white", "show_scalar_bar": False}
            dots = {"point_size": 8, "ambient": 0.5, "render_points_as_spheres": True}
            self.actors["landmarks"] = [self.plotter.add_mesh(self._cloud, scalars="TRE", **look, **dots)]
            if self._truth:
                self.bars["landmarks"] = labels.add_bar(
                    self.plotter, "forecast's TRE, mm", "plasma", TRE_RANGE_MM, 1
                )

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

    def _show_past(self, time_s: float) -> None:
        """Only the steps on the chart are read, so a long run costs no more than a short one."""
        start_s = max(self._start_s, min(time_s - BEFORE_S, self.run.time_s(-1) + 1 - BEFORE_S - AFTER_S))
        stop_s = start_s + BEFORE_S + AFTER_S
        line = self.run[self.step_at(start_s) : self.step_at(stop_s) + 1].timeline
        places_mm = self._followed.move_all(line.coefficients)[:, :, 0]
        times_s = np.array([line.times_s, line.target_times_s])
        heights_mm = places_mm[..., 2] - self._followed.reference_mm[0, 2]
        self.chart.show(time_s, (start_s, stop_s), times_s, heights_mm, line.statuses)
        recent = (line.statuses == "ok") & (line.times_s <= time_s) & (line.times_s > time_s - TRAIL_S)
        self.close_up.show_trail(places_mm[0, recent])
