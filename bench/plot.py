"""Draws the sweep over sizes."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from bench.harness import Race


def draw_sizes(races: list[Race], hardware: str, path: Path) -> None:
    from matplotlib.figure import Figure

    lines = defaultdict(list)
    for race in races:
        if found := re.fullmatch(r"float32, ([\d,]+) rows", race.work):
            n_rows = int(found[1].replace(",", ""))
            for name, timing in {"gpuauc": race.ours, **race.peers}.items():
                lines[name].append((n_rows, timing.seconds * 1e9 / n_rows))
    figure = Figure((8, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, points in lines.items():
        style = {"color": "black", "linewidth": 2.5} if name == "gpuauc" else {}
        axes.loglog(*zip(*points, strict=True), marker="o", markersize=4, label=name, **style)
    axes.set(xlabel="Rows", ylabel="Nanoseconds a row (lower is better)")
    axes.set_title(f"AUC of float32 probabilities. {hardware}", loc="left", fontsize=11)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110)
