"""Scenes for scripts and notebooks."""

from collections.abc import Collection, Mapping
from typing import Any

import pyvista as pv

from volmotion.errors import InputError
from volmotion.geometry import Track
from volmotion.io.cine import Cine
from volmotion.io.run_folder import Run
from volmotion.io.viewable import Viewable, open_viewable
from volmotion.view.graphics import require_graphics
from volmotion.view.model_scene import ModelScene
from volmotion.view.run_scene import RunScene


def plot(
    what: Viewable,
    *,
    cine: Cine | None = None,
    truth: Mapping[str, Track] | None = None,
    shown: Collection[str] | None = None,
    off_screen: bool | None = None,
    controls: bool = True,
) -> Any:
    """A `pyvista.Plotter` of a run, model or population, in LPS mm, to add to and `show()`.

    `plotter.scene.go_to(step)` steps it, and `shown` names the layers to start with.
    """
    opened = open_viewable(what)
    require_graphics()
    scene: RunScene | ModelScene
    if isinstance(opened, Run):
        scene = RunScene(opened, cine=cine, truth=truth, shown=shown, off_screen=off_screen)
    elif cine or truth:
        raise InputError("A cine and true positions belong to a run, and this is a model. Leave them out.")
    else:
        scene = ModelScene(opened, shown=shown, off_screen=off_screen)
    if controls:
        scene.add_controls()
    pv.set_new_attribute(scene.plotter, "scene", scene)
    return scene.plotter
