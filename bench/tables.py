"""Writes the figures into docs/benchmarks.md, between each suite's markers."""

from __future__ import annotations

import re
from pathlib import Path

from bench import environment, plot
from bench.harness import Bench, Figure, Race, Timing

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def write_docs(bench: Bench) -> None:
    device = "gpu" if bench.on_gpu else "cpu"
    found = environment.describe(bench.on_gpu)
    hardware, commit = found.pop(device), found.pop("commit")
    found.pop("cpu", None)
    versions = ", ".join(f"{name} {version}" for name, version in found.items())
    page = _replace(
        PAGE.read_text(encoding="utf-8"), f"{device} environment", f"{hardware}. {versions}."
    )
    for suite in dict.fromkeys(item.suite for item in [*bench.races, *bench.figures]):
        parts = [
            _figures([figure for figure in bench.figures if figure.suite == suite]),
            _races([race for race in bench.races if race.suite == suite]),
            f"`python -m bench {suite}{' --gpu' * bench.on_gpu}`, at commit {commit}.",
        ]
        page = _replace(page, f"{device} {suite}", "\n\n".join(filter(None, parts)))
    PAGE.write_text(page, encoding="utf-8")
    if sweep := [race for race in bench.races if race.suite == "sizes"]:
        plot.draw_sizes(sweep, hardware, PAGE.parent / "images" / "speed.png")


def _replace(page: str, key: str, text: str) -> str:
    block = f"<!-- {key} -->\n{text}\n<!-- end -->"
    page, found = re.subn(f"<!-- {key} -->.*?<!-- end -->", lambda _: block, page, flags=re.S)
    return page if found else f"{page}\n### {key}\n\n{block}\n"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _figures(figures: list[Figure]) -> str:
    def target(figure: Figure) -> str:
        if figure.met is None:
            return ""
        sign, bound = ("≥", figure.at_least) if figure.at_most is None else ("≤", figure.at_most)
        return f"{sign} {bound:.4g}" + ("" if figure.met else ", **missed**")

    # Three or more works that have the same three or more measures get a column for each.
    works: dict[str, list[Figure]] = {}
    for figure in figures:
        works.setdefault(figure.work, []).append(figure)
    alike: dict[tuple[str, ...], list[list[Figure]]] = {}
    for own in works.values():
        alike.setdefault(tuple(figure.measure for figure in own), []).append(own)
    grids = {
        measures: grid for measures, grid in alike.items() if min(len(measures), len(grid)) > 2
    }

    def cell(figure: Figure) -> str:
        return _number(figure.value) + (f" ({target(figure)})" if target(figure) else "")

    tables = [
        _table(["Work", *measures], [[own[0].work, *map(cell, own)] for own in grid])
        for measures, grid in grids.items()
    ]
    in_grids = {own[0].work for grid in grids.values() for own in grid}
    rest = [figure for figure in figures if figure.work not in in_grids]
    rows = [[f.work, f"{_number(f.value)} {f.measure}", target(f)] for f in rest]
    return "\n\n".join(filter(None, [*tables, _table(["Work", "Measured", "Target"], rows)]))


def _races(races: list[Race]) -> str:
    def cell(timing: Timing | None, spread: bool = False) -> str:
        if timing is None:
            return ""
        text = _number(timing.seconds * 1e3) + (f" ±{timing.spread / 2:.0%}" if spread else "")
        if timing.extra_bytes is not None and timing.extra_bytes >= 2**20:
            text += f" ({timing.extra_bytes / 2**20:,.0f})"
        return text + ("" if timing.agrees else " †")

    peers = list(dict.fromkeys(name for race in races for name in race.peers))
    reads = any(race.read_seconds for race in races)
    rows = [
        [
            race.work,
            *[_number(race.read_seconds * 1e3) if race.read_seconds else ""] * reads,
            cell(race.ours, spread=True),
            *(cell(race.peers.get(name)) for name in peers),
        ]
        for race in races
    ]
    return _table(["Milliseconds (extra MiB)", *["reading"] * reads, "gpuauc", *peers], rows)
