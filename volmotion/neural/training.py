"""Train both networks together, and measure them on subjects that were held out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from tqdm import tqdm

from volmotion.errors import InputError
from volmotion.forecast.training import MAX_GRADIENT_NORM, load_checkpoint, save_checkpoint
from volmotion.motion import MotionModel
from volmotion.motion.state import RADIUS_PER_RMS
from volmotion.neural.box import KEPT_NODE_MM
from volmotion.neural.encoder import NeuralEncoder
from volmotion.neural.networks import Networks, evidence, project, solve, weights_of
from volmotion.neural.population import NeuralPopulation, Validation
from volmotion.neural.samples import Sample, cache, draw

LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.05
# Shares of the run over which the learning rate rises at the start and falls to zero at the end.
WARM_UP_SHARE, COOL_DOWN_SHARE = 0.03, 0.6
CHECKPOINT_STEPS = 100
SUBJECTS_PER_HELD_OUT, MAX_HELD_OUT, N_VALIDATION_SAMPLES = 6, 24, 24
# The organs are the tissue that moves at least this share as far as the body's RMS.
ORGAN_SHARE = 1.0
# Errors are counted per unit of depth. A breath shallower than this, in mm RMS, is mostly noise.
SHALLOW_MM = 1.0


@dataclass(frozen=True, eq=False)
class Answer:
    """What the networks make of a sample. `encoded` is the latent of each field, and `read` of its slices."""

    modes: Tensor
    log_doubt: Tensor
    encoded: Tensor
    read: Tensor
    cell_loss: Tensor


def answer(networks: Networks, sample: Sample) -> Answer:
    modes, log_doubt = networks.decoder(sample.anatomy)
    slices = sample.slices(modes.detach())
    motion_mm, log_error = networks.encoder(slices)
    matrices, vectors = (part.unflatten(0, (-1, 2)).sum(1) for part in evidence(slices, motion_mm, log_error))
    miss_mm = _length(motion_mm - sample.motion_mm)
    cell_loss = _mean(miss_mm + miss_mm.detach() / log_error.exp() + log_error, slices.body)
    encoded = project(sample.fields_mm, modes, sample.anatomy[1])
    return Answer(modes, log_doubt, encoded, solve(matrices, vectors), cell_loss)


def loss_of(networks: Networks, sample: Sample) -> Tensor:
    """The depth must rebuild a field alone, and the whole latent better; the slices must give that latent."""
    found, body = answer(networks, sample), sample.anatomy[1]
    depth_mm = found.encoded[:, 0].detach().square().mean().sqrt().clamp(min=SHALLOW_MM)
    first, whole = (
        _length(torch.tensordot(found.encoded[:, :n], found.modes[:n], 1) - sample.fields_mm) / depth_mm
        for n in (1, len(found.modes))
    )
    rms = whole.detach().square().mean(0).sqrt()
    doubt_loss = _mean(rms / found.log_doubt.exp() + found.log_doubt, body)
    latent_loss = _length(found.read - found.encoded.detach()).mean()
    return _mean(first + whole, body) + 0.1 * (doubt_loss + latent_loss + found.cell_loss)


def train(
    models: Sequence[MotionModel], folder: Path, *, n_steps: int, device_name: str, progress: bool
) -> NeuralPopulation:
    device = _device(device_name)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [cache(model, folder) for model in tqdm(models, "Preparing", disable=not progress)]
    _require_distinct(paths)
    n_held_out = int(np.clip(len(paths) // SUBJECTS_PER_HELD_OUT, 1, MAX_HELD_OUT))
    held_out = [paths[n * len(paths) // n_held_out] for n in range(n_held_out)]
    taught = [path for path in paths if path not in held_out]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        networks = Networks().to(device)
    optimiser = torch.optim.AdamW(networks.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    # Another cohort or length is another run, which must not resume this one.
    run = hashlib.sha256(repr(([path.name for path in paths], n_steps)).encode()).hexdigest()[:16]
    checkpoint = folder / f"checkpoint_{run}.safetensors"
    n_done = load_checkpoint(checkpoint, networks, [optimiser]) if checkpoint.exists() else 0
    for step in tqdm(range(n_done, n_steps), "Training", n_steps, initial=n_done, disable=not progress):
        rng = np.random.default_rng([0, step])
        optimiser.zero_grad()
        loss_of(networks, draw(taught[rng.integers(len(taught))], rng, device)).backward()
        for network in networks.children():
            torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM, error_if_nonfinite=True)
        pace = min((step + 1) / (WARM_UP_SHARE * n_steps), 1, (1 - step / n_steps) / COOL_DOWN_SHARE)
        optimiser.param_groups[0]["lr"] = pace * LEARNING_RATE
        optimiser.step()
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == n_steps:
            save_checkpoint(checkpoint, networks, [optimiser], step + 1)
    return _validated(networks, paths, held_out, device)


@torch.no_grad()
def _validated(
    networks: Networks, paths: list[Path], held_out: list[Path], device: torch.device
) -> NeuralPopulation:
    errors_mm, ratios, latents, misreads = [], [], [], []
    for n in range(min(N_VALIDATION_SAMPLES, 6 * len(held_out))):
        sample = draw(held_out[n % len(held_out)], np.random.default_rng([1, n]), device, varied=False)
        found, fields_mm = answer(networks, sample), sample.fields_mm
        body, reach_mm = sample.anatomy[1] > 0.5, _length(fields_mm).mean(0)
        organs = body & (reach_mm >= ORGAN_SHARE * reach_mm[body].mean())
        read_mm, encoded_mm = (
            _length(torch.tensordot(latent, found.modes, 1) - fields_mm)
            for latent in (found.read, found.encoded)
        )
        errors_mm.append([mm[:, organs].mean().item() for mm in (read_mm, encoded_mm, _length(fields_mm))])
        doubt = found.log_doubt.exp()[organs] * found.encoded[:, :1].abs().clamp(min=SHALLOW_MM)
        ratios.append((encoded_mm[:, organs] / doubt).flatten())
        latents.append(found.encoded)
        misreads.append(found.read - found.encoded)
    error_mm, rebuilt_mm, uncorrected_mm = np.mean(errors_mm, axis=0).tolist()
    sizes = np.array([_sizes(path) for path in paths])
    spread = torch.cat(latents).square().mean(0).sqrt()
    validation = Validation(
        n_trained=len(paths) - len(held_out),
        n_held_out=len(held_out),
        error_mm=error_mm,
        rebuilt_error_mm=rebuilt_mm,
        uncorrected_mm=uncorrected_mm,
        doubt_scale=torch.cat(ratios).quantile(0.95).item() / RADIUS_PER_RMS,
        latent_shares=tuple((spread / spread[0]).tolist()),
        full_breath=float(np.median(sizes[:, 0])),
        body_litres=(float(sizes[:, 1].min()), float(sizes[:, 1].max())),
    )
    misread_mm = torch.cat(misreads).square().sum(1).mean().sqrt().item()
    encoder = NeuralEncoder(weights_of(networks.encoder), misread_mm)
    return NeuralPopulation(weights_of(networks.decoder), encoder, validation)


def _sizes(path: Path) -> tuple[float, float]:
    """A subject's full breath, and its body in litres."""
    kept = safetensors.numpy.load_file(path)
    return float(np.ptp(kept["cycle"][:, 0])), kept["anatomy"][1].sum(dtype=float) * KEPT_NODE_MM**3 / 1e6


def _require_distinct(paths: list[Path]) -> None:
    first: dict[str, int] = {}
    for number, path in enumerate(paths):
        if (twin := first.setdefault(path.name.split("_")[1], number)) != number:
            raise InputError(
                f"Subjects {twin} and {number} have the same reference image, which would spoil the "
                "validation. Leave one out."
            )


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f"Torch cannot use the device {name!r} here. Choose 'cpu', or a GPU.") from None


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-4).sqrt()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).mean() / (weights.mean() + 1e-6)
