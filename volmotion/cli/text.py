"""Reports as text for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from volmotion.evaluation import Evaluation, Tre
    from volmotion.evaluation.steps import Scores

WHY_LEFT_OUT = {"warming_up": "warming up", "no_truth": "without truth"}
MAX_NAMES_SHOWN = 12
SIMULATED = "This model's motion was learned from simulation, not from people."


def show(report: object, lines: Sequence[str], *, as_json: bool) -> None:
    from volmotion.workflows.reports import to_json

    typer.echo(to_json(report) if as_json else "\n".join(lines) + "\n", nl=False)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column is set to the left, and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def tre_table(title: str, rows: Mapping[str, "Tre"]) -> list[str]:
    cells = [[title, "mean", "SD", "95th", "max", "L-R", "A-P", "S-I"]]
    for label, tre in rows.items():
        figures = (tre.mean_mm, tre.sd_mm, tre.p95_mm, tre.max_mm, *tre.axis_mean_mm)
        cells.append([label, *(f"{mm:.2f}" for mm in figures)])
    return table(cells)


def scores_table(title: str, scores: "Scores", horizon_s: float) -> list[str]:
    rows = {
        "No motion model": scores.no_motion_model,
        f"No forecast ({horizon_s:g} s late)": scores.no_forecast,
        f"Forecast, {horizon_s:g} s ahead": scores.ahead,
        "Estimate of the present": scores.now,
    }
    return tre_table(title, rows)


def evaluation_lines(result: "Evaluation") -> list[str]:
    overall = result.overall
    what = listed(list(result.points)) if len(result.points) == 1 else counted(len(result.points), "point")
    left_out = ", ".join(f"{n} {WHY_LEFT_OUT.get(why, why)}" for why, n in result.left_out.items())
    return [
        *scores_table(f"TRE of {what}, mm", overall, result.horizon_s),
        "",
        f"Scored {result.n_scored} of {result.n_steps} steps; left out: {left_out or 'none'}.",
        f"The 95% radius held the truth {overall.ahead_coverage:.0%} of the time ahead, "
        f"and {overall.now_coverage:.0%} now.",
    ]


def fact_lines(facts: Mapping[str, Any], indent: str = "  ") -> Iterator[str]:
    for key, value in facts.items():
        parts = value if isinstance(value, list) else [value]
        if parts and isinstance(parts[0], dict):
            for part in parts:
                yield f"{indent}{key}:"
                yield from fact_lines(part, indent + "  ")
        else:
            yield f"{indent}{key}: {listed(parts)}"


def listed(values: Sequence[object]) -> str:
    words = [f"{round(value, 3):.13g}" if isinstance(value, float) else str(value) for value in values]
    if len(words) > MAX_NAMES_SHOWN:
        words[MAX_NAMES_SHOWN:] = [f"and {len(words) - MAX_NAMES_SHOWN} more"]
    return ", ".join(words) or "none"
