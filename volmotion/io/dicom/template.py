"""The user's reference series, from which our DICOM objects take their patient and frame of reference."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.valuerep import format_number_as_ds

from volmotion import __version__
from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.geometry.resample import resample
from volmotion.io.dicom.catalogue import read_catalogue
from volmotion.io.dicom.objects import open_dataset, parsing
from volmotion.io.dicom.slices import Slice
from volmotion.io.dicom.stacks import Stack, orientations, positions, read_volume, sort_stack

# These must be present, if only empty.
STUDY = """PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime ReferringPhysicianName
    StudyID AccessionNumber PositionReferenceIndicator"""
OPTIONAL = "IssuerOfPatientID StudyDescription BodyPartExamined"
IDENTITY = "PatientName PatientID StudyInstanceUID FrameOfReferenceUID"
# A copy in another format has its own scale, but no other scan is this alike.
SAME_IMAGE_CORRELATION = 0.999
# Correlations this close are those of copies, such as an anonymised one beside the original.
TIE = 1e-9
# Every seventh voxel is enough to tell, and a prime seldom divides a row.
STRIDE = 7
LONG_STRING_BYTES = 64
RESEARCH = "Research only, not for clinical use"


@dataclass(frozen=True, eq=False)
class Images:
    """A series: its grid, and each slice's class, instance and frame number, which is 0 in a classic file."""

    series_uid: str
    grid: Grid
    instances: Sequence[tuple[str, str, int]]

    def references(self, indices: Iterable[int] | None = None) -> list[Dataset]:
        """Of all instances, or of some slices."""
        if indices is None:
            chosen = list(dict.fromkeys((*instance[:2], 0) for instance in self.instances))
        else:
            chosen = [self.instances[index] for index in indices]
        return [
            item(ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=instance)
            if not frame
            else item(
                ReferencedSOPClassUID=kind, ReferencedSOPInstanceUID=instance, ReferencedFrameNumber=frame
            )
            for kind, instance, frame in chosen
        ]


@dataclass(frozen=True, eq=False)
class Template:
    header: Dataset
    images: Images

    def new_object(self, sop_class: str, modality: str, description: str) -> Dataset:
        """The first instance of a new series in the same study."""
        now = datetime.now()
        dataset = item(
            SpecificCharacterSet="ISO_IR 192",
            SOPClassUID=sop_class,
            SOPInstanceUID=new_uid(),
            InstanceCreationDate=f"{now:%Y%m%d}",
            InstanceCreationTime=f"{now:%H%M%S}",
            StudyInstanceUID=self.header.StudyInstanceUID,
            FrameOfReferenceUID=self.header.FrameOfReferenceUID,
            SeriesInstanceUID=new_uid(),
            SeriesNumber=9000,
            SeriesDescription=clean_text(f"volmotion {description}"),
            InstanceNumber=1,
            Modality=modality,
            Manufacturer="volmotion",
            ManufacturerModelName="volmotion",
            DeviceSerialNumber="none",
            SoftwareVersions=__version__,
        )
        self.copy(dataset, STUDY, required=True)
        self.copy(dataset, OPTIONAL)
        return dataset

    def copy(self, dataset: Dataset, keywords: str, *, required: bool = False) -> None:
        for keyword in keywords.split():
            if keyword in self.header:
                dataset.add(deepcopy(self.header[keyword]))
            elif required:
                setattr(dataset, keyword, None)


@dataclass(frozen=True, eq=False)
class _Match:
    likeness: float
    grid: Grid
    slices: Sequence[Slice]


def find_template(path: Path, reference: Volume) -> Template:
    """The volume that a model's reference was read or converted from. No other patient can pass for it."""
    matches = [match for match in _matches(path, reference) if match.likeness > SAME_IMAGE_CORRELATION]
    if not matches:
        raise InputError(f"{path} holds no DICOM image that is this model's reference. Give that series.")
    best = max(matches, key=lambda match: match.likeness)
    if len({_identity(match.slices[0]) for match in matches if best.likeness - match.likeness < TIE}) > 1:
        raise InputError(
            f"{path} holds the reference more than once, under different patients, studies or frames of "
            "reference. Give the folder of one."
        )
    grid, slices = best.grid, best.slices
    with parsing(slices[0].path):
        header = open_dataset(slices[0].path)
        for keyword in (*STUDY.split(), *OPTIONAL.split()):
            # Text is decoded now, under its own character set, to be written as UTF-8.
            if header.get(keyword):
                setattr(header, keyword, str(header.get(keyword)))
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
            if not header.get(keyword):
                raise InputError(f"It has no {keyword}, which our objects must share. Export it again.")
        instances = [
            (
                part.tags["SOPClassUID"],
                part.tags["SOPInstanceUID"],
                (part.frame + 1) * ("NumberOfFrames" in header),
            )
            for part in slices
        ]
    return Template(header, Images(header.SeriesInstanceUID, grid, instances))


def _matches(path: Path, reference: Volume) -> Iterator[_Match]:
    for stack in _stacks(path):
        if not stack.grid.contains([reference.grid.centre_mm])[0]:
            continue
        for n, slices in enumerate(stack.volumes):
            array = resample(read_volume(stack.volumes, n), stack.grid, reference.grid)
            with np.errstate(all="ignore"):
                likeness = np.corrcoef(array.ravel()[::STRIDE], reference.array.ravel()[::STRIDE])[0, 1]
            yield _Match(likeness, stack.grid, slices)


def _identity(part: Slice) -> tuple[str, ...]:
    with parsing(part.path):
        header = open_dataset(part.path)
        return tuple(str(header.get(keyword)) for keyword in IDENTITY.split())


def _stacks(path: Path) -> Iterator[Stack]:
    catalogue = read_catalogue([path])
    with blame(path):
        catalogue.require_images()
    for series in catalogue.series:
        if len(positions(slices := orientations(series.slices)[0])) > 1:
            with suppress(InputError):
                yield sort_stack(slices)


def item(**attributes: object) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def new_uid() -> str:
    return uid.generate_uid(prefix=None)


def decimals(values: Iterable[float]) -> list[str]:
    """A decimal string holds 16 characters at most."""
    return [format_number_as_ds(round(float(value), 8) + 0.0) for value in values]


def clean_text(text: str, ending: str = "") -> str:
    """As a long string: 64 bytes, with no backslash, which would start a second value."""
    printable = "".join(letter if letter.isprintable() and letter != "\\" else "_" for letter in text)
    return printable.encode()[: LONG_STRING_BYTES - len(ending)].decode(errors="ignore") + ending


def save(dataset: Dataset, path: Path) -> None:
    # Implicit lengths have 32 bits, which long contours need, and every system reads them.
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    with parsing(path):
        dataset.save_as(path, enforce_file_format=True)
