"""Structures and landmarks, from the shapes themselves rather than from pictures of them."""

import numpy as np

from volmotion.arrays import BoolArray, Points
from volmotion.geometry import Landmarks
from volmotion.phantom.motion import RestPlaces
from volmotion.phantom.organs import Organs
from volmotion.phantom.torso import Torso

STRUCTURES = ("body", "liver", "lungs", "kidneys", "spine", "tumour")
N_LIVER_LANDMARKS, N_LUNG_LANDMARKS = 20, 8
# Directions from the body's axis in which a rib is marked: 0 is to the left and 90 to the back.
RIB_ANGLES_DEG = (0, 50, 130, 180, 235, 305)


def find_structures(organs: Organs, rest: RestPlaces) -> dict[str, BoolArray]:
    """Which points are in each structure. The liver includes its vessels and the tumour."""
    in_cavity = rest.outside_cavity_mm < 0
    return {
        "body": in_cavity | (organs.torso.body(*rest.wall) < 0),
        "liver": in_cavity & (organs.liver(*rest.organs) < 0),
        "lungs": in_cavity & (organs.lungs(*rest.organs) < 0),
        "kidneys": in_cavity & (organs.kidney(*rest.organs) < 0),
        "spine": ~in_cavity & (organs.torso.spine(*rest.wall) < 0),
        "tumour": in_cavity & (organs.tumour(*rest.organs) < 0),
    }


def _rib_centres(torso: Torso) -> Points:
    """The middle of a rib beside the upper liver, where the organs slide most."""
    radius, z = np.mgrid[70:170:0.5, -50:-20:0.5].reshape(2, -1)
    centres = []
    for angle in np.radians(RIB_ANGLES_DEG):
        points = np.column_stack([radius * np.cos(angle), radius * np.sin(angle), z])
        centres.append(points[torso.ribs(*points.T).argmin()])
    return np.array(centres)


def find_landmarks(organs: Organs) -> Landmarks:
    groups = {
        "liver": organs.branchings(organs.liver_vessels, organs.liver, N_LIVER_LANDMARKS),
        "lung": organs.branchings(organs.lung_vessels, organs.lungs, N_LUNG_LANDMARKS),
        "kidney": organs.kidney_poles(),
        "wall": _rib_centres(organs.torso),
    }
    names = [f"{group}{n:02d}" for group, points in groups.items() for n in range(1, len(points) + 1)]
    return Landmarks(("tumour", *names), np.vstack([organs.tumour_mm, *groups.values()]))
