"""Feed-forward and recurrent networks, pretrained on the transformer's data, as they are or re-optimised."""

from copy import deepcopy

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from volmotion.forecast.features import N_HORIZONS, horizon_shares
from volmotion.forecast.protocol import FloatArray
from volmotion.forecast.rivals.windows import N_LAGS, Examples, WindowForecaster
from volmotion.forecast.threads import one_thread
from volmotion.pretrained import RIVAL_WEIGHTS

KINDS = ("mlp", "lstm", "bilstm", "gru")
WIDTH, MLP_WIDTH = 48, 128
ONLINE_RATE, ONLINE_BATCH = 5e-4, 64


class RivalNetwork(nn.Module):
    """From windows to their change at every horizon."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.body: nn.Module
        if kind == "mlp":
            layers = nn.Linear(2 * N_LAGS, MLP_WIDTH), nn.SiLU(), nn.Linear(MLP_WIDTH, MLP_WIDTH), nn.SiLU()
            self.body, width = nn.Sequential(nn.Flatten(), *layers), MLP_WIDTH
        else:
            cell, both = nn.GRU if kind == "gru" else nn.LSTM, kind == "bilstm"
            self.body, width = cell(2, WIDTH, batch_first=True, bidirectional=both), WIDTH * (1 + both)
        self.head = nn.Linear(width, N_HORIZONS)

    def forward(self, windows: Tensor) -> Tensor:
        values = windows.flip(1)
        found = self.body(torch.stack([values, 3 * values.diff(prepend=values[:, :1])], dim=-1))
        if isinstance(found, tuple):
            # The backward half has read the whole window when it reaches the first step.
            found = torch.cat([found[0][:, -1, :WIDTH], found[0][:, 0, WIDTH:]], dim=1)
        return self.head(found)


Learner = tuple[RivalNetwork, torch.optim.Optimizer]


class NetworkForecaster(WindowForecaster):
    """`online` takes a step of Adam every half second, on the last 20 s."""

    refit_s, memory_s = 0.5, 20.0

    def __init__(self, *, horizon_s: float, kind: str, online: bool = False) -> None:
        super().__init__(horizon_s=horizon_s)
        with torch.random.fork_rng(devices=[]):
            network = RivalNetwork(kind)
        weights = load_file(RIVAL_WEIGHTS)
        network.load_state_dict({name: weights[f"{kind}/{name}"] for name in network.state_dict()})
        self.initial_model = network, torch.optim.Adam(network.parameters(), ONLINE_RATE, fused=True)
        self.frozen_from_s = np.inf if online else 0.0
        self._shares = _tensor(horizon_shares(horizon_s))

    def _fit(self, model: Learner, examples: Examples, rng: np.random.Generator) -> Learner:
        some = examples.at_most(ONLINE_BATCH, rng)
        network, optimiser = model = deepcopy(model)
        with one_thread():
            error = network(_tensor(some.windows)) @ self._shares - _tensor(some.changes)
            (error**2 @ _tensor(some.weights / some.weights.sum())).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        return model

    def _predict(self, model: Learner, windows: FloatArray) -> FloatArray:
        with one_thread(), torch.no_grad():
            return (model[0](_tensor(windows)) @ self._shares).double().numpy()


def _tensor(array: FloatArray) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, np.float32))
