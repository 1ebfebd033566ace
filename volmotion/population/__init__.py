"""Motion learned from a cohort, for a patient who has no 4D scan."""

from volmotion.population.fitting import fit_population_model
from volmotion.population.model import PopulationModel, Subject

__all__ = ["PopulationModel", "Subject", "fit_population_model"]
