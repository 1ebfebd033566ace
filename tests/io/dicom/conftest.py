from itertools import count

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from volmotion.geometry import Grid


def texts(values):
    return [f"{value:.9g}" for value in np.ravel(values)]


class Export:
    """Writes DICOM by pydicom alone. A keyword that is set to None is left out."""

    frame_of_reference = "1.2.3"
    grid = Grid.from_axes((4, 6, 8), spacing_mm=(1.5, 2, 3), origin_mm=(-5, 7, 20), direction=np.eye(3))

    def __init__(self, folder):
        self.folder, self._numbers = folder, count(1)

    @staticmethod
    def item(**tags):
        dataset = Dataset()
        dataset.update({keyword: value for keyword, value in tags.items() if value is not None})
        return dataset

    def pixels(self, phase=0):
        """Each voxel differs, and the first one holds 200 times the phase."""
        return (np.arange(self.grid.n_voxels).reshape(self.grid.shape) + 200 * phase).astype("<i2")

    def save(self, sop_class, name=None, **tags):
        number = next(self._numbers)
        dataset = self.item(SOPClassUID=sop_class, SOPInstanceUID=f"1.2.5.{number}", **tags)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        # Names are in no useful order, and have no suffix.
        path = self.folder / (name or f"IM{number * 7919 % 1009}")
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
        return path

    def image(self, pixels, grid=None, k=0, *, series=1, **tags):
        grid = grid or self.grid
        defaults = {
            **{"Modality": "MR", "ImageType": ["ORIGINAL", "PRIMARY"], "SeriesNumber": series},
            **{"SeriesInstanceUID": f"1.2.4.{series}", "FrameOfReferenceUID": self.frame_of_reference},
            **{"Rows": pixels.shape[-2], "Columns": pixels.shape[-1], "PixelData": pixels.tobytes()},
            **{"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PixelRepresentation": 1},
            **{"SamplesPerPixel": 1, "PhotometricInterpretation": "MONOCHROME2", "SliceThickness": 5},
            "ImagePositionPatient": texts(grid.to_world([[0, 0, k]])),
            "ImageOrientationPatient": texts(grid.direction.T[:2]),
            "PixelSpacing": texts(grid.spacing_mm[1::-1]),
        }
        return self.save(uid.MRImageStorage, **(defaults | tags))

    def volume(self, phase=0, grid=None, *, pixels=None, **tags):
        """A tag may be a function of the slice's number."""
        return [
            self.image(plane, grid, k, **{key: v(k) if callable(v) else v for key, v in tags.items()})
            for k, plane in enumerate(self.pixels(phase) if pixels is None else pixels)
        ]

    def enhanced(self, frames, content, **tags):
        """`frames` are pairs of phase and slice. Pixels are stored less 10 times their phase."""
        item = self.item
        groups = [
            item(
                PlanePositionSequence=[item(ImagePositionPatient=texts(self.grid.to_world([[0, 0, k]])))],
                PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=10 * phase)],
                **{name: [item(**values)] for name, values in content(phase, k).items()},
            )
            for phase, k in frames
        ]
        shared = item(
            PixelMeasuresSequence=[item(PixelSpacing=[2, 1.5], SliceThickness=5)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        )
        tags = dict.fromkeys(["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"]) | tags
        return self.image(
            np.array([self.pixels(phase)[k] - 10 * phase for phase, k in frames]),
            PerFrameFunctionalGroupsSequence=groups,
            SharedFunctionalGroupsSequence=[shared],
            **({"NumberOfFrames": len(frames)} | tags),
        )

    def structures(self, rois, *, series=1, frame_of_reference=frame_of_reference, name="RS.dcm"):
        """`rois` has the contours of each name. A contour of one point is a POINT."""
        item = self.item
        contours = [
            [
                item(
                    ContourGeometricType="POINT" if len(points) == 1 else "CLOSED_PLANAR",
                    NumberOfContourPoints=len(points),
                    ContourData=texts(points),
                )
                for points in roi
            ]
            for roi in rois.values()
        ]
        study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=f"1.2.4.{series}")])
        return self.save(
            uid.RTStructureSetStorage,
            name,
            ReferencedFrameOfReferenceSequence=[item(RTReferencedStudySequence=[study])],
            StructureSetROISequence=[
                item(ROINumber=n, ROIName=roi, ReferencedFrameOfReferenceUID=frame_of_reference)
                for n, roi in enumerate(rois)
            ],
            ROIContourSequence=[
                item(ReferencedROINumber=n, ContourSequence=roi or None) for n, roi in enumerate(contours)
            ][::-1],
        )

    def box(self, i, j, k):
        """The outline of the voxels from i[0] to i[1] and from j[0] to j[1]."""
        x, y = np.add(i, (-0.5, 0.5)), np.add(j, (-0.5, 0.5))
        return self.grid.to_world([(x[0], y[0], k), (x[1], y[0], k), (x[1], y[1], k), (x[0], y[1], k)])

    def registration(self, vectors, grid, *, n_grids=1, size=None, **matrices):
        stored = self.item(
            ImagePositionPatient=texts(grid.origin_mm),
            ImageOrientationPatient=texts(grid.direction.T[:2]),
            GridDimensions=size or grid.size.tolist(),
            GridResolution=grid.spacing_mm.tolist(),
            VectorGridData=vectors.astype("<f4").tobytes(),
        )
        around = {
            f"{when}DeformationMatrixRegistrationSequence": [
                self.item(FrameOfReferenceTransformationMatrix=texts(matrix))
            ]
            for when, matrix in matrices.items()
        }
        items = [Dataset(), *[self.item(DeformableRegistrationGridSequence=[stored], **around)] * n_grids]
        return self.save(uid.DeformableSpatialRegistrationStorage, DeformableRegistrationSequence=items)


@pytest.fixture
def export(tmp_path):
    return Export(tmp_path / "export")
