"""From a cine and a contour to masks, a centroid trace, scores and a movie."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from volmotion.arrays import BoolArray
from volmotion.errors import InputError, blame
from volmotion.evaluation.contours import ContourScorer, ContourScores
from volmotion.forecast import FORECASTERS, forecaster_label
from volmotion.io.atomic import new_folder, require_apart
from volmotion.io.cine import Cine, read_cine
from volmotion.io.cine_masks import mask_writer, mean_interval_s
from volmotion.io.movie import movie_writer
from volmotion.io.planes import Plane
from volmotion.io.specs import CentroidRow
from volmotion.io.tables import new_table
from volmotion.io.trackrad import Case
from volmotion.tracking import Contour, make_tracker
from volmotion.tracking.forecasters import (
    DEFAULT_CONTOUR_FORECASTER,
    ContourForecaster,
    make_contour_forecaster,
)
from volmotion.tracking.protocol import DEFAULT_TRACKER
from volmotion.workflows.overlay import Overlay
from volmotion.workflows.reports import to_json, with_progress
from volmotion.workflows.track_inputs import Labels, labelled_plane, masks_per_frame

REPORT_FILE = "track.json"
SCORED = ("tracked", "forecast", "last_contour", "tracked_against_second_observer", "between_observers")


@dataclass(frozen=True)
class TrackReport:
    """`reasons` counts the lost frames. Forecasts are scored on the frame nearest to their time, which is
    `scored_ahead_s` after they were made, on average."""

    tracker: str
    forecaster: str | None
    horizon_s: float | None
    plane: str | None
    n_frames: int
    labelled_frames: tuple[int, ...]
    n_lost: int
    reasons: dict[str, int]
    median_step_ms: float
    scoring: str
    scores: dict[str, ContourScores]
    scored_ahead_s: float | None


def track_files(
    cine_paths: Sequence[Path],
    out: Path,
    labels: Labels,
    *,
    tracker: str = "default",
    horizon_s: float | None = None,
    forecaster: str | None = None,
    scoring: str = "standard",
    plane_name: str | None = None,
    series: Sequence[str] = (),
    rate_hz: float | None = None,
    device: str = "cpu",
    movie: str = "mp4",
    overwrite: bool = False,
    progress: bool = False,
) -> TrackReport:
    """Follow one plane frame by frame, as if it were live."""
    tracker = DEFAULT_TRACKER if tracker == "default" else tracker
    _check_options(tracker, horizon_s, forecaster, device, movie)
    require_apart(out, [*cine_paths, *labels.masks, labels.truth, labels.second_observer])
    with new_folder(out, overwrite=overwrite, marker=REPORT_FILE) as folder:
        cine = read_cine(*cine_paths, rate_hz=rate_hz, series=series)
        if not cine.placed and (case := Case.at(Path(cine_paths[0]))):
            labels = labels.with_those_of(case)
        plane, masks = labelled_plane(cine, labels, plane_name)
        frames, judge = Cine([plane]), _Judge(plane, labels, scoring, horizon_s)
        looking_ahead, forecaster = _forecaster(forecaster, horizon_s)
        labelled = [frames[number] for number in labels.frames]
        following = make_tracker(tracker, labelled, masks, **({"device": device} if device != "cpu" else {}))
        overlay, suffix = (
            Overlay(plane, labelled[0], placed=cine.placed),
            ".nii.gz" if cine.placed else ".mha",
        )
        reasons: Counter[str] = Counter()
        step_times_s = array("f")
        with ExitStack() as files:
            keep = files.enter_context(_keeping(folder / f"masks{suffix}", "centroids.csv", plane, 0.0))
            if looking_ahead:
                keep_ahead = files.enter_context(
                    _keeping(
                        folder / f"forecast_masks{suffix}", "forecasts.csv", plane, looking_ahead.horizon_s
                    )
                )
            if movie != "none":
                rate = 1 / mean_interval_s(plane.times_s)
                film = files.enter_context(movie_writer(folder / f"overlay.{movie}", rate))
            numbers = with_progress(range(len(frames)), "Tracking", unit="frame", show=progress)
            for number in numbers:
                frame, start_s = frames[number], perf_counter()
                with blame(plane.path):
                    now = following.step(frame)
                    ahead = looking_ahead.step(frame, now) if looking_ahead else None
                step_times_s.append(perf_counter() - start_s)
                keep(number, now)
                if ahead:
                    keep_ahead(number, ahead)
                if now.status == "lost":
                    # The figures after a colon differ from frame to frame.
                    reasons[now.reason.partition(":")[0]] += 1
                others = judge.add(number, now, ahead)
                if movie != "none":
                    film(overlay.draw(frame, now, frame.time_s - plane.times_s[0], **others))
        report = TrackReport(
            tracker=tracker,
            forecaster=forecaster,
            horizon_s=horizon_s,
            plane=plane.name if cine.placed else None,
            n_frames=len(frames),
            labelled_frames=tuple(labels.frames),
            n_lost=reasons.total(),
            reasons=dict(reasons.most_common()),
            median_step_ms=1000 * float(np.median(step_times_s)),
            scoring=scoring,
            scores=judge.scores(),
            scored_ahead_s=float(np.mean(judge.leads_s)) if judge.leads_s else None,
        )
        (folder / REPORT_FILE).write_text(to_json(report), encoding="utf-8")
    return report


def _check_options(
    tracker: str, horizon_s: float | None, forecaster: str | None, device: str, movie: str
) -> None:
    if forecaster and horizon_s is None:
        raise InputError("--forecaster needs to know how far to look ahead. Give --horizon.")
    if device != "cpu" and tracker != "unet":
        raise InputError("--device is for --tracker unet, as the others run on the CPU. Leave it out.")
    if movie not in ("mp4", "gif", "none"):
        raise InputError(f"There is no movie format {movie!r}. Choose mp4, gif or none.")


def _forecaster(spec: str | None, horizon_s: float | None) -> tuple[ContourForecaster | None, str | None]:
    """From `NAME` or `NAME:FORECASTER`, with a label that names no file. `FORECASTER` alone shifts."""
    if horizon_s is None:
        return None, None
    name, _, inner = (spec or "default").partition(":")
    if spec and (name in FORECASTERS or name.endswith((".safetensors", ".py"))):
        name, inner = "shift", spec
    name = DEFAULT_CONTOUR_FORECASTER if name == "default" else name
    made = make_contour_forecaster(name, horizon_s=horizon_s, **({"forecaster": inner} if inner else {}))
    return made, f"{name}:{forecaster_label(inner)}" if inner else name


@contextmanager
def _keeping(
    masks_path: Path, table_name: str, plane: Plane, ahead_s: float
) -> Iterator[Callable[[int, Contour], None]]:
    pixel_mm2 = float(np.linalg.norm(np.cross(*plane.grid.affine[:3, :2].T)))
    with (
        mask_writer(masks_path, plane, ahead_s=ahead_s) as add_mask,
        new_table(masks_path.with_name(table_name), CentroidRow.header()) as table,
    ):

        def keep(number: int, contour: Contour) -> None:
            add_mask(contour.mask)
            times_s = np.round([plane.times_s[number], contour.time_s], 6).tolist()
            figures = np.round([*contour.centroid_mm, contour.mask.sum() * pixel_mm2, contour.confidence], 3)
            table.write_row([number, *times_s, *figures.tolist(), contour.status, contour.reason])

        yield keep


class _Judge:
    """Holds each forecast until its frame arrives, and scores all but the labelled frames."""

    def __init__(self, plane: Plane, labels: Labels, scoring: str, horizon_s: float | None) -> None:
        self._scorers = {name: ContourScorer(plane.grid, scoring) for name in SCORED}
        if labels.truth is None and (labels.second_observer or scoring != "standard"):
            raise InputError("--second-observer and --scoring need masks to score against. Give --truth.")
        self._times_s, self._forecasting = plane.times_s, horizon_s is not None
        self._truth = masks_per_frame(labels.truth, plane)
        self._second = masks_per_frame(labels.second_observer, plane)
        self._unscored = {*labels.frames, *[0] * (scoring == "trackrad")}
        self._tolerance_s = 0.501 * float(np.median(np.diff(plane.times_s)))
        self._due: defaultdict[int, list[tuple[Contour, Contour]]] = defaultdict(list)
        self.leads_s = array("d")

    def add(self, number: int, now: Contour, ahead: Contour | None) -> dict[str, BoolArray | None]:
        """Gives the truth of this frame and the forecast that was made for it, where the job has them."""
        if ahead:
            last = int(np.searchsorted(self._times_s, ahead.time_s + self._tolerance_s))
            misses_s = np.abs(self._times_s[number:last] - ahead.time_s)
            if misses_s.min() <= self._tolerance_s:
                self._due[number + int(misses_s.argmin())].append((now, ahead))
        due, shown = self._due.pop(number, []), dict[str, BoolArray | None]()
        if self._truth:
            shown["truth"] = truth = self._truth.read(number)
            if number not in self._unscored:
                self._score(number, now, due, truth)
        if self._forecasting:
            shown["forecast"] = due[-1][1].mask if due and due[-1][1].status == "ok" else None
        return shown

    def _score(self, number: int, now: Contour, due: list[tuple[Contour, Contour]], truth: BoolArray) -> None:
        self._scorers["tracked"].add(now, truth)
        for then, ahead in due if truth.any() else ():
            self._scorers["forecast"].add(ahead, truth)
            self._scorers["last_contour"].add(then, truth)
            self.leads_s.append(now.time_s - then.time_s)
        if self._second and (second := self._second.read(number)).any():
            self._scorers["tracked_against_second_observer"].add(now, second)
            self._scorers["between_observers"].add(second, truth)

    def scores(self) -> dict[str, ContourScores]:
        return {name: scores for name, scorer in self._scorers.items() if (scores := scorer.scores())}
