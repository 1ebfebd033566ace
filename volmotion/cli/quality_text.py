"""A model's quality checks as text."""

from typing import TYPE_CHECKING

from volmotion.cli.text import SIMULATED, figure, table

if TYPE_CHECKING:
    from volmotion.workflows.fit import FitReport

# Of a longer scan, the table has the phases that the model explains least.
MAX_ROWS = 20


def quality_lines(report: "FitReport") -> list[str]:
    quality = report.quality
    worst = sorted(enumerate(quality.phases), key=lambda pair: -pair[1].left_out_error_mm)[:MAX_ROWS]
    rows = [["Phase", "motion, mm", "similarity before", "after", "Jacobian, 1-99%", "least", "left out, mm"]]
    for n, phase in sorted(worst, key=lambda pair: pair[0]):
        if n != report.reference_phase:
            similarities = [figure(phase.similarity_before), figure(phase.similarity_after)]
            jacobians = ["-".join(map(figure, phase.jacobian_range)), figure(phase.least_jacobian)]
            left_out = figure(None if phase.problem else phase.left_out_error_mm)
            rows.append([str(n), f"{phase.motion_mm:.1f}", *similarities, *jacobians, left_out])
    lines = [*table(rows), f"Variance by mode: {', '.join(f'{s:.1%}' for s in quality.variance_shares)}."]
    if quality.inverse_consistency_mm:
        lines.append(
            "Inverse consistency: mean {:.1f} mm, 95th {:.1f} mm.".format(*quality.inverse_consistency_mm)
        )
    else:
        lines.append("With no images of the phases, the fields and their direction are unchecked.")
    lines += _range_lines(report)
    for n in quality.problems:
        name = f"Phase {n} ({report.phase_names[n]})"
        lines += ["", f"WARNING: {quality.phases[n].verdict(name, is_reference=n == report.reference_phase)}"]
    return lines


def population_lines(report: "FitReport") -> list[str]:
    """For a model that was placed from a population, and so has no registrations to check."""
    exhale = report.phase_names[report.reference_phase]
    depth = "the depth of the inhale" if len(report.phase_names) > 1 else "the population's usual depth"
    return [
        *[SIMULATED] * report.quality.simulated,
        f"The organs move {report.breath_mm:.1f} mm, at {depth}.",
        *_range_lines(report),
        "",
        f"The reference is {exhale}, taken as end-exhale. Structures and points must be on it.",
    ]


def _range_lines(report: "FitReport") -> list[str]:
    travel = [[name, *(f"{mm:.1f}" for mm in along)] for name, along in report.structures.items()]
    return ["", *table([["Motion range, mm", "L-R", "A-P", "S-I"], *travel])] if travel else []
