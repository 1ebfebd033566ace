"""Deformable Spatial Registration objects (PS3.3 C.20.3) as ITK fields."""

from functools import partial
from pathlib import Path

import numpy as np
from pydicom import Dataset

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.io.dicom.objects import open_dataset, parsing
from volmotion.io.stored import CUT_SHORT, StoredImage

KIND = "Deformable Spatial Registration"


def open_field(path: Path) -> StoredImage:
    with parsing(path):
        items = open_dataset(path).get("DeformableRegistrationSequence", ())
        items = [item for item in items if item.get("DeformableRegistrationGridSequence")]
        if len(items) != 1:
            raise InputError(f"It holds {len(items)} deformation grids, but one is needed. Export one.")
        (stored,) = items[0].DeformableRegistrationGridSequence
        nx, ny, nz = map(int, stored.GridDimensions)
        if len(stored.VectorGridData) != 12 * nx * ny * nz:
            raise InputError(CUT_SHORT)
        row, column = np.reshape(stored.ImageOrientationPatient, (2, 3)).astype(float)
        grid = Grid.from_axes(
            (nz, ny, nx),
            spacing_mm=np.array(stored.GridResolution, float),
            origin_mm=np.array(stored.ImagePositionPatient, float),
            direction=np.column_stack([row, column, np.cross(row, column)]),
        )
        vectors = np.frombuffer(stored.VectorGridData, "<f4").reshape(nz, ny, nx, 3)
        before, after = (_matrix(items[0], when) for when in ("Pre", "Post"))
        if not (np.array_equal(before, np.eye(4)) and np.array_equal(after, np.eye(4))):
            # Equation C.20.3-1: source = post (pre x + offset).
            points = grid.points().reshape(vectors.shape)
            moved = points @ before[:3, :3].T + before[:3, 3] + vectors
            vectors = (moved @ after[:3, :3].T + after[:3, 3] - points).astype(np.float32)
        read = partial(np.take, vectors, axis=-1)
        return StoredImage(path, grid, read, 3, is_vector=True, vector_signs=(1, 1, 1))


def _matrix(item: Dataset, when: str) -> np.ndarray:
    for entry in item.get(f"{when}DeformationMatrixRegistrationSequence") or ():
        return np.array(entry.FrameOfReferenceTransformationMatrix, float).reshape(4, 4)
    return np.eye(4)
