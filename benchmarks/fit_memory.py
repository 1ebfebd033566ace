"""Peak memory and time of `volmotion fit` on simulated scans, large and long.

Each scan is a phantom's exhale, warped by a growing share of its inhale field, with fresh noise.
"""

import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import volmotion as vm

SCANS = (((128, 256, 256), 10), ((48, 96, 96), 30), ((48, 96, 96), 300))
PHASES_PER_BREATH = 10


def write_scan(folder, shape, n_phases):
    phantom, rng = vm.Phantom(1000), np.random.default_rng(0)
    exhale = phantom.volume(grid=phantom.grid(shape), noise=0)
    nodes = exhale.grid.nodes(2)
    inhale_mm = (phantom.move_points(nodes.points(), vm.Pose(depth=1)) - nodes.points()).reshape(
        *nodes.shape, 3
    )
    inhale = vm.Deformation(inhale_mm, nodes, exhale.grid, exhale.grid)
    for n in range(n_phases):
        depth = np.sin(np.pi * n / PHASES_PER_BREATH) ** 2
        moved = replace(inhale, vectors_mm=depth * inhale_mm).warp(exhale).array
        vm.write_volume(vm.Volume(moved + rng.normal(0, 20, shape), exhale.grid), folder / f"{n}.nii")


def fit(folder):
    """Seconds and peak gigabytes. A small parent starts it, as a child inherits its parent's peak."""
    command = [sys.executable, "-m", "volmotion", "fit", folder / "scan", "--out", folder / "model.vmm"]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("The fit failed.")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    from concurrent.futures import ProcessPoolExecutor

    for shape, n_phases in SCANS:
        with TemporaryDirectory() as name:
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_scan, Path(name, "scan"), shape, n_phases).result()
            seconds, gigabytes = fit(Path(name))
        print(f"{n_phases:4} phases of {shape}: {seconds:5.1f} s, {gigabytes:.2f} GB at the peak", flush=True)
