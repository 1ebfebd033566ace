"""Simulated treatments: each condition of the room, as frames with their truth."""

from dataclasses import dataclass, replace

import numpy as np
from patients import inverse_at, turned
from scipy import ndimage

import volmotion as vm

DURATION_S, RATE_HZ, HORIZON_S = 36.0, 5.0, 0.4
EVENTS_S = (14.0, 21.5, 29.0)
COUGH_S, HOLD_S = 1.0, (15.0, 25.0)
VOLUME_VOXEL_MM, VOLUME_MM = 6.0, 200.0
LOCAL_MM, LOCAL_SIGMA_MM = 3.0, 22.0


@dataclass(frozen=True)
class Condition:
    """`planes` index the patient's sagittal, coronal and axial plane; none means coarse volumes."""

    contrast: str = "same"
    artefacts: bool = False
    shift_mm: tuple = (0, 0, 0)
    rotation_deg: tuple = (0, 0, 0)
    drift_mm: float = 0.0
    depth: float = 1.0
    chest: bool = False
    hold: bool = False
    local: bool = False
    planes: tuple = (0, 1)
    together: bool = False
    oblique: bool = False
    moving_planes: bool = False
    faults: bool = False
    coughs: bool = False
    bulk_move: bool = False


SETUP = {"shift_mm": (9, -8, 9), "rotation_deg": (1.7, -1.7, 1.7)}
CONDITIONS = {
    "as scanned": Condition(),
    "contrast, 3 mm, drift, deeper": Condition("changed", shift_mm=(1.7, -1.7, 1.7), drift_mm=3, depth=1.3),
    "inverted vessels": Condition("inverted"),
    "shading, bands, line, settling": Condition(artefacts=True),
    "15 mm and 3 degrees": Condition(**SETUP),
    "5 mm drift": Condition(drift_mm=5),
    "twice as deep": Condition(depth=2),
    "belly to chest": Condition(chest=True),
    "breath-hold": Condition(hold=True),
    "local motion (target)": Condition(local=True),
    "one plane": Condition(planes=(0,), shift_mm=(1.7, -1.7, 1.7)),
    "three planes together": Condition(planes=(0, 1, 2), together=True),
    "oblique, 10 mm thick": Condition(oblique=True),
    "planes that move": Condition(moving_planes=True),
    "uneven and faulty frames": Condition(faults=True),
    "coarse volumes": Condition(planes=()),
    "coughs": Condition(coughs=True),
    "bulk move": Condition(bulk_move=True),
    "most of these at once": Condition(
        "inverted", True, **SETUP, drift_mm=5, depth=1.6, chest=True, oblique=True, faults=True, coughs=True
    ),
}


@dataclass(frozen=True)
class Moment:
    """`kind` is "calm", "event" for what must be flagged, or "after" in the second that follows one."""

    frame: vm.Frame
    kind: str
    now_mm: np.ndarray
    ahead_mm: np.ndarray


class Treatment:
    def __init__(self, patient, breathing, condition):
        self.patient, self.breathing, self.condition = patient, breathing, condition
        self.target_mm = patient.move_points(patient.points_mm[:1], self.pose(0, depth=0.4))[0]

    def moments(self):
        c, rng = self.condition, np.random.default_rng(0)
        times_s = np.arange(0, DURATION_S, 1 / RATE_HZ)
        if c.faults:
            times_s = (times_s + rng.uniform(0, 0.1, len(times_s)))[rng.random(len(times_s)) > 0.08]
        found, last_event_s, earlier = [], -np.inf, {}
        for tick, time_s in enumerate(times_s.tolist()):
            truth = [self.truth(time_s + ahead_s) for ahead_s in (0, HORIZON_S)]
            for plane in c.planes if c.together else [c.planes[tick % len(c.planes)] if c.planes else None]:
                frame = self.frame(plane, time_s)
                event = self.cough(time_s) != 0 or (c.bulk_move and 0 <= time_s - EVENTS_S[1] < 1 / RATE_HZ)
                if c.faults and tick > 50 and tick % 21 == 0:
                    frame, event = spoiled(frame, earlier[plane], tick // 21, rng), True
                earlier[plane], last_event_s = frame, time_s if event else last_event_s
                kind = "event" if event else "after" if time_s - last_event_s < 0.999 else "calm"
                found.append(Moment(frame, kind, *truth))
        return found

    def cough(self, time_s):
        """A jolt, in breaths, that is 0 between coughs."""
        since_s = [time_s - start_s + 0.1 for start_s in EVENTS_S if 0 < time_s - start_s + 0.1 < COUGH_S]
        return 0.7 * np.cos(2 * np.pi * 1.3 * since_s[0]) if since_s and self.condition.coughs else 0.0

    def pose(self, time_s, **changes):
        c, done = self.condition, time_s / DURATION_S
        held_s = np.clip(time_s - HOLD_S[0], 0, np.ptp(HOLD_S)) * c.hold
        usual = self.breathing.pose(time_s - held_s)
        moved = c.bulk_move and time_s >= EVENTS_S[1]
        pose = vm.Pose(
            depth=np.clip(c.depth * usual.depth + self.cough(time_s), -1, 3),
            flow=np.clip(c.depth * usual.flow, -3, 3) * (not 0 < held_s < np.ptp(HOLD_S)),
            chest=np.interp(done, [0.35, 0.55], [0.3, 0.9]) if c.chest else 0.3,
            shift_mm=np.add(c.shift_mm, np.multiply(moved, (5, -3, 4))),
            rotation_deg=c.rotation_deg,
            drift_mm=np.multiply(done * c.drift_mm, (0.2, 0.4, 0.894)),
        )
        return replace(pose, **changes)

    def extra_mm(self, points_mm, time_s):
        """Head-to-foot motion in the room that no scan showed: near the target, and in a cough."""
        squared = ((points_mm - self.target_mm) ** 2).sum(axis=1)
        local = (
            LOCAL_MM
            * np.sin(time_s / 1.1)
            * np.exp(-squared / (2 * LOCAL_SIGMA_MM**2))
            * self.condition.local
        )
        heave = 4 * bool(self.cough(time_s)) * np.sin(points_mm[:, :2].sum(axis=1) / 35 + 9 * time_s)
        return np.outer(local + heave, (0, 0, 1))

    def truth(self, time_s):
        points = self.patient.points_mm[: 1 if self.condition.local else None]
        moved = self.patient.move_points(points, self.pose(time_s))
        return inverse_at(lambda at: at - self.extra_mm(at, time_s), moved)

    def grid(self, plane, time_s):
        c, whole = self.condition, self.patient.grid
        if plane is None:
            step = np.maximum(VOLUME_VOXEL_MM / whole.spacing_mm, 1)
            size = np.minimum(VOLUME_MM / whole.spacing_mm, whole.size) // step
            start = np.clip(whole.to_index(self.target_mm) - size * step / 2, 0, whole.size - size * step)
            return whole.window(start=start, step=step, size=size)
        grid = self.patient.planes[plane]
        if c.oblique:
            thick = grid.window(start=0, step=(1, 1, 10 / grid.spacing_mm[2]), size=grid.size)
            grid = turned(thick, (8, -10, 25), self.patient.points_mm[0])
        return grid.window(start=(0, 0, c.moving_planes * 1.5 * np.sin(time_s // 4)), step=1, size=grid.size)

    def frame(self, plane, time_s):
        c, grid = self.condition, self.grid(plane, time_s)
        image = self.patient.image(self.pose(time_s), grid, time_s, c.contrast == "inverted")
        points = grid.points()
        if c.local or self.cough(time_s):
            source = grid.to_index(points - self.extra_mm(points, time_s)).T[::-1]
            image = ndimage.map_coordinates(image, source, order=1, mode="nearest").reshape(grid.shape)
        if c.contrast == "changed":
            share = image / np.percentile(image, 99)
            image = share**0.6 + 0.1 * np.sin(6 * share)
        if c.artefacts:
            image = image * self._artefacts(points, plane, time_s, image).reshape(grid.shape)
        return vm.Frame(image, grid, time_s)

    def _artefacts(self, points, plane, time_s, image):
        x, y, z = (points - self.target_mm).T
        shading = np.exp(y / 150 + z / 300)
        bands = 1 - 0.85 * np.cos(np.pi * ((x**2 + y**2 + 2 * z**2) / 150**2 + 0.5)) ** 40
        other = self.grid(1 - plane, time_s)
        line = 1 - 0.7 * np.exp(-((2 * other.to_index(points)[:, 2]) ** 4))
        settling = 1 + 2 * np.exp(-time_s / 0.6) * (1 - image.ravel() / image.max())
        return shading * bands * line * settling


def spoiled(frame, earlier, number, rng):
    """In turn: blank, repeated, late, noise, and half noise."""
    array, noise = frame.array, rng.permuted(frame.array)
    half = np.where(np.arange(array.shape[1])[:, None] > array.shape[1] / 2, noise, array)
    changes = (
        {"array": 0 * array},
        {"array": earlier.array},
        {"time_s": earlier.time_s},
        {"array": noise},
        {"array": half},
    )
    return replace(frame, **changes[number % len(changes)])
