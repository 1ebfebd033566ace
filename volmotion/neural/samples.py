"""Training samples, drawn from a small cached copy of each subject."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from volmotion.geometry.resample import resample, resample_field
from volmotion.motion import MotionModel
from volmotion.neural.box import DECODED_MM, DECODED_NODE_MM, KEPT_MM, PIXEL_MM, Anatomy, blurred, box
from volmotion.neural.encoder import PLANE_REACH_MM
from volmotion.neural.networks import CELL_PIXELS, N_CELLS, N_PIXELS, Slices

N_BREATHS = 3
# How far a subject is varied: its size, its place in the box, and the depth of its breath.
STRETCH, OFF_CENTRE_MM, DEPTHS = 0.08, (10.0, 8.0, 20.0), (0.4, 1.6)
# What the monitor has not yet found of the set-up.
SETUP_MM = 2.0
# Brightness is bent through this many knots, each off by this much, and frames get up to this much noise.
N_KNOTS, BEND, NOISE = 6, 0.12, 0.03
N_INVERSIONS = 3
# Across and up, for a sagittal and then a coronal slice.
AXES = (((0.0, 1.0, 0.0), (0.0, 0.0, 1.0)), ((1.0, 0.0, 0.0), (0.0, 0.0, 1.0)))


def cache(model: MotionModel, folder: Path) -> Path:
    """A file with all that training needs of a subject. It is named by its image, and then its motion."""
    parts = ((model.reference.array, model.reference.grid.affine), (model.modes_mm, model.phase_coefficients))
    digests = [hashlib.sha256(b"".join(array.tobytes() for array in part)).hexdigest()[:16] for part in parts]
    path = folder / f"subject_{'_'.join(digests)}.safetensors"
    if not path.exists():
        reference, anatomy = model.reference, Anatomy.of(model.reference)
        image = blurred(reference.array, reference.grid, PIXEL_MM)
        pixels = box(anatomy.nodes.centre_mm, KEPT_MM, PIXEL_MM)
        modes_mm = np.array([resample_field(mode, model.nodes, anatomy.nodes) for mode in model.modes_mm])
        arrays = {
            "image": resample(image, reference.grid, pixels, extend=True)[None],
            "anatomy": anatomy.channels,
            "modes_mm": np.moveaxis(modes_mm, -1, 1),
            "cycle": model.phase_coefficients,
        }
        partial = path.with_suffix(".partial")
        safetensors.numpy.save_file(
            {k: np.ascontiguousarray(a, np.float16) for k, a in arrays.items()}, partial
        )
        partial.replace(path)
    return path


def look(channels: Tensor, points_mm: Tensor, size_mm: tuple[int, int, int] = KEPT_MM) -> Tensor:
    """(c, z, y, x) values that fill a box, at (..., 3) points counted from its centre, as (..., c)."""
    where = (2 * points_mm / points_mm.new_tensor(size_mm)).reshape(1, 1, 1, -1, 3)
    found = functional.grid_sample(channels[None], where, padding_mode="border", align_corners=False)
    return found.view(len(channels), -1).T.reshape(*points_mm.shape[:-1], -1)


def decoded_points_mm() -> Tensor:
    nodes = box(np.zeros(3), DECODED_MM, DECODED_NODE_MM)
    return torch.tensor(nodes.points(), dtype=torch.float32).view(*nodes.shape, 3)


@dataclass(frozen=True, eq=False)
class Sample:
    """One subject in several breaths, each seen in a sagittal and then a coronal slice.

    `anatomy` is (3, z, y, x) and `fields_mm` is (breaths, z, y, x, 3). `cells_mm` is (slices, cells, 3), and
    `motion_mm` is how those points truly moved in their plane.
    """

    anatomy: Tensor
    fields_mm: Tensor
    frames: Tensor
    references: Tensor
    cells_mm: Tensor
    motion_mm: Tensor
    axes: Tensor

    def slices(self, modes: Tensor) -> Slices:
        on_cells = look(modes.movedim(-1, 1).flatten(0, 1), self.cells_mm, DECODED_MM).unflatten(-1, (-1, 3))
        body = look(self.anatomy[1:2], self.cells_mm, DECODED_MM)[..., 0]
        return Slices(self.frames, self.references, on_cells, body, self.axes)


def draw(path: Path, rng: np.random.Generator, device: torch.device, *, varied: bool = True) -> Sample:
    """Unless `varied`, the subject keeps its own size, place and brightness. Its frames always vary."""
    kept = {name: tensor.to(device).float() for name, tensor in safetensors.torch.load_file(path).items()}

    def tensor(values: object) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)

    scale = tensor(1 + varied * STRETCH * rng.uniform(-1, 1, 3))
    offset_mm = tensor(varied * np.multiply(OFF_CENTRE_MM, rng.uniform(-1, 1, 3)))

    def at(channels: Tensor, points_mm: Tensor) -> Tensor:
        return look(channels, points_mm * scale + offset_mm)

    def bent(image: Tensor, strength: float) -> Tensor:
        knots = np.linspace(0, 1, N_KNOTS) + strength * BEND * np.r_[0, rng.normal(size=N_KNOTS - 1)]
        curve = np.interp(np.linspace(0, 1, 256), np.linspace(0, 1, N_KNOTS), knots)
        return tensor(curve)[(255 * image).round().long().clamp(0, 255)]

    nodes_mm, axes = decoded_points_mm().to(device), tensor(AXES)
    anatomy = at(kept["anatomy"], nodes_mm).movedim(-1, 0).contiguous()
    anatomy[0] = bent(anatomy[0], varied * rng.uniform())
    breaths = []
    for _ in range(N_BREATHS):
        phases = kept["cycle"][rng.integers(len(kept["cycle"]), size=2)]
        coefficients = rng.uniform(*DEPTHS) * phases[0].lerp(phases[1], rng.uniform(0, 0.5))
        field_mm = torch.tensordot(coefficients, kept["modes_mm"], 1) / scale[:, None, None, None]
        centres_mm = tensor(np.eye(2, 3) * (rng.uniform(-1, 1, 2) * PLANE_REACH_MM)[:, None])
        setup_mm = tensor(rng.normal(0, SETUP_MM, 3))
        pixels_mm, cells_mm = (_plane_mm(centres_mm, axes, n) for n in (N_PIXELS, N_CELLS))
        # A frame shows the tissue that has arrived in its plane, so the field is inverted there.
        coarse_mm = _plane_mm(centres_mm, axes, 2 * N_CELLS) - setup_mm
        back_mm = torch.zeros_like(coarse_mm)
        for _ in range(N_INVERSIONS):
            back_mm = -at(field_mm, coarse_mm + back_mm)
        back_mm = functional.interpolate(
            back_mm.movedim(-1, 1), scale_factor=CELL_PIXELS / 2, mode="bilinear"
        )
        frames = bent(at(kept["image"], pixels_mm - setup_mm + back_mm.movedim(1, -1))[..., 0], rng.uniform())
        frames += tensor(rng.normal(0, rng.uniform(0, NOISE), frames.shape))
        cells_mm = cells_mm.flatten(1, 2)
        motion_mm = (at(field_mm, cells_mm) + setup_mm) @ axes.mT
        references = at(kept["image"], pixels_mm)[..., 0]
        breaths.append((at(field_mm, nodes_mm)[None], frames, references, cells_mm, motion_mm, axes))
    return Sample(anatomy, *(torch.cat(parts) for parts in zip(*breaths, strict=True)))


def _plane_mm(centres_mm: Tensor, axes: Tensor, n: int) -> Tensor:
    """(planes, n, n, 3) points that fill the encoder's window."""
    steps = (torch.arange(n, device=axes.device) - (n - 1) / 2) * PIXEL_MM * N_PIXELS / n
    across, up = axes[:, None, None, 0], axes[:, None, None, 1]
    return centres_mm[:, None, None] + steps[:, None] * across + steps[:, None, None] * up
