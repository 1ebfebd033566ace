"""A scene as a picture, a movie, a web page or a time series for ParaView."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from volmotion.errors import InputError
from volmotion.io.atomic import distinct_names, new_file, new_folder
from volmotion.io.movie import movie_writer
from volmotion.view.model_scene import ModelScene
from volmotion.view.run_scene import RunScene
from volmotion.view.web_page import web_page
from volmotion.workflows.reports import with_progress

STILLS, SERIES = (".png", ".html"), (".gif", ".mp4", ".pvd")
GIF_PIXELS = (960, 600)
MARKER = "volmotion.txt"


def require_format(path: Path) -> None:
    if path.suffix.lower() not in (*STILLS, *SERIES):
        raise InputError(
            f"{path}: A scene is not written with this suffix. Use {', '.join(STILLS + SERIES)}."
        )


def write_scene(
    scene: RunScene | ModelScene, path: Path, steps: Sequence[int], *, overwrite: bool, progress: bool = False
) -> None:
    """A still shows the scene as it stands, and the others these steps."""
    plotter, suffix = scene.plotter, path.suffix.lower()
    counted = with_progress(steps, "Drawing", unit="frame", show=progress)
    # The folder of a series is kept only once its index is.
    with ExitStack() as folders, new_file(path, overwrite=overwrite) as temporary:
        if suffix == ".png":
            plotter.render()
            plotter.screenshot(temporary)
        elif suffix == ".html":
            temporary.write_text(web_page(scene), encoding="utf-8")
        elif suffix == ".pvd":
            beside = path.with_name(f"{path.stem}_files")
            folder = folders.enter_context(new_folder(beside, overwrite=overwrite, marker=MARKER))
            _write_series(scene, counted, folder, beside.name).write(temporary, "utf-8", xml_declaration=True)
        else:
            plotter.window_size = list(GIF_PIXELS) if suffix == ".gif" else plotter.window_size
            plotter.show(auto_close=False)
            with movie_writer(temporary, scene.rate_hz) as add:
                for step in counted:
                    scene.go_to(step)
                    plotter.render()
                    add(plotter.screenshot())


def _write_series(scene: RunScene | ModelScene, steps: Iterable[int], folder: Path, name: str) -> ElementTree:
    """Only steps that are ok are written. Returns the index, which calls the folder by `name`."""
    (folder / MARKER).write_text("The steps of a time series. Open the .pvd file beside this folder.\n")
    root = Element("VTKFile", type="Collection", version="0.1")
    collection, names = SubElement(root, "Collection"), distinct_names(scene.surfaces)
    for step in steps:
        state, time_s = scene.state_at(step), step / scene.rate_hz
        if isinstance(scene, RunScene):
            time_s = state.time_s
            # Of simultaneous frames, the last has seen them all.
            if state.status != "ok" or (step + 1 < scene.n_steps and scene.run.time_s(step + 1) == time_s):
                continue
        image = state.volume().to_pyvista()
        image["pull_mm"] = state.field().itk_field().reshape(-1, 3)
        parts = {"volume.vti": image}
        for structure, moving in scene.surfaces.items():
            parts[f"now_{names[structure]}.vtp"] = mesh = moving.mesh.copy()
            mesh.points = moving.points_at(state).astype(np.float32)
            if isinstance(scene, RunScene):
                mesh["to_forecast_mm"] = moving.points_at(scene.run[step].ahead) - mesh.points
        for part, (file, dataset) in enumerate(parts.items()):
            dataset.save(folder / f"{step:06d}_{file}")
            place = {"timestep": f"{time_s:.6f}", "part": str(part), "name": file[:-4]}
            SubElement(collection, "DataSet", place, file=f"{name}/{step:06d}_{file}")
    if not len(collection):
        raise InputError("No step in that time is ok. Choose another with --start and --stop.")
    return ElementTree(root)
