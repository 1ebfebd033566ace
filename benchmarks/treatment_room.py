"""Known motion, driven by real liver traces: the monitor under each condition of the treatment room.

    VOLMOTION_DATA=... python benchmarks/treatment_room.py phantom|liver [--seed 1000] [--subjects 3]

Cines are at 5 Hz, interleaved unless the row says otherwise, and are forecast 0.4 s ahead. TRE is the mean
over liver landmarks on "ok" steps. "Zigzag" is half the mean change of the error from frame to frame. The
phantoms take the even traces and the livers the odd ones.
"""

import argparse

import numpy as np
from patients import LiverPatient, PhantomPatient, fit
from real_scans import liver_subjects
from real_traces import TRACE_SETS
from treatments import CONDITIONS, HORIZON_S, Treatment

import volmotion as vm

COLUMNS = ("now", "zigzag", "ahead", "of late", "in radius", "ahead", "radius/TRE", "false flag", "events")


def real_breathing(number):
    (liver,) = (trace_set for trace_set in TRACE_SETS if trace_set.name == "liver")
    recordings = liver.read()
    trace = recordings[number % len(recordings)].trace
    # Breaths dwell at exhale, which tells which way is in.
    depth = trace.values[:, 1] * np.sign(trace.values[:, 1].mean() - np.median(trace.values[:, 1]))
    return vm.Breathing.from_trace(trace.times_s, depth)


def follow(model, points_mm, moments, forecaster="transformer"):
    """Lists of what each column averages."""
    monitor = vm.MotionMonitor(model, horizon_s=HORIZON_S, forecaster=forecaster)
    found = {key: [] for key in ("now", "ahead", "late", "radius", "ahead radius", "calm", "event", "after")}
    for n, moment in enumerate(moments):
        step, points = monitor.step(moment.frame), points_mm[: len(moment.now_mm)]
        found[moment.kind].append(step.status == "unreliable")
        # No forecast can know of an event that starts within its horizon.
        foreseeable = all(m.kind == "calm" for m in moments[n + 1 : n + 3])
        if step.status == "ok":
            now = step.now.move_points(points)
            found["now"].append(now - moment.now_mm)
            found["radius"].append(step.now.uncertainty_mm(points))
            if foreseeable:
                found["ahead"].append(step.ahead.move_points(points) - moment.ahead_mm)
                found["late"].append(now - moment.ahead_mm)
                found["ahead radius"].append(step.ahead.uncertainty_mm(points))
    return found


def row(name, runs):
    def pooled(key):
        return np.concatenate(
            [np.reshape(run[key], (-1, 3 if key in ("now", "ahead", "late") else 1)) for run in runs]
        )

    now, ahead, late = (np.linalg.norm(pooled(key), axis=1) for key in ("now", "ahead", "late"))
    radius, ahead_radius = pooled("radius")[:, 0], pooled("ahead radius")[:, 0]
    zigzag = np.mean([np.linalg.norm(np.diff(r["now"], axis=0), axis=2).mean() / 2 for r in runs if r["now"]])
    figures = f"{now.mean():7.2f}{zigzag:7.2f}{ahead.mean():7.2f}{ahead.mean() / late.mean():8.2f}"
    figures += f"{(now <= radius).mean():10.1%}{(ahead <= ahead_radius).mean():7.1%}"
    figures += f"{np.median(radius) / now.mean():11.1f}{pooled('calm').mean():11.1%}"
    events = pooled("event")
    print(f"{name:32}{figures}" + f"{events.sum():5.0f}/{len(events)}" * bool(len(events)), flush=True)


def header():
    widths = (7, 7, 7, 8, 10, 7, 11, 11, 8)
    print(f"{'TRE, mm':32}" + "".join(map(str.rjust, COLUMNS, widths)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=("phantom", "liver"))
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--subjects", type=int, default=3)
    options = parser.parse_args()
    if options.kind == "phantom":
        patients = [PhantomPatient(options.seed + n) for n in range(options.subjects)]
    else:
        patients = [LiverPatient(subject) for subject in liver_subjects()[: options.subjects]]
    models, everything = [fit(patient) for patient in patients], []
    header()
    for name, condition in CONDITIONS.items():
        runs = []
        for n, (patient, model) in enumerate(zip(patients, models, strict=True)):
            moments = Treatment(
                patient, real_breathing(2 * n + (options.kind == "liver")), condition
            ).moments()
            runs.append(follow(model, patient.points_mm, moments))
        row(name, runs)
        everything += runs
    row("all", everything)
    flags = []
    for patient, model in zip(patients, np.roll(models, 1), strict=True):
        monitor = vm.MotionMonitor(model, horizon_s=HORIZON_S, forecaster="none")
        for moment in Treatment(patient, real_breathing(0), CONDITIONS["as scanned"]).moments()[:40]:
            # The stranger is laid where the patient should be.
            affine = moment.frame.grid.affine.copy()
            affine[:3, 3] += model.reference.grid.centre_mm - patient.grid.centre_mm
            frame = vm.Frame(
                moment.frame.array, vm.Grid(moment.frame.grid.shape, affine), moment.frame.time_s
            )
            flags.append(monitor.step(frame).status == "unreliable")
    print(f"The wrong patient's frames: {sum(flags)}/{len(flags)} flagged.")


if __name__ == "__main__":
    main()
