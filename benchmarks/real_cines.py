"""Real liver cines: a one-slice model from the first 20 s, then each later frame against what was said.

Errors are RMS differences from the real frame, as a share of the intensity range, inside a 10-pixel border.
"""

import warnings

import numpy as np
from real_scans import data_folder

import volmotion as vm
from volmotion.geometry.intensity import intensity_range

FIT_S, N_AHEAD, BORDER = 20.0, 3, np.s_[0, 10:-10, 10:-10]
COLUMNS = ("reference", "estimate", "last frame", "no forecast", "forecast", "flagged", "not fitted")


def measure(frames):
    interval_s = frames[1].time_s - frames[0].time_s
    n_fit = round(FIT_S / interval_s)
    model = vm.fit_subject_model([vm.Volume(frame.array, frame.grid) for frame in frames[:n_fit]])
    monitor = vm.MotionMonitor(model, horizon_s=N_AHEAD * interval_s)
    steps = [monitor.step(frame) for frame in frames][n_fit:]
    errors = []
    for step, frame, later in zip(steps, frames[n_fit:], frames[n_fit + N_AHEAD :], strict=False):
        now, ahead = step.now.volume(), step.ahead.volume()
        pairs = (model.reference, frame), (now, frame), (frame, later), (now, later), (ahead, later)
        errors.append([np.sqrt(((one.array - other.array)[BORDER] ** 2).mean()) for one, other in pairs])
    flagged = np.mean([step.status == "unreliable" for step in steps])
    return (
        *np.mean(errors, axis=0) / np.ptp(intensity_range(model.reference.array)),
        flagged,
        len(model.quality.problems) / n_fit,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", vm.QualityWarning)
    print(f"{'':4}{'now':^24}{'0.5 s ahead':^36}\n{'':4}" + "".join(f"{column:>12}" for column in COLUMNS))
    for path in sorted(data_folder("liver-cine").glob("*.nii.gz")):
        print(
            f"{path.name[0]:4}" + "".join(f"{share:12.2%}" for share in measure(list(vm.read_cine(path)))),
            flush=True,
        )
