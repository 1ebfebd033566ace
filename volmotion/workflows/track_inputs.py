"""Which plane of a cine is tracked, from which labels, and against which truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from volmotion.arrays import BoolArray
from volmotion.errors import InputError
from volmotion.io.cine import Cine
from volmotion.io.cine_masks import MaskSeries, read_masks
from volmotion.io.planes import Plane
from volmotion.io.trackrad import Case

# A contour drawn on one plane leaves only a strip on a plane that crosses it.
CLEAR_LEAD = 2.5


@dataclass(frozen=True)
class Labels:
    """The paths of the masks. A TrackRAD case brings its own."""

    masks: Sequence[Path] = ()
    frames: Sequence[int] = (0,)
    structure: str | None = None
    truth: Path | None = None
    second_observer: Path | None = None

    def with_those_of(self, case: Case) -> "Labels":
        """The challenge scores against the observers' consensus where there is one."""
        truth = case.file("targets", "_staple_labels") or case.file("targets", "_labels")
        first = case.file("targets", "_first_label") if tuple(self.frames) == (0,) else truth
        masks = self.masks or ([first] if first else [])
        return Labels(masks, self.frames, self.structure, self.truth or truth, self.second_observer)


def labelled_plane(cine: Cine, labels: Labels, name: str | None) -> tuple[Plane, list[BoolArray]]:
    """The plane that the masks lie in, and a mask for each labelled frame."""
    if not labels.masks:
        raise InputError("There is no contour to follow. Give the target on the first frame with --mask.")
    if len(set(labels.frames)) < len(labels.frames):
        raise InputError("--labelled-frames names a frame twice. Give each once.")
    planes = [plane for plane in (cine.named(name) if name else cine.planes) if plane.grid.shape[0] == 1]
    names = ", ".join(dict.fromkeys(plane.name for plane in cine.planes))
    if name and not cine.named(name):
        raise InputError(f"The cine has no plane {name!r}. Choose from {names}, or give the plane's file.")
    if not planes:
        raise InputError(f"{cine.planes[0].path} holds volumes, and contours are tracked in a single slice.")
    found, errors = [], []
    for plane in planes:
        try:
            found.append((plane, _masks_on(plane, labels)))
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    found.sort(key=lambda pair: -pair[1][0].sum())
    if len(found) > 1 and found[0][1][0].sum() < CLEAR_LEAD * found[1][1][0].sum():
        raise InputError(f"{labels.masks[0]} fits {len(found)} planes ({names}). Choose one with --plane.")
    return found[0]


def masks_per_frame(path: Path | None, plane: Plane) -> MaskSeries | None:
    if path is None:
        return None
    series = read_masks(path, plane)
    if series.n_masks != len(plane.times_s):
        raise InputError(
            f"{path} holds {series.n_masks} mask(s) but the plane has {len(plane.times_s)} frames. "
            "Give a mask for each, empty where a frame has no label."
        )
    return series


def _masks_on(plane: Plane, labels: Labels) -> list[BoolArray]:
    n_frames = len(plane.times_s)
    if n_frames < 2:
        raise InputError(f"{plane.path}: Its plane has one frame, so there is nothing to track. Give a cine.")
    for number in labels.frames:
        if not 0 <= number < n_frames:
            raise InputError(
                f"There is no frame {number}. Choose --labelled-frames from 0 to {n_frames - 1}."
            )
    given = [read_masks(path, plane, labels.structure) for path in labels.masks]
    if len(given) == 1 and given[0].n_masks == n_frames:
        masks = [given[0].read(number) for number in labels.frames]
    elif (n_masks := sum(series.n_masks for series in given)) == len(labels.frames):
        masks = [series.read(n) for series in given for n in range(series.n_masks)]
    else:
        raise InputError(
            f"--mask gives {n_masks} mask(s) for {len(labels.frames)} labelled frame(s). "
            "Give the number of each mask's frame with --labelled-frames."
        )
    for number, mask in zip(labels.frames, masks, strict=True):
        if not mask.any():
            raise InputError(f"The mask of frame {number} marks nothing in the {plane.name} plane. Check it.")
    return masks
