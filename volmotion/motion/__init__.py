"""Motion models, and the states that they decode."""

from volmotion.motion.daily import carry_over
from volmotion.motion.envelope import motion_envelope, motion_range_mm
from volmotion.motion.model import MotionModel
from volmotion.motion.quality import Quality, QualityWarning
from volmotion.motion.state import MotionState, Status
from volmotion.motion.subject import fit_subject_model

__all__ = [
    "MotionModel",
    "MotionState",
    "Quality",
    "QualityWarning",
    "Status",
    "carry_over",
    "fit_subject_model",
    "motion_envelope",
    "motion_range_mm",
]
