"""Forecasters by name."""

from importlib import import_module

from volmotion.errors import InputError
from volmotion.forecast.protocol import Forecaster

# Named rather than imported, so that only those who ask for a network wait for torch.
FORECASTERS = {
    "transformer": "volmotion.forecast.transformer:TransformerForecaster",
    "ridge": "volmotion.forecast.ridge:RidgeForecaster",
    "none": "volmotion.forecast.last_value:LastValueForecaster",
}


def make_forecaster(name: str, *, horizon_s: float) -> Forecaster:
    """A fresh forecaster that looks `horizon_s` ahead, ready for its first sample."""
    if name not in FORECASTERS:
        raise InputError(f"There is no forecaster named {name!r}. Choose from {', '.join(FORECASTERS)}.")
    module, _, class_name = FORECASTERS[name].partition(":")
    return getattr(import_module(module), class_name)(horizon_s=horizon_s)
