"""Stepping a scene against rebuilding it, and opening a one-hour run against a one-minute run.

Times are of the processor, and include drawing.
"""

import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np

import volmotion as vm
from volmotion.io.run_folder import write_run
from volmotion.io.specs import RunSettings

RATE_HZ, HORIZON_S, N_ROUNDS = 5, 0.4, 5


def write_repeated(folder, model, steps, duration_s):
    folder.mkdir()
    with write_run(folder, model, RunSettings(horizon_s=HORIZON_S, forecaster="transformer")) as writer:
        for time_s, step in zip(np.arange(0, duration_s, 1 / RATE_HZ), cycle(steps)):
            now, ahead = replace(step.now, time_s=time_s), replace(step.ahead, time_s=time_s + HORIZON_S)
            writer.append(replace(step, now=now, ahead=ahead), step_time_s=0.0)
    return folder


def opened(run):
    plotter = vm.plot(run, off_screen=True)
    plotter.screenshot()
    return plotter


def time_ms(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return 1000 * (time.process_time() - began)


def main():
    phantom, breathing = vm.Phantom(0), vm.Breathing.simulate(0, 30)
    model = vm.fit_subject_model(phantom.scan(4), reference=0, structures=phantom.masks())
    monitor = vm.MotionMonitor(model, horizon_s=HORIZON_S)
    frames = phantom.cine(breathing, [phantom.plane(p) for p in ("sagittal", "coronal")], duration_s=20)
    steps = [step for step in map(monitor.step, frames) if step.status == "ok"]
    with tempfile.TemporaryDirectory() as folder:
        minute, hour = (write_repeated(Path(folder, f"{s}"), model, steps, s) for s in (60, 3600))
        plotter = opened(minute)
        updates, draws = np.array(
            [(time_ms(plotter.scene.go_to, n), time_ms(plotter.render)) for n in range(100, 130)]
        ).T
        run = plotter.scene.run
        plotter.close()
        rounds = [
            [time_ms(lambda what: opened(what).close(), what) for what in (run, minute, hour)]
            for _ in range(N_ROUNDS)
        ]
    step_ms, (rebuild_ms, minute_ms, hour_ms) = np.median(updates + draws), np.median(rounds, axis=0)
    print(f"A step: {step_ms:.0f} ms, of which drawing is {np.median(draws):.0f} ms")
    print(f"Rebuilding: {rebuild_ms:.0f} ms, {rebuild_ms / step_ms:.1f}x a step")
    print(f"Opening a minute: {minute_ms:.0f} ms; an hour: {hour_ms:.0f} ms, {hour_ms / minute_ms:.2f}x")


if __name__ == "__main__":
    main()
