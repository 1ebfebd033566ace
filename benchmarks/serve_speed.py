"""`volmotion serve` in its own process, on loopback: the round trip, 30 frames a second, and a soak.

    python benchmarks/serve_speed.py [--frames 600] [--soak 30000]

The round trip runs from the first byte of a frame to the last of its status. The step is the monitor's own,
on the same frame, as the server wrote it to steps.csv. Frames of 2 mm pixels are timed; the soak sends 4 mm
pixels, stamped at 8 Hz, each as soon as the last is answered. Memory is read from /proc, so it needs Linux.
"""

import argparse
import json
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import volmotion as vm
from volmotion.io.model_file import save_model
from volmotion.serve import igtl

PERIOD_S, RATE_HZ, FAST_HZ = 4.0, 8, 30


def breath(phantom, rate_hz, pixel_mm):
    """One regular breath, which can be sent over and over."""
    planes = [phantom.plane(name, pixel_mm=pixel_mm) for name in ("sagittal", "coronal")]
    poses = phantom.phase_poses(round(PERIOD_S * rate_hz))
    return [phantom.frame(pose, planes[n % 2], n / rate_hz) for n, pose in enumerate(poses)]


def messages(frames, count):
    for n in range(count):
        frame = frames[n % len(frames)]
        yield igtl.image("cine", n * PERIOD_S / len(frames), frame.array, frame.grid)


@contextmanager
def served(model, out):
    words = ["serve", model, "--horizon", "0.4", "--out", out, "--port", "0", "--json"]
    with subprocess.Popen([sys.executable, "-m", "volmotion", *words], stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline().rpartition(b":")[2])
            with socket.create_connection(("127.0.0.1", port), 60) as link, link.makefile("rb") as stream:
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield (server := SimpleNamespace(link=link, stream=stream, pid=process.pid))
            process.send_signal(signal.SIGINT)
            server.report = json.loads(process.communicate()[0])
        finally:
            process.kill()


def round_trip_ms(server, message):
    began = time.perf_counter()
    server.link.sendall(message)
    while (
        answer := igtl.read_message(server.stream.read)
    ).name != "status" or "have stopped" in answer.text():
        pass
    return 1000 * (time.perf_counter() - began)


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def round_trips(model, out, frames, count):
    with served(model, out) as server:
        trips = np.array([round_trip_ms(server, message) for message in messages(frames, count)])
    steps = vm.read_run(out).step_times_ms()
    trip, step, added = np.median([trips, steps, trips - steps], axis=1)
    print(f"Round trip {trip:.2f} ms, 99th percentile {np.percentile(trips, 99):.2f}; step {step:.2f} ms.")
    print(f"  It adds {added:.2f} ms, or {added / step:.2f} of a step (target: at most 0.5).")
    print(f"  {server.report['statuses']}")


def fast_cine(model, out, frames, count):
    ready = list(messages(frames, count))
    with served(model, out) as server, ThreadPoolExecutor(1) as pool:
        drained, began = pool.submit(server.stream.read), time.monotonic()
        for n, message in enumerate(ready):
            time.sleep(max(began + n / FAST_HZ - time.monotonic(), 0))
            server.link.sendall(message)
        server.link.shutdown(socket.SHUT_WR)
        drained.result()
    report = server.report
    print(f"At {FAST_HZ} frames a second: {report['n_dropped']} of {count} dropped (target: none).")
    print(f"  {report['statuses']}")


def soak(model, out, frames, count):
    print(f"Soak of {count} frames:\n  tenth  resident, MB  median, ms  99th, ms")
    with served(model, out) as server:
        stream = messages(frames, count)
        for tenth, part in enumerate(np.array_split(np.arange(count), 10), 1):
            median, high = np.percentile([round_trip_ms(server, next(stream)) for _ in part], [50, 99])
            print(f"{tenth:7}{resident_mb(server.pid):14.1f}{median:12.2f}{high:10.2f}", flush=True)
    print(f"  {server.report['statuses']}, {server.report['n_dropped']} dropped")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--frames", type=int, default=600, help="for the round trip, and at 30 a second")
    parser.add_argument("--soak", type=int, default=30_000, help="frames; 0 leaves it out")
    options = parser.parse_args()
    phantom = vm.Phantom(1000)
    grid = phantom.grid((48, 64, 80))
    structures = {"tumour": phantom.masks(grid=grid)["tumour"]}
    with tempfile.TemporaryDirectory() as name:
        folder, model = Path(name), Path(name) / "model.vmm"
        save_model(vm.fit_subject_model(phantom.scan(4, grid), reference=0, structures=structures), model)
        round_trips(model, folder / "trips", breath(phantom, RATE_HZ, 2.0), options.frames)
        fast_cine(model, folder / "fast", breath(phantom, FAST_HZ, 2.0), options.frames)
        if options.soak:
            soak(model, folder / "soak", breath(phantom, RATE_HZ, 4.0), options.soak)


if __name__ == "__main__":
    main()
