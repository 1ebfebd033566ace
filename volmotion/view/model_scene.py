"""A model: its breathing cycle, and each mode on a slider."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pyvista as pv

from volmotion.motion import MotionModel, MotionState, motion_envelope
from volmotion.view import looks
from volmotion.view.controls import add_slider
from volmotion.view.labels import EDGE_PIXELS, FAINT, ROW_PIXELS, TOP_LEFT, Label
from volmotion.view.parts import MovingSurface
from volmotion.view.scene import WINDOW_PIXELS, Scene

BREATH_S = 4.0
FEWEST_STEPS = 32
# A slider reaches this share of its mode's range beyond the scan.
BEYOND_SCAN = 0.3


class ModelScene(Scene):
    layers = ("envelope", "jacobian", "magnitude", "arrows", "organs", "volume", "axial", "slices")
    DEFAULT = ("slices", "organs", "magnitude", "envelope")

    def __init__(
        self, model: MotionModel, *, shown: Collection[str] | None = None, off_screen: bool | None = None
    ) -> None:
        self.require_layers(shown or ())
        plotter = pv.Plotter(window_size=list(WINDOW_PIXELS), off_screen=off_screen, title="volmotion")
        super().__init__(model, self.DEFAULT if shown is None else shown, plotter)
        self.n_steps, self.rate_hz = max(FEWEST_STEPS, model.n_phases), FEWEST_STEPS / BREATH_S
        self.sliders: list[Any] = []
        if self.target is not None:
            envelope = MovingSurface(model, motion_envelope(model, self.target)).mesh
            self.actors["envelope"] = [looks.outline(envelope, plotter.camera, "white", 2)]
            self.front.AddActor(self.actors["envelope"][0])
            place = EDGE_PIXELS, EDGE_PIXELS + ROW_PIXELS * (len(self.surfaces) + 3)
            self.notes.append(Label(plotter.renderer, TOP_LEFT, place, "motion envelope"))
            self.actors["envelope"].append(self.notes[-1].actor)
        self.frame_overview((0.87, 0.1, 1.0, 0.3))
        self.go_to(round(model.phase_coefficients[:, 0].argmax() * self.n_steps / model.n_phases))

    def state_at(self, step: int) -> MotionState:
        return self.model.at_phase(step * self.model.n_phases / self.n_steps)

    def go_to(self, step: int) -> None:
        phase = step % self.n_steps * self.model.n_phases / self.n_steps
        self.coefficients = self.model.at_phase(phase).coefficients[: self.model.n_modes]
        self._title = f"Phase {phase:.1f} of {self.model.n_phases}"
        for slider, value in zip(self.sliders, self.coefficients, strict=False):
            slider.SetValue(value)
        super().go_to(step)

    def refresh(self) -> None:
        self.show_state(self.model.state(self.coefficients))
        self.caption.show(f"{self._title}\nFull breath: {self.model.breath_mm:.0f} mm")

    def add_controls(self) -> None:
        super().add_controls()
        for n, values in enumerate(self.model.phase_coefficients.T):
            room = BEYOND_SCAN * np.ptp(values) + 1e-3
            height = 0.84 - n * min(0.05, 0.5 / self.model.n_modes)
            span, ends = (values.min() - room, values.max() + room), ((0.88, height), (0.985, height))
            self.sliders.append(add_slider(self.plotter, self._setter(n), span, ends))
            Label(self.plotter.renderer, (0.88, height), (0, 0), f"mode {n + 1}  ", FAINT)
        self.go_to(self.step)

    def _setter(self, mode: int) -> Callable[[float], None]:
        def set_mode(value: float) -> None:
            self.coefficients[mode], self._title = value, "Set by the sliders"
            self.refresh()

        return set_mode
