"""From cine frames to a model's coefficients."""

from volmotion.surrogate.belief import Belief
from volmotion.surrogate.extractor import Estimate, Extractor, ImageExtractor, estimate_motion
from volmotion.surrogate.free_form import register_slices

__all__ = ["Belief", "Estimate", "Extractor", "ImageExtractor", "estimate_motion", "register_slices"]
