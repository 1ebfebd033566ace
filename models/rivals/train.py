"""Pretrain the rival networks from a seed, on the transformer's simulator and recordings.

python models/rivals/train.py --impedance bidmc_25hz.npz --out volmotion/pretrained/rivals.safetensors
"""

import argparse
import runpy
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from volmotion.forecast.features import HORIZONS_S
from volmotion.forecast.rivals.networks import KINDS, RivalNetwork
from volmotion.forecast.rivals.windows import standardised, windows_at
from volmotion.forecast.simulator import observe, simulate_motion

N_PEOPLE, N_CHANNELS, N_WINDOWS, DURATION_S = 12_000, 2, 20, 45.0
N_STEPS, BATCH, RATE = 5000, 192, 6e-3
# In deviations. Larger errors count by their size, so that coughs do not rule the training.
HUBER = 0.3


def simulate_examples(rng, recordings):
    windows, changes = [], []
    for _ in range(N_PEOPLE):
        motion = simulate_motion(rng, DURATION_S, rng.integers(1, N_CHANNELS + 1), recordings)
        seen = observe(rng, motion)
        at_s = rng.choice(seen.times_s[seen.times_s < DURATION_S - HORIZONS_S[-1]], N_WINDOWS)
        unit, scale = standardised(seen, seen.times_s[len(seen.times_s) * 3 // 4])
        change = (motion.at(at_s[:, None] + HORIZONS_S) - seen.at(at_s)[:, None]).swapaxes(1, 2)
        windows.append(np.vstack(windows_at(unit, at_s)[:, scale > 0]))
        changes.append(np.vstack(change[:, scale > 0] / scale[scale > 0, None]))
    return (torch.tensor(np.vstack(part).clip(-8, 8), dtype=torch.float32) for part in (windows, changes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impedance", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)
    read_impedance = runpy.run_path(Path(__file__).parents[1] / "forecaster" / "train.py")["read_impedance"]
    windows, changes = simulate_examples(
        np.random.default_rng(options.seed), read_impedance(options.impedance)
    )
    weights = {}
    for kind in KINDS:
        torch.manual_seed(options.seed)
        network = RivalNetwork(kind)
        optimiser = torch.optim.AdamW(network.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, N_STEPS, pct_start=0.05)
        losses = []
        for rows in torch.randint(len(windows), (N_STEPS, BATCH)):
            loss = torch.nn.functional.huber_loss(network(windows[rows]), changes[rows], delta=HUBER)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3)
            optimiser.step()
            schedule.step()
            losses.append(loss.item())
        print(f"{kind}: loss {np.mean(losses[-500:]):.4f}", flush=True)
        weights |= {f"{kind}/{name}": tensor.half() for name, tensor in network.state_dict().items()}
    save_file(weights, options.out)


if __name__ == "__main__":
    main()
