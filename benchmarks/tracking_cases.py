"""Cines of a 40 mm target whose contour is known in every frame. The first frame is the label."""

from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from real_scans import data_folder
from scipy import ndimage

import volmotion as vm
from volmotion.geometry.intensity import intensity_range
from volmotion.tracking.common import centroid_mm

TARGET_MM, RATE_HZ, PERIOD_S = 40.0, 4.0, 4.3
# A pixel (x, y) in the liver of each real cine, and a frame from after the signal has settled.
LIVER_PIXELS = {"a": (80, 80), "b": (80, 80), "c": (75, 75), "d": (112, 105)}
SETTLED = 20
# True centroids come from masks this much finer than the pixels.
FINER = 5


@dataclass(frozen=True)
class Case:
    """`masks` and `centroids_mm` are None in frames that do not show the target."""

    name: str
    frames: list
    masks: list
    centroids_mm: list


def liver_case(name, *, n_frames=40, noise=0.03, breath_mm=20.0, target_mm=TARGET_MM, seed=0):
    """One real frame, moved by a breath that stretches, shears and bends it, with fresh Rician noise."""
    source = list(vm.read_cine(data_folder("liver-cine") / f"{name}.nii.gz"))[SETTLED]
    grid, image, rng = source.grid, source.array[0], np.random.default_rng([seed, ord(name)])
    spacing, sigma = grid.spacing_mm[:2, None, None], noise * np.ptp(intensity_range(image))
    centre = (LIVER_PIXELS[name] + rng.uniform(-0.5, 0.5, 2))[:, None, None] * spacing
    bumps, pushes = rng.uniform(-50, 50, (8, 2, 1, 1)), rng.normal(0, 1.5, (8, 2, 2))

    def to_rest(at, depth, flow):
        x, y = at - centre
        breath = breath_mm * np.exp(-0.5 * ((x / 110) ** 2 + ((y + 50) / 150) ** 2))
        rest = at - depth * np.array([-0.25 * breath, breath])
        for bump, push in zip(bumps, pushes, strict=True):
            near = np.exp(-0.5 * ((at - centre - bump) ** 2).sum(axis=0) / 25**2)
            rest -= (push @ (depth, flow))[:, None, None] * near
        return rest

    def inside(rest):
        return np.linalg.norm(rest - centre, axis=0) < target_mm / 2

    pixels = np.indices(image.shape)[::-1] * spacing
    corner = centre - target_mm / 2 - np.array([15 + breath_mm / 4, 12])[:, None, None]
    fine = corner + np.mgrid[: target_mm + breath_mm + 25 : 0.5, : target_mm + 35 : 0.5][::-1]
    case = Case(f"liver {name}", [], [], [])
    for time_s in np.arange(n_frames) / RATE_HZ:
        phase = 2 * np.pi * time_s / PERIOD_S
        state = (1 - np.cos(phase)) / 2, np.sin(phase) / 2
        rest = to_rest(pixels, *state)
        moved = ndimage.map_coordinates(image, (rest / spacing)[::-1], mode="nearest")
        noisy = np.hypot(moved + rng.normal(0, sigma, moved.shape), rng.normal(0, sigma, moved.shape))
        case.frames.append(vm.Frame(noisy[None], grid, time_s))
        case.masks.append(inside(rest))
        middle = fine[:, inside(to_rest(fine, *state))].mean(axis=1)
        case.centroids_mm.append(grid.to_world([*middle / spacing.ravel(), 0]))
    return case


def phantom_case(seed, *, n_frames=30, contrast="bssfp", pixel_mm=2.0, target_mm=TARGET_MM, away=()):
    """A sagittal cine of free breathing. In the frames `away`, the patient has moved out of the plane."""
    with patch("volmotion.phantom.organs.TUMOUR_RADIUS_MM", (target_mm / 2, target_mm / 2)):
        phantom = vm.Phantom(seed)
    grid, breathing = phantom.plane("sagittal", pixel_mm=pixel_mm), vm.Breathing.simulate(seed, 60)
    case = Case(f"phantom {seed} {contrast}", [], [], [])
    for n, time_s in enumerate(np.arange(n_frames) / RATE_HZ):
        pose = replace(breathing.pose(time_s), shift_mm=(target_mm * (n in away), 0, 0))
        case.frames.append(phantom.frame(pose, grid, time_s, contrast=contrast))
        mask = phantom.masks(pose, grid)["tumour"].array[0]
        case.masks.append(mask if mask.any() else None)
        case.centroids_mm.append(_fine_centroid_mm(phantom, pose, grid, mask) if mask.any() else None)
    return case


def _fine_centroid_mm(phantom, pose, grid, mask):
    pixels = np.argwhere(mask)[:, ::-1]
    start, size = pixels.min(axis=0) - 2, FINER * (np.ptp(pixels, axis=0) + 4)
    fine = grid.window(start=(*start, 0), step=(1 / FINER, 1 / FINER, 1), size=(*size, 1))
    return centroid_mm(phantom.masks(pose, fine)["tumour"].array[0], fine)


def spoiled(case, how, which=range(5, 9)):
    """The case with some frames "blank", mere "noise", or with the target "gone" from its surroundings."""
    frames, masks, centroids_mm = list(case.frames), list(case.masks), list(case.centroids_mm)
    rng = np.random.default_rng(0)
    for n in which:
        image = frames[n].array[0].copy()
        if how == "gone":
            hole = ndimage.binary_dilation(masks[n], iterations=3)
            rim = image[ndimage.binary_dilation(hole, iterations=2) & ~hole]
            image[hole] = rng.normal(np.median(rim), np.median(np.abs(np.diff(rim))), hole.sum())
        else:
            image = rng.permutation(image.ravel()).reshape(image.shape) * (how == "noise")
        frames[n], masks[n], centroids_mm[n] = replace(frames[n], array=image[None]), None, None
    return Case(f"{case.name}, {how}", frames, masks, centroids_mm)


def steady_cases():
    phantoms = [
        phantom_case(seed, contrast=contrast) for seed, contrast in enumerate(("bssfp", "t1", "bssfp"))
    ]
    return [*map(liver_case, LIVER_PIXELS), *phantoms]


def interrupted_cases():
    livers = [liver_case(name, n_frames=14) for name in LIVER_PIXELS]
    leaving = [phantom_case(seed, n_frames=14, away=range(5, 9)) for seed in (3, 4)]
    return [spoiled(case, how) for case in livers for how in ("blank", "noise", "gone")] + leaving


def small_leaving_cases():
    """Targets of 4 to 8 pixels across, which look much like the vessels that take their place."""
    return [
        phantom_case(seed, target_mm=mm, away=range(14, 24), contrast=("bssfp", "t1")[seed % 2])
        for seed in range(1100, 1112)
        for mm in (8, 12, 16)
    ]
