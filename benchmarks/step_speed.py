"""A whole live step on a phantom, beside dense modes with grid_sample alone, and on a larger scan."""

import time

import numpy as np
from torch_stack import dense_decoder, times_ms

import volmotion as vm

N_ROUNDS = 6


def step_times_ms(monitor, frames, points_mm, with_volume):
    times = []
    for frame in frames:
        began = time.perf_counter()
        ahead = monitor.step(frame).ahead
        ahead.move_points(points_mm), ahead.uncertainty_mm(points_mm), with_volume and ahead.volume()
        times.append(1000 * (time.perf_counter() - began))
    return times


def main():
    phantom, breathing = vm.Phantom(1000), vm.Breathing.simulate(1000, 70)
    frames = list(phantom.cine(breathing, [phantom.plane(p) for p in ("sagittal", "coronal")], duration_s=60))
    points_mm = phantom.landmarks().points_mm[:5]
    for shape, n_phases in (((64, 128, 128), 10), ((128, 256, 256), 4)):
        grid = phantom.grid(shape)
        structures = {"tumour": phantom.masks(grid=grid)["tumour"]}
        model = vm.fit_subject_model(phantom.scan(n_phases, grid), reference=0, structures=structures)
        bare = step_times_ms(vm.MotionMonitor(model, horizon_s=0.4), frames, points_mm, False)
        print(f"{shape}, {model.n_modes} modes: {np.median(bare):.1f} ms a step with no volume")
        if grid.n_voxels < 2e6:
            monitor, peer, ours, theirs = vm.MotionMonitor(model, horizon_s=0.4), dense_decoder(model), [], []
            for part in np.array_split(frames, N_ROUNDS):
                ours += step_times_ms(monitor, part, points_mm, True)
                theirs += list(times_ms(peer, 5))
            shares = np.array([np.median(ours), np.percentile(ours, 99), ours[0]]) / np.median(theirs)
            print(f"  with it {np.median(ours):.1f} ms, against torch's {np.median(theirs):.1f} ms")
            print("  as a share: median {:.2f}, 99th percentile {:.2f}, first frame {:.2f}".format(*shares))


if __name__ == "__main__":
    main()
