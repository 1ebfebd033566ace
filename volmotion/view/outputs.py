"""A scene as a picture, a movie, a web page or a time series for ParaView."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from volmotion.errors import InputError, import_extra
from volmotion.io.atomic import distinct_names, new_file, new_folder
from volmotion.io.movie import movie_writer
from volmotion.view.model_scene import ModelScene
from volmotion.view.run_scene import RunScene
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
    with new_file(path, overwrite=overwrite) as temporary:
        if suffix == ".png":
            plotter.screenshot(temporary)
        elif suffix == ".html":
            import_extra("trame_pyvista", extra="html")
            plotter.trame.export_html(temporary)
        elif suffix == ".pvd":
            _write_series(scene, path, temporary, steps, overwrite)
        else:
            plotter.window_size = list(GIF_PIXELS) if suffix == ".gif" else plotter.window_size
            plotter.show(auto_close=False)
            with movie_writer(temporary, scene.rate_hz) as add:
                for step in counted:
                    scene.go_to(step)
                    plotter.render()
                    add(plotter.screenshot())


def _write_series(
    scene: RunScene | ModelScene, path: Path, index: Path, steps: Sequence[int], overwrite: bool
) -> None:
    """The files lie in a folder beside the index. Only steps that are ok are written."""
    root = Element("VTKFile", type="Collection", version="0.1")
    collection, names = SubElement(root, "Collection"), distinct_names(scene.surfaces)
    with new_folder(
        beside := path.with_name(f"{path.stem}_files"), overwrite=overwrite, marker=MARKER
    ) as folder:
        (folder / MARKER).write_text("The steps of a time series. Open the .pvd file beside this folder.\n")
        states = {
            scene.state_at(n).time_s if isinstance(scene, RunScene) else n / scene.rate_hz: n for n in steps
        }
        for time_s, step in states.items():
            if (state := scene.state_at(step)).status != "ok":
                continue
            image = state.volume().to_pyvista()
            image["pull_mm"] = state.field().itk_field().reshape(-1, 3)
            parts = {"volume.vti": image}
            for name, moving in scene.surfaces.items():
                parts[f"now_{names[name]}.vtp"] = mesh = moving.mesh.copy()
                mesh.points = moving.points_at(state).astype(np.float32)
                if isinstance(scene, RunScene):
                    mesh["to_forecast_mm"] = moving.points_at(scene.run[step].ahead) - mesh.points
            for part, (name, dataset) in enumerate(parts.items()):
                dataset.save(folder / f"{step:06d}_{name}")
                place = {"timestep": f"{time_s:.6f}", "part": str(part), "name": name[:-4]}
                SubElement(collection, "DataSet", place, file=f"{beside.name}/{step:06d}_{name}")
        if not len(collection):
            raise InputError("No step in that time is ok. Choose another with --start and --stop.")
        ElementTree(root).write(index, encoding="utf-8", xml_declaration=True)
