"""The exact motion.

Three maps take a point of the breathing body back to rest: undo the set-up, lower the front wall, and, inside
the cavity only, undo the slide of the organs. Each is in closed form and one-to-one, and the last maps the
cavity onto itself, so there is no gap or overlap. Images use them as they are; points use their inverse.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from volmotion.arrays import Points
from volmotion.phantom.pose import USUAL_CHEST, Pose
from volmotion.phantom.shapes import Coordinates, Field, ramp
from volmotion.phantom.torso import APEX_Z_MM, Torso, level_to_mm, section_level

# Ranges between subjects, at a depth or flow of 1.
DIAPHRAGM_MM = (10.0, 22.0)
FORWARD_SHARE = (0.12, 0.28)
SIDEWAYS_SHARE = (-0.08, 0.08)
WALL_LIFT_MM = (2.5, 4.5)
HYSTERESIS_MM = (0.8, 1.8)
# Ripples travel through the organs as the breath deepens, so no few fixed patterns add up to the motion.
N_RIPPLES = 3
RIPPLE_SHARE = 0.03
RIPPLE_LENGTH_MM = (130.0, 220.0)
# The organs move in full from the diaphragm to mid-liver, and not at all at the apex or the pelvic floor.
FULL_MOTION_Z_MM = (-50.0, -20.0)
PELVIS_Z_MM = -380.0
# The wall lifts only in front of the spine.
STILL_BEHIND_Y_MM, FRONT_Y_MM = 25.0, -130.0
# The wall trails the diaphragm by this much depth per unit of flow, which is about 0.13 s.
WALL_LAG = 0.1
# For each mm that it lifts, the wall widens by this share, and in chest breathing rises by this many mm.
WIDENING_PER_MM, RIB_RISE = 0.002, 0.4
# Going from pure belly to pure chest breathing takes this share of its usual travel off the diaphragm.
CHEST_RELIEF = 0.6
# Motion across the cavity levels off at these, as x and y, which keeps tissue from folding against the wall.
CROSSWISE_LIMIT_MM = (7.0, 14.0)
# The diaphragm levels off at about its full excursion, which keeps the lungs from folding.
DESCENT_LIMIT_MM = 85.0
TOLERANCE_MM = 1e-7
MAX_ITERATIONS = 500


@dataclass(frozen=True)
class RestPlaces:
    """Where points were at rest, as wall and as organs. The sign of the distance says which holds."""

    wall: Coordinates
    organs: Coordinates
    outside_cavity_mm: Field


def _invert(to_rest: Callable[[Coordinates], Coordinates], rest_mm: Points) -> Points:
    """The points that `to_rest` takes to these. Damping keeps it stable where tissue is squeezed."""
    points = rest_mm.copy()
    for _ in range(MAX_ITERATIONS):
        x, y, z = points.T
        miss = rest_mm - np.column_stack(to_rest((x, y, z)))
        if np.abs(miss).max(initial=0) < TOLERANCE_MM:
            return points
        points += 0.7 * miss
    raise RuntimeError("The phantom's motion could not be inverted.")


def _rotation(pose: Pose) -> np.ndarray:
    return Rotation.from_euler("xyz", pose.rotation_deg, degrees=True).as_matrix()


def undo_setup(points_mm: Points, pose: Pose) -> Points:
    return (points_mm - pose.shift_mm) @ _rotation(pose)


class Motion:
    """One subject's way of breathing."""

    def __init__(self, torso: Torso, rng: np.random.Generator) -> None:
        self.torso = torso
        self.diaphragm_mm = rng.uniform(*DIAPHRAGM_MM)
        self.forward_mm = self.diaphragm_mm * rng.uniform(*FORWARD_SHARE)
        self.sideways_mm = self.diaphragm_mm * rng.uniform(*SIDEWAYS_SHARE)
        self.lift_mm = rng.uniform(*WALL_LIFT_MM)
        self.hysteresis_mm = rng.uniform(*HYSTERESIS_MM)
        # The back of the diaphragm moves more than the front, and one side more than the other.
        self.gain_per_mm = rng.uniform(-0.0012, 0.0004), rng.uniform(0.0012, 0.0028)
        self.lag_per_mm = rng.uniform(-0.0005, 0.0005, 2).tolist()
        directions = rng.standard_normal((N_RIPPLES, 3))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        self.ripples = np.column_stack(
            [
                directions * 2 * np.pi / rng.uniform(*RIPPLE_LENGTH_MM, (N_RIPPLES, 1)),
                rng.uniform(0, 2 * np.pi, N_RIPPLES),
                rng.uniform(2, 5, N_RIPPLES) * rng.choice([-1, 1], N_RIPPLES),
                rng.uniform(-1, 1, N_RIPPLES),
            ]
        ).tolist()

    def to_rest(self, at: Coordinates, pose: Pose) -> RestPlaces:
        """Trace back points from which the set-up has already been undone."""
        wall = self._lower_wall(at, pose)
        organs, level = self._slide_back(wall, pose)
        return RestPlaces(wall, organs, level_to_mm(level))

    def move_points(self, rest_mm: Points, pose: Pose) -> Points:
        points = rest_mm.copy()
        inside = self.torso.cavity(*rest_mm.T) < 0
        points[inside] = _invert(lambda at: self._slide_back(at, pose)[0], points[inside])
        points = _invert(lambda at: self._lower_wall(at, pose), points)
        return points @ _rotation(pose).T + pose.shift_mm

    def _lower_wall(self, at: Coordinates, pose: Pose) -> Coordinates:
        """The chest or the belly lifts and widens, and carries the organs behind it along."""
        x, y, z = at
        # Shares of the subject's lift. The belly moves a little even in pure chest breathing.
        belly, chest = 1.4 * (1 - pose.chest) + 0.2, 1.8 * pose.chest
        lift_mm = self.lift_mm * (pose.depth - WALL_LAG * pose.flow)
        front = ramp(y, STILL_BEHIND_Y_MM, FRONT_Y_MM)
        lift = front * (lift_mm * belly + lift_mm * (chest - belly) * ramp(z, -110, 30))
        return x - WIDENING_PER_MM * x * lift, y + lift, z - RIB_RISE * pose.chest * lift

    def _slide_back(self, at: Coordinates, pose: Pose) -> tuple[Coordinates, Field]:
        """Also gives the section level of the points, which the slide preserves at the wall."""
        x, y, z = at
        scale, centre = self.torso.section(z)
        x, y = x / scale, (y - centre) / scale
        level = section_level(x / self.torso.width, y / self.torso.thickness)
        reach = ramp(z, APEX_Z_MM, FULL_MOTION_Z_MM[1]) * ramp(z, PELVIS_Z_MM, FULL_MOTION_Z_MM[0])

        depth = pose.depth * (1 - CHEST_RELIEF * (pose.chest - USUAL_CHEST))
        gain_x, gain_y = self.gain_per_mm
        lag_x, lag_y = self.lag_per_mm
        # Gains are relative to the right dome, at x = -60 mm. Each region lags by its own amount.
        descent = (x + 60) * (depth * gain_x + pose.flow * lag_x) + y * (depth * gain_y + pose.flow * lag_y)
        descent += depth
        for kx, ky, kz, start, per_depth, per_flow in self.ripples:
            travel = per_depth * pose.depth + per_flow * pose.flow
            # This is sin(phase + travel) - sin(phase), which is zero at rest.
            height = 2 * RIPPLE_SHARE * float(np.sin(travel / 2))
            descent += height * np.cos(kx * x + ky * y + kz * z + (start + travel / 2))
        descent_mm = self.diaphragm_mm * descent - pose.drift_mm[2]
        strain = (descent_mm * (1 / DESCENT_LIMIT_MM)) ** 2
        rest_z = z + reach * descent_mm / np.sqrt(np.sqrt(1 + strain * strain))

        crosswise_mm = np.array(pose.drift_mm[:2])
        crosswise_mm[0] += self.sideways_mm * depth + 0.3 * self.hysteresis_mm * pose.flow
        crosswise_mm[1] -= self.forward_mm * depth * (0.7 + 0.3 * depth) + self.hysteresis_mm * pose.flow
        dx, dy = (CROSSWISE_LIMIT_MM * np.tanh(crosswise_mm / CROSSWISE_LIMIT_MM)).tolist()
        freedom = reach * np.maximum(1 - level, 0)
        scale, centre = self.torso.section(rest_z)
        return ((x - dx * freedom) * scale, (y - dy * freedom) * scale + centre, rest_z), level
