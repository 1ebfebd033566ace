"""A patient's motion model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from volmotion.arrays import BoolArray, FloatArray, Points
from volmotion.errors import InputError
from volmotion.geometry import Frame, Grid, Volume
from volmotion.geometry.intensity import body_mask
from volmotion.geometry.lattice import reordered, turned_to
from volmotion.geometry.masks import require_mask
from volmotion.motion.basis import MotionBasis
from volmotion.motion.quality import Quality
from volmotion.motion.shapes import N_SETUP_SHAPES, Shapes, organ_reach_mm
from volmotion.motion.state import MotionState

# What no frame can reveal: errors of registration, and motion away from the planes.
MODEL_ERROR_MM = 0.05
# Of the breath's depth, for a model of two phases. More average their errors and show more of the path.
MODEL_ERROR_SHARE = 0.07
# A model is linear, and is not trusted this many breaths beyond its scan.
DEPTH_RANGE = (-1.0, 3.0)
N_ORGAN_POINTS = 200


class CineReader(Protocol):
    """Reads the coefficients of one model's modes from a stream of frames."""

    def refusal(self, grid: Grid) -> str:
        """Why frames on this grid cannot be read, or empty."""
        ...

    def read(self, frames: Sequence[Frame], shift_mm: FloatArray) -> FloatArray:
        """From simultaneous frames of a patient who lies this far from the reference."""
        ...

    def trust(self) -> None:
        """Let the frames last read help with the next."""
        ...


class CineEncoder(Protocol):
    """A network that goes with a model. `error_mm` is the RMS error of the coefficients that it reads."""

    @property
    def error_mm(self) -> float: ...

    def tensors(self) -> dict[str, np.ndarray]: ...

    def reader(self, model: "MotionModel") -> CineReader: ...


@dataclass(frozen=True, eq=False, repr=False)
class MotionModel:
    """A reference volume and the ways in which its tissue moves.

    `modes_mm` is (n_modes, z, y, x, 3) on `nodes`, scaled to 1 mm RMS over the body. `phase_coefficients` is
    (n_phases, n_modes). `doubt` is the RMS error of each node, in mm for a first coefficient of 1.
    Structures are masks on the reference's grid. Only a neural population's models have an `encoder`.
    """

    reference: Volume
    nodes: Grid
    modes_mm: FloatArray
    shapes: Shapes
    doubt: FloatArray
    phase_coefficients: FloatArray
    reference_phase: int
    quality: Quality
    structures: Mapping[str, Volume] = field(default_factory=dict)
    encoder: CineEncoder | None = None

    def __post_init__(self) -> None:
        n_shapes = N_SETUP_SHAPES + len(self.shapes.sizes)
        expected = {
            "modes": (self.modes_mm, (self.n_modes, *self.nodes.shape, 3)),
            "shapes": (self.shapes.values, (n_shapes, *self.nodes.shape)),
            "doubts": (self.doubt, self.nodes.shape),
            "shape sizes": (self.shapes.sizes, (n_shapes - N_SETUP_SHAPES,)),
            "shape gains": (self.shapes.gains, (n_shapes - N_SETUP_SHAPES,)),
            "phase coefficients": (self.phase_coefficients, (self.n_phases, self.n_modes)),
        }
        for name, (array, shape) in expected.items():
            if array.shape != shape or not array.size or not np.isfinite(array).all():
                raise InputError(f"The model's {name} are not a finite array of shape {shape}.")
        if not 0 <= self.reference_phase < self.n_phases:
            raise InputError(f"The reference is phase {self.reference_phase} of only {self.n_phases}.")
        if len(self.quality.phases) != self.n_phases:
            raise InputError(
                f"The model has {self.n_phases} phases but checks of {len(self.quality.phases)}."
            )
        require_structures(self.structures, self.reference.grid)

    def __repr__(self) -> str:
        return f"MotionModel({self.n_modes} modes from {self.n_phases} phases, {self.reference.grid})"

    @property
    def n_modes(self) -> int:
        return len(self.modes_mm)

    @property
    def n_phases(self) -> int:
        return len(self.phase_coefficients)

    @property
    def n_coefficients(self) -> int:
        """One for each mode, then x, y, z for each shape."""
        return self.n_modes + 3 * len(self.shapes.values)

    @cached_property
    def basis(self) -> MotionBasis:
        return MotionBasis(self.modes_mm, self.shapes.values, self.nodes)

    @cached_property
    def body(self) -> BoolArray:
        """Which nodes are in the patient."""
        return body_mask(self.reference, self.nodes)

    @cached_property
    def full_breath(self) -> float:
        """The range of the first coefficient in the scan."""
        return float(np.ptp(self.phase_coefficients[:, 0]))

    @cached_property
    def breath_mm(self) -> float:
        """How far the organs move in the scan."""
        return self.full_breath * organ_reach_mm(self.modes_mm[0], self.body)

    @cached_property
    def organ_points_mm(self) -> Points:
        """Points spread through the tissue that breathes."""
        reach = np.linalg.norm(self.modes_mm[0], axis=-1) * self.body
        moving = Volume(reach >= 0.5 * self.breath_mm / self.full_breath, self.nodes)
        points = moving.sample_points(N_ORGAN_POINTS)
        return points[self.reference.grid.contains(points)]

    def turned_to(self, direction: FloatArray) -> "MotionModel":
        """The same model, with its voxels and nodes in the order of these axes."""

        def each(arrays: FloatArray) -> FloatArray:
            return np.array([reordered(array, self.nodes, direction)[0] for array in arrays])

        doubt, nodes = reordered(self.doubt, self.nodes, direction)
        return replace(
            self,
            reference=turned_to(self.reference, direction),
            nodes=nodes,
            modes_mm=each(self.modes_mm),
            shapes=replace(self.shapes, values=each(self.shapes.values)),
            doubt=doubt,
            structures={name: turned_to(mask, direction) for name, mask in self.structures.items()},
        )

    def structure(self, name: str) -> Volume:
        if name not in self.structures:
            known = ", ".join(map(repr, self.structures)) or "none; give them when fitting"
            raise InputError(f"The model has no structure named {name!r}. It has {known}.")
        return self.structures[name]

    def state(self, coefficients: FloatArray, covariance: FloatArray | None = None) -> MotionState:
        """The state of the leading coefficients. The model's own error is added to their covariance."""
        coefficients = np.pad(coefficients, (0, self.n_coefficients - len(coefficients)))
        variance = np.zeros(self.n_coefficients)
        variance[self.n_modes] = MODEL_ERROR_MM**2
        depth_mm = coefficients[0] * self.breath_mm / self.full_breath
        variance[self.n_modes + 3 * N_SETUP_SHAPES] = (
            MODEL_ERROR_SHARE * depth_mm / np.sqrt(self.n_phases - 1)
        ) ** 2
        spread = self.basis.spread(np.diag(variance) + (0 if covariance is None else covariance))
        return MotionState(self, coefficients, spread, 0.0, "ok")

    def at_phase(self, phase: float) -> MotionState:
        """The state at a phase of the scan, or between two. After the last phase comes the first."""
        if not 0 <= phase < self.n_phases:
            raise InputError(f"There is no phase {phase:g}. The {self.n_phases} phases count from 0.")
        cycle = np.arange(self.n_phases)
        return self.state(
            np.array([np.interp(phase, cycle, c, period=len(cycle)) for c in self.phase_coefficients.T])
        )

    def at_depth(self, depth: float) -> MotionState:
        """The state between end-exhale, at 0, and the scan's deepest inhale, at 1, or beyond them."""
        if not DEPTH_RANGE[0] <= depth <= DEPTH_RANGE[1]:
            raise InputError(
                f"The depth is {depth}. Choose one from {DEPTH_RANGE[0]:g} to {DEPTH_RANGE[1]:g}."
            )
        by_depth = self.phase_coefficients[np.argsort(self.phase_coefficients[:, 0])]
        return self.state((1 - depth) * by_depth[0] + depth * by_depth[-1])

    def mid_position(self) -> MotionState:
        """Each point at its mean position over the phases, which are taken to last equally long."""
        return self.state(self.phase_coefficients.mean(axis=0))


def require_structures(structures: Mapping[str, Volume], grid: Grid) -> None:
    for name, mask in structures.items():
        require_mask(mask, grid, f"The structure {name!r}")
