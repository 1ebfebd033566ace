"""The body wall at rest, and the cavity inside it in which the organs slide.

The origin is mid-cavity at the height of the right dome of the diaphragm. Every axial section of the cavity
is one standard section, scaled and shifted, so tissue that keeps its place in the section follows the wall.
"""

import numpy as np

from volmotion.phantom.shapes import Field, ellipsoid, intersect, length, ramp, repeat

# The standard section: a squared-off ellipse, with a ridge at the back that holds the spine and aorta.
HALF_WIDTH_MM, HALF_DEPTH_MM = 135.0, 86.0
SQUARENESS = 0.25
RIDGE_HEIGHT_MM, RIDGE_HALF_WIDTH_MM = 62.0, 34.0
SPINE_Y_MM = 62.0
WIDEST_Z_MM = -60.0
APEX_Z_MM = 160.0
MUSCLE_MM = 14.0
VERTEBRA_PITCH_MM, RIB_PITCH_MM = 28.0, 26.0


def section_level(across: Field, back: Field) -> Field:
    """0 in the middle of the standard section and 1 on its wall, rising as the square of the distance."""
    u2 = (across * (1 / HALF_WIDTH_MM)) ** 2
    flank = ((across - 3) * (1 / RIDGE_HALF_WIDTH_MM)) ** 2
    half_ridge = (RIDGE_HEIGHT_MM / 2) / (1 + flank * flank)
    v = (back + half_ridge) / (HALF_DEPTH_MM * (1 + SQUARENESS * u2) - half_ridge)
    return u2 + v * v


def level_to_mm(level: Field) -> Field:
    """The rough distance outside the wall, from `section_level`."""
    return (np.sqrt(level) - 1) * HALF_DEPTH_MM


class Torso:
    """One subject's build. The shape methods take rest coordinates."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.width, self.thickness = rng.uniform(0.92, 1.06, 2).tolist()
        self.taper = rng.uniform(0.36, 0.44)
        self.waist = rng.uniform(0.04, 0.12)
        self.fat_mm = rng.uniform(7, 18)
        self.rib_slope = rng.uniform(0.3, 0.45)
        self.bone_offset_mm = rng.uniform(0, VERTEBRA_PITCH_MM)

    def section(self, z: Field) -> tuple[Field, Field]:
        """The scale of the section at a height, and the y of its centre."""
        chest = np.clip((z - WIDEST_Z_MM) * (1 / 240), 0, 1) ** 2
        belly = ramp(z, WIDEST_Z_MM, -230)
        # The spine curves forward in the neck and the loins.
        return 1 - self.taper * chest - self.waist * belly, 14 * chest - 5 * belly

    def standard(self, x: Field, y: Field, z: Field) -> tuple[Field, Field]:
        """Where a point is in the standard section."""
        scale, centre = self.section(z)
        return x / (self.width * scale), (y - centre) / (self.thickness * scale)

    def cavity(self, x: Field, y: Field, z: Field) -> Field:
        return level_to_mm(section_level(*self.standard(x, y, z)))

    def rib_cage(self, x: Field, y: Field, z: Field) -> Field:
        """The cavity with its ridge filled in."""
        across, back = self.standard(x, y, z)
        u = across / HALF_WIDTH_MM
        radius = length(u, back / (HALF_DEPTH_MM * (1 + SQUARENESS * np.minimum(u * u, 1))))
        return (length(across, back) + 1) * (1 - 1 / (radius + 1e-3)) * self.section(z)[0]

    def muscle_mm(self, x: Field, y: Field, z: Field) -> Field:
        """How far muscle reaches outside the rib cage: furthest along the back and in the shoulders."""
        back = 13 * ramp(y, 30, 90) * ramp(np.abs(x), 100, 30)
        return MUSCLE_MM + back + ramp(z, 10, 190) * (12 + 50 * ramp(np.abs(x), 20, 150))

    def body(self, x: Field, y: Field, z: Field) -> Field:
        return self.rib_cage(x, y, z) - self.muscle_mm(x, y, z) - self.fat_mm

    def ribs(self, x: Field, y: Field, z: Field) -> Field:
        """The ribs, which slope down to the front and end at the costal arch, and the sternum."""
        shell, side = self.rib_cage(x, y, z) - 6, np.abs(x)
        root_z = z + self.rib_slope * (90 - y)
        ribs = ellipsoid((shell, repeat(root_z + self.bone_offset_mm, RIB_PITCH_MM)), (0, 0), (4.5, 7))
        arch = np.minimum(-25 - 1.1 * side - z, 20 - y)
        ribs = np.maximum(np.maximum(ribs, -105 - root_z), np.maximum(arch, 16 - side))
        sternum = np.maximum(ellipsoid((x, shell), (0, 0), (15, 5.5)), np.maximum(y, np.abs(z - 55) - 80))
        return np.minimum(ribs, sternum)

    def discs(self, z: Field) -> Field:
        return repeat(z + self.bone_offset_mm, VERTEBRA_PITCH_MM) - 3

    def column(self, x: Field, y: Field, z: Field) -> Field:
        """The vertebral bodies, each with a waist, and the discs between them."""
        return ellipsoid(self.standard(x, y, z), (0, SPINE_Y_MM), (21, 17)) + 0.2 * self.discs(z)

    def canal(self, x: Field, y: Field, z: Field) -> Field:
        return ellipsoid(self.standard(x, y, z), (0, SPINE_Y_MM + 26), (9, 8))

    def spine(self, x: Field, y: Field, z: Field) -> Field:
        """The column, with the arches and spinous processes behind it."""
        process = ellipsoid(self.standard(x, y, z), (0, SPINE_Y_MM + 40), (5, 15))
        arches = np.minimum(self.canal(x, y, z) - 5, process)
        return np.minimum(self.column(x, y, z), intersect(arches, 2 - self.discs(z + 0.4 * y), 3))

    def aorta(self, x: Field, y: Field, z: Field) -> Field:
        return np.maximum(ellipsoid(self.standard(x, y, z), (9, SPINE_Y_MM - 27), (10, 9.5)), z - 110)
