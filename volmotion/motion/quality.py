"""How far a model can be trusted, by the checks of AAPM TG-132."""

from dataclasses import dataclass


class QualityWarning(UserWarning):
    """A phase failed to register, or holds a sorting artefact."""


@dataclass(frozen=True)
class PhaseQuality:
    """The registration of one phase to the reference, over the body.

    The similarities are correlations of local contrast, and None without the phase's image. The Jacobian is
    the change in volume: its least, its 1st and 99th percentile, and the share of tissue that folds.
    `left_out_error_mm` is the RMS error of the phase's field when rebuilt from the other phases' modes.
    A phase with a `problem` has no part in the modes, unless it is the reference.
    """

    similarity_before: float | None
    similarity_after: float | None
    least_jacobian: float
    jacobian_range: tuple[float, float]
    folded_share: float
    motion_mm: float
    left_out_error_mm: float = 0.0
    problem: str = ""

    def verdict(self, name: str, *, is_reference: bool) -> str:
        action = "It is the reference, so choose another" if is_reference else "It is left out of the modes"
        return f"{name} {self.problem}. {action}."


@dataclass(frozen=True)
class Quality:
    """`inverse_consistency_mm` is the mean and 95th percentile of the round trip to the deepest phase.

    `variance_shares` has each mode's share of the squared motion.
    """

    engine: str
    phases: tuple[PhaseQuality, ...]
    variance_shares: tuple[float, ...]
    inverse_consistency_mm: tuple[float, float] | None

    @property
    def simulated(self) -> bool:
        """Whether the motion was learned from simulated patients."""
        return self.engine.startswith("simulated")

    @property
    def problems(self) -> dict[int, str]:
        """By the number of the phase."""
        return {index: phase.problem for index, phase in enumerate(self.phases) if phase.problem}
