"""Grids, structures, planes and models as plain facts."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from volmotion.geometry import Grid, Volume
from volmotion.io.planes import Plane
from volmotion.motion import MotionModel

if TYPE_CHECKING:
    from volmotion.neural import NeuralPopulation
    from volmotion.population import PopulationModel

# Planes set by hand on the console are a few degrees off, and still go by the plain name.
OBLIQUE_DEGREES = 10.0
SIMULATED = {"note": "the motion was learned from simulation, not from people"}


def grid_facts(grid: Grid) -> dict[str, Any]:
    nearest = np.abs(grid.direction).argmax(axis=0)
    towards = [
        ["RL", "AP", "IS"][row][int(grid.direction[row, axis] > 0)] for axis, row in enumerate(nearest)
    ]
    return {
        "size": grid.size.tolist(),
        "spacing_mm": grid.spacing_mm.tolist(),
        "origin_mm": grid.origin_mm.tolist(),
        "axes_towards": "".join(towards),
    }


def structure_facts(structures: Mapping[str, Volume]) -> list[dict[str, Any]]:
    return [
        {"name": name, "volume_ml": mask.volume_ml, "centroid_mm": mask.centroid_mm.tolist()}
        for name, mask in structures.items()
    ]


def model_facts(model: MotionModel) -> dict[str, Any]:
    return {
        **grid_facts(model.reference.grid),
        "n_phases": model.n_phases,
        "reference_phase": model.reference_phase,
        "n_modes": model.n_modes,
        "breath_mm": model.breath_mm,
        "structures": structure_facts(model.structures),
        "engine": model.quality.engine,
        "faulty_phases": [f"{n} {problem}" for n, problem in model.quality.problems.items()],
        "variance_shares": list(model.quality.variance_shares),
        **(SIMULATED if model.quality.simulated else {}),
    }


def population_facts(population: "PopulationModel | NeuralPopulation") -> dict[str, Any]:
    from volmotion.population import PopulationModel

    if not isinstance(population, PopulationModel):
        found = asdict(population.validation)
        return {"method": "neural", **{key: np.asarray(value).tolist() for key, value in found.items()}}
    used = [subject for subject in population.subjects if not subject.problem]
    return {
        "method": "statistical",
        **grid_facts(population.template.grid),
        "n_subjects": len(used),
        "n_left_out": len(population.subjects) - len(used),
        "n_modes": len(population.modes_mm),
        "n_variations": len(population.variations),
        "organs": list(population.organs),
        "left_out_errors_mm": [s.left_out_error_mm for s in used if s.left_out_error_mm is not None],
        **(SIMULATED if population.simulated else {}),
    }


def plane_facts(plane: Plane) -> dict[str, Any]:
    normal = np.abs(np.cross(*plane.grid.direction.T[:2]))
    tilt_degrees = float(np.degrees(np.arccos(min(1.0, normal.max() / np.linalg.norm(normal)))))
    duration_s = float(plane.times_s[-1] - plane.times_s[0])
    return {
        "file": plane.path.name,
        "orientation": ("oblique " if tilt_degrees > OBLIQUE_DEGREES else "") + plane.name,
        "tilt_degrees": tilt_degrees,
        "size": plane.grid.size[:2].tolist(),
        "spacing_mm": plane.grid.spacing_mm[:2].tolist(),
        "thickness_mm": float(plane.grid.spacing_mm[2]),
        "centre_mm": plane.grid.centre_mm.tolist(),
        "n_frames": len(plane.times_s),
        "rate_hz": (len(plane.times_s) - 1) / duration_s if duration_s else None,
        "start_s": float(plane.times_s[0]),
        "duration_s": duration_s,
    }
