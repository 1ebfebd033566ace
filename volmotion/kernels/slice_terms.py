"""The Gauss-Newton terms of matching slices whose contrast may differ or be inverted from place to place."""

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, serial, single, u64
from volmotion.kernels.normal_equations import N_TERMS, store_terms
from volmotion.kernels.smooth import smooth_plane

# In units of local contrast squared: with less than this, a patch is noise and correlates with nothing.
NOISE_ENERGY = 0.05
# Keeps a perfect correlation from counting without limit.
LEAST_MISMATCH = 0.15


@serial
def _blurred(plane: FloatArray, taps: FloatArray) -> FloatArray:
    out = np.empty((plane.shape[0], plane.shape[1]), f32)
    smooth_plane(plane, taps, taps, 1, 1, out)
    return out


@serial
def _local_product(a: FloatArray, b: FloatArray, taps: FloatArray) -> FloatArray:
    product = np.empty((a.shape[0], a.shape[1]), f32)
    for j in range(a.shape[0]):
        for i in range(a.shape[1]):
            product[j, i] = a[j, i] * b[j, i]
    return _blurred(product, taps)


@single
def plane_contrast(planes: FloatArray, denoise: FloatArray, window: FloatArray, floor: f32) -> FloatArray:
    """Each of (n, y, x) planes less its local mean, over the local deviation of the first."""
    out = np.empty((planes.shape[0], planes.shape[1], planes.shape[2]), f32)
    for k in range(len(planes)):
        smooth_plane(planes[k], denoise, denoise, 1, 1, out[k])
        mean = _blurred(out[k], window)
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                out[k, j, i] -= mean[j, i]
    variance = _local_product(out[0], out[0], window)
    for k in range(len(planes)):
        for j in range(out.shape[1]):
            for i in range(out.shape[2]):
                out[k, j, i] /= np.sqrt(variance[j, i] + floor * floor)
    return out


@serial
def _pixel_terms(
    seen: FloatArray, model: FloatArray, across: FloatArray, cross: FloatArray, seen_energy: FloatArray,
    model_energy: FloatArray, m: FloatArray, terms: FloatArray,
) -> None:  # fmt: skip
    ny, nx = seen.shape
    for j in range(1, ny - 1):
        row, up, down = u64(j), u64(j + 1), u64(j - 1)
        for left in range(nx - 2):
            i, right = left + 1, left + 2
            energy = (seen_energy[row, i] + f32(NOISE_ENERGY)) * (model_energy[row, i] + f32(NOISE_ENERGY))
            correlation = cross[row, i] / np.sqrt(energy)
            sign = f32(1) if correlation > 0 else f32(-1)
            a = f32(0.25) * (
                model[row, right] - model[row, left] + sign * (seen[row, right] - seen[row, left])
            )
            b = f32(0.25) * (model[up, i] - model[down, i] + sign * (seen[up, i] - seen[down, i]))
            weight = abs(correlation) / (f32(1 + LEAST_MISMATCH) - abs(correlation))
            store_terms(terms, row, i, m, a, b, across[row, i], sign * seen[row, i] - model[row, i], weight)
            terms[N_TERMS, row, i] = model_energy[row, i] * correlation * correlation
            terms[N_TERMS + 1, row, i] = model_energy[row, i]


@single
def slice_terms(
    seen: FloatArray, seen_energy: FloatArray, rendered: FloatArray, patch: FloatArray, to_world: FloatArray,
    tent: FloatArray, out: FloatArray,
) -> None:  # fmt: skip
    """Fill (11, y, x) nodes: the normal equations for moving the tissue, then explained and total contrast.

    `rendered` holds the model's slice and its slope across the plane. Pixels count by how well their patch
    correlates, whatever the sign.
    """
    model = rendered[0]
    terms = np.zeros((N_TERMS + 2, seen.shape[0], seen.shape[1]), f32)
    cross, model_energy = _local_product(seen, model, patch), _local_product(model, model, patch)
    _pixel_terms(seen, model, rendered[1], cross, seen_energy, model_energy, to_world, terms)
    stride = len(tent) // 2 + 1
    for term in range(len(terms)):
        smooth_plane(terms[term], tent, tent, stride, stride, out[term])
