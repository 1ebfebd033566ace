"""A transformer step for 8 channels beside the torch decode-and-warp, and its memory over an hour at 5 Hz."""

import resource

import numpy as np
from torch_stack import dense_decoder, times_ms

import volmotion as vm

RATE_HZ, N_CHANNELS = 5, 8

if __name__ == "__main__":
    breathing, rng = vm.Breathing.simulate(1000, 3700), np.random.default_rng(0)
    samples = zip(breathing.times_s[::5], breathing.depths[::5], strict=True)
    forecaster, mixing = vm.make_forecaster("transformer", horizon_s=0.5), rng.normal(size=N_CHANNELS)

    def step():
        time_s, depth = next(samples)
        forecaster.step(time_s, depth * mixing + rng.normal(0, 0.02, N_CHANNELS))

    peaks_mb = []
    for minutes in (5, 55):
        ours_ms = np.median(times_ms(step, minutes * 60 * RATE_HZ))
        peaks_mb.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
    phantom = vm.Phantom(1000)
    model = vm.fit_subject_model(phantom.scan(2, phantom.grid((64, 128, 128))))
    peer_ms = np.median(times_ms(dense_decoder(model), 20))
    print(f"A step takes {ours_ms:.2f} ms, {ours_ms / peer_ms:.3f} of torch's {peer_ms:.1f} ms.")
    print(f"Peak memory grows by {peaks_mb[1] - peaks_mb[0]:.1f} MB from minute 5 to minute 60.")
