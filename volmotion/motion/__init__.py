"""Motion models, and the states that they decode."""

from volmotion.motion.model import MotionModel
from volmotion.motion.state import MotionState, Status
from volmotion.motion.subject import fit_subject_model

__all__ = ["MotionModel", "MotionState", "Status", "fit_subject_model"]
