"""How surfaces are drawn: solid, as glass, as an outline, or in front of everything."""

from typing import Any

import pyvista as pv
from vtkmodules.vtkFiltersHybrid import vtkPolyDataSilhouette
from vtkmodules.vtkRenderingCore import vtkRenderer

# Clear where the surface faces the eye, so that it does not tint the images behind it.
GLASS = "gl_FragData[0].a *= 0.12 + 4.0 * pow(1.0 - abs(normalVCVSOutput.z), 3.0);"
# A cut at one half of the interpolated share gives a smooth edge, and the rest can hide what is behind it.
CUT_OUT = "if (gl_FragData[0].a < 0.5) discard; gl_FragData[0].a = 1.0;"


def solid(mesh: Any, colour: str) -> Any:
    actor = pv.Actor(mapper=pv.DataSetMapper(mesh))
    actor.mapper.scalar_visibility = False
    look = actor.prop
    look.color, look.interpolation = colour, "phong"
    look.ambient, look.diffuse, look.specular, look.specular_power = 0.35, 0.7, 0.2, 20
    return actor


def glass(mesh: Any, colour: str) -> Any:
    actor = solid(mesh, colour)
    actor.prop.opacity, actor.prop.ambient, actor.prop.diffuse, actor.prop.culling = 0.22, 0.8, 0.3, "back"
    _after(actor, "//VTK::Light::Impl", GLASS)
    return actor


def line(mesh: Any, colour: str, width: float) -> Any:
    actor = solid(mesh, colour)
    actor.prop.lighting, actor.prop.line_width, actor.prop.ambient, actor.prop.diffuse = False, width, 0, 1
    return actor


def outline(mesh: Any, camera: Any, colour: str, width: float) -> Any:
    edges = vtkPolyDataSilhouette()
    edges.SetInputData(mesh)
    edges.SetCamera(camera)
    edges.SetEnableFeatureAngle(0)
    return line(edges, colour, width)


def cut_out(actor: Any) -> Any:
    actor.ForceOpaqueOn()
    _after(actor, "//VTK::TCoord::Impl", CUT_OUT)
    return actor


def front_layer(plotter: Any, layer: int) -> Any:
    """A renderer with the active one's camera, whose actors are never hidden by those of lower layers."""
    front, window = vtkRenderer(), plotter.render_window
    front.SetViewport(plotter.renderer.GetViewport())
    front.SetActiveCamera(plotter.camera)
    front.SetLayer(layer)
    front.InteractiveOff()
    window.SetNumberOfLayers(max(window.GetNumberOfLayers(), layer + 1))
    window.AddRenderer(front)
    return front


def _after(actor: Any, stage: str, code: str) -> None:
    actor.GetShaderProperty().AddFragmentShaderReplacement(stage, True, f"{stage}\n{code}\n", False)
