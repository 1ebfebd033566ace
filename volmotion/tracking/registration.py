"""The most similar label, registered to the frame in a patch round the target, carries its contour over."""

from functools import cached_property

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.kernels.normal_equations import normal_equations
from volmotion.kernels.smooth import thinned_shape
from volmotion.kernels.stiffness import Tissue
from volmotion.kernels.total_variation import TotalVariationSolver
from volmotion.tracking.templates import TemplateTracker

# Strain below 0.1 is smoothed as if elastic. Above 0.3 tissue may slide, as a lung does along the ribs.
TISSUE = Tissue(0.25, 0.1, 0.3, 0.3, 3.0)
# In units of local contrast: larger residuals count by their size, not their square.
ROBUST_CONTRAST = 0.5
# Per pixel squared. It only keeps featureless regions solvable.
DAMPING = 1e-3
N_ITERATIONS, N_SWEEPS = 4, 16


class RegistrationTracker(TemplateTracker):
    """The template search finds the label and the shift, however far; Gauss-Newton adds the deformation."""

    def refine(self, patch: FloatArray, label: int, field: FloatArray) -> FloatArray:
        stride = (self.node_stride, self.node_stride, 1)
        field = np.tile(field, (*thinned_shape(patch.shape, stride), 1))
        for _ in range(N_ITERATIONS):
            warped = self.warped(label, field)
            terms = normal_equations(patch, warped, self._axes, stride, robust_scale=ROBUST_CONTRAST)
            field = self._solver.step(field, terms)
        return field

    @cached_property
    def _axes(self) -> FloatArray:
        return np.diag([*self.search.pixel_mm, 1.0])

    @cached_property
    def _solver(self) -> TotalVariationSolver:
        _, ny, nx = thinned_shape((1, *self.search.size[::-1]), (self.node_stride, self.node_stride, 1))
        damping = DAMPING / self.search.pixel_mm.prod()
        axes = self._axes * self.node_stride
        return TotalVariationSolver((1, int(ny), int(nx)), axes, TISSUE, damping=damping, n_sweeps=N_SWEEPS)
