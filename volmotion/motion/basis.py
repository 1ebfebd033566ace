"""Every field that a model can express, as a table of channels times a small matrix of weights."""

import numpy as np

from volmotion.arrays import FloatArray, Points
from volmotion.geometry import Grid
from volmotion.kernels.channels import combine
from volmotion.kernels.interpolate import sample
from volmotion.motion.shapes import N_SETUP_SHAPES

# Rows of the table fill whole vector registers.
CHANNEL_MULTIPLE = 8


class MotionBasis:
    """The channels are x, y, z of each mode, then the shapes.

    The coefficients are one for each mode, then x, y, z for each shape.
    """

    def __init__(self, modes_mm: FloatArray, shapes: FloatArray, nodes: Grid) -> None:
        self.nodes = nodes
        n_modes = len(modes_mm)
        channels = [*(mode[..., axis] for mode in modes_mm for axis in range(3)), *shapes]
        self.n_channels = len(channels)
        self.mobility_channel = 3 * n_modes + N_SETUP_SHAPES
        """The first correction: 0 in still tissue, and 1 in organs that breathe."""
        self.table = np.zeros((*nodes.shape, len(channels) + -len(channels) % CHANNEL_MULTIPLE), np.float32)
        for k, plane in enumerate(self.table):
            plane[..., : len(channels)] = np.stack([channel[k] for channel in channels], axis=-1)
        self.to_weights = np.zeros((3, self.table.shape[3], n_modes + 3 * len(shapes)))
        """Times the coefficients, this gives the (3, channels) weights."""
        for axis in range(3):
            self.to_weights[axis, axis : 3 * n_modes : 3, :n_modes] = np.eye(n_modes)
            self.to_weights[axis, 3 * n_modes : len(channels), n_modes + axis :: 3] = np.eye(len(shapes))

    def weights(self, coefficients: FloatArray) -> FloatArray:
        return self.to_weights @ coefficients

    def channels(self, points_mm: Points) -> FloatArray:
        return sample(self.table, self.nodes.to_index(points_mm))

    def field(self, coefficients: FloatArray) -> FloatArray:
        """The (z, y, x, 3) displacement of the nodes."""
        return combine(self.table, self.weights(coefficients))

    def spread(self, covariance: FloatArray) -> FloatArray:
        """A lower-triangular S, so that |channels @ S| is the RMS error of a point under this covariance."""
        used = self.to_weights[:, : self.n_channels]
        variance = (used @ covariance @ used.transpose(0, 2, 1)).sum(axis=0)
        return np.linalg.cholesky(variance + 1e-9 * np.eye(self.n_channels))
