"""Convolutional recurrent networks, small enough to train between two frames."""

import torch
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 8


class ConvRecurrent(nn.Module):
    """From (batch, time, channels, y, x) to (batch, outputs, y, x). It starts by giving zero."""

    def __init__(self, n_inputs: int, n_outputs: int, *, lstm: bool) -> None:
        super().__init__()
        self.gates = nn.Conv2d(n_inputs + WIDTH, (4 if lstm else 2) * WIDTH, 3, padding=1)
        self.proposal = None if lstm else nn.Conv2d(n_inputs + WIDTH, WIDTH, 3, padding=1)
        self.head = nn.Conv2d(WIDTH, n_outputs, 3, padding=1, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, sequence: Tensor) -> Tensor:
        hidden = cell = sequence.new_zeros(len(sequence), WIDTH, *sequence.shape[3:])
        for image in sequence.unbind(1):
            gates = self.gates(torch.cat([image, hidden], 1))
            if self.proposal is None:
                write, keep, show, new = gates.chunk(4, 1)
                cell = keep.sigmoid() * cell + write.sigmoid() * new.tanh()
                hidden = show.sigmoid() * cell.tanh()
            else:
                reset, update = gates.sigmoid().chunk(2, 1)
                hidden = hidden.lerp(self.proposal(torch.cat([image, reset * hidden], 1)).tanh(), update)
        return self.head(hidden)


def transformed(images: Tensor, field: Tensor) -> Tensor:
    """The spatial transformer: square (batch, 1, y, x) images at x + field(x), which counts pixels."""
    n_pixels = images.shape[-1]
    rest = functional.affine_grid(torch.eye(2, 3)[None], [1, 1, n_pixels, n_pixels], align_corners=False)
    places = rest + field.permute(0, 2, 3, 1) * (2 / n_pixels)
    return functional.grid_sample(images, places, padding_mode="border", align_corners=False)
