"""Values that know where they are: grids, images, deformations and points."""

from volmotion.geometry.deformation import Deformation
from volmotion.geometry.frame import Frame
from volmotion.geometry.grid import Grid, as_points
from volmotion.geometry.landmarks import Landmarks, Track
from volmotion.geometry.volume import Volume

__all__ = ["Deformation", "Frame", "Grid", "Landmarks", "Track", "Volume", "as_points"]
