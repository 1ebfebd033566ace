"""The usual way to decode and warp, as a yardstick, and a fair way to time things against it."""

import time

import numpy as np
import torch

from volmotion.geometry.resample import resample_field

N_DENSE_MODES = 3


def dense_decoder(model):
    """Returns a function that sums three dense modes and warps with grid_sample. It inverts nothing."""
    grid = model.reference.grid
    to_unit = grid.inverse_affine[:3, :3].T * 2 / (grid.size - 1)
    modes = [
        resample_field(model.modes_mm[n % model.n_modes], model.nodes, grid) for n in range(N_DENSE_MODES)
    ]
    modes = torch.tensor(np.stack(modes) @ to_unit.astype(np.float32))
    identity = torch.nn.functional.affine_grid(
        torch.eye(4)[None, :3], (1, 1, *grid.shape), align_corners=True
    )
    image = torch.tensor(model.reference.array)[None, None]
    coefficients = torch.tensor([-model.full_breath, 0.1, 0.1])

    @torch.inference_mode()
    def decode():
        where = identity + torch.tensordot(coefficients, modes, 1)
        return torch.nn.functional.grid_sample(image, where, align_corners=True)

    return decode


def times_ms(call, n_calls):
    """After one call to warm up."""
    call()
    times = []
    for _ in range(n_calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * np.array(times)
