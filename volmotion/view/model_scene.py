"""A model: its breathing cycle, and each mode on a slider."""

from collections.abc import Callable, Collection

import numpy as np
import pyvista as pv

from volmotion.geometry.surface import surface
from volmotion.motion import MotionModel, MotionState, motion_envelope
from volmotion.view.controls import add_slider
from volmotion.view.scene import SOLID, WINDOW_PIXELS, Scene

BREATH_S = 4.0
FEWEST_STEPS = 32
# A slider reaches this share of its mode's range beyond the scan.
BEYOND_SCAN = 0.3


class ModelScene(Scene):
    layers = ("envelope", "jacobian", "magnitude", "arrows", "organs", "volume", "slices")
    DEFAULT = ("slices", "organs", "magnitude", "envelope")

    def __init__(
        self, model: MotionModel, *, shown: Collection[str] | None = None, off_screen: bool | None = None
    ) -> None:
        plotter = pv.Plotter(window_size=list(WINDOW_PIXELS), off_screen=off_screen, title="volmotion")
        super().__init__(model, self.DEFAULT if shown is None else shown, plotter)
        self.n_steps, self.rate_hz = max(FEWEST_STEPS, model.n_phases), FEWEST_STEPS / BREATH_S
        self._sliders: list[object] = []
        if self.target is not None:
            envelope = (
                surface(motion_envelope(model, self.target))
                .smooth_taubin()
                .compute_normals(cell_normals=False)
            )
            self.actors["envelope"] = [plotter.add_mesh(envelope, color="white", opacity=0.35, **SOLID)]
        self.go_to(round(model.phase_coefficients[:, 0].argmax() * self.n_steps / model.n_phases))

    def state_at(self, step: int) -> MotionState:
        return self.model.at_phase(step * self.model.n_phases / self.n_steps)

    def go_to(self, step: int) -> None:
        self.step, self.coefficients = step, self.state_at(step).coefficients[: self.model.n_modes]
        self._title = f"Phase {step * self.model.n_phases / self.n_steps:.1f} of {self.model.n_phases}"
        for slider, value in zip(self._sliders, self.coefficients, strict=False):
            slider.SetValue(value)  # type: ignore[attr-defined]
        self.refresh()

    def refresh(self) -> None:
        self.show_state(self.model.state(self.coefficients))
        note = "\nLearned from simulation" * self.model.quality.simulated
        self.caption.set_text(
            "upper_left", f"{self._title}\nA full breath moves the organs {self.model.breath_mm:.0f} mm{note}"
        )

    def add_controls(self) -> None:
        super().add_controls()
        sliders = []
        for n, values in enumerate(self.model.phase_coefficients.T):
            room, height = BEYOND_SCAN * np.ptp(values) + 1e-3, 0.76 - 0.075 * n
            ends = (0.82, height), (0.97, height)
            span = values.min() - room, values.max() + room
            sliders.append(add_slider(self.plotter, self._setter(n), span, ends, f"mode {n + 1}"))
        self._sliders = sliders
        self.go_to(self.step)

    def _setter(self, mode: int) -> Callable[[float], None]:
        def set_mode(value: float) -> None:
            self.coefficients[mode], self._title = value, "Set by the sliders"
            self.refresh()

        return set_mode
