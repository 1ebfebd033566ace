"""From files to a report."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context

from volmotion import __version__
from volmotion.errors import InputError, blame
from volmotion.io.atomic import new_file, require_apart
from volmotion.io.landmarks import read_tracks
from volmotion.io.run_folder import Run
from volmotion.io.scan import read_scan
from volmotion.io.viewable import Viewable, open_viewable
from volmotion.view.report.model_pages import add_model
from volmotion.view.report.page import FIGURE_STYLE, Page
from volmotion.view.report.run_pages import add_run


def write_report(
    what: Viewable,
    path: str | Path,
    *,
    truth: Path | None = None,
    scan: Sequence[Path] = (),
    series: Sequence[str] = (),
    phase_key: str | None = None,
    overwrite: bool = False,
) -> None:
    """Of a run, a model or a population. It holds pictures of the patient, but no names of files."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: A report is an HTML file. Give a name that ends in .html.")
    require_apart(Path(path), [truth, *scan])
    with new_file(path, overwrite=overwrite) as temporary, rc_context(FIGURE_STYLE):
        opened = open_viewable(what)
        run, model = (opened, opened.model) if isinstance(opened, Run) else (None, opened)
        if truth and run is None:
            raise InputError("True positions belong to a run, and this is a model. Leave them out.")
        page = Page(f"volmotion: {'a model' if run is None else 'a run'}")
        page.text("For research only. volmotion is not a medical device. Positions are LPS millimetres.")
        if model.quality.simulated:
            page.warning("The motion was learned from simulation, not from this patient or any other.")
        for n, phase in enumerate(model.quality.phases):
            if phase.problem:
                page.warning(phase.verdict(f"Phase {n}", is_reference=n == model.reference_phase))
        settings: dict[str, object] = {"report made by": f"volmotion {__version__}"}
        if run is not None:
            tracks = read_tracks(truth) if truth else None
            with blame(run.path):
                add_run(page, run, tracks)
            settings |= run.settings.model_dump() | run.versions
        add_model(page, model, read_scan(*scan, series=series, phase_key=phase_key) if scan else None)
        page.heading("Settings and versions")
        settings |= {
            "engine": model.quality.engine,
            "reference phase": model.reference_phase,
            "nodes": model.nodes,
        }
        page.table(["Setting", "value"], settings.items())
        temporary.write_text(page.html(), encoding="utf-8")
