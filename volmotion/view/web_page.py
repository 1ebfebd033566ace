"""The overview as one HTML file. PyVista's own export would start a web server to make it."""

import json
import re
from html import escape
from io import BytesIO, StringIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from matplotlib import colormaps, colors
from trame_vtk.modules.vtk import serializers
from trame_vtk.tools.vtksz2html import write_html

from volmotion.view.labels import INK, Bar
from volmotion.view.scene import Scene

POLICY = "default-src data: blob: 'unsafe-inline' 'unsafe-eval'"
NOTES_STYLE = (
    "position: fixed; top: 12px; left: 12px; z-index: 9; font: 14px/1.4 sans-serif; white-space: pre"
)
# The viewer asks its makers' site for icons.
ICON_ADDRESS = re.compile(r"https://kitware\.github\.io/vtk-js/icon/")
CONTENT = '<div class="content" style="position: absolute; inset: 0"></div>'


def web_page(scene: Scene) -> str:
    """vtk.js draws no text, so the status and the names are written over the picture."""
    with ZipFile(packed := BytesIO(), "w", ZIP_DEFLATED) as archive:
        archive.writestr("index.json", json.dumps(_overview(scene)))
    write_html(packed.getvalue(), page := StringIO())
    notes = [(note.colour, escape(note.text)) for note in scene.notes if note.actor.GetVisibility()]
    notes += [(INK, _key(bar)) for bar in scene.bars.values() if bar.actors[0].GetVisibility()]
    shown = "".join(f'<div style="color: {colour}">{text}</div>' for colour, text in notes)
    head = f'<head><meta http-equiv="Content-Security-Policy" content="{POLICY}"><title>volmotion</title>'
    text = ICON_ADDRESS.sub("data:,", page.getvalue()).replace("<head>", head, 1)
    return text.replace("<body>", f'<body>{CONTENT}<div id="notes" style="{NOTES_STYLE}">{shown}</div>', 1)


def _key(bar: Bar) -> str:
    stops = ", ".join(colors.to_hex(colormaps[bar.colour_map](n / 10)) for n in range(11))
    strip = f'<span style="padding: 0 60px; background: linear-gradient(to right, {stops})"></span>'
    return f"\n{escape(bar.title)}\n{bar.limits[0]:g} {strip} {bar.limits[1]:g}"


def _overview(scene: Scene) -> dict[str, Any]:
    serializers.initialize_serializers()
    window, camera, name = scene.plotter.render_window, scene.plotter.camera, serializers.reference_id
    scene.plotter.render()
    context = serializers.SynchronizationContext()
    state = serializers.serialize(None, window, name(window), context, 1)
    kept = [name(renderer) for renderer in window.GetRenderers() if renderer.GetActiveCamera() is camera]
    state["dependencies"] = [part for part in state["dependencies"] if part["id"] in kept]
    state["calls"] = [["addRenderer", [f"instance:${{{part['id']}}}"]] for part in state["dependencies"]]
    for part in state["dependencies"]:
        part["properties"]["viewport"] = (0, 0, 1, 1)
        # vtk.js would draw the colour bars with the wrong numbers.
        bars = [f"instance:${{{name(bar.actors[0])}}}" for bar in scene.bars.values()]
        part["calls"] = [call for call in part["calls"] if call[1][0] not in bars]
        part["dependencies"][0]["properties"] |= {
            "parallelProjection": True,
            "parallelScale": camera.parallel_scale,
        }
    state["extra"] = {
        "vtkRefId": name(window),
        "centerOfRotation": camera.focal_point,
        "camera": name(camera),
    }
    arrays = {
        entry["hash"]: {**entry, "content": context.get_cached_data_array(entry["hash"], False)}
        for entry in serializers.extract_array_hash(state)
    }
    return {"hashes": arrays, "scene": state}
