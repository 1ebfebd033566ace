"""A run: a folder from which every step of a monitored cine can be decoded again."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from io import StringIO
from pathlib import Path
from platform import python_version
from typing import overload

import numpy as np

from volmotion import __version__
from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.evaluation import Targets
from volmotion.geometry import Grid, Landmarks
from volmotion.io.atomic import new_file
from volmotion.io.model_file import load_model, model_checksum, save_model
from volmotion.io.specs import GridSpec, LandmarkRow, PointRow, RunSettings, RunSpec, StepRow
from volmotion.io.step_records import StepRecords
from volmotion.io.stored import reading
from volmotion.io.tables import TableWriter, opened_text
from volmotion.monitor import Step
from volmotion.motion import MotionModel

RUN_FILE, MODEL_FILE, STATES_FILE = "run.json", "model.vmm", "states.bin"
POINTS_FILE, STEPS_FILE = "points.csv", "steps.csv"
LIBRARIES = ("numpy", "numba", "scipy", "torch")
# Tables are for people and spreadsheets: a tenth of a micrometre, and a microsecond.
MM_DECIMALS, TIME_DECIMALS = 4, 6
MAX_PLANES = 3


class RunWriter:
    """Appends steps. Each is handed to the system at once, so a run that is cut off still opens."""

    def __init__(
        self, folder: Path, model: MotionModel, targets: Targets, spec: RunSpec, files: ExitStack
    ) -> None:
        self._folder, self.spec = folder, spec
        self.n_steps, self.n_dropped, self.is_whole = 0, 0, True
        self._targets, self._records, self._n_modes = targets, StepRecords(model), model.n_modes
        self._files = [
            files.enter_context((folder / name).open("xb", buffering=0))
            for name in (POINTS_FILE, STEPS_FILE, STATES_FILE)
        ]
        self._texts = StringIO(), StringIO()
        modes = [f"{when}_{n + 1}" for when in ("now", "ahead") for n in range(model.n_modes)]
        self._points = TableWriter(self._texts[0], PointRow.header())
        self._steps = TableWriter(self._texts[1], [*StepRow.header(), *modes])
        self._flush(b"")

    def append(
        self, step: Step, *, step_time_s: float, grid: Grid | None = None, radii_mm: FloatArray | None = None
    ) -> None:
        """`step_time_s` is how long the monitor took, and `grid` is the frame's.

        `radii_mm` is the forecast uncertainty of the targets, for a caller that has it already.
        """
        # A step that is not written leaves the run unfinished.
        was_whole, self.is_whole = self.is_whole, False
        if grid and len(self.spec.planes) < MAX_PLANES and GridSpec.from_grid(grid) not in self.spec.planes:
            self.spec = self.spec.model_copy(update={"planes": (*self.spec.planes, GridSpec.from_grid(grid))})
            _write_spec(self.spec, self._folder)
        times_s = [round(state.time_s, TIME_DECIMALS) for state in (step.now, step.ahead)]
        radii_mm = self._targets.uncertainty_mm(step.ahead) if radii_mm is None else radii_mm
        places = np.column_stack([self._targets.move(step.ahead), radii_mm])
        for name, place in zip(self._targets.names, places.round(MM_DECIMALS).tolist(), strict=True):
            self._points.write_row([*times_s, name, *place, step.ahead.status])
        modes = [state.coefficients[: self._n_modes] for state in (step.now, step.ahead)]
        figures = np.hstack([step.match, 1000 * step_time_s, *modes]).round(MM_DECIMALS).tolist()
        self._steps.write_row([*times_s, step.status, step.reason, *figures])
        self._flush(self._records.pack(step))
        self.n_steps, self.is_whole = self.n_steps + 1, was_whole

    def _flush(self, record: bytes) -> None:
        """Writes to all three files or, on a full disk, to none."""
        sizes, parts = (
            [file.tell() for file in self._files],
            [text.getvalue().encode() for text in self._texts],
        )
        for text in self._texts:
            text.seek(0), text.truncate()
        try:
            for file, data in zip(self._files, (*parts, record), strict=True):
                while data:
                    data = data[file.write(data) :]
        except OSError:
            for file, size in zip(self._files, sizes, strict=True):
                file.truncate(file.seek(size))
            raise


@contextmanager
def write_run(
    folder: Path, model: MotionModel, settings: RunSettings, points: Landmarks | None = None
) -> Iterator[RunWriter]:
    """Write a run straight into an empty folder. It is marked as finished if the block succeeds."""
    targets = Targets(model, points)
    save_model(model, folder / MODEL_FILE)
    given = zip(points.names, points.points_mm.tolist(), strict=True) if points else ()
    spec = RunSpec(
        settings=settings,
        versions={"volmotion": __version__, "python": python_version(), **{n: version(n) for n in LIBRARIES}},
        model_sha256=model_checksum(folder / MODEL_FILE),
        points=tuple(LandmarkRow(name=name, x_mm=x, y_mm=y, z_mm=z) for name, (x, y, z) in given),
        planes=(),
        n_steps=None,
        n_dropped=0,
    )
    with ExitStack() as files:
        writer = RunWriter(folder, model, targets, spec, files)
        _write_spec(spec, folder)
        yield writer
    if writer.is_whole:
        _write_spec(
            writer.spec.model_copy(update={"n_steps": writer.n_steps, "n_dropped": writer.n_dropped}), folder
        )


def _write_spec(spec: RunSpec, folder: Path) -> None:
    with new_file(folder / RUN_FILE, overwrite=True) as temporary:
        temporary.write_text(spec.model_dump_json(indent=2) + "\n", encoding="utf-8")


@dataclass(frozen=True, eq=False)
class Timeline:
    """For each step: the frame's time, the time that was forecast, and the status.

    `coefficients` is (2, steps, k): now and ahead.
    """

    times_s: FloatArray
    target_times_s: FloatArray
    statuses: np.ndarray
    coefficients: FloatArray


class Run(Sequence[Step]):
    """The steps of a run. Each is read and checked when it is asked for."""

    def __init__(self, path: Path, spec: RunSpec, model: MotionModel, records: np.ndarray) -> None:
        self.path, self.model, self.settings = path, model, spec.settings
        self.finished, self.versions = spec.n_steps is not None, spec.versions
        self.planes = [plane.to_grid() for plane in spec.planes]
        self._spec, self._records, self._layout = spec, records, StepRecords(model)

    def __len__(self) -> int:
        return len(self._records)

    @overload
    def __getitem__(self, index: int) -> Step: ...

    @overload
    def __getitem__(self, index: slice) -> "Run": ...

    def __getitem__(self, index: int | slice) -> "Step | Run":
        if isinstance(index, slice):
            return Run(self.path, self._spec, self.model, self._records[index])
        return self._layout.unpack(self._checked(self._records[index]))

    def __repr__(self) -> str:
        return f"Run({len(self)} steps, {self.settings.horizon_s:g} s ahead)"

    @cached_property
    def points(self) -> Landmarks:
        """Those that were given, on the reference."""
        rows = self._spec.points
        points_mm = np.reshape([(row.x_mm, row.y_mm, row.z_mm) for row in rows], (-1, 3))
        with blame(self.path / RUN_FILE):
            return Landmarks(tuple(row.name for row in rows), points_mm)

    @cached_property
    def targets(self) -> Targets:
        """What points.csv follows."""
        points = self.points
        with blame(self.path / RUN_FILE):
            return Targets(self.model, points)

    @cached_property
    def timeline(self) -> Timeline:
        """Reads and checks the whole file."""
        for record in self._records:
            self._checked(record)
        now, ahead = self._records["now"], self._records["ahead"]
        return Timeline(
            np.array(now["time_s"]),
            np.array(ahead["time_s"]),
            np.array(now["status"], dtype=str),
            np.array([now["coefficients"], ahead["coefficients"]]),
        )

    def time_s(self, index: int) -> float:
        return float(self._checked(self._records[index])["now"]["time_s"])

    @property
    def rate_hz(self) -> float:
        """Steps a second, on average."""
        span_s = self.time_s(-1) - self.time_s(0)
        return (len(self) - 1) / span_s if span_s > 0 else 1.0

    def step_times_ms(self) -> FloatArray:
        """From steps.csv, but for a last row that was cut short."""
        column = StepRow.header().index("step_time_ms")
        with opened_text(self.path / STEPS_FILE) as file:
            try:
                return np.array(
                    [row[column] for row in csv.reader(line for line in file if line[-1] == "\n")][1:], float
                )
            except (ValueError, IndexError, csv.Error):
                raise RunSpec.damaged("its table of steps has been changed") from None

    def reopened(self) -> "Run":
        """With the steps that have been written since."""
        spec = _read_spec(self.path)
        latest = Run(
            self.path,
            spec,
            self.model,
            _map_records(self.path / STATES_FILE, self._layout.dtype, spec.n_steps),
        )
        latest.targets = self.targets
        return latest

    def _checked(self, record: np.void) -> np.void:
        if not self._layout.is_sound(record):
            with blame(self.path / STATES_FILE):
                raise RunSpec.damaged("the checksum of a step does not match")
        return record


def read_run(path: str | Path) -> Run:
    """Open a run, in a time that does not depend on its length. An unfinished one gives its steps so far."""
    path = Path(path)
    with reading(path):
        path.stat()
        if not (path / RUN_FILE).is_file():
            raise InputError(
                f"This is not a run: it holds no {RUN_FILE}. Give a folder that `forecast` wrote."
            )
    spec = _read_spec(path)
    model = load_model(path / MODEL_FILE)
    if model_checksum(path / MODEL_FILE) != spec.model_sha256:
        raise InputError(
            f"{path / MODEL_FILE} is not the model that this run was made with. Put that one back."
        )
    return Run(path, spec, model, _map_records(path / STATES_FILE, StepRecords(model).dtype, spec.n_steps))


def _read_spec(folder: Path) -> RunSpec:
    with reading(folder / RUN_FILE):
        return RunSpec.parse((folder / RUN_FILE).read_bytes())


def _map_records(path: Path, dtype: np.dtype, n_steps: int | None) -> np.ndarray:
    with reading(path):
        n_whole, n_spare_bytes = divmod(path.stat().st_size, dtype.itemsize)
        if n_steps is not None and (n_whole, n_spare_bytes) != (n_steps, 0):
            raise RunSpec.damaged(f"it holds {n_whole + n_spare_bytes / dtype.itemsize:g} of {n_steps} steps")
        # An empty file cannot be mapped.
        return np.asarray(np.memmap(path, dtype, "r", shape=n_whole)) if n_whole else np.empty(0, dtype)
