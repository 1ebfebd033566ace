"""A patient's own U-Net: one network for each fold of the labelled frames, which vote on every frame."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.forecast.threads import one_thread
from volmotion.geometry import Frame
from volmotion.tracking.common import GuardedTracker, Miss, Sighting, centre_pixels
from volmotion.tracking.unet_images import paint_canvases, standardise, zoom_for
from volmotion.tracking.unet_training import train_unet

N_FOLDS, N_STEPS = 5, 700
# The mean Dice of each fold's contour with the joint one.
MIN_AGREEMENT = 0.6
# Of the labelled areas. Beyond this the target is leaving the plane, or has merged with a neighbour.
AREA_RANGE = (0.5, 1.7)
# A network answers even to noise, so what it outlines must also correlate with a label: close up, and with
# the anatomy around it. Reaches are in the network's pixels, as is the blur that hides streaks.
MIN_LIKENESS, REACHES, BLUR = 0.6, (3, 10, 22), 2.0


def _dice(one: BoolArray, other: BoolArray) -> float:
    return float(2 * (one & other).sum() / max(one.sum() + other.sum(), 1))


def _largest_parts(probability: FloatArray, n_parts: int) -> FloatArray:
    """Zero except on the largest connected parts and their soft edges."""
    parts, _ = ndimage.label(probability >= 0.5)
    largest = 1 + np.argsort(-np.bincount(parts.ravel())[1:], kind="stable")[:n_parts]
    return probability * ndimage.binary_dilation(np.isin(parts, largest), iterations=2)


def _check(n_steps: int, n_folds: int, device: str, seed: int) -> None:
    for name, value, least in (("n_steps", n_steps, 1), ("n_folds", n_folds, 1), ("seed", seed, 0)):
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if device not in ("cpu", "cuda") or (device == "cuda" and not torch.cuda.is_available()):
        raise InputError(
            f"There is no device {device!r} here. Choose cpu, or cuda with a CUDA build of torch."
        )


class UnetTracker(GuardedTracker):
    """Trains `n_folds` networks for `n_steps` each. Fold k never sees labels k, k + n_folds, and so on.

    `validation_dice` has each label's Dice from the network that never saw it. It is empty if there is one
    label or one fold, as nothing can then be held out.
    """

    def __init__(
        self,
        frames: Sequence[Frame],
        masks: Sequence[BoolArray],
        *,
        n_steps: int = N_STEPS,
        n_folds: int = N_FOLDS,
        device: str = "cpu",
        seed: int = 0,
    ) -> None:
        _check(n_steps, n_folds, device, seed)
        super().__init__(frames, masks)
        images, masks = [frame.array[0] for frame in frames], list(masks)
        self._zoom = zoom_for(masks, self.grid.spacing_mm[1::-1])
        centres = [centre_pixels(mask)[::-1] for mask in masks]
        self._home = self._centre = np.mean(centres, axis=0)
        self._n_parts = max(ndimage.label(mask)[1] for mask in masks)
        self._areas = [mask.sum() for mask in masks]
        self._looks = [self._look(*label) for label in zip(images, masks, centres, strict=True)]

        rng = np.random.default_rng(seed)
        canvases = paint_canvases(images, masks, self._zoom, rng)
        labels = np.arange(len(masks))
        folds = labels % n_folds if min(len(masks), n_folds) > 1 else np.full(len(masks), -1)
        with one_thread():
            self._networks = [
                train_unet(canvases, labels[folds != fold], n_steps=n_steps, device=device, rng=rng)
                for fold in range(n_folds)
            ]
            self.validation_dice = np.array(
                [self._validate(folds[n], images[n], masks[n]) for n in labels[folds >= 0]]
            )

    def locate(self, image: FloatArray) -> Sighting | Miss:
        found = self._search(image, self._centre)
        if isinstance(found, Miss) and self._centre is not self._home:
            found = self._search(image, self._home)
        if isinstance(found, Sighting):
            self._centre = centre_pixels(found.share)[::-1]
        return found

    def _search(self, image: FloatArray, centre: FloatArray) -> Sighting | Miss:
        window = standardise(self._zoom.cut(image, centre))
        with one_thread():
            votes = [network.probability(window) for network in self._networks]
        joint = _largest_parts(np.mean(votes, axis=0), self._n_parts)
        share = self._zoom.paste(joint, centre, image.shape)
        if not share.max() >= 0.5:
            return Miss("The networks find no target near where it was.")
        area = share.sum()
        if not AREA_RANGE[0] * min(self._areas) <= area <= AREA_RANGE[1] * max(self._areas):
            return Miss(f"What the networks find has {area / np.mean(self._areas):.0%} of the labelled area.")
        agreement = np.mean([_dice(_largest_parts(v, self._n_parts) >= 0.5, joint >= 0.5) for v in votes])
        likeness = self._likeness(image, centre_pixels(share)[::-1])
        confidence = float(agreement * likeness)
        if agreement < MIN_AGREEMENT:
            return Miss(f"The networks disagree on the target: their Dice is {agreement:.2f}.", confidence)
        if likeness < MIN_LIKENESS:
            return Miss(f"What the networks find correlates only {likeness:.2f} with the labels.", confidence)
        return Sighting(share, confidence)

    def _blurred(self, image: FloatArray, centre: FloatArray) -> FloatArray:
        return ndimage.gaussian_filter(self._zoom.cut(image, centre), BLUR)

    def _look(
        self, image: FloatArray, mask: BoolArray, centre: FloatArray
    ) -> list[tuple[BoolArray, FloatArray]]:
        """For each reach, a label's pixels within it and their standardised values."""
        inside = self._zoom.cut(mask, centre)
        distance = ndimage.distance_transform_edt(inside < inside.max() / 2)
        blurred = self._blurred(image, centre)
        return [(distance <= reach, standardise(blurred[distance <= reach])) for reach in REACHES]

    def _likeness(self, image: FloatArray, centre: FloatArray) -> float:
        """The correlation with the most similar label, at the worse of the reaches."""
        blurred = self._blurred(image, centre)
        return max(
            min(float(np.mean(standardise(blurred[near]) * values)) for near, values in look)
            for look in self._looks
        )

    def _validate(self, fold: int, image: FloatArray, mask: BoolArray) -> float:
        vote = self._networks[fold].probability(standardise(self._zoom.cut(image, self._home)))
        share = self._zoom.paste(_largest_parts(vote, self._n_parts), self._home, image.shape)
        return _dice(share >= 0.5, mask)
