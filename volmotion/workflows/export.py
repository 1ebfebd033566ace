"""The states of a run as fields, volumes and masks."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import InputError, blame
from volmotion.io.atomic import distinct_names, new_folder, require_apart
from volmotion.io.images import write_field, write_volume
from volmotion.io.run_folder import TIME_DECIMALS, read_run
from volmotion.io.specs import ExportRow
from volmotion.io.tables import new_table
from volmotion.motion import MotionModel, MotionState
from volmotion.workflows.reports import to_json, with_progress
from volmotion.workflows.selection import Selection

MARKER, INDEX, SUFFIX = "export.json", "index.csv", ".nii.gz"
# Before compression, which gains little except on masks.
BYTES_PER_VOXEL = {"field": 12.0, "opposite_field": 12.0, "volume": 4.0, "mask": 0.1}
DEFAULT_CONTENTS = ("field", "volume", "mask")


@dataclass(frozen=True)
class ExportReport:
    """Also written as export.json. `n_untrusted` of the states written are not ok, and are named so."""

    ahead: bool
    contents: tuple[str, ...]
    n_states: int
    n_untrusted: int
    n_left_out: int
    first_time_s: float
    last_time_s: float


def export_files(
    run_path: Path,
    out: Path,
    selection: Selection,
    *,
    ahead: bool = True,
    contents: Sequence[str] = DEFAULT_CONTENTS,
    include_untrusted: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> ExportReport:
    """The times of the selection are the moments that the states show."""
    require_apart(out, [run_path])
    with new_folder(out, overwrite=overwrite, marker=MARKER) as folder:
        run = read_run(run_path)
        times_s = run.timeline.target_times_s if ahead else run.timeline.times_s
        trusted = run.timeline.statuses == "ok"
        usable = trusted | include_untrusted
        with blame(run_path):
            steps = selection.steps(times_s, usable)
        written = [n for n in steps if usable[n]]
        with blame(out):
            names = start_export(folder, run.model, contents, len(written))
        with new_table(folder / INDEX, ExportRow.header()) as index:
            for n in with_progress(steps, "Exporting", unit="state", show=progress):
                step = run[n]
                state = step.ahead if ahead else step.now
                tag = f"{n:06d}" if trusted[n] else f"{n:06d}_{state.status}"
                files = (
                    write_state(state, contents, names, folder, tag) if usable[n] else [("left_out", "", "")]
                )
                when_s = round(step.now.time_s, TIME_DECIMALS), round(state.time_s, TIME_DECIMALS)
                index.write_rows([n, *when_s, state.status, state.reason, *file] for file in files)
        report = ExportReport(
            ahead=ahead,
            contents=tuple(contents),
            n_states=len(written),
            n_untrusted=int((~trusted[written]).sum()),
            n_left_out=len(steps) - len(written),
            first_time_s=float(times_s[written[0]]),
            last_time_s=float(times_s[written[-1]]),
        )
        (folder / MARKER).write_text(to_json(report), encoding="utf-8")
    return report


def start_export(folder: Path, model: MotionModel, contents: Sequence[str], n_states: int) -> dict[str, str]:
    """Check the room and write the reference. Returns each structure's name in files."""
    _require_room(folder, model, contents, n_states)
    names = distinct_names(model.structures) if "mask" in contents else {}
    write_volume(model.reference, folder / f"reference{SUFFIX}")
    for structure, name in names.items():
        write_volume(model.structures[structure], folder / f"reference_mask_{name}{SUFFIX}")
    return names


def _require_room(folder: Path, model: MotionModel, contents: Sequence[str], n_states: int) -> None:
    if not contents or set(contents) - set(BYTES_PER_VOXEL):
        raise InputError("Choose what to export from fields, opposite fields, volumes and masks.")
    per_voxel = sum(BYTES_PER_VOXEL[c] * (len(model.structures) if c == "mask" else 1) for c in contents)
    if not per_voxel:
        raise InputError("The model has no structures, so there are no masks to export. Give them to `fit`.")
    needed, free = n_states * per_voxel * model.reference.grid.n_voxels, shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{n_states} states need about {needed / 1e9:.2g} GB, but {free / 1e9:.2g} GB is free. "
            "Export fewer with --count."
        )


def write_state(
    state: MotionState, contents: Sequence[str], names: dict[str, str], folder: Path, tag: str
) -> list[tuple[str, str, str]]:
    """Returns the content, structure and name of each file written."""
    files = []
    for content in contents:
        file = f"{content}_{tag}{SUFFIX}"
        if content == "mask":
            for structure, name in names.items():
                file = f"mask_{name}_{tag}{SUFFIX}"
                write_volume(state.mask(structure), folder / file)
                files.append((content, structure, file))
            continue
        if content == "volume":
            write_volume(state.volume(), folder / file)
        else:
            write_field(state.field() if content == "field" else state.field().inverse(), folder / file)
        files.append((content, "", file))
    return files
