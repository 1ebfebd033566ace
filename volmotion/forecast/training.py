"""The training loop, for pretraining and for fine-tuning: any batches, any optimisers, any device."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer

from volmotion.forecast.batches import Batch
from volmotion.forecast.network import N_SLOTS, Network
from volmotion.forecast.spread import MISS_RATE, Z_95

# In deviations of the channel. Errors far below this are not worth the network's capacity.
ERROR_FLOOR = 0.04
# Shares of the run over which the learning rate rises at the start and falls to zero at the end.
WARM_UP_SHARE, COOL_DOWN_SHARE = 0.02, 0.7
# A batch with a violent cough should count as one batch.
MAX_GRADIENT_NORM = 1.0


def predict(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    """The network's answer at every token, each seeing only what it would remember in live use."""
    order = torch.arange(batch.times_s.shape[1], device=batch.times_s.device)
    behind = order[:, None] - order
    ages_s = batch.times_s[:, :, None] - batch.times_s[:, None, :]
    ages_s = ages_s.masked_fill((behind < 0) | (behind >= N_SLOTS), torch.inf)
    return network(batch.features, ages_s, batch.peers)


def forecast_loss(network: Network, batch: Batch) -> Tensor:
    """The log RMSE of each row and horizon, plus a quantile loss that makes 1.96 deviations hold 95%.

    The logarithm makes a tenth off the error worth the same for regular and for erratic breathers.
    """
    change, log_std = predict(network, batch)
    scales = batch.scales[..., None]
    error = change * scales - batch.changes
    shares = (batch.valid / batch.valid.sum(1, keepdim=True).clamp(min=1))[..., None]
    log_rmse = ((shares * error**2).sum(1) + ERROR_FLOOR**2).log() / 2
    excess = ((error.detach().abs() + 1e-5) / (Z_95 * scales + 1e-5)).log() - log_std
    quantile = (shares * torch.maximum((1 - MISS_RATE) * excess, -MISS_RATE * excess)).sum(1)
    return ((log_rmse + quantile).mean(1) * batch.importance).sum() / batch.importance.sum()


def train(
    network: Network,
    optimisers: Sequence[Optimizer],
    batch_at: Callable[[int], Batch],
    *,
    n_steps: int,
    first_step: int = 0,
    compiled: bool = False,
) -> Iterator[float]:
    """Take one step per item, and yield its loss."""
    device = next(network.parameters()).device
    loss_of = torch.compile(forecast_loss, dynamic=False) if compiled else forecast_loss
    for step in range(first_step, n_steps):
        pace = min((step + 1) / (WARM_UP_SHARE * n_steps), 1, (1 - step / n_steps) / COOL_DOWN_SHARE)
        loss = loss_of(network, batch_at(step).to(device))
        network.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, error_if_nonfinite=True)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = pace * group.setdefault("initial_lr", group["lr"])
            optimiser.step()
        yield loss.item()


def save_checkpoint(path: Path, network: Module, optimisers: Sequence[Optimizer], n_done: int) -> None:
    """Write all that a run needs to go on exactly, in a way that an interruption cannot damage."""
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    partial = path.with_suffix(".partial")
    save_file(tensors | {"n_done": torch.tensor(n_done)}, partial)
    partial.replace(path)


def load_checkpoint(path: Path, network: Module, optimisers: Sequence[Optimizer]) -> int:
    """Restore a network and its optimisers. Returns the number of steps already taken."""
    tensors = load_file(path)
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    for number, optimiser in enumerate(optimisers):
        saved = optimiser.state_dict()
        for key, tensor in tensors.items():
            if key.startswith(f"{number}/"):
                _, index, name = key.split("/")
                saved["state"].setdefault(int(index), {})[name] = tensor
        optimiser.load_state_dict(saved)
    return int(tensors["n_done"])
