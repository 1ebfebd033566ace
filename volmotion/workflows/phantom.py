"""Synthetic patients as files, with their ground truth."""

from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np

from volmotion.errors import InputError
from volmotion.forecast import MAX_HORIZON_S
from volmotion.geometry import Landmarks, Track
from volmotion.io.atomic import new_folder
from volmotion.io.cine import MAX_INTERVAL_S, MIN_INTERVAL_S, write_cine
from volmotion.io.images import write_volume
from volmotion.io.landmarks import write_landmarks, write_tracks
from volmotion.io.specs import MaskRow
from volmotion.io.tables import new_table
from volmotion.phantom import Breathing, Phantom
from volmotion.phantom.checks import require_between, require_positive, require_whole
from volmotion.workflows.reports import to_json, with_progress

MARKER = "phantom.json"
SCAN, CINE, STRUCTURES, LANDMARKS, TRUTH = "scan", "cine", "structures", "landmarks.csv", "truth.csv"
PHASE_LANDMARKS, TRUE_MASKS = "phase_landmarks", "true_masks"
N_TRUE_MASKS = 4
PLANES = ("sagittal", "coronal")
# Linear interpolation at this rate is within 0.05 mm of the true path.
LEAST_TRUTH_RATE_HZ = 10.0
# Coarser grids miss the tumour.
FEWEST_VOXELS = 24


@dataclass(frozen=True)
class PhantomSettings:
    """`size` is the scan's voxels along x, y, z. At each tick of `rate_hz` comes the next plane, or both."""

    n_phases: int = 10
    size: tuple[int, int, int] = (128, 96, 64)
    duration_s: float = 60.0
    rate_hz: float = 5.0
    interleaved: bool = True
    scan_contrast: str = "t1"
    cine_contrast: str = "t1"

    def __post_init__(self) -> None:
        require_whole(2, phases=self.n_phases)
        require_whole(FEWEST_VOXELS, size=min(self.size))
        require_positive(duration=self.duration_s)
        require_between(len(PLANES) / MAX_INTERVAL_S, 1 / MIN_INTERVAL_S, rate=self.rate_hz)
        if self.duration_s * self.rate_hz < 2 * len(PLANES):
            raise InputError(
                f"{self.duration_s:g} s at {self.rate_hz:g} Hz is too short for a cine. Give longer."
            )


@dataclass(frozen=True)
class PhantomSubject:
    """`folder` is relative to the folder that was asked for."""

    seed: int
    folder: str


@dataclass(frozen=True)
class PhantomReport:
    """Also written as phantom.json. Structures and landmarks are on phase 0."""

    settings: PhantomSettings
    subjects: tuple[PhantomSubject, ...]


def write_phantom(
    out: Path,
    settings: PhantomSettings,
    *,
    seed: int = 0,
    n_subjects: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> PhantomReport:
    """One patient in `out` or, with `n_subjects`, a folder in it for each seed from `seed` on."""
    subjects = [PhantomSubject(seed, ".")]
    if n_subjects is not None:
        require_whole(1, subjects=n_subjects)
        subjects = [PhantomSubject(n, f"subject_{n:04d}") for n in range(seed, seed + n_subjects)]
    report = PhantomReport(settings, tuple(subjects))
    with new_folder(out, overwrite=overwrite, marker=MARKER) as folder:
        for subject in with_progress(
            subjects, "Subjects", unit="subject", show=progress and len(subjects) > 1
        ):
            phantom = Phantom(subject.seed)
            _write_scan(phantom, settings, folder / subject.folder, progress)
            _write_treatment(phantom, settings, folder / subject.folder, progress)
        (folder / MARKER).write_text(to_json(report), encoding="utf-8")
    return report


def _write_scan(phantom: Phantom, settings: PhantomSettings, folder: Path, progress: bool) -> None:
    grid, landmarks = phantom.grid(settings.size[::-1]), phantom.landmarks()
    poses = with_progress(
        phantom.phase_poses(settings.n_phases), "Simulating 4D MRI", unit="phase", show=progress
    )
    for n, pose in enumerate(poses):
        volume = phantom.volume(pose, grid, contrast=settings.scan_contrast)
        write_volume(volume, folder / SCAN / f"phase_{n:02d}.nii.gz")
        moved = Landmarks(landmarks.names, phantom.move_points(landmarks.points_mm, pose).round(4))
        write_landmarks(moved, folder / PHASE_LANDMARKS / f"phase_{n:02d}.csv")
    for name, mask in phantom.masks(grid=grid).items():
        write_volume(mask, folder / STRUCTURES / f"{name}.nii.gz")


def _write_treatment(phantom: Phantom, settings: PhantomSettings, folder: Path, progress: bool) -> None:
    # The truth has a sample at every frame, and goes on for as long as the last frame can be forecast.
    truth_rate_hz = settings.rate_hz * ceil(LEAST_TRUTH_RATE_HZ / settings.rate_hz)
    times_s = np.arange(ceil((settings.duration_s + MAX_HORIZON_S) * truth_rate_hz) + 1) / truth_rate_hz
    breathing = Breathing.simulate(phantom.seed, float(times_s[-1]) + 1)
    cine = phantom.cine(
        breathing,
        [phantom.plane(name) for name in PLANES],
        duration_s=settings.duration_s,
        rate_hz=settings.rate_hz,
        interleaved=settings.interleaved,
        contrast=settings.cine_contrast,
    )
    total = ceil(settings.duration_s * settings.rate_hz) * (1 if settings.interleaved else len(PLANES))
    frames = list(with_progress(cine, "Simulating cine", unit="frame", show=progress, total=total))
    for n, name in enumerate(PLANES):
        write_cine(frames[n :: len(PLANES)], folder / CINE / f"{name}.nii.gz")
    landmarks = phantom.landmarks()
    paths_mm = np.stack(
        [phantom.move_points(landmarks.points_mm, breathing.pose(t)) for t in times_s], axis=1
    )
    tracks = [Track(times_s.round(6), path_mm.round(4)) for path_mm in paths_mm]
    write_landmarks(Landmarks(landmarks.names, landmarks.points_mm.round(4)), folder / LANDMARKS)
    write_tracks(dict(zip(landmarks.names, tracks, strict=True)), folder / TRUTH)
    with new_table(folder / f"{TRUE_MASKS}.csv", MaskRow.header()) as table:
        for n in np.linspace(len(frames) // 2, len(frames) - 1, N_TRUE_MASKS, dtype=int):
            masks = phantom.masks(breathing.pose(frames[n].time_s), phantom.grid(settings.size[::-1]))
            write_volume(masks["tumour"], folder / TRUE_MASKS / f"tumour_{n}.nii.gz", overwrite=True)
            table.write_row([round(frames[n].time_s, 6), "tumour", f"{TRUE_MASKS}/tumour_{n}.nii.gz"])
