import os
import subprocess
import sys
from dataclasses import replace
from html import escape
from xml.etree.ElementTree import ElementTree

import imageio_ffmpeg
import numpy as np
import pytest
import pyvista as pv
from PIL import Image
from typer.testing import CliRunner

import volmotion as vm
from volmotion.cli import app
from volmotion.view import graphics as probing
from volmotion.workflows import demo


def invoke(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def span(run, first, last):
    return "--start", run.time_s(first), "--stop", run.time_s(last)


def test_the_default_population_is_drawn(graphics, tmp_path):
    assert invoke("view", "default", "--out", tmp_path / "a.png").exit_code == 0
    assert np.ptp(np.array(Image.open(tmp_path / "a.png"))) > 200


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_a_movie_has_a_frame_for_each_step(graphics, run, tmp_path, name):
    assert "3 steps" in invoke("view", run.path, "--out", tmp_path / name, *span(run, 30, 32)).stdout
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / name)[0] == 3


def test_a_time_series_holds_the_ok_steps_under_safe_names(graphics, run, tmp_path):
    invoke("view", run.path, "--out", tmp_path / "a.pvd", *span(run, 19, 25))
    reader = pv.get_reader(tmp_path / "a.pvd")
    assert reader.time_values == pytest.approx([run.time_s(19), run.time_s(25)], abs=1e-5)
    np.testing.assert_allclose(reader.read()[1].center, run[19].now.mask("tumour").centroid_mm, atol=1.5)
    assert {path.name for path in tmp_path.iterdir()} == {"a.pvd", "a_files"}
    names = {path.name[7:] for path in tmp_path.glob("a_files/000019_*")}
    assert names == {"volume.vti", "now_tumour.vtp", "now_script.vtp", "now_x.vtp", "now_bad.vtp"}


def test_a_time_series_whose_index_is_lost_leaves_no_folder(graphics, run, tmp_path, monkeypatch):
    # Another program takes the name while the steps are written.
    monkeypatch.setattr(ElementTree, "write", lambda *_, **__: (tmp_path / "a.pvd").touch())
    assert invoke("view", run.path, "--out", tmp_path / "a.pvd", *span(run, 30, 30)).exit_code == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.pvd"]


def test_the_html_scene_shows_the_target_in_a_browser(graphics, run, odd_names, browse, tmp_path):
    invoke("view", run.path, "--out", tmp_path / "a.html", "--hide", "organs")
    elements, picture = browse(tmp_path / "a.html")
    assert all(f">{escape(name)}</div>" in elements for name in odd_names)
    red, green, blue = np.array(Image.open(picture).convert("RGB"), int)[:, 200:].T
    assert ((red > 150) & (blue < 0.3 * red)).sum() > 100 and ((red == green) & (red > 80)).sum() > 5000


def test_bad_options_are_refused_and_leave_nothing(graphics, run, tmp_path):
    for words, what, out, *options in (
        ("suffix", run.path, "a.jpg"),
        ("no layer", run.path, "a.png", "--hide", "bones"),
        ("no step at 3.00 s", run.path, "a.png", "--time", 3),
        ("Swap", run.path, "a.gif", *span(run, 32, 30)),
        ("No step in that time is ok", run.path, "a.pvd", *span(run, 20, 24)),
        ("no times", run.path / "model.vmm", "a.png", "--time", 3),
    ):
        result = invoke("view", what, "--out", tmp_path / out, *options)
        assert result.exit_code == 1 and words in result.stderr and not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_a_window_needs_a_display(run, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "--out" in invoke("view", run.path).stderr
    # With a display that does not answer, VTK would open a window that nobody sees.
    monkeypatch.setenv("DISPLAY", "gone")
    monkeypatch.setattr(probing, "_working_window", lambda _: "vtkEGLRenderWindow")
    assert "--out" in invoke("view", run.path).stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_no_opengl_gives_a_message_and_not_a_crash(run, tmp_path):
    no_driver = {"GALLIUM_DRIVER": "none", "__EGL_VENDOR_LIBRARY_FILENAMES": "none"}
    command = [sys.executable, "-m", "volmotion", "view", run.path, "--out", tmp_path / "a.png"]
    result = subprocess.run(
        command, env=os.environ | no_driver | {"DISPLAY": ""}, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1) and "apt install libegl1" in result.stderr


def test_the_demo_succeeds_without_opengl(tmp_path, monkeypatch):
    monkeypatch.setattr(
        demo, "SETTINGS", replace(demo.SETTINGS, n_phases=2, size=(64, 48, 40), duration_s=10)
    )
    monkeypatch.setattr(probing, "_working_window", lambda _: "")
    result = invoke("demo", "--out", tmp_path)
    assert result.exit_code == 0 and "apt install" in result.stdout
    assert (tmp_path / "report.html").exists() and not (tmp_path / "animation.gif").exists()
    assert len(vm.read_run(tmp_path / "run")) == 50
