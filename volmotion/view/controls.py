"""Playing, stepping and toggling a scene."""

from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from volmotion.view.labels import AHEAD_COLOUR, BOTTOM_LEFT, EDGE_PIXELS, FAINT, INK, ROW_PIXELS, Label

if TYPE_CHECKING:
    from volmotion.view.scene import Scene

TICK_MS = 30
BOX = {
    "size": 14,
    "border_size": 1,
    "color_on": AHEAD_COLOUR,
    "color_off": "#30363d",
    "background_color": INK,
}


def add_slider(plotter: Any, callback: Callable[[float], None], span: tuple[float, float], ends: Any) -> Any:
    slider = plotter.add_slider_widget(
        callback,
        span,
        value=min(max(0, span[0]), span[1]),
        pointa=ends[0],
        pointb=ends[1],
        color=FAINT,
        interaction_event="always",
        style="modern",
    )
    look = slider.GetRepresentation()
    look.SetSliderWidth(0.022)
    look.SetTubeWidth(0.006)
    look.SetSliderLength(0.012)
    look.GetSliderProperty().SetColor(0.34, 0.71, 0.91)
    look.ShowSliderLabelOff()
    return look


class Controls:
    """Space plays and pauses, the arrow keys step, and each layer has a letter and a box."""

    def __init__(self, scene: "Scene") -> None:
        self._scene, plotter = scene, scene.plotter
        self.playing, self._due_s = False, 0.0
        self.slider: Any = None
        self.slider = add_slider(plotter, self._seek, (0, 1), ((0.22, 0.03), (0.97, 0.03)))
        plotter.add_key_event("space", self.toggle_play)
        plotter.add_key_event("Right", lambda: self._step(1))
        plotter.add_key_event("Left", lambda: self._step(-1))
        self._boxes = {}
        for row, name in enumerate(scene.layers):
            height = 66 + row * ROW_PIXELS
            self._boxes[name] = plotter.add_checkbox_button_widget(
                self._setter(name), value=name in scene.shown, position=(EDGE_PIXELS, height), **BOX
            ).GetRepresentation()
            key = scene.KEYS[name]
            Label(plotter.renderer, BOTTOM_LEFT, (EDGE_PIXELS + 20, height - 1), f"{name} ({key})", FAINT)
            plotter.add_key_event(key, self._toggler(name))
        Label(plotter.renderer, BOTTOM_LEFT, (EDGE_PIXELS, 10), "play (space), ← →", FAINT)
        # A timer can only be made once the window exists.
        self._starter = plotter.render_window.AddObserver("EndEvent", self._start_timer)
        self._checker = plotter.render_window.AddObserver("EndEvent", self._spare_the_processor)
        plotter.iren.add_observer("TimerEvent", self._tick)
        self.show_step()

    def toggle_play(self) -> None:
        self.playing, self._due_s = not self.playing, perf_counter()

    def show_step(self) -> None:
        self.slider.SetValue(self._scene.step / max(self._scene.n_steps - 1, 1))

    def show_layers(self) -> None:
        for name, box in self._boxes.items():
            box.SetState(name in self._scene.shown)

    def _start_timer(self, *_: object) -> None:
        plotter = self._scene.plotter
        if plotter.iren.initialized:
            plotter.render_window.RemoveObserver(self._starter)
            plotter.iren.create_timer(TICK_MS)

    def _spare_the_processor(self, window: Any, _: str) -> None:
        """With no graphics card, smooth edges take half the time of a step."""
        window.RemoveObserver(self._checker)
        if "llvmpipe" in window.ReportCapabilities():
            window.SetMultiSamples(0)

    def _tick(self, *_: object) -> None:
        scene = self._scene
        if scene.catch_up():
            self._render()
        elif self.playing and (late_s := perf_counter() - self._due_s) >= 0:
            # Steps are skipped if drawing is slow, so that the breath keeps its pace.
            n_steps = 1 + int(late_s * scene.rate_hz)
            self._due_s += n_steps / scene.rate_hz
            self._step(n_steps)

    def _step(self, count: int) -> None:
        self._scene.go_to((self._scene.step + count) % self._scene.n_steps)
        self._render()

    def _seek(self, share: float) -> None:
        # PyVista calls this once as it makes the slider.
        if self.slider is not None:
            self._scene.go_to(round(share * (self._scene.n_steps - 1)))

    def _render(self) -> None:
        self._scene.plotter.render()

    def _setter(self, name: str) -> Callable[[bool], None]:
        return lambda on: self._scene.set_shown(name, on)

    def _toggler(self, name: str) -> Callable[[], None]:
        def toggle() -> None:
            self._scene.set_shown(name, name not in self._scene.shown)
            self._render()

        return toggle
