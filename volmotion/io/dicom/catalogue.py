"""All that some DICOM files and folders hold, by series."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.dicom.slices import Slice, read_header
from volmotion.io.folders import walk
from volmotion.io.formats import is_dicom

KIND_KEYWORDS = ("EchoNumbers", "EffectiveEchoTime", "ComplexImageComponent", "DiffusionBValue", "Modality")
# Siemens numbers its filters within the image type, and not alike on all slices.
FILTER_MARK = re.compile(r"\\FM\d\w*")
MAX_LISTED = 30


@dataclass(eq=False)
class Series:
    """The slices of one series that have one image type and echo. `label` is what `--series` takes.

    `rank` is the place, among those given, of the folder in which it was found.
    """

    kind: tuple[object, ...]
    rank: int
    slices: list[Slice] = field(default_factory=list)
    label: str = ""

    def text(self, keyword: str) -> str:
        return str(self.slices[0].tags.get(keyword, ""))

    @property
    def description(self) -> str:
        return " ".join((self.text("SeriesDescription") or self.text("ImageComments")).split())

    def __str__(self) -> str:
        return f"series {self.label}" + f" {self.description!r}" * bool(self.description)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """`others` are the files that hold no slices, by what they are."""

    series: list[Series]
    others: dict[str, list[Path]]

    @property
    def skipped(self) -> list[str]:
        return [
            f"{paths[0].name} ({kind})" if len(paths) == 1 else f"{len(paths)} files ({kind})"
            for kind, paths in self.others.items()
        ]

    def require_images(self) -> None:
        if not self.series:
            raise InputError(f"There is no DICOM image, only {', '.join(self.skipped)}. Check the path.")

    def named(self, labels: Sequence[str]) -> list[Series]:
        known = {key: s for s in self.series for key in (s.text("SeriesInstanceUID"), s.label)}
        for label in labels:
            if label not in known:
                raise InputError(f"There is no series {label}. It holds {listing(self.series)}.")
        return [known[label] for label in dict.fromkeys(labels)]


def read_catalogue(paths: Iterable[Path]) -> Catalogue:
    """Reads each header once, in all subfolders."""
    found: dict[tuple[object, ...], Series] = {}
    others = defaultdict(list)
    for rank, root in enumerate(paths):
        is_folder = root.is_dir()
        for path in walk(root):
            if not is_dicom(path):
                others["not DICOM"].append(path)
                continue
            contents = read_header(path)
            if contents.kind:
                others[contents.kind].append(path)
            for part in contents.slices:
                tags = part.tags
                image_type = FILTER_MARK.sub("", tags.get("FrameType") or tags.get("ImageType", ""))
                kind = (image_type, *map(tags.get, KIND_KEYWORDS))
                # With no UID, a folder stands for a series.
                key = (tags.get("SeriesInstanceUID") or path.parent, tags.get("FrameOfReferenceUID"), kind)
                (found.get(key) or found.setdefault(key, Series(kind, rank * is_folder))).slices.append(part)
    series = sorted(found.values(), key=lambda one: (one.rank, one.slices[0].number("SeriesNumber")))
    _label(series)
    return Catalogue(series, dict(others))


def _label(series: list[Series]) -> None:
    numbers = [f"{one.slices[0].number('SeriesNumber'):.0f}" for one in series]
    totals, seen = Counter(numbers), Counter[str]()
    for one, number in zip(series, numbers, strict=True):
        seen[number] += 1
        one.label = number if totals[number] == 1 else f"{number}.{seen[number]}"


def listing(candidates: Sequence[object]) -> str:
    more = [f"and {len(candidates) - MAX_LISTED} more"] * (len(candidates) > MAX_LISTED)
    return "; ".join([*map(str, candidates[:MAX_LISTED]), *more])
