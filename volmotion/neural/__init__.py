"""A neural population model: motion decoded from the reference volume, and its latent read from cine."""

from volmotion.neural.encoder import NeuralEncoder
from volmotion.neural.population import NeuralPopulation, Validation, fit_neural_population

__all__ = ["NeuralEncoder", "NeuralPopulation", "Validation", "fit_neural_population"]
