"""The weights that ship with volmotion. Their cards and recipes are in `models/`."""

from pathlib import Path

FORECASTER_WEIGHTS = Path(__file__).with_name("forecaster.safetensors")
POPULATION_WEIGHTS = Path(__file__).with_name("population.safetensors")
RIVAL_WEIGHTS = Path(__file__).with_name("rivals.safetensors")
