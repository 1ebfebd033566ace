"""Train the shipped forecaster from a seed, on simulated breathing and chest-impedance recordings.

    python models/forecaster/train.py --impedance bidmc_25hz.npz --out FOLDER

Run it again with the same arguments to go on from its last checkpoint. Needs a C++ compiler.
"""

import argparse
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch

from volmotion.forecast.batches import Batch, simulate_batch
from volmotion.forecast.network import Network, Size, save_network
from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.training import load_checkpoint, save_checkpoint, train

N_STEPS = 15_000
N_ROWS = 48
MUON_RATE = 6e-3
ADAM_RATE = 3e-3
WEIGHT_DECAY = 0.02
MOMENTUM = 0.95
NEWTON_SCHULZ, N_NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5
STEPS_PER_CHECKPOINT = 250
# Each batch is used again, upside down, this many steps later, which halves the cost of simulating.
ECHO_STEPS = 125
# Flat tops belong to the monitor's amplifier, not to breathing.
MAX_CLIPPED_SHARE = 0.1


def read_impedance(path: Path) -> list[FloatArray]:
    """The records of the BIDMC dataset, at 25 Hz, that seldom clip."""
    with np.load(path) as archive:
        records = [archive[name].astype(np.float64) for name in sorted(archive)]
    return [record for record in records if _clipped_share(record) < MAX_CLIPPED_SHARE]


def _clipped_share(record: FloatArray) -> float:
    low, high = np.percentile(record, [0.5, 99.5])
    margin = 0.005 * (high - low)
    return float(np.mean((record < low + margin) | (record > high - margin)))


class Muon(torch.optim.Optimizer):
    """Momentum with its singular values evened out. torch's own runs in bfloat16, which most CPUs lack."""

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights))
            update = weights.grad.lerp(momentum.lerp_(weights.grad, 1 - MOMENTUM), MOMENTUM)
            tall = len(update) > update.shape[1]
            update = (update.T if tall else update) / (update.norm() + 1e-7)
            for _ in range(N_NEWTON_SCHULZ_STEPS):
                gram = update @ update.T
                update = (
                    NEWTON_SCHULZ[0] * update
                    + (NEWTON_SCHULZ[1] * gram + NEWTON_SCHULZ[2] * gram @ gram) @ update
                )
            # Sized like an update of Adam, whose RMS is about 0.2.
            size = 0.2 * max(weights.shape) ** 0.5
            weights -= group["lr"] * (size * (update.T if tall else update) + WEIGHT_DECAY * weights)


def make_optimisers(network: Network) -> list[torch.optim.Optimizer]:
    """Muon for the inner matrices, which it trains in fewer steps than Adam does, and Adam for the rest."""
    inner = {name: p for name, p in network.named_parameters() if p.ndim == 2 and "queries" not in name}
    rest = [p for name, p in network.named_parameters() if name not in inner]
    return [
        Muon(inner.values(), {"lr": MUON_RATE}),
        torch.optim.AdamW(rest, ADAM_RATE, betas=(0.9, 0.98), weight_decay=0),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impedance", type=Path, required=True, help="one array per record, at 25 Hz")
    parser.add_argument("--out", type=Path, required=True, help="folder for checkpoints and weights")
    parser.add_argument("--steps", type=int, default=N_STEPS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plain", action="store_true", help="no compiler: half as fast")
    options = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(options.seed)
    recordings = read_impedance(options.impedance)
    network = Network(Size())
    optimisers = make_optimisers(network)
    options.out.mkdir(parents=True, exist_ok=True)
    checkpoint = options.out / "checkpoint.safetensors"
    n_done = load_checkpoint(checkpoint, network, optimisers) if checkpoint.exists() else 0
    print(f"{len(recordings)} recordings; starting at step {n_done}", flush=True)

    @lru_cache(ECHO_STEPS)
    def simulated(step: int) -> Batch:
        return simulate_batch(np.random.default_rng([options.seed, step]), N_ROWS, recordings)

    def batch_at(step: int) -> Batch:
        return simulated(step - ECHO_STEPS).mirrored() if step // ECHO_STEPS % 2 else simulated(step)

    steps = train(
        network, optimisers, batch_at, n_steps=options.steps, first_step=n_done, compiled=not options.plain
    )
    losses = []
    for step, loss in enumerate(steps, n_done + 1):
        losses.append(loss)
        if step % STEPS_PER_CHECKPOINT == 0:
            save_checkpoint(checkpoint, network, optimisers, step)
            save_network(network, options.out / "latest.safetensors")
            print(f"step {step} of {options.steps}: loss {np.mean(losses):.4f}", flush=True)
            losses.clear()
    save_network(network, options.out / "forecaster.safetensors")
    print("done", flush=True)


if __name__ == "__main__":
    main()
