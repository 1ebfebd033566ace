"""The two networks. A field is `modes x latent`, so the latent of a known field is a projection."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from volmotion.errors import InputError
from volmotion.motion.pca import EXHALE_DIRECTION
from volmotion.neural.box import PIXEL_MM

N_LATENT = 4
WIDTHS = (8, 24, 48)
# A slice is this many pixels square, and its motion is read in square cells.
N_PIXELS, CELL_PIXELS = 80, 4
N_CELLS = N_PIXELS // CELL_PIXELS
# The displacements that are compared, in pixels: organs go far down on inhale, and not far otherwise.
DOWN, UP, SIDEWAYS = 11, 3, 3
# Local contrast is taken over this many pixels, and is noise below this floor.
CONTRAST_PIXELS, CONTRAST_FLOOR = 5, 0.02
# Standard deviations before any frame is seen: the depth, the other latents, and the set-up left to find.
PRIOR_MM = (10.0, *[1.0] * (N_LATENT - 1), 3.0, 3.0, 3.0)


def _block(n_in: int, n_out: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv3d(n_in, n_out, 3, stride, 1), nn.GroupNorm(2, n_out), nn.SiLU())


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="trilinear")


class Decoder(nn.Module):
    """A 3D U-Net from the reference to the field of each latent, and to the error that they leave."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.fine = _block(6, fine)
        self.middle = nn.Sequential(_block(fine, middle, 2), _block(middle, middle))
        self.coarse = nn.Sequential(_block(middle, coarse, 2), _block(coarse, coarse), _block(coarse, middle))
        self.rise = nn.Sequential(_block(middle, middle), nn.Conv3d(middle, fine, 1))
        self.mix = nn.Linear(middle, middle)
        self.head = nn.Sequential(nn.Linear(2 * fine, 32), nn.SiLU(), nn.Linear(32, 3 * N_LATENT + 1))

    def forward(self, anatomy: Tensor) -> tuple[Tensor, Tensor]:
        """From (3, z, y, x): modes as (n_latent, z, y, x, 3), orthonormal over the body, and a log doubt."""
        ramps = [torch.linspace(-1, 1, n, device=anatomy.device) for n in anatomy.shape[1:]]
        fine = self.fine(torch.cat([anatomy, torch.stack(torch.meshgrid(*ramps, indexing="ij"))])[None])
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        whole = self.mix(coarse.mean((2, 3, 4)))[..., None, None, None]
        risen = _doubled(self.rise(middle + _doubled(coarse + whole)))
        out = self.head(torch.cat([fine, risen], 1)[0].movedim(0, -1))
        raw = out[..., 1:].unflatten(-1, (N_LATENT, 3)).movedim(-2, 0)
        # The first mode starts as a plain breath in, so that its latent is the depth.
        fields = [raw[0] - out.new_tensor(EXHALE_DIRECTION / 3), *raw[1:]]
        return _orthonormal(fields, anatomy[1]), out[..., 0]


def project(fields: Tensor, modes: Tensor, body: Tensor) -> Tensor:
    """The encoder of deformation: the (n, n_latent) latents that best rebuild (n, z, y, x, 3) fields."""
    return (fields * (body / body.sum())[..., None]).flatten(1) @ modes.flatten(1).T


def _orthonormal(fields: list[Tensor], body: Tensor) -> Tensor:
    flat = torch.stack(fields)
    gram = project(flat, flat, body) + 1e-6 * torch.eye(len(flat), device=body.device)
    return (torch.linalg.inv(torch.linalg.cholesky(gram)) @ flat.flatten(1)).view_as(flat)


@dataclass(frozen=True, eq=False)
class Slices:
    """Frames beside the same slices of the reference, each (n, pixels, pixels) with rows rising to the head.

    `modes` is (n, cells, n_latent, 3) and `body` is (n, cells). `axes` is (n, 2, 3): across, then up.
    """

    frames: Tensor
    references: Tensor
    modes: Tensor
    body: Tensor
    axes: Tensor


class Encoder(nn.Module):
    """From slices to the latent: a CNN says how each cell moved and how surely, and the cells are pooled."""

    def __init__(self) -> None:
        super().__init__()
        n_offsets = (DOWN + UP + 1) * (2 * SIDEWAYS + 1)
        self.layers = nn.Sequential(
            nn.Conv2d(n_offsets + 2, 32, 1),
            nn.SiLU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(32, 32, 3, padding=2, dilation=2),
            nn.SiLU(),
            nn.Conv2d(32, n_offsets + 1, 1),
        )
        self.sharpness = nn.Parameter(torch.tensor(3.0))
        offsets = torch.cartesian_prod(torch.arange(-DOWN, UP + 1), torch.arange(-SIDEWAYS, SIDEWAYS + 1))
        self.offsets_mm = PIXEL_MM * offsets.flip(1).float()
        # Where nothing matches, tissue starts out still.
        self.preference = nn.Parameter(-(offsets * torch.tensor([0.4, 1.0])).norm(dim=1))

    def forward(self, slices: Slices) -> tuple[Tensor, Tensor]:
        """Each cell's motion in the plane, (n, cells, 2) in mm, and the log of its error, (n, cells)."""
        scores = _correlations(_contrast(slices.references), _contrast(slices.frames))
        context = [functional.avg_pool2d(slices.references[:, None], CELL_PIXELS)]
        context.append(slices.body.view_as(context[0]))
        out = self.layers(torch.cat([scores, *context], 1))
        around = functional.avg_pool2d(scores, 3, 1, 1)
        likeness = (out[:, 1:] + self.sharpness.exp() * (scores + around) / 2).flatten(2).mT
        shares = (likeness + self.preference).softmax(-1)
        return shares @ self.offsets_mm.to(shares), (1 + out[:, 0].flatten(1)).clamp(-2, 4)


def evidence(slices: Slices, motion_mm: Tensor, log_error: Tensor) -> tuple[Tensor, Tensor]:
    """Each slice's normal equations in the latent and a shift. Those of simultaneous slices add up."""
    shift = torch.eye(3, device=motion_mm.device).expand(*slices.body.shape, 3, 3)
    design = torch.einsum("ncka,nba->ncbk", torch.cat([slices.modes, shift], 2), slices.axes).flatten(1, 2)
    # Neighbouring cells err together, so nine count as one.
    weights = (slices.body * (-2 * log_error).exp() / 9).repeat_interleave(2, 1)
    weighted = design.mT * weights[:, None]
    return weighted @ design, (weighted @ motion_mm.flatten(1)[..., None])[..., 0]


def solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """The latent that some evidence supports."""
    prior = torch.diag(matrix.new_tensor(PRIOR_MM) ** -2)
    return torch.linalg.solve(matrix + prior, vector[..., None])[..., :N_LATENT, 0]


def _contrast(images: Tensor) -> Tensor:
    band = torch.arange(N_PIXELS, device=images.device)
    near = ((band[:, None] - band).abs() <= CONTRAST_PIXELS // 2).float()
    near /= near.sum(1, keepdim=True)
    detail = images - near @ images @ near.T
    return detail / (near @ detail**2 @ near.T + CONTRAST_FLOOR**2).sqrt()


def _correlations(references: Tensor, frames: Tensor) -> Tensor:
    """For each offset, how well each cell of the reference matches the frame there."""
    padded = functional.pad(frames, (SIDEWAYS, SIDEWAYS, DOWN, UP))
    windows = padded.unfold(1, CELL_PIXELS + DOWN + UP, CELL_PIXELS)
    windows = windows.unfold(2, CELL_PIXELS + 2 * SIDEWAYS, CELL_PIXELS).flatten(0, 2)
    cells = references.unfold(1, CELL_PIXELS, CELL_PIXELS).unfold(2, CELL_PIXELS, CELL_PIXELS).flatten(0, 2)
    products = functional.conv2d(windows[None], cells[:, None], groups=len(cells))[0]
    energy = _cell_means(windows**2) + cells.square().mean((1, 2), keepdim=True)
    scores = 2 * products / CELL_PIXELS**2 / (energy + CONTRAST_FLOOR)
    return scores.reshape(len(frames), N_CELLS, N_CELLS, -1).movedim(-1, 1)


def _cell_means(images: Tensor) -> Tensor:
    """Over every place that a cell can take."""
    rows, columns = (
        torch.eye(n, device=images.device).unfold(0, CELL_PIXELS, 1).mean(-1) for n in images.shape[1:]
    )
    return rows @ images @ columns.T


class Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.decoder, self.encoder = Decoder(), Encoder()


def weights_of(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def restore(network: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    shapes = {name: tuple(tensor.shape) for name, tensor in network.state_dict().items()}
    if {name: array.shape for name, array in weights.items()} != shapes:
        raise InputError("The weights do not fit this volmotion's networks. Train the population again.")
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    network.requires_grad_(False)
