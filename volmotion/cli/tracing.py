"""Verbs for breathing traces."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from volmotion.cli.options import Forecaster, Json, Overwrite
from volmotion.cli.text import counted, listed, show, table

if TYPE_CHECKING:
    from volmotion.evaluation.forecasts import ForecastScore

Time = Annotated[str | None, Option(metavar="COLUMN", help="The time's column, by name or number from 1.")]
Columns = Annotated[list[str] | None, Option(metavar="COLUMN...", help="The channels.  [default: all]")]
TimeUnit = Annotated[str | None, Option(metavar="s|ms|us|min", help="The unit of the time.")]
Unit = Annotated[str | None, Option(metavar="mm|cm|m", help="The unit of the channels.")]
Rate = Annotated[float | None, Option(metavar="HZ", help="The rate of a file that has no times.")]
Resample = Annotated[float | None, Option(metavar="HZ", help="Lower the rate to this, such as a cine's.")]
SCORE_COLUMNS = ["MAE", "RMSE", "nRMSE", "max", "jitter", "in 95%", "ms a step"]


def _cells(score: "ForecastScore") -> list[str]:
    figures = (f"{value:.3f}" for value in (score.mae, score.rmse, score.nrmse, score.max, score.jitter))
    return [*figures, f"{score.coverage:.1%}", f"{score.step_ms:.2f}"]


def trace(
    path: Annotated[Path, Argument(metavar="TRACE", help="A CSV or text table, or a Varian .vxp file.")],
    horizon: Annotated[float | None, Option(metavar="S", help="Also forecast this far ahead.")] = None,
    forecaster: Forecaster = "transformer",
    out: Annotated[Path | None, Option(metavar="CSV", help="Write the forecasts.")] = None,
    resample: Resample = None,
    time_column: Time = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    unit: Unit = None,
    rate: Rate = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Describe a breathing trace, and forecast it."""
    from volmotion.io.traces import TraceFormat
    from volmotion.workflows.trace import trace_file

    layout = TraceFormat(time_column, columns or (), time_unit, unit, rate)
    report = trace_file(
        path, layout, rate_hz=resample, horizon_s=horizon, forecaster=forecaster, out=out, overwrite=overwrite
    )
    b, mm = report.breathing, report.unit or "units"
    lines = [
        f"{report.duration_s:.1f} s at {report.rate_hz:.3g} Hz of {listed(report.channels)}, in "
        f"{report.unit or 'the unit of the file'}.",
        *report.notes,
        f"{b.n_breaths} breaths, {b.regularity}: amplitude {b.amplitude:.3g} {mm} "
        f"(varies {b.amplitude_variation:.0%}), period {b.period_s:.1f} s (varies {b.period_variation:.0%}).",
        f"Mean speed {b.speed_per_s:.3g} {mm}/s. Drift {b.drift_per_min:+.2f} {mm}/min.",
    ]
    if report.scores:
        title = f"{horizon:g} s ahead, from {report.scored_from_s:.0f} s on"
        lines += [
            "",
            *table([[title, *SCORE_COLUMNS], *([name, *_cells(s)] for name, s in report.scores.items())]),
        ]
    show(report, lines, as_json=as_json)


def finetune(
    paths: Annotated[list[Path], Argument(metavar="TRACE", help="Traces of 40 s or more, laid out alike.")],
    out: Annotated[Path, Option(metavar="W.safetensors", help="The weights to write.")],
    steps: Annotated[int, Option(metavar="N", help="Steps of training.")] = 200,
    device: Annotated[str, Option(metavar="NAME", help="cpu or cuda.")] = "cpu",
    seed: Annotated[int, Option(metavar="N", min=0, help="Fixes the order of the examples.")] = 0,
    resample: Resample = None,
    time_column: Time = None,
    columns: Columns = None,
    time_unit: TimeUnit = None,
    unit: Unit = None,
    rate: Rate = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Fine-tune the transformer on your own traces."""
    from volmotion.io.traces import TraceFormat
    from volmotion.workflows.trace import finetune_files

    layout = TraceFormat(time_column, columns or (), time_unit, unit, rate)
    report = finetune_files(
        paths,
        layout,
        out,
        rate_hz=resample,
        n_steps=steps,
        device=device,
        seed=seed,
        overwrite=overwrite,
        progress=True,
    )
    outcome = (
        f"Step {report.best_step} did best on the traces' last quarter, at {report.error_share:.1%} of the "
        "shipped weights' error. That part chose the step, so judge the gain on other traces."
        if report.best_step
        else "No step beat the shipped weights on the traces' last quarter, so it holds those."
    )
    show(report, [f"Wrote {out}. {outcome}", f"Use it with --forecaster {out}"], as_json=as_json)


def benchmark(
    manifest: Annotated[Path, Argument(metavar="MANIFEST", help="A CSV with the columns path and person.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write.")],
    horizon: Annotated[
        list[float] | None, Option(metavar="S...", help="How far to look ahead.  [default: 0.25 0.5 0.75]")
    ] = None,
    forecaster: Annotated[
        list[str] | None,
        Option(metavar="NAME...", help="As for `trace`, or `finetuned`.  [default: all built in]"),
    ] = None,
    resample: Resample = None,
    noise: Annotated[
        float, Option(metavar="MM", help="Add localisation noise of this SD to each channel.")
    ] = 0.0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Compare forecasters on your recordings, under one causal protocol."""
    from volmotion.forecast import FORECASTERS
    from volmotion.workflows.benchmark import benchmark_files

    report = benchmark_files(
        manifest,
        out,
        forecasters=forecaster or list(FORECASTERS),
        horizons_s=horizon or (0.25, 0.5, 0.75),
        rate_hz=resample,
        noise=noise,
        overwrite=overwrite,
        progress=True,
    )
    lines = [
        f"Wrote {out}: {counted(report.n_recordings, 'recording')}, in {report.unit or 'their own units'}."
    ]
    lines.append(
        "Each figure, max included, is a mean over people."
        + " Only nRMSE compares across units." * (not report.unit)
    )
    for (group, horizon_s, n), found in groupby(
        report.standings, lambda s: (s.group, s.horizon_s, s.n_people)
    ):
        rows = [
            [
                f"{group}, {n} {'person' if n == 1 else 'people'}, {horizon_s:g} s ahead",
                *SCORE_COLUMNS,
                "nRMSE, 95% CI",
            ]
        ]
        for row in found:
            interval = f"{row.low.nrmse:.3f}-{row.high.nrmse:.3f}" if row.low and row.high else "-"
            rows.append([row.forecaster, *_cells(row.mean), interval])
        lines += ["", *table(rows)]
    show(report, lines, as_json=as_json)
