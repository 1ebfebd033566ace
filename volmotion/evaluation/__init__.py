"""How far estimates and forecasts are from the truth."""

from volmotion.evaluation.steps import Evaluation, evaluate_steps
from volmotion.evaluation.tre import Tre, target_registration_error
from volmotion.motion.targets import Targets

__all__ = ["Evaluation", "Targets", "Tre", "evaluate_steps", "target_registration_error"]
