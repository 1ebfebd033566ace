"""What a model alone gives: the mid-position, motion envelopes, and any phase or depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from volmotion.errors import blame
from volmotion.evaluation import Targets
from volmotion.io.atomic import new_folder, require_apart
from volmotion.io.model_file import load_model
from volmotion.motion import motion_envelope
from volmotion.workflows.export import MARKER
from volmotion.workflows.reports import to_json
from volmotion.workflows.state_files import Output, StateWriter


@dataclass(frozen=True)
class ModelExportReport:
    """Also written as export.json. `states` are the tags in the files' names."""

    states: tuple[str, ...]
    envelopes_ml: dict[str, float]
    faulty_phases: tuple[int, ...]


def export_model_files(
    model_path: Path,
    out: Path,
    output: Output,
    *,
    phases: Sequence[float] = (),
    depths: Sequence[float] = (),
    overwrite: bool = False,
) -> ModelExportReport:
    require_apart(out, [model_path, output.reference_series])
    with new_folder(out, overwrite=overwrite, marker=MARKER) as folder:
        model = load_model(model_path)
        with blame(model_path):
            states = {
                "mid_position": model.mid_position(),
                **{f"phase_{phase:g}": model.at_phase(phase) for phase in phases},
                **{f"depth_{depth:g}": model.at_depth(depth) for depth in depths},
            }
        writer = StateWriter(folder, model, Targets(model), output, len(states))
        for tag, state in states.items():
            writer.write(state, tag)
        envelopes = {
            name: motion_envelope(model, name) for name in model.structures if "mask" in output.contents
        }
        writer.write_masks(envelopes, "envelope_{}", "envelopes")
        envelopes_ml = {name: envelope.volume_ml for name, envelope in envelopes.items()}
        report = ModelExportReport(tuple(states), envelopes_ml, tuple(model.quality.problems))
        (folder / MARKER).write_text(to_json(report), encoding="utf-8")
    return report
