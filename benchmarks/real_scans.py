"""The real liver 4D MRI and thorax 4D CT, read from $VOLMOTION_DATA, and slices cut from them."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from volmotion.geometry import Frame, Grid, Landmarks, Volume
from volmotion.io.images import read_volume
from volmotion.io.landmarks import read_landmarks
from volmotion.phantom.phantom import PLANE_AXES

LIVER_STATES = ("exhale", "inhale_a", "inhale_b")
# A slice is the mean of this many planes across its thickness.
N_PLANES_PER_SLICE = 5


@dataclass(frozen=True)
class LiverSubject:
    """Both dicts are keyed by `LIVER_STATES`."""

    name: str
    volumes: dict[str, Volume]
    landmarks: dict[str, Landmarks]


def data_folder(name: str) -> Path:
    root = os.environ.get("VOLMOTION_DATA")
    if not root or not (Path(root) / name).is_dir():
        raise SystemExit(f"This needs real data. Set VOLMOTION_DATA to the folder that holds {name}.")
    return Path(root) / name


def liver_subjects() -> list[LiverSubject]:
    return [
        LiverSubject(
            folder.name,
            {state: read_volume(folder / "volumes" / f"{state}.nii.gz") for state in LIVER_STATES},
            {state: read_landmarks(folder / "landmarks" / f"{state}.csv") for state in LIVER_STATES},
        )
        for folder in sorted(data_folder("liver-4dmri").glob("subject*"))
    ]


def thorax_phases() -> list[tuple[Volume, Landmarks]]:
    """The ten phases in breathing order."""
    root = data_folder("thorax-4dct")
    phases = []
    for folder in sorted((root / "dicom").iterdir()):
        image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
        phases.append((Volume.from_sitk(image), read_landmarks(root / "landmarks" / f"{folder.name}.csv")))
    return phases


def slices_through(
    volume: Volume,
    centre_mm: ArrayLike,
    *,
    pixel_mm: float = 1.5,
    thickness_mm: float = 5.0,
    time_s: float = 0.0,
) -> list[Frame]:
    """A sagittal and a coronal slice across the whole volume. SimpleITK cuts them, not our kernels."""
    image = volume.to_sitk()
    extent_mm = np.ptp(volume.grid.corners_mm, axis=0)
    frames = []
    for orientation in ("sagittal", "coronal"):
        direction = np.array(PLANE_AXES[orientation], dtype=np.float64).T
        nx, ny, _ = (extent_mm @ np.abs(direction) // pixel_mm).astype(int)
        spacing_mm = np.array([pixel_mm, pixel_mm, thickness_mm])
        middle_mm = np.where(direction[:, 2], centre_mm, volume.grid.centre_mm)
        origin_mm = middle_mm - direction @ (np.array([nx - 1, ny - 1, 0]) / 2 * spacing_mm)
        grid = Grid.from_axes((1, ny, nx), spacing_mm=spacing_mm, origin_mm=origin_mm, direction=direction)
        n = N_PLANES_PER_SLICE
        slab = grid.window(start=(0, 0, (1 / n - 1) / 2), step=(1, 1, 1 / n), size=(nx, ny, n))
        planes = sitk.Resample(
            image, slab.sitk_image(np.zeros(slab.shape, np.float32)), useNearestNeighborExtrapolator=True
        )
        frames.append(Frame(sitk.GetArrayFromImage(planes).mean(axis=0, keepdims=True), grid, time_s))
    return frames
