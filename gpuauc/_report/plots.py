"""The report's plots, in matplotlib."""

from __future__ import annotations

import io
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import FuncFormatter, NullLocator

from gpuauc._inputs.dtypes import HostArray
from gpuauc._report.contents import Contents
from gpuauc._report.forest import draw_forest, forest_height
from gpuauc._report.formats import fixed, percent
from gpuauc._report.layout import defined, slicings
from gpuauc._report.style import GREY, INK, LEGEND_ENTRIES, label, styled, styles

_PANEL = (5.0, 4.1)  # Inches.
_HISTOGRAM_HEIGHT = 2.5


class Plot(NamedTuple):
    name: str
    title: str
    draw: Callable[[FigureBase, Contents], None]
    size: tuple[float, float] = _PANEL

    @property
    def wide(self) -> bool:
        return self.size != _PANEL


def plots_of(contents: Contents) -> list[Plot]:
    """The plots that this report has."""
    drawings = contents.drawings.values()
    if not drawings:
        return []
    *plots, calibration, scores, slices = PLOTS
    if any(drawing.calibration is not None for drawing in drawings):
        plots.append(calibration)
    n_rows, n_columns = _score_grid(contents)
    size = _PANEL if n_columns == 1 else (2 * _PANEL[0], _HISTOGRAM_HEIGHT * n_rows)
    plots.append(scores._replace(size=size))
    if slicings(contents.rankings):
        plots.append(slices._replace(size=(2 * _PANEL[0], forest_height(contents))))
    return plots


def render(plot: Plot, contents: Contents, kind: Literal["png", "svg"]) -> bytes:
    """A PNG stands alone and has its title; an SVG gets one from the page."""
    with styled():
        figure = Figure(plot.size, layout="constrained")
        plot.draw(figure, contents)
        if kind == "png":
            figure.suptitle(plot.title, fontweight="bold")
        picture = io.BytesIO()
        metadata = {"Date": None} if kind == "svg" else None
        figure.savefig(picture, format=kind, dpi=160, metadata=metadata)
    return picture.getvalue()


def overview(contents: Contents) -> Figure:
    from matplotlib import pyplot

    plots = plots_of(contents)
    if not plots:
        if defined(contents.rankings):
            raise ValueError("This report has too many columns to plot; evaluate some of them.")
        raise ValueError("This report has only one class, so there is nothing to plot.")
    rows: list[list[Plot]] = []
    for plot in plots:
        has_gap = rows and len(rows[-1]) == 1 and not rows[-1][0].wide
        if has_gap and not plot.wide:
            rows[-1].append(plot)
        else:
            rows.append([plot])
    heights = [row[0].size[1] for row in rows]
    with styled():
        figure = pyplot.figure(figsize=(2 * _PANEL[0], sum(heights)), layout="constrained")
        grid = figure.add_gridspec(len(rows), 2, height_ratios=heights)
        for index, row in enumerate(rows):
            for column, plot in enumerate(row):
                panel = figure.add_subfigure(grid[index, slice(None) if plot.wide else column])
                panel.suptitle(plot.title, fontweight="bold")
                plot.draw(panel, contents)
    return figure


def _roc(figure: FigureBase, contents: Contents) -> None:
    axes = _roc_axes(figure, contents, np.array([0.0, 1.0]), "lower right")
    axes.set_xlim(-0.01, 1.01)


def _roc_log(figure: FigureBase, contents: Contents) -> None:
    lowest = min(drawing.roc.x[drawing.roc.x > 0][0] for drawing in contents.drawings.values())
    left = 10.0 ** math.floor(math.log10(max(min(lowest, contents.summary["max_fpr"], 0.01), 1e-9)))
    axes = _roc_axes(figure, contents, np.geomspace(left, 1, 150), "upper left")
    axes.set_xscale("log")
    axes.set_xlim(left, 1.05)
    axes.set_xlabel("False positive rate (log scale)")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda rate, _: f"{rate:g}"))
    axes.xaxis.set_minor_locator(NullLocator())


def _roc_axes(figure: FigureBase, contents: Contents, grid: HostArray, corner: str) -> Axes:
    axes = _unit_axes(figure, "False positive rate", "True positive rate")
    axes.plot(grid, grid, color=GREY, linewidth=0.9, linestyle=":")
    entries: list[tuple[Artist, str]] = []
    for name, style in styles(contents):
        model, band = contents.rankings[name], contents.details[name]["band"]
        if band is not None:
            axes.fill_between(
                band["fpr"], band["low"], band["high"], color=style["color"], alpha=0.15, lw=0
            )
        (line,) = axes.plot(*contents.drawings[name].roc.through(grid), **style)
        point = model["operating_point"]
        _mark(axes, point["fpr"], point["tpr"], style["color"])
        entries.append((line, f"{label(name)} (AUC {fixed(model['auc'])})"))
    max_fpr = contents.summary["max_fpr"]
    limit = axes.axvline(max_fpr, color=GREY, linewidth=0.9, linestyle="--")
    _legend(axes, entries, (limit, f"FPR limit, {percent(max_fpr)}"), corner)
    return axes


def _precision_recall(figure: FigureBase, contents: Contents) -> None:
    axes = _unit_axes(figure, "Recall", "Precision")
    entries: list[tuple[Artist, str]] = []
    for name, style in styles(contents):
        model = contents.rankings[name]
        recall, precision = contents.drawings[name].precision_recall
        # Average precision is the area under these steps.
        (line,) = axes.step([0, *recall], [precision[0], *precision], where="pre", **style)
        point = model["operating_point"]
        if point["threshold"] is not None:
            _mark(axes, point["tpr"], point["precision"], style["color"])
        entries.append((line, f"{label(name)} (AP {fixed(model['average_precision'])})"))
    axes.set_xlim(-0.01, 1.01)
    guide = None
    if (base_rate := contents.summary["counts"]["base_rate"]) is not None:
        floor = axes.axhline(base_rate, color=GREY, linewidth=0.9, linestyle="--")
        guide = floor, f"Base rate, {percent(base_rate)}"
    _legend(axes, entries, guide, "best")


def _calibration(figure: FigureBase, contents: Contents) -> None:
    axes = _unit_axes(figure, "Mean predicted probability", "Share of positives")
    entries: list[tuple[Artist, str]] = []
    highest = 0.0
    for name, style in styles(contents):
        if (curve := contents.drawings[name].calibration) is not None:
            (line,) = axes.plot(*curve, marker="o", markersize=4, **style)
            brier = fixed(contents.details[name]["brier_score"])
            entries.append((line, f"{label(name)} (Brier {brier})"))
            highest = max(highest, curve.x.max(), curve.y.max())
    (ideal,) = axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.9, linestyle="--", zorder=1)
    # With a rare class, all the points are near the origin.
    limits = np.array([-0.01, 1.02]) * min(1.1 * highest, 1)
    axes.set(xlim=limits, ylim=limits)
    _legend(axes, entries, (ideal, "Perfectly calibrated"), "best")


def _score_grid(contents: Contents) -> tuple[int, int]:
    """Up to three models fill the gap that no calibration leaves; otherwise they take the width."""
    n_models = len(contents.drawings)
    if n_models <= 3 and all(drawing.calibration is None for drawing in contents.drawings.values()):
        return n_models, 1
    n_columns = 2 if n_models in (1, 2, 4) else 3
    return math.ceil(n_models / n_columns), n_columns


def _scores(figure: FigureBase, contents: Contents) -> None:
    drawings = contents.drawings
    n_rows, n_columns = _score_grid(contents)
    for index, (name, style) in enumerate(styles(contents)):
        axes = figure.add_subplot(n_rows, min(n_columns, len(drawings)), index + 1)
        edges, pos, neg, by_rank = drawings[name].histogram
        for shares, color, kind in ((neg, GREY, "Negatives"), (pos, style["color"], "Positives")):
            axes.stairs(shares, edges, fill=True, color=color, alpha=0.3, label=kind)
            axes.stairs(shares, edges, color=color, linewidth=1.1)
        model = contents.rankings[name]
        cut = (model["at_threshold"] or model["operating_point"])["threshold"]
        if isinstance(cut, int | float) and not by_rank and edges[0] <= cut <= edges[-1]:
            kind = "Given threshold" if model["at_threshold"] else "Threshold"
            axes.axvline(cut, color=INK, linewidth=0.9, linestyle="--", label=kind)
        axes.set_title(label(name))
        axes.set_xlabel("Rank among the distinct scores" if by_rank else "Score")
        axes.set_ylabel("Share of class")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))
        axes.legend()


def _unit_axes(figure: FigureBase, x_label: str, y_label: str) -> Axes:
    axes: Axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, ylim=(-0.01, 1.02))
    return axes


def _mark(axes: Axes, x: float, y: float, color: str) -> None:
    axes.plot(x, y, "o", color=color, markersize=7, markeredgecolor="white", zorder=3)


def _legend(
    axes: Axes, entries: list[tuple[Artist, str]], guide: tuple[Artist, str] | None, corner: Any
) -> None:
    """With too many models to list, the page's table is the legend."""
    shown = [*(entries if len(entries) <= LEGEND_ENTRIES else ()), *([guide] if guide else ())]
    if shown:
        axes.legend(*zip(*shown, strict=True), loc=corner).set_in_layout(False)


PLOTS = (
    Plot("roc", "ROC curve", _roc),
    Plot("roc_log", "ROC curve at low false positive rates", _roc_log),
    Plot("precision_recall", "Precision and recall", _precision_recall),
    Plot("calibration", "Calibration", _calibration),
    Plot("scores", "Scores by class", _scores),
    Plot("slices", "AUC by slice, worst first", draw_forest),
)
