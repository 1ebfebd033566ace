"""Where each phase's field comes from: an engine, or the user."""

from collections.abc import Sequence
from typing import Protocol

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Deformation, Volume
from volmotion.geometry.resample import resample_field
from volmotion.motion.inspection import Inspection, Inspector
from volmotion.motion.phases import phase_name, read_phase
from volmotion.registration import make_engine

# A field may stop this far short of the body, as one on a coarser grid does.
COVER_MARGIN_MM = 10.0


class FieldSource(Protocol):
    def measure(self, index: int) -> tuple[FloatArray, Inspection]:
        """The field, on the inspector's nodes, that carries points of the reference to a phase."""
        ...


class Registered:
    def __init__(
        self, scan: Sequence[Volume], inspector: Inspector, engine: str, mask: Volume | None
    ) -> None:
        self._scan, self._inspector = scan, inspector
        self._engine = make_engine(engine, inspector.reference, mask=mask)

    def measure(self, index: int) -> tuple[FloatArray, Inspection]:
        volume = read_phase(self._scan, index, self._inspector.reference.grid)
        with blame(phase_name(self._scan, index)):
            motion = self._engine.register(volume)
        field_mm = resample_field(motion.vectors_mm, motion.nodes, self._inspector.nodes)
        return field_mm, self._inspector.inspect(field_mm, volume)


class Given:
    """A field for each phase, with or without one for the reference itself.

    Programs differ on which way a field runs, so where the phase's image is at hand, it decides.
    """

    def __init__(
        self, scan: Sequence[Volume], inspector: Inspector, fields: Sequence[Deformation], reference: int
    ) -> None:
        self._scan, self._inspector, self._fields = scan, inspector, fields
        self._skipped = len(fields) if len(fields) == len(scan) > 1 else reference
        self._body_mm = inspector.nodes.points()[inspector.body.ravel()]

    def measure(self, index: int) -> tuple[FloatArray, Inspection]:
        inspector, number = self._inspector, index - (index > self._skipped)
        given = self._fields[number]
        if not given.nodes.contains(self._body_mm, margin_mm=COVER_MARGIN_MM).all():
            raise InputError(
                f"The field of {phase_name(self._scan, index)} does not cover the patient. "
                "Check its origin, or give a mask of the tissue that it covers."
            )
        field_mm = resample_field(given.vectors_mm, given.nodes, inspector.nodes)
        if len(self._scan) == 1:
            return field_mm, inspector.inspect(field_mm, None)
        volume = read_phase(self._scan, index, inspector.reference.grid)
        opposite_mm = Deformation.from_vectors(field_mm, inspector.nodes).itk_field()
        both = [(candidate, inspector.inspect(candidate, volume)) for candidate in (field_mm, opposite_mm)]
        return max(both, key=lambda pair: pair[1].quality.similarity_after or 0)
