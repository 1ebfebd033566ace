"""Carry a model file over to a daily scan."""

from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import blame
from volmotion.io.atomic import new_file, require_apart
from volmotion.io.images import read_volume
from volmotion.io.model_file import load_model, save_model
from volmotion.motion import carry_over


@dataclass(frozen=True)
class DailyReport:
    """`depth` runs from 0 at exhale to 1 at inhale. `shifts_mm` are those of the structures' centres."""

    depth: float
    shifts_mm: dict[str, tuple[float, float, float]]


def daily_files(
    model_path: Path, scan_path: Path, out: Path, *, series: str | None = None, overwrite: bool = False
) -> DailyReport:
    require_apart(out, [model_path, scan_path])
    with new_file(out, overwrite=overwrite) as temporary:
        old, volume = load_model(model_path), read_volume(scan_path, series=series)
        with blame(scan_path):
            new = carry_over(old, volume)
        save_model(new, temporary)
    shifts = {
        name: mask.centroid_mm - old.structures[name].centroid_mm for name, mask in new.structures.items()
    }
    depth = float(-new.phase_coefficients[:, 0].min() / new.full_breath)
    return DailyReport(depth, {name: tuple(shift.tolist()) for name, shift in shifts.items()})
