"""How strongly each node is tied to the next: a total variation, reweighted at the present strain."""

from typing import NamedTuple

import numpy as np

from volmotion.arrays import FloatArray
from volmotion.kernels.jit import f32, serial, u64
from volmotion.kernels.vectors import add, column, cross, dot


class Tissue(NamedTuple):
    """Elastic below `elastic_strain`, and giving way to shear beyond `sliding_strain`.

    Squeezed by more than `free_squeeze` of its volume, it stiffens again, which heads off folds.
    """

    smoothness: float
    elastic_strain: float
    sliding_strain: float
    free_squeeze: float
    squeeze_stiffness: float


@serial
def plane_stiffness(
    here: FloatArray, above: FloatArray, width: int, axes: FloatArray, tissue: FloatArray, out: FloatArray
) -> None:
    """`here` and `above` are planes of the field as (3, flat), with rows `width` apart."""
    smoothness, elastic_strain, sliding_strain = tissue[0], tissue[1], tissue[2]
    free_squeeze, squeeze_stiffness = tissue[3], tissue[4]
    ax, ay, az = column(axes, 0, 0), column(axes, 0, 1), column(axes, 0, 2)
    per_mm2 = f32(1) / dot(ax, ax), f32(1) / dot(ay, ay), f32(1) / dot(az, az)
    # Organs slide head to foot, so only change across that direction is sliding; along it, it is stretch.
    upright = per_mm2[0] * ax[2] * ax[2], per_mm2[1] * ay[2] * ay[2], per_mm2[2] * az[2] * az[2]
    per_volume = f32(1) / dot(ax, cross(ay, az))
    for n in range(len(out)):
        u = column(here, 0, n)
        x = add(column(here, 0, u64(n) + u64(1)), u, f32(-1))
        y = add(column(here, 0, u64(n) + u64(width)), u, f32(-1))
        z = add(column(above, 0, n), u, f32(-1))
        strains = per_mm2[0] * dot(x, x), per_mm2[1] * dot(y, y), per_mm2[2] * dot(z, z)
        total = strains[0] + strains[1] + strains[2]
        shear = np.sqrt(max(total - dot(strains, upright), f32(0)))
        squared = total + elastic_strain * elastic_strain
        volume = dot(add(ax, x, f32(1)), cross(add(ay, y, f32(1)), add(az, z, f32(1)))) * per_volume
        squeeze = max(f32(1) - free_squeeze - volume, f32(0))
        yielding = sliding_strain / (np.sqrt(squared) * (sliding_strain + shear))
        out[n] = smoothness * (yielding + squeeze_stiffness * min(squeeze * squeeze / squared, f32(1)))
