"""The trackers named as arguments, from one label, beside OpenCV's DIS flow and SimpleITK's B-splines.

Times are processor time per frame, so run it on one thread. The peers register the whole frame to the label.
"""

import sys
import time

import cv2
import numpy as np
import SimpleITK as sitk
from tracking_cases import interrupted_cases, small_leaving_cases, steady_cases

import volmotion as vm
from volmotion.geometry.intensity import unit_range
from volmotion.tracking.common import GuardedTracker, Sighting

BSPLINE_FRAME, BSPLINE_MM = 7, 40.0


class DisFlow(GuardedTracker):
    def __init__(self, frames, masks, preset):
        super().__init__(frames, masks)
        self.flow = cv2.DISOpticalFlow_create(preset)
        self.flow.setFinestScale(0)
        self.label, self.mask = self.as_bytes(frames[0].array[0]), masks[0].astype(np.float32)
        self.pixels = np.dstack(np.indices(self.mask.shape, np.float32)[::-1])

    @staticmethod
    def as_bytes(image):
        return (255 * unit_range(image)).astype(np.uint8)

    def locate(self, image):
        flow = self.flow.calc(self.as_bytes(image), self.label, None)
        return Sighting(cv2.remap(self.mask, self.pixels + flow, None, cv2.INTER_LINEAR), 1.0)


class BSpline(GuardedTracker):
    def __init__(self, frames, masks):
        super().__init__(frames, masks)
        self.label, self.mask = self.as_sitk(unit_range(frames[0].array[0])), self.as_sitk(masks[0])

    def as_sitk(self, array):
        image = sitk.GetImageFromArray(array.astype(np.float32))
        image.SetSpacing(self.grid.spacing_mm[:2].tolist())
        return image

    def locate(self, image):
        fixed, method = self.as_sitk(unit_range(image)), sitk.ImageRegistrationMethod()
        mesh = np.round(self.grid.size * self.grid.spacing_mm / BSPLINE_MM)[:2].astype(int).tolist()
        method.SetInitialTransform(sitk.BSplineTransformInitializer(fixed, mesh))
        method.SetMetricAsMeanSquares()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsLBFGS2(numberOfIterations=30, solutionAccuracy=1e-9)
        method.SetShrinkFactorsPerLevel([4, 2, 1])
        method.SetSmoothingSigmasPerLevel([8, 4, 0])
        moved = sitk.Resample(self.mask, fixed, method.Execute(fixed, self.label), sitk.sitkLinear)
        return Sighting(sitk.GetArrayFromImage(moved), 1.0)


PEERS = {
    "DIS medium": lambda *label: DisFlow(*label, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
    "DIS fast": lambda *label: DisFlow(*label, cv2.DISOPTICAL_FLOW_PRESET_FAST),
    "DIS ultrafast": lambda *label: DisFlow(*label, cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST),
    "B-spline": BSpline,
}


def measure(name, case):
    """Rows of Dice, centroid error in mm, ms and whether it was lost. The scores are NaN with no target."""
    label = case.frames[:1], case.masks[:1]
    tracker, rows = PEERS[name](*label) if name in PEERS else vm.make_tracker(name, *label), []
    for n in [BSPLINE_FRAME] if name == "B-spline" else range(1, len(case.frames)):
        start = time.process_time()
        contour = tracker.step(case.frames[n])
        ms, truth, scores = 1000 * (time.process_time() - start), case.masks[n], (np.nan, np.nan)
        if truth is not None:
            dice = 2 * (contour.mask & truth).sum() / (contour.mask.sum() + truth.sum())
            scores = dice, np.linalg.norm(contour.centroid_mm - case.centroids_mm[n])
        rows.append((*scores, ms, contour.status == "lost"))
    return np.array(rows)


def print_losses(names, cases):
    for name in names:
        dice, _, _, lost = np.vstack([measure(name, case) for case in cases]).T
        absent = np.isnan(dice)
        print(
            f"{name:15}lost in {lost[absent].sum():.0f} of {absent.sum()} such frames and in"
            f" {lost[~absent].sum():.0f} of {(~absent).sum()} others, least Dice {np.nanmin(dice):.3f}"
        )


def main(names):
    cases = steady_cases()
    print(f"{'':24}{'Dice':>7}{'least':>7}{'mm':>7}{'most':>7}{'ms':>9}{'lost':>6}")
    for kind in ("liver", "phantom"):
        for name in (*names, *PEERS):
            dice, mm, ms, lost = np.vstack([measure(name, case) for case in cases if kind in case.name]).T
            scores = f"{dice.mean():7.3f}{dice.min():7.3f}{mm.mean():7.2f}{mm.max():7.2f}"
            print(f"{kind:9}{name:15}{scores}{ms.mean():9.2f}{lost.sum():6.0f}", flush=True)
    print("\nWith blank frames, noise, and the target out of the plane:")
    print_losses(names, interrupted_cases())
    print("\nWith a target of 8 to 16 mm out of the plane:")
    print_losses(names, small_leaving_cases())


if __name__ == "__main__":
    cv2.setNumThreads(1)
    main(sys.argv[1:] or ["templates", "registration"])
