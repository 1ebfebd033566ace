"""Checking masks, and making them from each voxel's share of a structure."""

import numpy as np

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.geometry.grid import Grid
from volmotion.geometry.volume import Volume

# Shares this close to 0 or 1 are rounding, and those voxels are not in doubt.
CERTAIN = 0.02
N_TILTS = 16
# A swap for an emptier voxel must gain this much, in squared voxels of moment for each unit of share.
N_SWAPS, N_CANDIDATES, SWAP_COST = 4, 24, 4.0


def is_target(name: str) -> bool:
    """By the names that planning systems give to targets."""
    return any(word in name.casefold() for word in ("gtv", "ctv", "itv", "ptv", "tumo", "target", "lesion"))


def require_mask(mask: Volume, grid: Grid, label: str) -> None:
    if difference := mask.grid.difference(grid):
        raise InputError(f"{label} {difference}. Give it on the grid of the scan.")
    if not mask.is_mask or not mask.array.any():
        raise InputError(f"{label} must be a bool mask with at least one voxel set.")


def binarize(share: FloatArray) -> BoolArray:
    """The mask with the volume and the centre that the shares add up to.

    A threshold of one half would snap flat faces to whole voxels, and move a small target by up to half a
    voxel. So the fullest of the voxels in doubt are taken, under a slight tilt that restores the centre.
    """
    mask = share >= 1 - CERTAIN
    doubtful = np.flatnonzero((share > CERTAIN) & ~mask)
    shares = share.reshape(-1)[doubtful].astype(np.float64)
    n_taken = max(round(shares.sum()), int(not mask.any()))
    if not len(doubtful) or not n_taken:
        return mask
    offsets = np.array(np.unravel_index(doubtful, share.shape), np.float64)
    offsets -= offsets.mean(axis=1, keepdims=True)
    gain = np.linalg.pinv(offsets @ offsets.T)
    tilt, pace, before, trials = np.zeros(3), np.ones(3), np.zeros(3), []
    for n in range(N_TILTS):
        taken = np.argpartition(shares + tilt @ offsets, -n_taken)[-n_taken:]
        short = offsets @ shares - offsets[:, taken].sum(axis=1)
        trials.append((short @ short, n, taken))
        # The mask changes in jumps, so the tilt speeds up until it overshoots, and then closes in.
        pace *= np.where(short * before >= 0, 1.5, 0.35)
        tilt, before = tilt + pace * (gain @ short), short
    chosen = np.zeros(len(shares), bool)
    chosen[min(trials)[2]] = True
    mask.reshape(-1)[doubtful[_swapped(chosen, shares, offsets)]] = True
    return mask


def _swapped(chosen: BoolArray, shares: FloatArray, offsets: FloatArray) -> BoolArray:
    """No tilt is fine enough for a small mask, so voxels change places while that mends its centre."""
    order = np.argsort(shares)
    for _ in range(N_SWAPS):
        out, into = order[chosen[order]][:N_CANDIDATES], order[~chosen[order]][-N_CANDIDATES:]
        short = offsets @ (shares - chosen)
        left = short[:, None, None] + offsets[:, out, None] - offsets[:, None, into]
        cost = (left**2).sum(axis=0) + SWAP_COST * (shares[out, None] - shares[into])
        if not cost.size or cost.min() >= short @ short - 1e-6:
            break
        a, b = np.unravel_index(cost.argmin(), cost.shape)
        chosen[out[a]], chosen[into[b]] = False, True
    return chosen
