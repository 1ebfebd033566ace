"""The JSON Schema of everything that we write. `make schemas` renews data_specs/ from it."""

import json
import sys
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from volmotion.io import specs
from volmotion.io.describe import Description
from volmotion.io.neural_file import NeuralSpec
from volmotion.io.population_file import PopulationSpec
from volmotion.serve.replay import ReplayReport
from volmotion.serve.server import ServeReport
from volmotion.workflows.benchmark import BenchmarkReport
from volmotion.workflows.daily import DailyReport
from volmotion.workflows.demo import DemoReport
from volmotion.workflows.evaluate import EvaluateReport
from volmotion.workflows.export import ExportReport
from volmotion.workflows.export_model import ModelExportReport
from volmotion.workflows.fit import FitReport
from volmotion.workflows.forecast import ForecastReport
from volmotion.workflows.phantom import PhantomReport
from volmotion.workflows.population import PopulationReport
from volmotion.workflows.register import RegisterReport
from volmotion.workflows.trace import FinetuneReport, TraceReport
from volmotion.workflows.track import TrackReport

DIALECT = "https://json-schema.org/draft/2020-12/schema"
LAYOUTS: dict[str, type] = {
    "model": specs.ModelSpec,
    "population": PopulationSpec,
    "neural-population": NeuralSpec,
    "cohort-row": specs.CohortRow,
    "population-report": PopulationReport,
    "run": specs.RunSpec,
    "landmarks-row": specs.LandmarkRow,
    "tracks-row": specs.TrackRow,
    "points-row": specs.PointRow,
    "steps-row": specs.StepRow,
    "export-row": specs.ExportRow,
    "demo-report": DemoReport,
    "phantom-report": PhantomReport,
    "info-report": Description,
    "register-report": RegisterReport,
    "fit-report": FitReport,
    "forecast-report": ForecastReport,
    "serve-report": ServeReport,
    "replay-report": ReplayReport,
    "daily-report": DailyReport,
    "masks-row": specs.MaskRow,
    "evaluate-report": EvaluateReport,
    "track-report": TrackReport,
    "centroids-row": specs.CentroidRow,
    "trace-report": TraceReport,
    "finetune-report": FinetuneReport,
    "benchmark-report": BenchmarkReport,
    "manifest-row": specs.ManifestRow,
    "export-report": ExportReport,
    "export-model-report": ModelExportReport,
}


def schemas() -> dict[str, dict[str, Any]]:
    """By the name of the file."""
    return {
        f"{name}.schema.json": {"$schema": DIALECT, **TypeAdapter(layout).json_schema(mode="serialization")}
        for name, layout in LAYOUTS.items()
    }


if __name__ == "__main__":
    for file_name, schema in schemas().items():
        Path(sys.argv[1], file_name).write_text(json.dumps(schema, indent=2) + "\n", encoding="utf-8")
