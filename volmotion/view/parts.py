"""The things in a scene. Each makes its meshes once, and only changes their numbers afterwards."""

from typing import Any

import numpy as np
import pyvista as pv
from matplotlib import colormaps
from vtkmodules.vtkFiltersCore import vtkGlyph3D

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Grid, Volume
from volmotion.geometry.surface import surface
from volmotion.motion import MotionModel, MotionState

FEWEST_TRIANGLES, MAX_TRIANGLES = 1000, 16_000
ARROWS_APART_MM, ARROW_SCALE = 40.0, 2
TINT_SHARE = 0.5


class Sheet:
    """An image on a one-slice grid, at its place in the world."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.normal = grid, grid.direction[:, grid.size.argmin()]
        along = [axis for axis in range(3) if axis != int(grid.size.argmin())]
        corners, square = np.zeros((4, 3)), np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
        corners[:, along] = square * grid.size[along] - 0.5
        self.mesh = pv.PolyData(grid.to_world(corners), faces=[4, 0, 1, 2, 3])
        self.mesh.active_texture_coordinates = square
        self._image = pv.ImageData(dimensions=(*grid.size[along], 1))
        self._image.point_data["colour"] = np.zeros((grid.n_voxels, 4), np.uint8)
        self.texture = pv.Texture(self._image)
        self.texture.interpolate, self.texture.repeat = True, False

    def show(
        self,
        shades: FloatArray,
        inside: FloatArray,
        tint: FloatArray | None = None,
        *,
        diverging: bool = False,
    ) -> None:
        """All run from 0 to 1. Where `inside` is under one half, the sheet is clear."""
        colours = np.repeat(shades.reshape(-1, 1), 4, axis=1)
        if tint is not None:
            tint = tint.reshape(-1, 1)
            # The middle of a diverging map is white, which would wash the anatomy out.
            share = np.minimum(4 * np.abs(tint - 0.5), 0.85) if diverging else TINT_SHARE
            colours += share * (colormaps["PuOr" if diverging else "viridis"](tint[:, 0]) - colours)
        colours[:, 3] = inside.ravel()
        self._image.point_data["colour"][:] = np.rint(255 * colours)
        self._image.Modified()


class MovingSurface:
    def __init__(self, model: MotionModel, mask: Volume) -> None:
        mesh = surface(mask)
        if mesh.n_cells > MAX_TRIANGLES:
            mesh = mesh.decimate(1 - MAX_TRIANGLES / mesh.n_cells)
        mesh = mesh.smooth_taubin(n_iter=20, pass_band=0.05, normalize_coordinates=True)
        if mesh.n_cells < FEWEST_TRIANGLES and mesh.is_manifold:
            mesh = mesh.subdivide(1, "butterfly")
        self.mesh = mesh.compute_normals(cell_normals=False, auto_orient_normals=True)
        self._rest_mm, self._normals = np.array(self.mesh.points, float), np.array(self.mesh.point_normals)
        # An organ's surface is where it slides, so its motion is read just inside.
        inset_mm = min(1.2 * model.nodes.spacing_mm.max(), 2 * mask.volume_ml ** (1 / 3))
        self._basis = model.basis
        self._channels = model.basis.channels(self._rest_mm - inset_mm * self._normals)

    def points_at(self, state: MotionState, grown_mm: float = 0.0) -> Points:
        moved_mm = self._channels @ self._basis.weights(state.coefficients).T.astype(np.float32)
        return self._rest_mm + moved_mm + grown_mm * self._normals


class Arrows:
    """The displacement from the reference, on a lattice through the body."""

    def __init__(self, model: MotionModel) -> None:
        stride = np.maximum(np.round(ARROWS_APART_MM / model.nodes.spacing_mm), 1).astype(int)
        chosen = np.zeros(model.nodes.shape, bool)
        chosen[
            tuple(
                slice((size - 1) % n // 2, None, n)
                for size, n in zip(chosen.shape, stride[::-1], strict=True)
            )
        ] = True
        points = model.nodes.points()[(chosen & model.body).ravel()]
        self.cloud = pv.PolyData(points[model.reference.grid.contains(points)])
        self.cloud["displacement"] = np.zeros((self.cloud.n_points, 3))
        self.glyphs: Any = vtkGlyph3D()
        self.glyphs.SetInputData(self.cloud)
        self.glyphs.SetSourceData(
            pv.Arrow(
                tip_resolution=6, shaft_resolution=6, tip_length=0.35, tip_radius=0.14, shaft_radius=0.05
            )
        )
        self.cloud.set_active_vectors("displacement")
        self.glyphs.SetScaleModeToScaleByVector()
        self.glyphs.SetScaleFactor(ARROW_SCALE)
        self.glyphs.SetColorModeToColorByVector()

    def show(self, state: MotionState) -> None:
        self.cloud["displacement"][:] = state.move_points(self.cloud.points) - self.cloud.points
        self.cloud.Modified()
