"""The whole chain on one synthetic patient."""

from dataclasses import dataclass
from pathlib import Path

from volmotion.io.atomic import new_folder
from volmotion.workflows import phantom
from volmotion.workflows.evaluate import EvaluateReport, Evidence, evaluate_files
from volmotion.workflows.fit import FitReport, fit_files
from volmotion.workflows.forecast import ForecastReport, forecast_files
from volmotion.workflows.reports import to_json

MARKER = "demo.json"
TARGET = "tumour"
# About the delay of gating or tracking on an MR-linac.
HORIZON_S = 0.4
SETTINGS = phantom.PhantomSettings(n_phases=8, duration_s=40.0)


@dataclass(frozen=True)
class DemoReport:
    """Also written as demo.json. Every figure comes from simulated data."""

    phantom: phantom.PhantomReport
    fit: FitReport
    forecast: ForecastReport
    evaluation: EvaluateReport


def run_demo(out: Path, *, seed: int = 0, overwrite: bool = False, progress: bool = False) -> DemoReport:
    """Leaves `out`/phantom, `out`/model.vmm and `out`/run."""
    with new_folder(out, overwrite=overwrite, marker=MARKER) as folder:
        data, model, run = folder / "phantom", folder / "model.vmm", folder / "run"
        structures = [data / phantom.STRUCTURES / f"{name}.nii.gz" for name in (TARGET, "liver")]
        points = data / phantom.LANDMARKS
        report = DemoReport(
            phantom.write_phantom(data, SETTINGS, seed=seed, progress=progress),
            fit_files([data / phantom.SCAN], model, structures=structures, reference=0, progress=progress),
            forecast_files(
                model, [data / phantom.CINE], run, horizon_s=HORIZON_S, points=points, progress=progress
            ),
            evaluate_files(run, Evidence(data / phantom.TRUTH), progress=progress),
        )
        (folder / MARKER).write_text(to_json(report), encoding="utf-8")
    return report
