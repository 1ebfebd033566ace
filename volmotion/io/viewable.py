"""Opening whatever can be viewed or reported on."""

from pathlib import Path

from volmotion.errors import InputError
from volmotion.io.model_file import load_model
from volmotion.io.population_file import load_population
from volmotion.io.run_folder import Run, read_run
from volmotion.io.tensor_file import DEFAULT, stated_format
from volmotion.motion import MotionModel
from volmotion.population import PopulationModel

Viewable = Run | MotionModel | PopulationModel | str | Path


def open_viewable(what: Viewable) -> Run | MotionModel:
    found: object = what
    if isinstance(what, str | Path):
        if Path(what).is_dir():
            return read_run(what)
        if str(what) == DEFAULT and not Path(what).exists():
            found = load_population(DEFAULT)
        else:
            is_population = Path(what).exists() and "population" in stated_format(Path(what))
            found = load_population(what) if is_population else load_model(what)
    if isinstance(found, PopulationModel):
        return found.on_template()
    if not isinstance(found, Run | MotionModel):
        raise InputError(
            "A neural population has no anatomy of its own. View what `fit --population` makes of it."
        )
    return found
