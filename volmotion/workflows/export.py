"""The states of a run as files."""

from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import blame
from volmotion.io.atomic import new_folder, require_apart
from volmotion.io.run_folder import TIME_DECIMALS, read_run
from volmotion.io.specs import ExportRow
from volmotion.io.tables import new_table
from volmotion.workflows.reports import to_json, with_progress
from volmotion.workflows.selection import Selection
from volmotion.workflows.state_files import Output, StateWriter

MARKER, INDEX = "export.json", "index.csv"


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
    output: Output,
    *,
    ahead: bool = True,
    include_untrusted: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> ExportReport:
    """The times of the selection are the moments that the states show."""
    require_apart(out, [run_path, output.reference_series])
    with new_folder(out, overwrite=overwrite, marker=MARKER) as folder:
        run = read_run(run_path)
        times_s = run.timeline.target_times_s if ahead else run.timeline.times_s
        trusted = run.timeline.statuses == "ok"
        usable = trusted | include_untrusted
        with blame(run_path):
            steps = selection.steps(times_s, usable)
        written = [n for n in steps if usable[n]]
        writer = StateWriter(folder, run.model, run.targets, output, len(written))
        with new_table(folder / INDEX, ExportRow.header()) as index:
            for n in with_progress(steps, "Exporting", unit="state", show=progress):
                step = run[n]
                state = step.ahead if ahead else step.now
                tag = f"{n:06d}" if trusted[n] else f"{n:06d}_{state.status}"
                files = writer.write(state, tag) if usable[n] else [("left_out", "", "")]
                when_s = round(step.now.time_s, TIME_DECIMALS), round(state.time_s, TIME_DECIMALS)
                index.write_rows([n, *when_s, state.status, state.reason, *file] for file in files)
        report = ExportReport(
            ahead=ahead,
            contents=tuple(output.contents),
            n_states=len(written),
            n_untrusted=int((~trusted[written]).sum()),
            n_left_out=len(steps) - len(written),
            first_time_s=float(times_s[written[0]]),
            last_time_s=float(times_s[written[-1]]),
        )
        (folder / MARKER).write_text(to_json(report), encoding="utf-8")
    return report
