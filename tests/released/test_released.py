"""Each folder is a run of a phantom, with its model, as a release wrote it. None may ever be made again."""

import csv
from pathlib import Path

import numpy as np
import pytest

import volmotion as vm

RUNS = sorted(Path(__file__).parent.glob("format-*"))


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_released_run_decodes_to_the_positions_that_it_wrote(folder):
    run = vm.read_run(folder)
    with (folder / "points.csv").open() as file:
        rows = list(csv.DictReader(file))
    written = [[float(row[key]) for key in ("x_mm", "y_mm", "z_mm", "uncertainty_mm")] for row in rows]
    decoded = [np.column_stack([run.targets.move(s.ahead), run.targets.uncertainty_mm(s.ahead)]) for s in run]
    np.testing.assert_allclose(np.concatenate(decoded), written, atol=1e-3)
    assert [step.status for step in run] == [row["status"] for row in rows if row["name"] == "tumour"]
    assert run.finished and run[-1].status == "ok"


@pytest.mark.parametrize("folder", RUNS, ids=lambda folder: folder.name)
def test_a_released_model_still_follows_its_patient(folder):
    model, phantom, pose = vm.load_model(folder / "model.vmm"), vm.Phantom(0), vm.Pose(depth=0.6)
    centre_mm = model.structures["tumour"].centroid_mm[None]
    state = vm.estimate_motion(model, [phantom.frame(pose, phantom.plane("sagittal"), 0)])
    assert np.linalg.norm(state.mask("tumour").centroid_mm - phantom.move_points(centre_mm, pose)) < 2
