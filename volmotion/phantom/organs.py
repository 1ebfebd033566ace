"""The organs of the cavity at rest. They are not cut off at the wall here: the renderer does that."""

from collections.abc import Callable

import numpy as np

from volmotion.arrays import Points
from volmotion.phantom.shapes import Field, ellipsoid, intersect, length, ramp
from volmotion.phantom.torso import APEX_Z_MM, Torso, section_level
from volmotion.phantom.vessels import Segment, grow_tree

Shape = Callable[[Field, Field, Field], Field]

DIAPHRAGM_THICKNESS_MM = 3.0
TUMOUR_RADIUS_MM = (9.0, 16.0)
KIDNEY_TILT = 0.15
# Organs differ in place by this much between subjects.
JITTER_MM = 6.0
# The box, as x, y, z, that holds every organ.
LOW_MM, HIGH_MM = (-150.0, -105.0, -220.0), (150.0, 105.0, 170.0)
# Random points in that box. Those in an organ are what its vessels grow towards.
N_CANDIDATES = 36_000
N_BOWEL_LOOPS = 26


class Organs:
    """One subject's organs. The shape methods take rest coordinates."""

    def __init__(self, torso: Torso, rng: np.random.Generator, tumour_radius_mm: float | None = None) -> None:
        self.torso = torso

        def near(x: float, y: float, z: float) -> list[float]:
            place = np.array([x * torso.width, y * torso.thickness, z]) + rng.uniform(
                -JITTER_MM, JITTER_MM, 3
            )
            return list(place.tolist())

        self.right_dome, self.left_dome = near(-60, -8, 0), near(68, 0, -16)
        self.heart_mm, self.stomach_mm = near(22, -36, 22), near(58, -16, -68)
        self.spleen_mm = near(98, 42, -72)
        self.kidneys_mm = near(-66, 42, -146), near(68, 42, -134)
        self.liver_tip_z_mm = rng.uniform(-166, -152)
        self.lump_phases = rng.uniform(0, 2 * np.pi, 3).tolist()

        candidates = rng.uniform(LOW_MM, HIGH_MM, (N_CANDIDATES, 3))
        candidates = candidates[torso.cavity(*candidates.T) < -4]
        liver = candidates[self.liver(*candidates.T) < -3]
        lungs = candidates[self.lungs(*candidates.T) < -3]

        drawn_mm = rng.uniform(*TUMOUR_RADIUS_MM)
        self.tumour_radii_mm = ((tumour_radius_mm or drawn_mm) * rng.uniform(0.85, 1.15, 3)).tolist()
        room = np.maximum(self.liver(*liver.T), torso.cavity(*liver.T))
        self.tumour_mm = liver[np.argmax(room < max(-max(self.tumour_radii_mm) - 4, room.min() + 1))].tolist()

        portal = grow_tree(np.array(near(-22, -8, -92)), liver[::2], 6.5)
        hepatic = grow_tree(np.array(near(-30, 8, -24)), liver[1::2], 6.0)
        self.liver_vessels = portal + hepatic
        self.lung_vessels = [
            segment
            for side in (-1, 1)
            for segment in grow_tree(np.array(near(side * 26, 6, 68)), lungs[side * lungs[:, 0] > 0], 7)
        ]
        self.bowel = [segment for _ in range(N_BOWEL_LOOPS) for segment in _bowel_loop(rng)]

    def _lumps(self, x: Field, y: Field, z: Field) -> Field:
        """A few mm of smooth irregularity, so that no surface is a plane or an ellipsoid."""
        a, b, c = self.lump_phases
        return 2.5 * np.sin(x / 17 + y / 29 + a) + 2.5 * np.sin(y / 19 + b) * np.sin(z / 21 + c)

    def abdomen(self, x: Field, y: Field, z: Field) -> Field:
        """All that is under the diaphragm: two domes, and a recess at the wall that is deepest behind."""
        right, left = (
            top - (x - cx) ** 2 / 190 - (y - cy) ** 2 / 230
            for cx, cy, top in (self.right_dome, self.left_dome)
        )
        level = np.minimum(section_level(x / self.torso.width, y / self.torso.thickness), 1.2)
        height = intersect(right, left, 40) - level**3 * (12 + 20 * ramp(y, -60, 60))
        return (z - height) / (1 + 0.8 * level**2)

    def heart(self, x: Field, y: Field, z: Field) -> Field:
        """Its apex points left, forward and down."""
        across = x - self.heart_mm[0]
        return ellipsoid((x, y + 0.3 * across, z + 0.25 * across), self.heart_mm, (58, 42, 48))

    def lungs(self, x: Field, y: Field, z: Field) -> Field:
        side = np.abs(x)
        top = z - (APEX_Z_MM - 4) + (side - 52) ** 2 / 60 + (y - 15) ** 2 / 110
        mediastinum = intersect(
            17 + self._lumps(x, y, z) - side, 4 - np.minimum(self.heart(x, y, z), self.cava(x, y, z)), 15
        )
        return intersect(intersect(0.7 * top, mediastinum, 20), -self.abdomen(x, y, z), 5)

    def kidney(self, x: Field, y: Field, z: Field, *, sinus: bool = False) -> Field:
        """Both kidneys, lower poles outward and forward, or the fatty sinus on their inner side."""
        shapes = []
        for side, (cx, cy, cz) in zip((-1, 1), self.kidneys_mm, strict=True):
            at = side * (x - cx) + KIDNEY_TILT * (z - cz), y - cy - KIDNEY_TILT * (z - cz), z - cz
            inner = ellipsoid(at, (-12, -5, 0), (17, 8, 22))
            shapes.append(inner if sinus else ellipsoid(at, (0, 0, 0), (27, 23, 50)))
        return np.minimum(*shapes)

    def kidney_poles(self) -> Points:
        """Points on each kidney's long axis, inside its upper and lower pole."""
        return np.array(
            [
                np.add(centre, (-side * KIDNEY_TILT * dz, KIDNEY_TILT * dz, dz))
                for side, centre in zip((-1, 1), self.kidneys_mm, strict=True)
                for dz in (30, -25)
            ]
        )

    def stomach(self, x: Field, y: Field, z: Field) -> Field:
        drop = z - self.stomach_mm[2]
        bag = ellipsoid((x - 0.3 * drop, y - 0.45 * drop, z), self.stomach_mm, (32, 28, 46))
        return intersect(bag + 0.6 * self._lumps(x, y, z), self.abdomen(x, y, z) + 5, 8)

    def spleen(self, x: Field, y: Field, z: Field) -> Field:
        body = ellipsoid((x + 0.5 * (y - self.spleen_mm[1]), y, z), self.spleen_mm, (24, 42, 48))
        neighbours = np.minimum(self.kidney(x, y, z), self.stomach(x, y, z))
        return intersect(body, np.maximum(self.abdomen(x, y, z) + DIAPHRAGM_THICKNESS_MM, 3 - neighbours), 8)

    def liver(self, x: Field, y: Field, z: Field) -> Field:
        """A wedge under the right dome, thinning to the left lobe and dented by the kidney and stomach."""
        underside = 0.8 * (self.liver_tip_z_mm + 0.62 * (x + 125) + 0.18 * y - z)
        behind = 0.7 * (x + 0.95 * y - 22)
        wedge = intersect(underside, behind, 30) + self._lumps(x, y, z)
        neighbours = np.minimum(self.kidney(x, y, z), self.stomach(x, y, z))
        wedge = intersect(wedge, 4 - neighbours, 10)
        return intersect(wedge, self.abdomen(x, y, z) + DIAPHRAGM_THICKNESS_MM, 10)

    def tumour(self, x: Field, y: Field, z: Field) -> Field:
        """Lobed, but symmetric through its centre, which is therefore its centroid."""
        dx, dy, dz = (value - centre for value, centre in zip((x, y, z), self.tumour_mm, strict=True))
        lobes = np.cos(dx / 4 + dz / 6) * np.cos(dy / 4 - dz / 7)
        return ellipsoid((x, y, z), self.tumour_mm, self.tumour_radii_mm) + lobes

    def cava(self, x: Field, y: Field, z: Field) -> Field:
        """It runs up beside the spine and turns forward into the heart."""
        turn = ramp(z, -45, 35)
        return intersect(length(x + 27 - 16 * turn, y - 14 + 34 * turn) - 9.5, z - 25, 8)

    def branchings(self, tree: list[Segment], organ: Shape, n: int) -> Points:
        """`n` forks of thick vessels that are well inside an organ, clear of the tumour and far apart."""
        starts = {tuple(segment.start_mm) for segment in tree}
        forks = [s for s in sorted(tree, key=lambda s: -s.radius_mm) if tuple(s.end_mm) in starts]
        points = np.array([segment.end_mm for segment in forks])
        outside = np.maximum(organ(*points.T), self.torso.cavity(*points.T))
        points = points[(outside < -6) & (self.tumour(*points.T) > 4)][: 3 * n]
        chosen = [0]
        while len(chosen) < n:
            gaps = np.linalg.norm(points[:, None] - points[chosen], axis=2).min(axis=1)
            chosen.append(int(gaps.argmax()))
        return points[chosen]


def _bowel_loop(rng: np.random.Generator) -> list[Segment]:
    """A tube that winds at random through the lower abdomen."""
    low, high = np.array([-95, -68, -250]), np.array([115, 15, -95])
    place, heading, radius_mm = rng.uniform(low, high), rng.standard_normal(3), rng.uniform(8, 14)
    segments = []
    for _ in range(16):
        heading = heading / np.linalg.norm(heading) + 0.6 * rng.standard_normal(3)
        heading += 0.1 * (np.clip(place, low, high) - place)
        end = place + 13 * heading / np.linalg.norm(heading)
        segments.append(Segment(place, end, radius_mm * rng.uniform(0.85, 1.15)))
        place = end
    return segments
