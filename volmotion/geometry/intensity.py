"""What an image's values say: their useful range, and where the patient is."""

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.geometry.grid import Grid
from volmotion.geometry.resample import resample
from volmotion.geometry.volume import Volume

# As a share of the intensity range: above the noise in air, in MRI and CT, and below soft tissue.
TISSUE_LEVEL = 0.12
N_SAMPLES = 10_000
# CT scanners pad their circle with values far below that of air.
AIR_HU = -1024.0


def intensity_range(array: FloatArray) -> tuple[float, float]:
    """The 1st and 99th percentiles, or the extremes where nearly all of the image is background."""
    flat = array.reshape(-1)
    some = np.sort(flat[:: len(flat) // N_SAMPLES | 1])
    low, high = some[len(some) // 100], some[-1 - len(some) // 100]
    low = AIR_HU if low < AIR_HU < high else low
    return (float(low), float(high)) if high > low else (float(flat.min()), float(flat.max()))


def unit_range(array: FloatArray) -> FloatArray:
    """The image clipped to its intensity range and scaled to run from 0 to 1."""
    array = array.astype(np.float32, copy=False)
    low, high = intensity_range(array)
    if high == low:
        raise InputError("The image is blank: every value is the same. Check its export, or leave it out.")
    scaled = np.clip(array, low, high)
    scaled -= np.float32(low)
    scaled *= np.float32(1 / (high - low))
    return scaled


def body_mask(volume: Volume, grid: Grid) -> BoolArray:
    """Tissue, and what tissue encloses from both sides along two axes, such as the lungs."""
    array = volume.array.astype(np.float32, copy=False)
    low, high = intensity_range(array)
    return enclosed(resample(array, volume.grid, grid, extend=True) > low + TISSUE_LEVEL * (high - low))


def enclosed(tissue: BoolArray) -> BoolArray:
    n_enclosing = np.zeros(tissue.shape, np.uint8)
    for axis in range(3):
        before = np.logical_or.accumulate(tissue, axis)
        after = np.flip(np.logical_or.accumulate(np.flip(tissue, axis), axis), axis)
        n_enclosing += before & after
    return n_enclosing >= 2
