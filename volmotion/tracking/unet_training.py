"""A small U-Net, and its training on one patient's labels."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from volmotion.arrays import FloatArray
from volmotion.tracking.unet_images import Canvases

WIDTHS = (8, 16, 24, 32)
BATCH_SIZE = 4
# A thousand times the paper's rate, which batch normalisation and one cycle up and down make safe.
LEARNING_RATE, WARM_UP_SHARE = 0.015, 0.15
# About the log odds of a pixel being target, so that the first steps need not learn them.
PRIOR_LOGIT = -2.0


def _block(n_in: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(n_in, n_out, 3, padding=1, bias=False), nn.BatchNorm2d(n_out), nn.ReLU())


class Unet(nn.Module):
    """From (n, 1, y, x) images, whose sides divide by 8, to the log odds of target."""

    def __init__(self) -> None:
        super().__init__()
        pairs = list(pairwise(WIDTHS))
        self.first = _block(1, WIDTHS[0])
        self.down = nn.ModuleList(nn.Sequential(_block(a, b), _block(b, b)) for a, b in pairs)
        self.up = nn.ModuleList(_block(a + b, a) for a, b in pairs[::-1])
        self.last = nn.Conv2d(WIDTHS[0], 1, 1, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        levels = [self.first(images)]
        for block in self.down:
            levels.append(block(functional.max_pool2d(levels[-1], 2)))
        features = levels.pop()
        for block in self.up:
            features = block(torch.cat([levels.pop(), functional.interpolate(features, scale_factor=2)], 1))
        # The factor lets the few weights of the last layer reach certainty in a short training.
        return 4 * self.last(features) + PRIOR_LOGIT

    def probability(self, window: FloatArray) -> FloatArray:
        """Of each pixel of one standardised (y, x) image being target."""
        with torch.inference_mode():
            images = torch.as_tensor(window, device=self.last.weight.device)[None, None]
            return self(images)[0, 0].sigmoid().cpu().numpy()


def train_unet(
    canvases: Canvases, sources: np.ndarray, *, n_steps: int, device: str, rng: np.random.Generator
) -> Unet:
    """A network that has seen only these labelled frames."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        network = Unet()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(network.parameters(), betas=(0.8, 0.98), fused=True)
    with torch.enable_grad():
        for progress in (np.arange(n_steps) + 0.5) / n_steps:
            share = min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE))
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * float(share)
            images, labels = torch.from_numpy(canvases.batch(sources, BATCH_SIZE, rng)).to(device).split(1, 1)
            logits = network(images)
            found = logits.sigmoid()
            # Cross-entropy alone is slow to find a target that covers few pixels.
            soft_dice = (2 * (found * labels).sum() + 1) / (found.sum() + labels.sum() + 1)
            loss = functional.binary_cross_entropy_with_logits(logits, labels) + 1 - soft_dice
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return network.eval()
