"""The layout of our own files. The schemas in data_specs/ are generated from these models."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from volmotion.errors import InputError
from volmotion.geometry import Grid
from volmotion.motion import Quality, Status

Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
AffineRow = tuple[float, float, float, float]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def header(cls) -> tuple[str, ...]:
        return tuple(cls.model_fields)


class FileSpec(Spec):
    """Metadata that starts with `format` and `format_version`."""

    KIND: ClassVar[str]

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        """Looks at the version first, since a newer file need not fit this layout."""
        try:
            content: Any = json.loads(text)
            version, ours = content["format_version"], cls.model_fields["format_version"].default
            if content["format"] == cls.model_fields["format"].default and version > ours:
                raise InputError(
                    f"This {cls.KIND} has format version {version}, which is newer than the {ours} "
                    "that this volmotion reads. Upgrade volmotion."
                )
            return cls.model_validate(content)
        except InputError:
            raise
        except ValidationError as error:
            where = ".".join(map(str, error.errors()[0]["loc"]))
            raise cls.damaged(f"its metadata has a bad {where!r}") from None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise cls.damaged("its metadata cannot be read") from None

    @classmethod
    def damaged(cls, cause: str) -> InputError:
        return InputError(f"This {cls.KIND} is damaged: {cause}. Copy it or make it again.")


class GridSpec(Spec):
    """An array shape as (z, y, x), and the affine that takes an index (x, y, z, 1) to LPS mm."""

    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    affine: tuple[AffineRow, AffineRow, AffineRow, AffineRow]

    @classmethod
    def from_grid(cls, grid: Grid) -> Self:
        return cls(shape=grid.shape, affine=grid.affine.tolist())

    def to_grid(self) -> Grid:
        return Grid(self.shape, np.array(self.affine))


class ModelSpec(FileSpec):
    """The JSON under the key "volmotion" in the safetensors metadata of a model file."""

    KIND = "model"

    format: Literal["volmotion-model"] = "volmotion-model"
    format_version: Literal[1] = 1
    volmotion_version: str
    grid: GridSpec
    nodes: GridSpec
    reference_phase: NonNegativeInt
    quality: Quality
    structures: tuple[str, ...] = Field(description="The names of the tensors structure.0, structure.1, ...")
    sha256: Sha256 = Field(description="Of all other metadata and every tensor.")


class LandmarkRow(Spec):
    """A point in LPS mm: a row of a table of landmarks."""

    name: str
    x_mm: float
    y_mm: float
    z_mm: float


class TrackRow(Spec):
    """A row of a table of true positions."""

    time_s: float
    name: str
    x_mm: float
    y_mm: float
    z_mm: float


class MaskRow(Spec):
    """A row of a table of true masks."""

    time_s: float
    name: str
    path: str = Field(description="From the table's folder.")


class ManifestRow(Spec):
    """A row of a benchmark's manifest. The last four are as the options of `volmotion trace`."""

    path: str = Field(description="From the manifest's folder.")
    person: str
    set: str = Field("", description="Each set is also reported on its own.")
    time: str = ""
    columns: str = Field("", description="Parted by spaces.")
    time_unit: Literal["", "s", "ms", "us", "min"] = ""
    unit: Literal["", "mm", "cm", "m"] = ""


class CohortRow(Spec):
    """A row of a cohort's manifest: one subject. The last three are as the options of `volmotion fit`."""

    scan: str = Field(
        description="A 4D file, a folder, a DICOM export or a model, from the manifest's folder."
    )
    structures: str = Field("", description="Files, folders or NAME=path, parted by |.")
    reference: str = Field("", pattern=r"^\d*$", description="The phase that the structures are on, from 0.")
    series: str = Field("", description="Parted by spaces.")


class RunSettings(Spec):
    """What the monitor was asked to do."""

    horizon_s: NonNegativeFloat
    forecaster: str


class RunSpec(FileSpec):
    """A run's run.json."""

    KIND = "run"

    format: Literal["volmotion-run"] = "volmotion-run"
    format_version: Literal[1] = 1
    settings: RunSettings
    versions: dict[str, str]
    model_sha256: Sha256
    points: tuple[LandmarkRow, ...] = Field(description="The given points, on the reference.")
    planes: tuple[GridSpec, ...] = Field(description="The first few grids on which frames came.")
    n_dropped: NonNegativeInt = Field(0, description="Live frames that were passed over for newer ones.")
    n_steps: NonNegativeInt | None = Field(description="Null until the run is finished.")


class PointRow(Spec):
    """A row of a run's points.csv: the forecast made at time_s for target_time_s."""

    time_s: float
    target_time_s: float
    name: str
    x_mm: float
    y_mm: float
    z_mm: float
    uncertainty_mm: NonNegativeFloat
    status: Status


class CentroidRow(Spec):
    """A row of centroids.csv or forecasts.csv: the target at target_time_s, as known at time_s."""

    frame: NonNegativeInt
    time_s: float
    target_time_s: float
    x_mm: float
    y_mm: float
    z_mm: float
    area_mm2: NonNegativeFloat
    confidence: Annotated[float, Field(ge=0, le=1)]
    status: Literal["ok", "lost"]
    reason: str


class StepRow(Spec):
    """A row of a run's steps.csv. The columns now_1, ... and ahead_1, ... follow, one for each mode."""

    model_config = ConfigDict(
        json_schema_extra={"patternProperties": {r"^(now|ahead)_\d+$": {"type": "number"}}}
    )

    time_s: float
    target_time_s: float
    status: Status
    reason: str
    match: float
    step_time_ms: NonNegativeFloat


class ExportRow(Spec):
    """A row of an export's index.csv: one file, or one state that was left out."""

    step: NonNegativeInt
    time_s: float = Field(description="When the frame was taken.")
    target_time_s: float = Field(description="The moment that the file shows.")
    status: Status
    reason: str
    content: Literal["field", "opposite_field", "volume", "mask", "mesh", "points", "left_out"]
    structure: str
    file: str
