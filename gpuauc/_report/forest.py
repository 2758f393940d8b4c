"""The forest plot: each slice's AUC with its interval, worst first."""

from __future__ import annotations

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D

from gpuauc._report.contents import Contents
from gpuauc._report.formats import rows
from gpuauc._report.layout import Slice, slicings
from gpuauc._report.style import GREY, INK, LEGEND_ENTRIES, label, styles

_MOST_SLICES, _MOST_MARKS = 25, 500  # For each column; and in all, to keep the page small.
_MARGIN, _LEGEND = 0.9, 0.4  # Inches.


def forest_height(contents: Contents) -> float:
    return _LEGEND + sum(_heights(contents))


def draw_forest(figure: FigureBase, contents: Contents) -> None:
    grid = figure.add_gridspec(len(heights := _heights(contents)), 1, height_ratios=heights)
    for index, (column, (slices, n_slices)) in enumerate(_shown(contents).items()):
        axes = figure.add_subplot(grid[index], xlabel="AUC")
        title = f"By {label(column)}"
        if len(slices) < n_slices:
            title += f": the first {len(slices)} of {n_slices:,} slices"
        axes.set_title(title)
        _draw_slices(axes, contents, slices)
    entries: list[tuple[Artist, str]] = [
        (Line2D([], [], marker="o", color=style["color"]), label(name))
        for name, style in styles(contents)
        if len(contents.drawings) <= LEGEND_ENTRIES
    ]
    entries += [
        (Line2D([], [], marker="o", color=GREY, mfc="white", ls=":"), "Too small to judge"),
        (Line2D([], [], color=GREY, lw=0.9, ls="--"), "All rows"),
    ]
    figure.legend(*zip(*entries, strict=True), loc="outside lower center", ncols=5)


def _shown(contents: Contents) -> dict[str, tuple[list[Slice], int]]:
    """Each column's first slices, and the number of them all."""
    found = slicings(contents.rankings)
    most = min(_MOST_SLICES, max(_MOST_MARKS // len(contents.drawings) // len(found), 5))
    return {column: (slices[:most], len(slices)) for column, slices in found.items()}


def _heights(contents: Contents) -> list[float]:
    row = min(0.16 + 0.1 * len(contents.drawings), 0.8)
    return [_MARGIN + row * len(slices) for slices, _ in _shown(contents).values()]


def _draw_slices(axes: Axes, contents: Contents, slices: list[Slice]) -> None:
    n_models = len(contents.drawings)
    offsets = (np.arange(n_models) - (n_models - 1) / 2) * 0.7 / n_models
    for (name, style), offset in zip(styles(contents), offsets, strict=True):
        color = style["color"]
        axes.axvline(contents.rankings[name]["auc"], color=color, linewidth=0.9, linestyle="--")
        for row, each in enumerate(slices):
            if (found := each.models[name])["auc"] is None:
                continue
            y, is_small, ends = row + offset, found["too_small"], found["interval"]
            if ends and ends["low"] is not None:
                dashes = ":" if is_small else "-"
                axes.plot([ends["low"], ends["high"]], [y, y], color=color, linestyle=dashes)
            fill = "white" if is_small else color
            axes.plot(found["auc"], y, "o", color=color, markerfacecolor=fill, markersize=5)
    low, high = axes.get_xlim()
    axes.set(xlim=(max(low, -0.02), min(high, 1.02)), ylim=(len(slices) - 0.5, -0.5))
    axes.set_yticks(range(len(slices)), [label(each.label) for each in slices])
    axes.grid(False, axis="y")
    for row, (each, tick) in enumerate(zip(slices, axes.get_yticklabels(), strict=True)):
        tick.set_color(color := GREY if each.too_small else INK)
        if row % 2:
            axes.axhspan(row - 0.5, row + 0.5, color="#f5f7fa", linewidth=0, zorder=0)
        place = axes.get_yaxis_transform()
        axes.text(1.01, row, _remark(each), color=color, va="center", size=8.5, transform=place)


def _remark(found: Slice) -> str:
    models = list(found.models.values())
    size = rows(models[0]["n_rows"])
    if all(model["auc"] is None for model in models):
        return f"{size}, one class"
    return f"{size}, too small" if found.too_small else size
