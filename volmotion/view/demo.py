"""The pictures that the demo ends with."""

from pathlib import Path

from volmotion.io.cine import read_cine
from volmotion.view.report.writing import write_report
from volmotion.view.viewing import Moments, view_files
from volmotion.workflows import phantom

REPORT, ANIMATION = "report.html", "animation.gif"
# About one breath, at the end of the run.
ANIMATION_S = 4.4


def write_demo_report(folder: Path) -> Path:
    data = folder / "phantom"
    write_report(folder / "run", folder / REPORT, truth=data / phantom.TRUTH, scan=[data / phantom.SCAN])
    return folder / REPORT


def write_demo_animation(folder: Path, *, progress: bool = False) -> Path:
    cine = read_cine(folder / "phantom" / phantom.CINE)
    moments = Moments(start_s=max(plane.times_s[-1] for plane in cine.planes) - ANIMATION_S)
    view_files(folder / "run", folder / ANIMATION, moments, cine=cine, hide=["landmarks"], progress=progress)
    return folder / ANIMATION
