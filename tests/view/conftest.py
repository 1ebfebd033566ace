import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import volmotion as vm
from volmotion.io.run_folder import write_run
from volmotion.io.specs import RunSettings
from volmotion.view.graphics import NoGraphicsError, require_graphics

CLOCK_S, RATE_HZ, HORIZON_S = 1.8e9 + 100, 5, 0.4
CHROMIUM = (
    "--headless --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --use-angle=swiftshader --enable-unsafe-swiftshader --enable-logging=stderr "
    "--virtual-time-budget=5000 --window-size=800,600 --dump-dom"
)


@pytest.fixture(scope="session")
def graphics():
    try:
        require_graphics()
    except NoGraphicsError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def program():
    return lambda name: shutil.which(name) or pytest.skip(f"needs {name}")


@pytest.fixture(scope="session")
def odd_names():
    return ["<script>", "../x", r"$\bad$"]


@pytest.fixture(scope="session")
def model(phantom_model, odd_names):
    tumour = phantom_model.structures["tumour"]
    copies = {
        name: vm.Volume(np.roll(tumour.array, 6 * n, axis=2), tumour.grid)
        for n, name in enumerate(odd_names, 1)
    }
    return replace(phantom_model, structures={"tumour": tumour, **copies})


@pytest.fixture(scope="session")
def step_at():
    """Steady breathing. Steps 0 to 4 warm up, and 20 to 24 are unreliable."""

    def state(model, time_s, n):
        status = "warming_up" if n < 5 else "unreliable" if 20 <= n < 25 else "ok"
        depth = np.sin(np.pi * time_s / 4) ** 2
        reason = "" if status == "ok" else "The frame is blank."
        return replace(model.at_depth(depth), time_s=CLOCK_S + time_s, status=status, reason=reason)

    return lambda model, n: vm.Step(
        state(model, n / RATE_HZ, n), state(model, n / RATE_HZ + HORIZON_S, n), 1.0
    )


@pytest.fixture(scope="session")
def writing(step_at, tmp_path_factory):
    @contextmanager
    def write(model, points=None):
        folder, settings = (
            tmp_path_factory.mktemp("run"),
            RunSettings(horizon_s=HORIZON_S, forecaster="ridge"),
        )
        with write_run(folder, model, settings, points) as writer:

            def add(count):
                for _ in range(count):
                    writer.append(step_at(model, writer.n_steps), step_time_s=0.01)

            yield folder, add

    return write


@pytest.fixture(scope="session")
def run(model, writing, liver_points):
    with writing(model, vm.Landmarks(("vessel",), liver_points[-1:])) as (folder, add):
        add(60)
    return vm.read_run(folder)


@pytest.fixture(scope="session")
def truth(run, tmp_path_factory):
    path, line = tmp_path_factory.mktemp("truth") / "truth.csv", run.timeline
    places_mm = run.targets.move_all(line.coefficients[0]) + np.array([0, 0, 1])
    vm.write_tracks(
        {name: vm.Track(line.times_s, places_mm[:, n]) for n, name in enumerate(run.targets.names)}, path
    )
    return path


@pytest.fixture
def browse(program, tmp_path):
    """The page's elements once it has loaded, and a picture of it. A request that it may not make fails."""
    chromium = program("chromium")

    def open_page(path):
        as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        places = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}"]
        command = [chromium, *CHROMIUM.split(), *as_root, *places, path.as_uri()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        assert "Content-Security-Policy" in result.stdout
        assert not re.findall(r"CONSOLE.*(?:Content Security Policy|Uncaught).*", result.stderr)
        return result.stdout, tmp_path / "page.png"

    return open_page
