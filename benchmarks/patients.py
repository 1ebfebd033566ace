"""Patients with known motion: a phantom, and a real liver volume that is made to breathe."""

import numpy as np
from real_scans import slices_through
from scipy import ndimage
from scipy.spatial.transform import Rotation

import volmotion as vm
from volmotion.geometry.intensity import body_mask, unit_range
from volmotion.kernels.interpolate import sample

N_PHASES = 8
TARGET_RADIUS_MM = 12.0


class PhantomPatient:
    def __init__(self, seed):
        self.phantom = vm.Phantom(seed)
        marks = self.phantom.landmarks()
        self.points_mm = marks.points_mm[[name.startswith(("tumour", "liver")) for name in marks.names]]
        self.planes = [self.phantom.plane(name) for name in ("sagittal", "coronal", "axial")]
        self.move_points = self.phantom.move_points
        self.grid = self.phantom.grid()

    def image(self, pose, grid, tag, inverted=False):
        """Vessels are dark in T1 and bright in bSSFP."""
        contrast = "bssfp" if inverted else "t1"
        if 1 in grid.shape:
            return self.phantom.frame(pose, grid, tag, contrast=contrast).array
        return self.phantom.volume(pose, grid, contrast=contrast, repeat=int(1000 * tag)).array


class LiverPatient:
    """The inside of a real exhale volume slides within its wall, by a closed form that no model shares."""

    WALL_MM, TRAVEL_MM, NOISE = 20.0, 13.0, 0.02

    def __init__(self, subject):
        volume, marks = subject.volumes["exhale"], subject.landmarks["exhale"]
        self.grid, array = volume.grid, unit_range(volume.array)
        points = marks.points_mm[[name.startswith("liver") for name in marks.names]]
        self.centre_mm = points.mean(axis=0)
        self.points_mm = points[np.argsort(np.linalg.norm(points - self.centre_mm, axis=1))]
        spacing = self.grid.spacing_mm[::-1]
        depth_mm = ndimage.distance_transform_edt(body_mask(volume, self.grid), spacing)
        inside = 1 / (1 + np.exp((self.WALL_MM - ndimage.gaussian_filter(depth_mm, 6 / spacing)) / 2.5))
        near = ndimage.distance_transform_edt(self._marked(points), spacing) < 30
        vessels = (array - ndimage.gaussian_filter(array, 5 / spacing)) * ndimage.gaussian_filter(
            near * 1.0, 1
        )
        self._table = np.stack([array, np.abs(array - 2 * vessels), inside], axis=-1).astype(np.float32)
        self.planes = [frame.grid for frame in slices_through(volume, self.points_mm[0], pixel_mm=2.0)]
        self.planes.append(turned(self.planes[1], (90, 0, 0), self.points_mm[0]))

    def _marked(self, points_mm):
        free = np.ones(self.grid.shape, bool)
        free[tuple(self.grid.to_index(points_mm).round().astype(int).T[::-1])] = False
        return free

    def _to_rest(self, points_mm, pose):
        turn = Rotation.from_euler("xyz", pose.rotation_deg, degrees=True).as_matrix()
        points = (points_mm - pose.shift_mm - self.centre_mm) @ turn + self.centre_mm
        inside = sample(self._table, self.grid.to_index(points))[:, 2]
        x, y, z = (points - self.centre_mm).T / 100
        belly = pose.depth * (1 - 0.6 * (pose.chest - 0.3))
        down = belly * (1 + 0.25 * y - 0.1 * x + 0.1 * z + 0.04 * np.sin(3 * x + 4 * y + 2 * pose.depth))
        forward = 0.2 * belly * (0.7 + 0.3 * belly) + 0.08 * pose.flow
        organs = (
            self.TRAVEL_MM * np.column_stack([0.05 * belly + 0 * x, -forward + 0 * x, -down]) + pose.drift_mm
        )
        lift = (
            pose.depth
            * (1.5 + 4 * pose.chest * (0.5 + 0.5 * np.tanh(2 * z)))
            * (0.5 - 0.5 * np.tanh(1.5 * y))
        )
        return points - inside[:, None] * organs + np.outer(lift, (0, 1, 0))

    def move_points(self, points_mm, pose):
        return inverse_at(lambda at: self._to_rest(at, pose), points_mm)

    def image(self, pose, grid, tag, inverted=False):
        across = np.outer([-1 / 3, 0, 1 / 3] if 1 in grid.shape else [0], grid.affine[:3, 2])
        at = (self.grid.to_index(self._to_rest(grid.points() + offset, pose)) for offset in across)
        signal = np.mean([sample(self._table, indices)[:, int(inverted)] for indices in at], axis=0)
        noise = np.random.default_rng(int(1000 * tag)).normal(0, self.NOISE, (2, len(signal)))
        return np.hypot(signal + noise[0], noise[1]).reshape(grid.shape)


def inverse_at(function, points_mm):
    found = points_mm.copy()
    for _ in range(40):
        found += 0.6 * (points_mm - function(found))
    return found


def turned(grid, degrees, pivot_mm):
    change = np.eye(4)
    change[:3, :3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    change[:3, 3] = pivot_mm - change[:3, :3] @ pivot_mm
    return vm.Grid(grid.shape, change @ grid.affine)


def fit(patient):
    """The model of a patient's 4D scan, with a target around the first point."""
    grid = patient.grid
    poses = vm.Phantom(0).phase_poses(N_PHASES)
    scan = [vm.Volume(patient.image(pose, grid, 900 + n), grid) for n, pose in enumerate(poses)]
    target = np.linalg.norm(grid.points() - patient.points_mm[0], axis=1) < TARGET_RADIUS_MM
    return vm.fit_subject_model(
        scan, reference=0, structures={"target": vm.Volume(target.reshape(grid.shape), grid)}
    )
