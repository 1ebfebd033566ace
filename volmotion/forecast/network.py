"""The forecasting transformer. A token is one channel at one sample; a row is one channel's tokens."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

from volmotion.errors import InputError
from volmotion.forecast.features import N_FEATURES, N_HORIZONS

# Raise this when the features or the layers change their meaning.
FORMAT = "volmotion-forecaster-1"
# One token is remembered per slot, so the context spans the same half minute at any rate.
SLOT_S = 0.4
N_SLOTS = 80
# The heads' attention fades with age over these times, from the current breath to the whole context.
FADE_RANGE_S = (3.0, 60.0)


@dataclass(frozen=True)
class Size:
    """The dimensions of a network."""

    width: int = 96
    n_layers: int = 3
    n_heads: int = 3


@dataclass(frozen=True)
class Memory:
    """The keys and values of earlier tokens in live use, and the slot that the new token takes."""

    keys_values: Tensor  # (layers, 2, rows, heads, slots, head width)
    slot: int


def _normalise(tokens: Tensor) -> Tensor:
    return functional.rms_norm(tokens, tokens.shape[-1:], eps=1e-6)


class Block(nn.Module):
    """Attention over a channel's past, attention pooling over the channels, and a gated feed-forward."""

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.n_heads = size.n_heads
        self.project = nn.Linear(size.width, 3 * size.width, bias=False)
        self.merge = nn.Linear(size.width, size.width, bias=False)
        self.expand = nn.Linear(size.width, 4 * size.width, bias=False)
        self.contract = nn.Linear(2 * size.width, size.width, bias=False)
        self.salience = nn.Parameter(torch.zeros(size.width))
        self.sharing = nn.Parameter(torch.zeros(size.width))
        nn.init.zeros_(self.merge.weight)
        nn.init.zeros_(self.contract.weight)

    def forward(
        self, tokens: Tensor, bias: Tensor, peers: Tensor, memory: Tensor | None, slot: int
    ) -> Tensor:
        n_rows, n_tokens, _ = tokens.shape
        projected = self.project(_normalise(tokens)).view(n_rows, n_tokens, 3, self.n_heads, -1)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()
        if memory is not None:
            memory.select(3, slot).copy_(projected[:, 0, 1:].transpose(0, 1))
            key, value = memory.unbind()
        attended = (query @ key.mT * query.shape[-1] ** -0.5 + bias).softmax(-1) @ value
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))

        normalised = _normalise(tokens)
        salience = torch.sigmoid((normalised * self.salience).sum(-1, keepdim=True)) + 1e-3
        pooled = peers.mm((normalised * salience).flatten(1)).view_as(tokens)
        pooled = pooled / peers.mm(salience.flatten(1)).view_as(salience)
        gate, signal = self.expand(normalised.lerp(pooled, self.sharing)).chunk(2, -1)
        return tokens + self.contract(functional.silu(gate) * signal)


class Network(nn.Module):
    """From features to the change and its log deviation at every horizon, in units of the features."""

    fade_per_s: Tensor

    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = size
        self.embed = nn.Linear(N_FEATURES, size.width)
        self.blocks = nn.ModuleList(Block(size) for _ in range(size.n_layers))
        # Each horizon asks three learned queries: a change, trust in the linear filter, and a deviation.
        self.queries = nn.Linear(size.width, 3 * N_HORIZONS)
        nn.init.zeros_(self.queries.weight)
        nn.init.zeros_(self.queries.bias)
        fade_s = torch.from_numpy(np.geomspace(*FADE_RANGE_S, size.n_heads)).float()
        self.register_buffer("fade_per_s", 1 / fade_s[:, None, None], persistent=False)

    def forward(
        self, features: Tensor, ages_s: Tensor, peers: Tensor, memory: Memory | None = None
    ) -> tuple[Tensor, Tensor]:
        """Takes features (rows, tokens, N_FEATURES), and returns two of (rows, tokens, N_HORIZONS).

        `ages_s` (rows, tokens, keys) is each key's age as a token sees it, infinite where it may not look.
        `peers` (rows, rows) is 1 where two rows are channels of one trace.
        """
        bias = -ages_s[:, None] * self.fade_per_s
        tokens = self.embed(features)
        for layer, block in enumerate(self.blocks):
            remembered, slot = (None, 0) if memory is None else (memory.keys_values[layer], memory.slot)
            tokens = block(tokens, bias, peers, remembered, slot)
        change, trust, log_std = self.queries(_normalise(tokens)).chunk(3, -1)
        return change + torch.sigmoid(trust) * features[..., :N_HORIZONS], log_std - 1

    def empty_memory(self, n_rows: int) -> Tensor:
        """Room for the keys and values of `Memory`."""
        size = self.size
        return torch.zeros(size.n_layers, 2, n_rows, size.n_heads, N_SLOTS, size.width // size.n_heads)


def save_network(network: Network, path: Path) -> None:
    """Write the weights in half precision, which halves the file and leaves the error unchanged."""
    weights = {name: tensor.half().cpu() for name, tensor in network.state_dict().items()}
    save_file(weights, path, metadata={FORMAT: json.dumps(asdict(network.size))})


def load_network(path: Path) -> Network:
    """Read weights written by `save_network`."""
    try:
        # A new network draws random weights, which must not disturb the caller's generator.
        with safe_open(path, framework="pt") as file, torch.random.fork_rng(devices=[]):
            network = Network(Size(**json.loads((file.metadata() or {})[FORMAT])))
            network.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is missing, damaged or not a {FORMAT} file. Check the path, or make it again."
        ) from None
    return network.eval()
