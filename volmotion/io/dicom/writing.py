"""Volumes, fields and masks as DICOM objects of the reference series' patient."""

from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag

from volmotion.arrays import Points
from volmotion.geometry import Deformation, Volume
from volmotion.geometry.contours import trace_contours
from volmotion.geometry.lattice import upright_grid
from volmotion.geometry.resample import resample, resample_field
from volmotion.geometry.surface import structure_colours
from volmotion.io.dicom.template import RESEARCH, Images, Template, clean_text, decimals, item, new_uid, save

INT16_PEAK = 32767
# Whole numbers are fine enough for an image that reaches this high.
COARSEST_PEAK = 1000
DETACHED_STUDY = "1.2.840.10008.3.1.2.3.1"


def write_series(volume: Volume, template: Template, folder: Path, description: str) -> Images:
    """A derived CT or MR series, on the slices of the reference series."""
    grid, is_ct = template.images.grid, template.header.get("Modality") == "CT"
    array = resample(volume.array, volume.grid, grid)
    peak = float(np.abs(array).max()) or 1.0
    slope = 1.0 if COARSEST_PEAK <= peak <= INT16_PEAK else float(f"{1.001 * peak / INT16_PEAK:.6g}")
    sop_class, modality = (uid.CTImageStorage, "CT") if is_ct else (uid.MRImageStorage, "MR")
    dataset = template.new_object(sop_class, modality, description)
    dataset.update(
        item(
            ImageType=["DERIVED", "SECONDARY", "AXIAL" if is_ct else "OTHER"],
            DerivationDescription=f"The reference, moved by a motion model. {RESEARCH}.",
            ImageOrientationPatient=decimals(grid.direction.T[:2].ravel()),
            PixelSpacing=decimals(grid.spacing_mm[1::-1]),
            SliceThickness=decimals(grid.spacing_mm[2:]),
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            Rows=grid.shape[1],
            Columns=grid.shape[2],
            BitsAllocated=16,
            BitsStored=16,
            HighBit=15,
            PixelRepresentation=1,
        )
    )
    _describe_acquisition(dataset, template)
    if is_ct or slope != 1:
        dataset.RescaleIntercept, dataset.RescaleSlope = "0", f"{slope:.6g}"
    folder.mkdir()
    instances = []
    for n, pixels in enumerate(array):
        dataset.SOPInstanceUID, dataset.InstanceNumber = new_uid(), n + 1
        dataset.ImagePositionPatient = decimals(grid.to_world([0, 0, n]))
        dataset.PixelData = np.rint(pixels / slope).astype("<i2").tobytes()
        save(dataset, folder / f"{n + 1:04d}.dcm")
        instances.append((str(sop_class), str(dataset.SOPInstanceUID), 0))
    return Images(dataset.SeriesInstanceUID, grid, instances)


def _describe_acquisition(dataset: Dataset, template: Template) -> None:
    template.copy(dataset, "PatientPosition", required=True)
    _add_laterality(dataset)
    if dataset.Modality == "CT":
        template.copy(dataset, "KVP AcquisitionNumber", required=True)
        return
    dataset.ScanningSequence, dataset.SequenceVariant, dataset.ScanOptions = "RM", "NONE", None
    template.copy(dataset, "MRAcquisitionType RepetitionTime EchoTime EchoTrainLength", required=True)


def _add_laterality(dataset: Dataset) -> None:
    # It must be there for a paired part of the body, and so also for an unknown one.
    if not dataset.get("BodyPartExamined"):
        dataset.Laterality = None


def write_registration(
    motion: Deformation, template: Template, path: Path, description: str, source: Images
) -> None:
    """The field that pulls the `source` images onto the motion's target, on an upright grid."""
    grid = upright_grid(motion.target)
    stored = item(
        ImagePositionPatient=decimals(grid.origin_mm),
        ImageOrientationPatient=decimals([1, 0, 0, 0, 1, 0]),
        GridDimensions=grid.size.tolist(),
        GridResolution=grid.spacing_mm.tolist(),
        VectorGridData=resample_field(*motion.pull_field, grid).astype("<f4").tobytes(),
    )

    def no_matrix() -> list[Dataset]:
        identity = decimals(np.eye(4).ravel())
        return [
            item(
                FrameOfReferenceTransformationMatrix=identity,
                FrameOfReferenceTransformationMatrixType="RIGID",
            )
        ]

    dataset = template.new_object(uid.DeformableSpatialRegistrationStorage, "REG", description)
    _add_laterality(dataset)
    registration = item(
        SourceFrameOfReferenceUID=dataset.FrameOfReferenceUID,
        ReferencedImageSequence=source.references(),
        RegistrationTypeCodeSequence=[
            item(
                CodeValue="125024", CodingSchemeDesignator="DCM", CodeMeaning="Image Content-based Alignment"
            )
        ],
        PreDeformationMatrixRegistrationSequence=no_matrix(),
        PostDeformationMatrixRegistrationSequence=no_matrix(),
        DeformableRegistrationGridSequence=[stored],
    )
    dataset.update(
        item(
            ContentDate=dataset.InstanceCreationDate,
            ContentTime=dataset.InstanceCreationTime,
            ContentLabel="VOLMOTION",
            ContentDescription=RESEARCH,
            ContentCreatorName=None,
            DeformableRegistrationSequence=[registration],
            ReferencedSeriesSequence=[
                item(SeriesInstanceUID=source.series_uid, ReferencedInstanceSequence=source.references())
            ],
        )
    )
    save(dataset, path)


def write_structure_set(
    masks: Mapping[str, Volume], template: Template, path: Path, description: str, images: Images
) -> None:
    """Contours along the voxels' edges, on the slices of `images`."""
    dataset = template.new_object(uid.RTStructureSetStorage, "RTSTRUCT", description)
    series = item(SeriesInstanceUID=images.series_uid, ContourImageSequence=images.references())
    study = item(
        ReferencedSOPClassUID=DETACHED_STUDY,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[series],
    )
    rois: list[Dataset] = []
    frame, contours, observations = dataset.FrameOfReferenceUID, [], []
    for number, (name, colour) in enumerate(structure_colours(masks).items(), 1):
        rois.append(
            item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame,
                ROIName=_roi_name(name, rois),
                ROIGenerationAlgorithm="AUTOMATIC",
            )
        )
        contours.append(item(ReferencedROINumber=number, ROIDisplayColor=list(bytes.fromhex(colour[1:]))))
        mask = masks[name]
        inside = resample(mask.array.astype(np.float32), mask.grid, images.grid) > 0.5
        if traced := [_contour(points, images, n) for n, points in trace_contours(inside, images.grid)]:
            contours[-1].ContourSequence = traced
        observations.append(
            item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=None,
                ROIInterpreter=None,
            )
        )
    dataset.update(
        item(
            OperatorsName=None,
            StructureSetLabel="volmotion",
            StructureSetName=clean_text(description),
            StructureSetDescription=RESEARCH,
            StructureSetDate=dataset.InstanceCreationDate,
            StructureSetTime=dataset.InstanceCreationTime,
            ReferencedFrameOfReferenceSequence=[
                item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
            ],
            StructureSetROISequence=rois,
            ROIContourSequence=contours,
            RTROIObservationsSequence=observations,
            ApprovalStatus="UNAPPROVED",
        )
    )
    dataset.pop(Tag("BodyPartExamined"), None)
    save(dataset, path)


def _roi_name(name: str, earlier: Sequence[Dataset]) -> str:
    """Cleaning can make two names equal, which planning systems refuse."""
    taken = {roi.ROIName.casefold() for roi in earlier}
    candidates = (clean_text(name, f"-{n}" * (n > 1)) for n in count(1))
    return next(text for text in candidates if text.casefold() not in taken)


def _contour(points: Points, images: Images, index: int) -> Dataset:
    contour = item(
        ContourImageSequence=images.references([index]),
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
    )
    # As text already, or pydicom would make an object of each number.
    text = "\\".join(map("{:.4f}".format, points.ravel().tolist())).encode()
    text += b" " * (len(text) % 2)
    contour[0x30060050] = RawDataElement(Tag(0x30060050), "DS", len(text), text, 0, True, True)
    contour.set_original_encoding(True, True, "iso8859")
    return contour
