"""From a model file to a server that writes a run."""

import gc
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from volmotion.errors import InputError
from volmotion.forecast import forecaster_label
from volmotion.io.atomic import new_folder, require_apart
from volmotion.io.model_file import load_model
from volmotion.io.run_folder import RUN_FILE, write_run
from volmotion.io.specs import RunSettings
from volmotion.monitor import MotionMonitor
from volmotion.monitor.gating import Gating
from volmotion.motion.targets import Targets
from volmotion.serve.answers import Answers
from volmotion.serve.server import Server, ServeReport, listening
from volmotion.workflows.forecast import read_points


def serve_files(
    model_path: Path,
    out: Path,
    stop: threading.Event,
    announce: Callable[[str], None],
    *,
    horizon_s: float,
    host: str = "127.0.0.1",
    port: int,
    points: Path | None = None,
    coordinates: str | None = None,
    forecaster: str = "transformer",
    gating: Gating | None = None,
    tick_ms: float | None = None,
    overwrite: bool = False,
) -> ServeReport:
    """Calls `announce` with the address once all is warm, and serves until `stop` is set."""
    if tick_ms is not None and not 0 < tick_ms <= 1000:
        raise InputError(f"A tick cannot last {tick_ms:g} ms. MRD has 1 or 2.5.")
    require_apart(out, [points, model_path])
    model = load_model(model_path)
    landmarks = read_points(points, model, coordinates) if points else None
    targets = Targets(model, landmarks)
    answers = Answers(model, targets, gating.gate(model, landmarks) if gating else None)
    with listening(host, port) as listener:
        # An earlier run gives way only once nothing else can go wrong.
        with new_folder(out, overwrite=overwrite, marker=RUN_FILE):
            server = Server(
                partial(MotionMonitor, model, horizon_s=horizon_s, forecaster=forecaster), answers, tick_ms
            )
            # It takes several frames to load, and only an MRD client needs it.
            with suppress(ImportError):
                import_module("ismrmrd")
        settings = RunSettings(horizon_s=horizon_s, forecaster=forecaster_label(forecaster))
        with write_run(out, model, settings, landmarks) as run:
            # A full collection walks all that torch and numba have loaded, which takes several frames.
            gc.freeze()
            announce(f"{host}:{listener.getsockname()[1]}")
            return server.run(listener, run, stop)
