"""The sections on a model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from volmotion.arrays import BoolArray, FloatArray
from volmotion.errors import InputError
from volmotion.geometry import Grid, Volume
from volmotion.geometry.intensity import intensity_range
from volmotion.geometry.resample import resample, resample_field
from volmotion.geometry.surface import structure_colours
from volmotion.motion import MotionModel, motion_range_mm
from volmotion.view.pictures import (
    PLANES,
    body_box,
    body_outline,
    focus_mm,
    grey,
    upright_slice,
    volume_change,
)
from volmotion.view.report.page import Page, new_figure

MAX_MODES, MAX_OUTLINES, MAX_PHASE_ROWS = 3, 8, 30
EDGE_LETTERS = {"axial": "RLAP", "coronal": "RLSI", "sagittal": "APSI"}
ARROW_PIXELS = 14
MARKS: dict[str, Any] = {"color": "white", "path_effects": [withStroke(linewidth=2.2, foreground="black")]}


class Panels:
    """Rows of the three planes through the target."""

    def __init__(self, model: MotionModel) -> None:
        self.model, self.window = model, intensity_range(model.reference.array)
        self.outline = body_outline(model.reference)
        box, centre_mm = body_box(model.reference, self.outline), focus_mm(model)
        self.grids = {plane: upright_slice(box, plane, centre_mm) for plane in PLANES}
        if (grid := model.reference.grid).size.min() == 1:
            facing = np.abs(grid.direction[:, grid.size.argmin()]).argmax()
            plane = ("sagittal", "coronal", "axial")[facing]
            self.grids = {plane: self.grids[plane]}

    def cut(self, array: FloatArray, grid: Grid, plane: str) -> FloatArray:
        return resample(np.ascontiguousarray(array, np.float32), grid, self.grids[plane], extend=True)[0]

    def inside(self, plane: str) -> BoolArray:
        return self.cut(self.outline.array, self.outline.grid, plane) > 0.5

    def shades(self, volume: Volume, plane: str) -> FloatArray:
        return grey(self.cut(volume.array, volume.grid, plane), self.window)

    def figure(
        self, titles: Sequence[str], draw: Callable[[Any, int, str], Any], bars: Sequence[str] = ()
    ) -> Figure:
        widths = [grid.size[0] for grid in self.grids.values()]
        tallest = max(grid.size[1] for grid in self.grids.values())
        figure = new_figure(len(titles) * min(7.8 * tallest / sum(widths), 3.4) + 0.3)
        for row, panels in enumerate(
            figure.subplots(len(titles), len(widths), width_ratios=widths, squeeze=False)
        ):
            for panel, plane in zip(panels, self.grids, strict=True):
                image = draw(panel, row, plane)
                self._decorate(panel, plane)
            panels[0].set_ylabel(titles[row])
            if bars:
                figure.colorbar(image, ax=panels, label=bars[row], shrink=0.8, pad=0.015)
        return figure

    def _decorate(self, panel: Any, plane: str) -> None:
        panel.set(xticks=[], yticks=[])
        panel.spines[:].set_visible(False)
        places = (0.04, 0.5), (0.96, 0.5), (0.5, 0.95), (0.5, 0.025)
        for letter, place in zip(EDGE_LETTERS[plane], places, strict=True):
            panel.text(*place, letter, transform=panel.transAxes, ha="center", va="center", size=7, **MARKS)
        grid = self.grids[plane]
        height, length = 0.93 * grid.size[1], 50 / grid.spacing_mm[0]
        panel.plot([4, 4 + length], [height] * 2, lw=1.2, scalex=False, scaley=False, **MARKS)
        panel.text(4, height - 3, "50 mm", size=6.5, **MARKS)


def add_model(page: Page, model: MotionModel, scan: Sequence[Volume] | None) -> None:
    panels = Panels(model)
    page.heading("The model")
    page.text(
        f"The reference has {model.reference.grid}. Its modes, {model.n_modes} in all, come from "
        f"{model.n_phases} phases ({model.quality.engine}). "
        f"A full breath moves the organs {model.breath_mm:.1f} mm."
    )
    page.figure(
        _anatomy(panels), "The reference and its structures; dashed, where the model has them at full inhale."
    )
    if model.structures:
        rows = (
            [name, mask.volume_ml, *motion_range_mm(model, name).tolist()]
            for name, mask in model.structures.items()
        )
        page.table(["Structure", "ml", "L-R range, mm", "A-P", "S-I"], rows)
    page.heading("Registration")
    _add_overlays(page, panels, scan)
    _add_checks(page, model)
    page.heading("Modes")
    page.figure(
        _modes(panels),
        "Each mode at its largest in the scan. Arrows are in the plane; the first row's are to scale.",
    )
    page.figure(
        _cycle(model), "The modes' coefficients over the phases, and each mode's share of the squared motion."
    )


def _anatomy(panels: Panels) -> Figure:
    model, inhale = panels.model, panels.model.at_depth(1)
    colours = dict(list(structure_colours(model.structures).items())[:MAX_OUTLINES])
    masks = {name: (model.structures[name], inhale.mask(name)) for name in colours}

    def draw(panel: Any, _: int, plane: str) -> None:
        panel.imshow(panels.shades(model.reference, plane), cmap="gray", vmin=0, vmax=1)
        for name, colour in colours.items():
            for mask, style in zip(masks[name], ("solid", "dashed"), strict=True):
                if (share := panels.cut(mask.array, mask.grid, plane)).min() < 0.5 < share.max():
                    panel.contour(share, [0.5], colors=colour, linewidths=0.9, linestyles=style)

    figure = panels.figure([""], draw)
    if colours:
        handles = [Line2D([], [], color=colour) for colour in colours.values()]
        figure.legend(
            handles, [name[:30] for name in colours], loc="outside lower center", ncols=min(len(colours), 6)
        )
    return figure


def _add_overlays(page: Page, panels: Panels, scan: Sequence[Volume] | None) -> None:
    model = panels.model
    deepest = int(np.abs(model.phase_coefficients[:, 0]).argmax())
    state = model.at_phase(deepest)
    if scan is None:
        pairs = {"reference and model": (model.reference, state.volume())}
        caption = (
            f"The reference (magenta) and the model's phase {deepest} (green). --scan adds the real one."
        )
    else:
        if (
            len(scan) != model.n_phases
            or scan[0].grid.difference(model.reference.grid)
            or not np.array_equal(scan[model.reference_phase].array, model.reference.array)
        ):
            raise InputError(
                "The scan is not the one that the model was fitted on, or its phases are in another order. "
                "Give it as you gave it to fit, or give none."
            )
        pairs = {"before": (model.reference, scan[deepest]), "after": (state.volume(), scan[deepest])}
        caption = f"Phase {deepest} (green) and the reference (magenta), before and after the model moves it."

    def overlay(panel: Any, row: int, plane: str) -> None:
        ours, theirs = (panels.shades(volume, plane) for volume in list(pairs.values())[row])
        panel.imshow(np.dstack([ours, theirs, ours]))

    page.figure(panels.figure(list(pairs), overlay), caption)
    jacobian = volume_change(state)
    maps = [(jacobian, "PuOr", 0.5, 1.5), (model.doubt * abs(state.coefficients[0]), "viridis", 0, 5)]

    def draw(panel: Any, row: int, plane: str) -> Any:
        return _tinted(panel, panels, plane, *maps[row])

    figure = panels.figure(["change of volume", "doubt"], draw, ["Jacobian", "RMS, mm"])
    page.figure(
        figure,
        f"At phase {deepest}. Tissue swells where the Jacobian is over 1. Doubt is large where organs slide.",
    )


def _tinted(
    panel: Any, panels: Panels, plane: str, values: FloatArray, colours: str, low: float, high: float
) -> Any:
    model = panels.model
    panel.imshow(panels.shades(model.reference, plane), cmap="gray", vmin=0, vmax=1)
    inside = panels.inside(plane)
    shown = np.where(inside, panels.cut(values, model.nodes, plane), np.nan)
    return panel.imshow(shown, cmap=colours, vmin=low, vmax=high, alpha=0.7)


def _add_checks(page: Page, model: MotionModel) -> None:
    quality = model.quality
    if "population" in quality.engine:
        page.text("The motion comes from other people, so there are no checks of this patient's phases.")
        return
    worst = sorted(
        enumerate(quality.phases), key=lambda pair: (not pair[1].problem, -pair[1].left_out_error_mm)
    )
    page.table(
        ["Phase", "motion, mm", "similarity before", "after", "least Jacobian", "folded, %", "left out, mm"],
        (
            [
                n,
                p.motion_mm,
                p.similarity_before,
                p.similarity_after,
                p.least_jacobian,
                100 * p.folded_share,
                None if p.problem else p.left_out_error_mm,
            ]
            for n, p in sorted(worst[:MAX_PHASE_ROWS], key=lambda pair: pair[0])
            if n != model.reference_phase
        ),
    )
    if quality.inverse_consistency_mm:
        page.text(
            "Inverse consistency: mean {:.1f} mm, 95th percentile {:.1f} mm.".format(
                *quality.inverse_consistency_mm
            )
        )


def _modes(panels: Panels) -> Figure:
    model, count = panels.model, min(panels.model.n_modes, MAX_MODES)
    peaks = [values[np.abs(values).argmax()] for values in model.phase_coefficients.T[:count]]
    fields = [np.float32(peak) * mode for peak, mode in zip(peaks, model.modes_mm, strict=False)]
    lengths = [np.linalg.norm(field, axis=-1) for field in fields]
    limits = [np.percentile(length[model.body], 99) + 1e-6 for length in lengths]

    def draw(panel: Any, row: int, plane: str) -> Any:
        image, grid = (
            _tinted(panel, panels, plane, lengths[row], "viridis", 0, limits[row]),
            panels.grids[plane],
        )
        some = np.s_[ARROW_PIXELS // 2 :: ARROW_PIXELS, ARROW_PIXELS // 2 :: ARROW_PIXELS]
        vectors = (resample_field(fields[row], model.nodes, grid)[0] @ grid.direction / grid.spacing_mm)[some]
        shown = panels.inside(plane)[some]
        y, x = (index[some][shown] for index in np.indices(grid.shape[1:]))
        style = {"angles": "xy", "scale_units": "xy", "color": "white", "width": 0.004, "minlength": 0}
        panel.quiver(x, y, *vectors[shown].T[:2], scale=limits[row] / limits[0], **style)
        return image

    return panels.figure([f"mode {n + 1}" for n in range(count)], draw, ["mm"] * count)


def _cycle(model: MotionModel) -> Figure:
    figure = new_figure(2.4)
    cycle, shares = figure.subplots(1, 2, width_ratios=[2, 1])
    colours = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]
    for n, (values, colour) in enumerate(zip(model.phase_coefficients.T, colours, strict=False)):
        cycle.plot(values, ".-", color=colour, label=f"mode {n + 1}")
    cycle.set(xlabel="phase", ylabel="RMS motion over the body, mm")
    cycle.xaxis.get_major_locator().set_params(integer=True)
    cycle.legend()
    percents = 100 * np.array(model.quality.variance_shares)
    shares.bar_label(
        shares.bar(list(map(str, range(1, len(percents) + 1))), percents, color=colours), fmt="%.1f"
    )
    shares.set(xlabel="mode", ylabel="share, %", ylim=(0, 112))
    return figure
