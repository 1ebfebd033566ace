"""Respiratory motion for MRI-guided radiotherapy research: model it, follow it live and forecast it."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `volmotion --help` does not wait for numba or torch.
_MODULES = {
    "errors": ["InputError"],
    "forecast": ["make_forecaster"],
    "geometry": ["Deformation", "Frame", "Grid", "Landmarks", "Track", "Volume"],
    "io.cine": ["read_cine", "write_cine"],
    "io.images": ["read_volume", "write_volume"],
    "io.landmarks": ["read_landmarks", "write_landmarks"],
    "io.scan": ["read_scan"],
    "io.structures": ["read_structures"],
    "monitor": ["MotionMonitor", "Step"],
    "motion": ["MotionModel", "MotionState", "fit_subject_model"],
    "phantom": ["Breathing", "Phantom", "Pose"],
    "registration": ["register"],
    "surrogate": ["estimate_motion"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'volmotion' has no attribute {name!r}")
    return getattr(import_module(f"volmotion.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
