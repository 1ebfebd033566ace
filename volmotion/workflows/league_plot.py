"""A benchmark's standings as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from volmotion.evaluation.league import EVERYONE, Standing


def plot_league(standings: Sequence[Standing], path: Path) -> None:
    """A panel for everyone and for each kind of breathing, with a row for each forecaster."""
    rows = {(row.group, row.horizon_s, row.forecaster): row for row in standings}
    groups = [group for group in (EVERYONE, "regular", "irregular") if any(key[0] == group for key in rows)]
    horizons_s = sorted({row.horizon_s for row in standings})
    names = [row.forecaster for row in standings if (row.group, row.horizon_s) == (EVERYONE, horizons_s[-1])]
    figure = Figure(figsize=(2 + 3.3 * len(groups), 1.8 + 0.32 * len(names)), layout="constrained")
    panels = figure.subplots(1, len(groups), sharex=True, sharey=True, squeeze=False)[0]
    colours = colormaps["viridis"](np.linspace(0.05, 0.75, len(horizons_s)))
    for panel, group in zip(panels, groups, strict=True):
        for n, horizon_s in enumerate(horizons_s):
            found = [rows[group, horizon_s, name] for name in names]
            means, lows, highs = np.transpose(
                [[(s or r.mean).nrmse for s in (r.mean, r.low, r.high)] for r in found]
            )
            heights = np.arange(len(names)) + 0.6 * ((n + 0.5) / len(horizons_s) - 0.5)
            panel.hlines(heights, lows, highs, color=colours[n], linewidth=1)
            panel.plot(means, heights, "o", color=colours[n], markersize=4, label=f"{horizon_s:g} s ahead")
        panel.set_title(f"{group} (n = {found[0].n_people})")
        panel.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(names)), names, parse_math=False)
    panels[0].set(xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
    figure.supxlabel("RMSE over the trace's SD: mean and 95% interval over n people", fontsize="medium")
    figure.savefig(path, dpi=150)
