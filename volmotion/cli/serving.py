"""Verbs for a live stream."""

import logging
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from volmotion.cli import options
from volmotion.cli.text import counted, show

# The port that OpenIGTLink programs expect.
PORT, LOOPBACK = 18944, "127.0.0.1"


def serve(
    model: Annotated[Path, Argument(metavar="M.vmm", help="A model that `fit` wrote.")],
    horizon: Annotated[float, Option(metavar="S", help="How far to look ahead, in seconds.")],
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write as it goes.")],
    port: Annotated[
        int, Option(metavar="N", help="For OpenIGTLink and MRD alike. 0 picks a free one.")
    ] = PORT,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. There is no authentication.")
    ] = LOOPBACK,
    points: options.Points = None,
    coordinates: options.Coordinates = None,
    forecaster: options.Forecaster = "transformer",
    gate: options.GateTarget = None,
    margin: options.Margin = None,
    boundary: options.Boundary = None,
    tick_ms: Annotated[
        float | None, Option(metavar="MS", help="Of MRD time stamps.  [default: 2.5 for Siemens, or else 1]")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Answer live OpenIGTLink or MRD frames with the forecast, until Ctrl-C."""
    from volmotion.monitor.gating import Gating
    from volmotion.serve.serving import serve_files

    handler, log = logging.StreamHandler(), logging.getLogger("volmotion.serve")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    stop, gating = threading.Event(), Gating(gate, margin, boundary)

    def announce(address: str) -> None:
        # From here on a signal must not land in the middle of a step.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        typer.echo(f"listening on {address}")

    report = serve_files(
        model,
        out,
        stop,
        announce,
        horizon_s=horizon,
        host=host,
        port=port,
        points=points,
        coordinates=coordinates,
        forecaster=forecaster,
        gating=None if gating == Gating() else gating,
        tick_ms=tick_ms,
        overwrite=overwrite,
    )
    lines = [f"Wrote {out}: {report.n_frames} frames{_tally(report.statuses)}; {report.n_dropped} dropped."]
    lines += [f"{counted(report.n_refused, 'frame')} could not be followed: see the log."] * bool(
        report.n_refused
    )
    lines += ["WARNING: the run ends where it could no longer be written."] * (not report.recorded)
    show(report, lines, as_json=as_json)
    raise typer.Exit(not report.recorded)


def replay(
    cine: Annotated[
        list[Path], Argument(metavar="CINE", help="DICOM, Unity frames, or a 4D file for each plane.")
    ],
    port: Annotated[int, Option(metavar="N", help="The server's port.")] = PORT,
    host: Annotated[str, Option(metavar="ADDRESS", help="The server's address.")] = LOOPBACK,
    speed: Annotated[float, Option(metavar="TIMES", help="Send this many times as fast.")] = 1.0,
    series: options.Series = None,
    rate: options.CineRate = None,
    as_json: options.Json = False,
) -> None:
    """Send a recorded cine over OpenIGTLink, at its true pace."""
    from volmotion.io.cine import read_cine
    from volmotion.serve.replay import replay as send

    report = send(
        read_cine(*cine, rate_hz=rate, series=series or ()), host=host, port=port, speed=speed, progress=True
    )
    show(report, [f"Sent {counted(report.n_frames, 'frame')}{_tally(report.statuses)}."], as_json=as_json)


def _tally(statuses: dict[str, int]) -> str:
    return "".join(f", {count} {status.replace('_', ' ')}" for status, count in statuses.items())
