"""Where each phase's field comes from: an engine, or the user."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from volmotion.arrays import FloatArray
from volmotion.errors import InputError, blame
from volmotion.geometry import Deformation, Volume
from volmotion.geometry.resample import resample_field
from volmotion.motion.inspection import Inspection, Inspector
from volmotion.motion.phases import phase_name
from volmotion.motion.shapes import organ_reach_mm
from volmotion.registration import Engine
from volmotion.registration.native import LEVELS, NativeEngine

# A field may stop this far short of the body, as one on a coarser grid does.
COVER_MARGIN_MM = 10.0
# A field is wrong if it fits worse than a rough registration, and is this far from it in much of the body.
APART_PERCENTILE, APART_MM, APART_SHARE = 75, 3.0, 0.25


class FieldSource(Protocol):
    def measure(self, index: int) -> tuple[FloatArray, Inspection]:
        """The field, on the inspector's nodes, that carries points of the reference to a phase."""
        ...


class Registered:
    def __init__(self, scan: Sequence[Volume], inspector: Inspector, engine: Engine) -> None:
        self._scan, self._inspector, self._engine = scan, inspector, engine

    def measure(self, index: int) -> tuple[FloatArray, Inspection]:
        volume = self._scan[index]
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
        self._check = Registered(scan, inspector, NativeEngine(inspector.reference, levels=LEVELS[:2]))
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
        volume = self._scan[index]
        opposite_mm = Deformation.from_vectors(field_mm, inspector.nodes).itk_field()
        both = [(candidate, inspector.inspect(candidate, volume)) for candidate in (field_mm, opposite_mm)]
        field_mm, inspection = max(both, key=lambda pair: pair[1].quality.similarity_after or 0)
        own_mm, own = self._check.measure(index)
        apart_mm = organ_reach_mm(field_mm - own_mm, inspector.body, percentile=APART_PERCENTILE)
        worse = (inspection.quality.similarity_after or 0) < (own.quality.similarity_after or 0)
        if worse and apart_mm > max(APART_MM, APART_SHARE * own.quality.motion_mm):
            problem = (
                f"has a field that is {apart_mm:.0f} mm from what its image shows: check their order and unit"
            )
            inspection = replace(inspection, quality=replace(inspection.quality, problem=problem))
        return field_mm, inspection
