"""Forecasters by name."""

import inspect
import runpy
from importlib import import_module
from pathlib import Path
from typing import Any

from volmotion.errors import InputError
from volmotion.forecast.protocol import Forecaster

WEIGHTS_SUFFIX = ".safetensors"
# A module, a class and its options. Named rather than imported, so that few wait for torch or scikit-learn.
FORECASTERS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "transformer": ("transformer", "TransformerForecaster", {}),
    "ridge": ("ridge", "RidgeForecaster", {}),
    "none": ("last_value", "LastValueForecaster", {}),
    "extrapolation": ("rivals.linear", "Extrapolation", {}),
    "autoregressive": ("rivals.linear", "Autoregression", {}),
    "ridge-offline": ("rivals.linear", "OfflineRidge", {}),
    "particle": ("rivals.linear", "ParticleFilter", {}),
    "kalman": ("rivals.kalman", "KalmanForecaster", {}),
    "svr": ("rivals.kernels", "SupportVectors", {}),
    "kernel": ("rivals.kernels", "KernelRegression", {}),
    **{
        kind + "-online" * online: ("rivals.networks", "NetworkForecaster", {"kind": kind, "online": online})
        for kind in ("mlp", "lstm", "bilstm", "gru")
        for online in (False, True)
    },
}


def make_forecaster(name: str | Path, *, horizon_s: float) -> Forecaster:
    """A fresh forecaster that looks `horizon_s` ahead, ready for its first sample.

    `name` is one of `FORECASTERS`, a file of fine-tuned weights, or your own class as `file.py:Class`.
    """
    name = str(name)
    if name.endswith(WEIGHTS_SUFFIX):
        module, class_name, _ = FORECASTERS["transformer"]
        options: dict[str, Any] = {"weights": Path(name)}
    elif ".py:" in name:
        return _users_class(name)(horizon_s=horizon_s)
    elif name in FORECASTERS:
        module, class_name, options = FORECASTERS[name]
    else:
        raise InputError(
            f"There is no forecaster named {name!r}. Choose from {', '.join(FORECASTERS)}, "
            f"or give WEIGHTS{WEIGHTS_SUFFIX} or FILE.py:Class."
        )
    return getattr(import_module(f"volmotion.forecast.{module}"), class_name)(horizon_s=horizon_s, **options)


def forecaster_label(name: str) -> str:
    """What a result may say of a forecaster. A path could name a patient."""
    return "fine-tuned transformer" if name.endswith(WEIGHTS_SUFFIX) else name.rpartition(":")[2]


def _users_class(name: str) -> Any:
    path, _, class_name = name.rpartition(":")
    if not Path(path).is_file():
        raise InputError(f"{path}: There is no such file. Give your forecaster as FILE.py:Class.")
    found: Any = runpy.run_path(path).get(class_name)
    if not hasattr(found, "step"):
        raise InputError(f"{path} has no class {class_name} with a method step(time_s, values).")
    try:
        inspect.signature(found).bind(horizon_s=0.0)
    except TypeError:
        raise InputError(f"{class_name} in {path} must take horizon_s, and need nothing else.") from None
    return found
