"""A real window, on a display of its own, driven as a user would."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

# At each tick, the window notes what it shows.
WINDOW = """
import json, pathlib, sys
import volmotion as vm
plotter, path = vm.plot(sys.argv[1]), pathlib.Path(sys.argv[2])
scene = plotter.scene
def note(*_):
    state = dict(step=scene.step, shown=list(scene.shown), caption=scene.caption.text)
    state["playing"] = scene.controls.playing
    path.with_suffix(".new").write_text(json.dumps(state))
    path.with_suffix(".new").replace(path)
plotter.iren.add_observer("TimerEvent", note)
plotter.render_window.SetPosition(0, 0)
plotter.show()
"""
PATIENCE_S = 60


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Window:
    def __init__(self, process, environment, notes):
        self.process, self._environment, self._notes = process, environment, notes

    def do(self, words):
        subprocess.run(["xdotool", *words.split()], env=self._environment, check=True)

    def until(self, holds):
        deadline, state = time.monotonic() + PATIENCE_S, None
        while time.monotonic() < deadline and self.process.poll() is None:
            if self._notes.exists() and holds(state := json.loads(self._notes.read_text())):
                return state
            time.sleep(0.03)
        pytest.fail(f"The window stayed at {state}")


@pytest.fixture
def window_on(graphics, program, tmp_path):
    xvfb, _ = program("Xvfb"), program("xdotool")

    @contextmanager
    def open_window(path):
        screen = [xvfb, "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp"]
        with running(screen, stdout=subprocess.PIPE, text=True) as server:
            environment = os.environ | {"DISPLAY": f":{int(server.stdout.readline())}"}
            environment.pop("VTK_DEFAULT_OPENGL_WINDOW", None)
            notes = tmp_path / "notes.json"
            with running([sys.executable, "-c", WINDOW, path, notes], env=environment) as process:
                window = Window(process, environment, notes)
                window.until(bool)
                yield window

    return open_window


def test_keys_boxes_and_the_slider_drive_a_run(window_on, run):
    with window_on(run.path) as window:
        window.do("mousemove 600 100 key Left")
        window.until(lambda state: state["step"] == 58)
        window.do("key a key s")
        window.until(lambda state: "arrows" in state["shown"] and "slices" not in state["shown"])
        window.do("mousemove 19 527 click 1")
        window.until(lambda state: "landmarks" not in state["shown"])
        window.do("mousemove 808 582 mousedown 1 mousemove 507 582 mouseup 1")
        step = window.until(lambda state: 28 <= state["step"] <= 31)["step"]
        window.do("key Right")
        window.until(lambda state: state["step"] == step + 1)
        window.do("key space")
        window.until(lambda state: state["playing"] and state["step"] > step + 2)
        window.do("key space")
        window.until(lambda state: not state["playing"])
        window.do("key q")
        assert window.process.wait(PATIENCE_S) == 0


def test_a_slider_sets_a_mode_of_a_model(window_on, run):
    with window_on(run.path / "model.vmm") as window:
        window.do("mousemove 1170 128 click 1")
        window.until(lambda state: "sliders" in state["caption"])
