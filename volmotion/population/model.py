"""A population's motion, and carrying it to a patient."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Grid, Volume
from volmotion.kernels.smooth import blur
from volmotion.motion import MotionModel, fit_subject_model
from volmotion.motion.model import require_structures
from volmotion.motion.nodes import model_nodes
from volmotion.motion.shapes import organ_reach_mm
from volmotion.population.borrowed import borrowed_model
from volmotion.registration.alignment import Alignment, Anatomy, align
from volmotion.registration.features import organ_shares

# The frames reveal the rest of how a patient differs from the mean.
HIDDEN_SHARE = 0.5
UPSIDE_DOWN_LEAD = 0.04
# An organ's rim takes the motion of its faster tissue within about this reach, as does a margin round it.
RIM_MM, MARGIN_MM = 9.0, 3.0


@dataclass(frozen=True)
class Subject:
    """`left_out_error_mm` is the RMS error of the subject's full breath, rebuilt from the other subjects.

    A subject with a `problem` is left out.
    """

    likeness: float
    breath_mm: float
    left_out_error_mm: float | None
    problem: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class PopulationModel:
    """Motion on a template anatomy.

    `modes_mm` is the mean breath, which moves the organs 1 mm, and then the variation within people.
    `cycle` is their coefficients over a usual breath. `variations` are the scalar shapes in which people
    differ, by `variation_gains` of their breath, and `doubt` is how far they differ at each node.
    """

    template: Volume
    organs: Mapping[str, Volume]
    nodes: Grid
    modes_mm: FloatArray
    variations: FloatArray
    variation_gains: FloatArray
    doubt: FloatArray
    cycle: FloatArray
    subjects: tuple[Subject, ...]
    simulated: bool = False

    def __repr__(self) -> str:
        count = sum(not subject.problem for subject in self.subjects)
        return f"PopulationModel({count} {'simulated ' * self.simulated}subjects)"

    @cached_property
    def _anatomy(self) -> Anatomy:
        return Anatomy(self.template, self.organs)

    def on_template(self) -> MotionModel:
        """The population's usual breath, as a model of its template."""
        doubt = HIDDEN_SHARE * self.doubt
        return borrowed_model(
            self.template, self.nodes, self.modes_mm, self.cycle, doubt, self.organs, self._engine
        )

    @property
    def _engine(self) -> str:
        return "simulated population" if self.simulated else "population"

    def personalize(
        self, volume: Volume, *, structures: Mapping[str, Volume] | None = None, inhale: Volume | None = None
    ) -> MotionModel:
        """A model for someone who has only this scan, or also one at `inhale`.

        `structures` are drawn on `volume`. Organs among them guide the alignment.
        """
        structures = dict(structures or {})
        require_structures(structures, volume.grid)
        with blame("The scan"):
            patient = Anatomy(volume, structures)
            if self.simulated and not patient.pyramid[-1].organs.keys() & {"liver", "lung"}:
                raise InputError(
                    "A population that was learned from simulation is placed by a contour. "
                    'Give a structure with "liver" or "lung" in its name.'
                )
            alignment = align(patient, self._anatomy)
            alignment.require_sound()
            # A trunk is much like itself upside down, so only the comparison tells.
            turned = Anatomy(_upside_down(volume), {name: _upside_down(m) for name, m in structures.items()})
            if align(turned, self._anatomy).likeness > alignment.likeness + UPSIDE_DOWN_LEAD:
                raise InputError("It does not align as well as it would upside down. Check its axes.")
        engine = self._engine
        if inhale is not None:
            return self._completed(
                fit_subject_model([volume, inhale], reference=0, structures=structures), alignment, engine
            )
        nodes = model_nodes(volume.grid)
        modes_mm = alignment.carry_vectors(self.modes_mm, self.nodes, nodes)
        for share in organ_shares(structures, nodes).values():
            modes_mm[0] = _moving_whole(modes_mm[0], share, nodes)
        doubt, *variations = alignment.carry(np.array([self.doubt, *self.variations]), self.nodes, nodes)
        # Beyond the template the motion is that of its edge, which is a guess.
        unknown = 1 - alignment.carry(np.ones(self.nodes.shape), self.nodes, nodes, extend=False)
        doubt = np.maximum(HIDDEN_SHARE * doubt, 0.5 * unknown)
        shapes = np.reshape(variations, (-1, *nodes.shape)).astype(np.float32)
        return borrowed_model(
            volume, nodes, modes_mm, self.cycle, doubt, structures, engine, shapes, self.variation_gains
        )

    def _completed(self, own: MotionModel, alignment: Alignment, engine: str) -> MotionModel:
        """The patient's own breath, with the population's ways of departing from a straight path."""
        others_mm = alignment.carry_vectors(self.modes_mm[1:], self.nodes, own.nodes)
        breath_mm = own.modes_mm[:1] * np.float32(own.phase_coefficients[1, 0] / own.breath_mm)
        cycle = self.cycle * own.breath_mm / np.ptp(self.cycle[:, 0])
        doubt = own.doubt / organ_reach_mm(own.modes_mm[0], own.body)
        modes_mm = np.concatenate([breath_mm, others_mm])
        model = borrowed_model(own.reference, own.nodes, modes_mm, cycle, doubt, own.structures, engine)
        return replace(model, shapes=own.shapes, doubt=own.doubt)


def _upside_down(volume: Volume) -> Volume:
    return Volume(volume.array, Grid(volume.grid.shape, np.diag([1, 1, -1, 1]) @ volume.grid.affine))


def _moving_whole(breath_mm: FloatArray, organ: FloatArray, nodes: Grid) -> FloatArray:
    """Alignment may lay the template's still wall over the rim of an organ, whose contour says otherwise."""
    weights, sigma = (breath_mm**2).sum(axis=-1) ** 2 + np.float32(1e-6), RIM_MM / nodes.spacing_mm
    inner_mm = np.stack([blur(breath_mm[..., a] * weights, sigma) for a in range(3)], axis=-1)
    inner_mm /= blur(weights, sigma)[..., None]
    inside = np.minimum(8 * blur(organ, MARGIN_MM / nodes.spacing_mm), 1)
    slower = 1 - np.linalg.norm(breath_mm, axis=-1) / (np.linalg.norm(inner_mm, axis=-1) + np.float32(1e-6))
    return breath_mm + (inside * np.clip(8 * slower, 0, 1))[..., None] * (inner_mm - breath_mm)
