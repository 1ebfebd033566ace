"""Finding the 3D and 4D scans in a DICOM export, and choosing one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from volmotion.errors import InputError, blame
from volmotion.io.dicom.catalogue import Catalogue, Series, listing
from volmotion.io.dicom.slices import Slice
from volmotion.io.dicom.stacks import orientations, positions, read_volume, refuse_mosaic, sort_stack
from volmotion.io.stored import Choice, Provenance, StoredImage

# Averages and projections over the phases share their grid.
SUMMARY = re.compile(
    r"(?<![a-z])(av(g|e|erage|eraged)?|aip|mean|t?m(in|ax)?ip|t-?m(ax|in)|maximum|minimum|untagged|mid-?[pv])"
    r"(?![a-z])|^[^%]*(?<![a-z\d.])([\d.]+\s*%\s*-\s*|\d+-|0\s*-\s*)[\d.]+\s*%[^%]*$",
    re.I,
)
NUMBER = re.compile(r"(\d+(?:\.\d+)?)\s*(%?)")
IN_OR_OUT = re.compile(r"(?<![a-z])(in|ex)(h|hale|sp?|p)?(?![a-z])", re.I)


@dataclass(frozen=True, eq=False)
class Candidate:
    """One series, or a series for each phase in breathing order."""

    series: list[Series]
    sorted_by: str = ""

    @property
    def is_4d(self) -> bool:
        slices = _main_slices(self.series[0])
        return len(self.series) > 1 or len(positions(slices)) < len(slices)

    def __str__(self) -> str:
        first = self.series[0]
        if len(self.series) > 1:
            return f"{first} and {len(self.series) - 1} more phases"
        image_type = str(first.kind[0]).split("\\")[2:]
        return f"{first} ({len(first.slices)} images{', ' * bool(image_type)}{' '.join(image_type)})"


def candidates(catalogue: Catalogue) -> list[Candidate]:
    families: dict[object, list[Series]] = defaultdict(list)
    for series in catalogue.series:
        if len(positions(_main_slices(series))) > 1:
            alone = _is_summary(series) or Candidate([series]).is_4d
            families[series if alone else (_layout(series), _stem(series))].append(series)
    groups = _with_odd_phases(list(families.values()), catalogue)
    found = [Candidate(family) if len(family) == 1 else _in_order(family) for family in groups]
    # Such as a breath-hold at inhale and one at exhale, with nothing else beside them.
    plain = [one.series[0] for one in found if not _is_summary(one.series[0])]
    if len(plain) > 1 and not any(one.is_4d for one in found) and len(set(map(_layout, plain))) == 1:
        return [Candidate(plain, "SeriesNumber"), *(one for one in found if one.series[0] not in plain)]
    return found


def _with_odd_phases(families: list[list[Series]], catalogue: Catalogue) -> list[list[Series]]:
    """A phase that is unlike the others still belongs by its name, so it is refused rather than left out."""
    several = [family for family in families if len(family) > 1]
    joined = {series for family in several for series in family}
    for series in catalogue.series:
        for family in several * ("%" in series.description and not _is_summary(series)):
            is_new = series not in joined and all(series.description != other.description for other in family)
            if is_new and _stem(series) == _stem(family[0]):
                family.append(series)
                joined.add(series)
    return [family for family in families if len(family) > 1 or family[0] not in joined]


def open_scan(catalogue: Catalogue, path: Path, choice: Choice) -> StoredImage:
    with blame(path):
        return open_candidate(catalogue, _chosen(catalogue, choice), path, choice.phase_key)


def open_candidate(catalogue: Catalogue, chosen: Candidate, path: Path, phase_key: str | None) -> StoredImage:
    volumes, names, stacks = [], [], []
    for series in chosen.series:
        with blame(series):
            _require_volume(series)
            stacks.append(stack := sort_stack(_main_slices(series), phase_key))
            if stack.key and chosen.sorted_by not in ("", "--series"):
                raise InputError("It is one phase, but its positions repeat. Delete the duplicates.")
            if difference := stack.grid.difference(stacks[0].grid):
                raise InputError(
                    f"It {difference}, so it is not on the grid of {chosen.series[0]}. "
                    "Check for missing files, or name the phases with --series."
                )
            if series.text("FrameOfReferenceUID") != chosen.series[0].text("FrameOfReferenceUID"):
                raise InputError(f"It has another frame of reference than {chosen.series[0]}. Leave it out.")
        volumes += stack.volumes
        names += [f"{series}[{n}]" if stack.key else str(series) for n in range(len(stack.volumes))]
    astray = sum(len(series.slices) for series in chosen.series) - sum(map(len, volumes))
    skipped = [str(series) for series in catalogue.series if series not in chosen.series]
    provenance = Provenance(
        frame_of_reference=chosen.series[0].text("FrameOfReferenceUID"),
        uids=tuple(map(_uids, volumes)),
        sorted_by=chosen.sorted_by or stacks[0].key,
        skipped=(*skipped, *[f"{astray} image(s) in another plane"] * bool(astray), *catalogue.skipped),
    )
    return StoredImage(
        path,
        stacks[0].grid,
        partial(read_volume, volumes),
        len(volumes),
        names=tuple(names),
        provenance=provenance,
    )


def _chosen(catalogue: Catalogue, choice: Choice) -> Candidate:
    catalogue.require_images()
    found, named = candidates(catalogue), catalogue.named(choice.series)
    for series in named or catalogue.series * (not found):
        with blame(series):
            _require_volume(series)
    if len(named) > 1:
        return Candidate(named, "--series")
    if named and choice.one_volume:
        return Candidate(named)
    if named:
        found = [one for one in found if named[0] in one.series]
    elif not choice.one_volume:
        found = [one for one in found if one.is_4d] or found
    elif len(found) == 1 and len(found[0].series) > 1:
        found = [Candidate([series]) for series in found[0].series]
    if len(found) > 1:
        raise InputError(f"It holds {len(found)} scans: {listing(found)}. Choose one with --series NUMBER.")
    if len(found[0].series) > 1 and not found[0].sorted_by:
        raise InputError(
            f"Some phases are there twice: {listing(found[0].series)}. Name one of each with --series."
        )
    return found[0]


def _require_volume(series: Series) -> None:
    refuse_mosaic(series.slices)
    if len(positions(_main_slices(series))) == 1:
        raise InputError("It holds one slice or a cine, not a 3D or 4D scan. Give a whole scan.")


def _main_slices(series: Series) -> list[Slice]:
    """A series may also hold a reference image in another plane."""
    return orientations(series.slices)[0]


def _uids(slices: Sequence[Slice]) -> frozenset[str]:
    keywords = ("SOPInstanceUID", "SeriesInstanceUID")
    return frozenset(part.tags[keyword] for part in slices for keyword in keywords if keyword in part.tags)


def _is_summary(series: Series) -> bool:
    return bool(SUMMARY.search(series.description) or SUMMARY.search(str(series.kind[0])))


def _layout(series: Series) -> tuple[object, ...]:
    first = _main_slices(series)[0]
    axes = tuple(round(cosine, 2) for cosine in first.tags["ImageOrientationPatient"])
    return series.text("FrameOfReferenceUID"), series.kind, first.shape, axes


def _stem(series: Series) -> str:
    """Phases differ only in the numbers of their descriptions, up to the first percentage."""
    stem, percent, _ = series.description.partition("%")
    stem = IN_OR_OUT.sub("", stem) if percent else stem
    return re.sub(r"[\W\d_]", "", stem.casefold()) + percent


def _in_order(family: list[Series]) -> Candidate:
    """`sorted_by` stays empty if a percentage is there twice, as when two scans lie together."""
    standard = [series.slices[0].tags.get("NominalPercentageOfRespiratoryPhase") for series in family]
    described = [_described_phases(series.description) for series in family]
    for key, values in [
        ("NominalPercentageOfRespiratoryPhase", standard),
        *(("SeriesDescription", column) for column in zip(*described, strict=False)),
    ]:
        if len(set(values) - {None}) == len(family):
            order = sorted(range(len(family)), key=lambda n: (family[n].rank, values[n]))
            return Candidate([family[n] for n in order], key)
    repeated = "%" in family[0].description and len({tuple(values) for values in described}) > 1
    return Candidate(family, "" if repeated else "SeriesNumber")


def _described_phases(description: str) -> list[float]:
    """The numbers in it, percentages first. Amplitudes rise while breathing in, and then fall."""
    found = sorted(NUMBER.findall(description), key=lambda match: not match[1])
    word = IN_OR_OUT.search(description)
    falling = word and word[1].casefold() == "ex"
    return [200.5 - float(number) if falling and percent else float(number) for number, percent in found]
