"""What a model alone gives: the mid-position, motion envelopes, and any phase or depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import blame
from volmotion.io.atomic import new_folder, require_apart
from volmotion.io.images import write_volume
from volmotion.io.model_file import load_model
from volmotion.motion import motion_envelope
from volmotion.workflows.export import DEFAULT_CONTENTS, MARKER, SUFFIX, start_export, write_state
from volmotion.workflows.reports import to_json


@dataclass(frozen=True)
class ModelExportReport:
    """Also written as export.json. `states` are the tags in the files' names."""

    states: tuple[str, ...]
    envelopes_ml: dict[str, float]
    faulty_phases: tuple[int, ...]


def export_model_files(
    model_path: Path,
    out: Path,
    *,
    phases: Sequence[float] = (),
    depths: Sequence[float] = (),
    contents: Sequence[str] = DEFAULT_CONTENTS,
    overwrite: bool = False,
) -> ModelExportReport:
    require_apart(out, [model_path])
    with new_folder(out, overwrite=overwrite, marker=MARKER) as folder:
        model = load_model(model_path)
        with blame(model_path):
            states = {
                "mid_position": model.mid_position(),
                **{f"phase_{phase:g}": model.at_phase(phase) for phase in phases},
                **{f"depth_{depth:g}": model.at_depth(depth) for depth in depths},
            }
        with blame(out):
            names = start_export(folder, model, contents, len(states))
        for tag, state in states.items():
            write_state(state, contents, names, folder, tag)
        envelopes_ml = {}
        for structure, name in names.items():
            envelope = motion_envelope(model, structure)
            write_volume(envelope, folder / f"envelope_{name}{SUFFIX}")
            envelopes_ml[structure] = envelope.volume_ml
        report = ModelExportReport(tuple(states), envelopes_ml, tuple(model.quality.problems))
        (folder / MARKER).write_text(to_json(report), encoding="utf-8")
    return report
