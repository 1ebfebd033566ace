"""Each tutorial is run as it is written."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
import pytest

import volmotion as vm
from volmotion.view.graphics import NoGraphicsError, require_graphics

PAGE = Path(__file__).parents[1] / "docs" / "tutorials.md"
INTERPRETERS = {"sh": ["sh", "-ec"], "python": [sys.executable, "-c"]}
# The first block to need the numba kernels compiles them.
TIMEOUT_S = 600


def blocks_of(title):
    (section,) = (part for part in PAGE.read_text().split("\n## ") if part.startswith(title))
    return re.findall(r"^```(\w+)\n(.*?)^```", section, re.DOTALL | re.MULTILINE)


def run(blocks, folder):
    """All that the blocks print."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if data := os.environ.get("VOLMOTION_DATA"):
        environment["VOLMOTION_DATA"] = str(Path(data).resolve())
    log = folder / "printed.txt"
    for language, code in blocks:
        with log.open("a") as output:
            process = subprocess.Popen(
                [*INTERPRETERS[language], code],
                cwd=folder,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            assert process.wait(TIMEOUT_S) == 0, f"{code}\n{log.read_text()}"
        finally:
            # A block that fails may leave its server behind, in the group that has the block's pid.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return log.read_text()


def mean_mm(printed, row):
    return float(re.search(rf"^{row}.*?  +([\d.]+)", printed, re.MULTILINE)[1])


def heights_mm(path):
    return np.array([float(row["z_mm"]) for row in csv.DictReader(path.read_text().splitlines())])


@pytest.mark.usefixtures("data_dir")
def test_from_dicom_to_an_export(tmp_path):
    printed = run(blocks_of("From DICOM"), tmp_path)
    assert mean_mm(printed, "Forecast") < mean_mm(printed, "No forecast") < mean_mm(printed, "No motion")
    assert "GTV" in (tmp_path / "report.html").read_text()
    exported = {pydicom.dcmread(path).Modality for path in (tmp_path / "export").rglob("*.dcm")}
    assert exported == {"CT", "RTSTRUCT", "REG"}


@pytest.mark.usefixtures("data_dir")
def test_from_a_cine_to_a_contour_movie(tmp_path):
    run(blocks_of("From a cine"), tmp_path)
    tracked = tmp_path / "tracked"
    report = json.loads((tracked / "track.json").read_text())
    assert (report["n_frames"], report["n_lost"]) == (60, 0)
    assert (tracked / "overlay.mp4").stat().st_size > 10_000
    now, ahead = heights_mm(tracked / "centroids.csv"), heights_mm(tracked / "forecasts.csv")
    # Half a second is three frames.
    assert np.abs(ahead[:-3] - now[3:]).mean() < np.abs(now[:-3] - now[3:]).mean()


def test_from_a_static_scan_to_a_live_stream(tmp_path):
    *blocks, picture = blocks_of("From a static scan")
    printed = run(blocks, tmp_path)
    assert vm.read_run(tmp_path / "live").finished
    assert mean_mm(printed, "Forecast") < 0.5 * mean_mm(printed, "No motion")
    try:
        require_graphics()
    except NoGraphicsError as error:
        pytest.skip(f"all but the picture passed: {error}")
    run([picture], tmp_path)
    assert (tmp_path / "live.png").stat().st_size > 10_000
