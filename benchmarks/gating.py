"""What forecasting means for a gated beam that is 0.4 s late, on phantoms driven by real liver traces.

    VOLMOTION_DATA=... python benchmarks/gating.py [--seed 1000] [--subjects 4]

Each patient has a treatment of up to 60 s, with interleaved planes at 5 Hz. The target may be 5 or 8 mm from
its place at exhale. The beam with no forecast has its gate widened or narrowed to the forecast's duty cycle.
The target is at most half of its time with the beam on while the target is out.
"""

import argparse

import numpy as np
from patients import PhantomPatient, fit
from treatment_room import real_breathing
from treatments import CONDITIONS, Treatment

import volmotion as vm
from volmotion.evaluation.gating import score_gating
from volmotion.geometry import Track
from volmotion.monitor.gating import Gate

DURATION_S, RATE_HZ, TRUTH_HZ, LATENCY_S = 60.0, 5.0, 20.0, 0.4
MARGINS_MM = (5.0, 8.0)


def treat(seed, trace):
    patient = PhantomPatient(seed)
    model, treatment = fit(patient), Treatment(patient, real_breathing(trace), CONDITIONS["as scanned"])
    gates, monitor = (
        [Gate(model, margin_mm=mm) for mm in MARGINS_MM],
        vm.MotionMonitor(model, horizon_s=LATENCY_S),
    )
    duration_s = min(DURATION_S, treatment.breathing.times_s[-1] - 2 * LATENCY_S)
    frames = (treatment.frame(n % 2, n / RATE_HZ) for n in range(int(duration_s * RATE_HZ)))
    times_s = np.arange(0, duration_s + 2 * LATENCY_S, 1 / TRUTH_HZ)
    true_mm = [patient.move_points(gates[0].target.reference_mm, treatment.pose(t))[0] for t in times_s]
    steps = list(map(monitor.step, frames))
    return [score_gating(steps, gate, Track(times_s, true_mm), LATENCY_S) for gate in gates]


def row(label, scores):
    beams = [[s.forecast for s in scores], [s.no_forecast_same_duty for s in scores]]
    out_s = [sum(beam.on_while_out_s for beam in side) for side in beams]
    text = f"{label:8}{np.mean([s.inside_share for s in scores]):7.0%}"
    text += f"{np.mean([beam.duty_cycle for beam in beams[0]]):6.0%}{out_s[0]:9.2f}{out_s[1]:7.2f}"
    for key, form in (("accuracy", ".1%"), ("tracking_error_mm", ".2f"), ("covering_margin_mm", ".2f")):
        ours, late = (np.mean([getattr(beam, key) for beam in side]) for side in beams)
        text += f"{ours:9{form}}{late:7{form}}"
    print(text, flush=True)
    return out_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--subjects", type=int, default=4)
    options = parser.parse_args()
    print(" " * 21 + "".join(f"{name:>16}" for name in ("on, out, s", "accuracy", "RMS, mm", "margin, mm")))
    print(f"{'seed':8} inside  duty" + " forecast   none" * 4)
    patients = [treat(options.seed + n, 2 * n) for n in range(options.subjects)]
    for margin_mm, scores in zip(MARGINS_MM, zip(*patients, strict=True), strict=True):
        for n, one in enumerate(scores):
            row(str(options.seed + n), [one])
        ours_s, late_s = row("all", scores)
        print(
            f"Margin {margin_mm:g} mm: the forecast leaves {ours_s / max(late_s, 1e-9):.2f} of the time out."
        )


if __name__ == "__main__":
    main()
