"""Seconds and peak memory of each verb, start-up, reading and writing included, on simulated files.

    python benchmarks/verbs.py small|clinical|long [VERB...]

Each scan is a phantom's exhale, warped by a growing share of its inhale field. Each cine repeats one regular
breath. Both get fresh noise. The cohort's scans are small at every size.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import volmotion as vm

# The scan's shape and phases, and the cine's pixels a side and seconds.
SIZES = {
    "small": ((48, 96, 96), 10, 128, 60),
    "clinical": ((128, 256, 256), 10, 336, 1200),
    "long": ((48, 96, 96), 300, 128, 12_000),
}
PHASES_PER_BREATH, FRAMES_PER_BREATH, RATE_HZ, FIELD_MM = 10, 22, 5.0, 400.0
N_SUBJECTS = 25
COMMANDS = """--help
info scan
register scan/0.nii scan/5.nii --out field.nii.gz
fit scan --structures tumour.nii liver.nii --out model.vmm
fit scan/0.nii --population default --structures tumour.nii liver.nii --out borrowed.vmm
daily model.vmm scan/1.nii --out daily.vmm
forecast model.vmm cine --horizon 0.4 --out run
evaluate run --latency 0.4
export run --out export
view run --out run.png
report run --out run.html
track cine/sagittal.nii --mask first.nii --horizon 0.4 --out tracked
population cohort.csv --out cohort.vmp"""


def write_scan(folder, phantom, shape, n_phases):
    rng, exhale = np.random.default_rng(0), phantom.volume(grid=phantom.grid(shape), noise=0)
    nodes = exhale.grid.nodes(2)
    inhale_mm = phantom.move_points(nodes.points(), vm.Pose(depth=1)) - nodes.points()
    inhale = vm.Deformation(inhale_mm.reshape(*nodes.shape, 3), nodes, exhale.grid, exhale.grid)
    for n in range(n_phases):
        depth = np.sin(np.pi * n / PHASES_PER_BREATH) ** 2
        moved = replace(inhale, vectors_mm=depth * inhale.vectors_mm).warp(exhale).array
        vm.write_volume(vm.Volume(moved + rng.normal(0, 20, shape), exhale.grid), folder / f"scan/{n}.nii")
    masks = phantom.masks(grid=exhale.grid)
    for name in ("tumour", "liver"):
        vm.write_volume(masks[name], folder / f"{name}.nii")


def write_cines(folder, phantom, n_pixels, duration_s):
    rng, poses = np.random.default_rng(1), phantom.phase_poses(FRAMES_PER_BREATH)
    for first, name in enumerate(("sagittal", "coronal")):
        plane = phantom.plane(name, pixel_mm=FIELD_MM / n_pixels)
        plane = vm.Grid.around(plane.centre_mm, plane.affine[:3, :3], (1, n_pixels, n_pixels))
        breath = [phantom.frame(pose, plane, 0, noise=0).array for pose in poses]
        noise = 25 * rng.standard_normal((101, *plane.shape), np.float32)
        ticks = range(first, int(duration_s * RATE_HZ), 2)
        frames = (vm.Frame(breath[n % len(poses)] + noise[n % 101], plane, n / RATE_HZ) for n in ticks)
        vm.write_cine(frames, folder / f"cine/{name}.nii")
        if not first:
            vm.write_volume(phantom.masks(grid=plane)["tumour"], folder / "first.nii")


def write_cohort(folder):
    for n in range(N_SUBJECTS):
        write_scan(folder / f"cohort/{n}", vm.Phantom(1001 + n), *SIZES["small"][:2])
    (folder / "cohort.csv").write_text("scan\n" + "".join(f"cohort/{n}/scan\n" for n in range(N_SUBJECTS)))


def write_files(folder, size):
    phantom = vm.Phantom(1000)
    write_scan(folder, phantom, *size[:2])
    write_cines(folder, phantom, *size[2:])


def measure(command, folder):
    """Seconds and peak gigabytes."""
    began, words = time.perf_counter(), [sys.executable, "-m", "volmotion", *command.split()]
    _, status, usage = os.wait4(
        (process := subprocess.Popen(words, stdout=subprocess.DEVNULL, cwd=folder)).pid, 0
    )
    process.returncode = status
    if status:
        raise SystemExit(f"This failed: {command}")
    return time.perf_counter() - began, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    size, *verbs = sys.argv[1:] or ["small"]
    with TemporaryDirectory() as name:
        # Another process makes the files, as a child inherits its parent's peak.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_files, Path(name), SIZES[size]).result()
            if not verbs or "population" in verbs:
                pool.submit(write_cohort, Path(name)).result()
        for command in COMMANDS.splitlines():
            if not verbs or command.split()[0] in verbs:
                print("{:7.1f} s {:6.2f} GB  {}".format(*measure(command, name), command), flush=True)
