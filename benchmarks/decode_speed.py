"""Decode and warp a phantom at full inhale, against dense modes with grid_sample, and against SimpleITK."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from torch_stack import dense_decoder, times_ms

import volmotion as vm


def measure(phantom, shape):
    model = vm.fit_subject_model(phantom.scan(4, phantom.grid(shape)), reference=0)
    inhale = model.at_depth(1)

    def fresh_state():
        return replace(inhale)

    peer = dense_decoder(model)
    rounds = [(times_ms(lambda: fresh_state().volume(), 10), times_ms(peer, 4)) for _ in range(5)]
    ours_ms, peer_ms = (np.median(times) for times in zip(*rounds, strict=True))
    field = model.reference.grid.sitk_image(fresh_state().field().itk_field().astype(np.float64))
    expected = sitk.Resample(model.reference.to_sitk(), sitk.DisplacementFieldTransform(field))
    difference = np.abs(fresh_state().volume().array - sitk.GetArrayViewFromImage(expected))
    n_different = np.count_nonzero(difference > 1e-4 * model.reference.array.max())
    print(
        f"{shape}: {ours_ms:.1f} ms against torch's {peer_ms:.1f} ms, {peer_ms / ours_ms:.1f}x faster; "
        f"{n_different} voxels differ from SimpleITK's by over 0.01% of the range"
    )


if __name__ == "__main__":
    for shape in ((64, 128, 128), (128, 256, 256)):
        measure(vm.Phantom(1000), shape)
