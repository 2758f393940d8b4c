"""Writes the figures into docs/benchmarks.md, between each suite's markers.

The page gives each figure once, and no target. The printed output and the JSON have everything.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from bench import environment, plot
from bench.harness import FASTEST, Bench, Figure, Race, Timing

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

# For each suite, a pattern for what only serves a target, or follows from other figures. It is
# sought in a figure's "work: measure", so an empty one leaves them all out.
_FIGURES_LEFT_OUT = {
    "auc": "",
    "cold_start": "^the check of",
    "short_cuts": "(?<!our AUC's time)$",
    "gpu_traffic": "sectors|atomics|times the usual",
    "large_data": "an estimate|to refuse",
    "pairs_and_pixels": "a tenth of the pairs",
    "shapes": "",
    "sizes": "",
    "streaming": "memory of|times faster|the exact metric's",
    "torch_auc": "memory of",
    "training": "",
    "validation_sets": "AUC's time|times faster",
}
# And one for the races whose work another suite's table has, or that are shown as ratios.
_RACES_LEFT_OUT = {
    "short_cuts": "",
    "shapes": "^the usual",
    "sizes": r"^(float\d+, 10,000,000|float32, 100,000,000) rows",
    "validation_sets": r"^AUC, [\d,]+ rows$",
}
# Their works are named "row, column".
_GRIDS = ("short_cuts", "sizes")

_TIMES = "Milliseconds (extra MiB)"
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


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
        source = f"Suite `{suite}{' --gpu' * bench.on_gpu}`, commit {commit}."
        page = _replace(page, f"{device} {suite}", "\n\n".join([*tables_of(bench, suite), source]))
    PAGE.write_text(page, encoding="utf-8")
    if sweep := [race for race in bench.races if race.suite == "sizes"]:
        plot.draw_sizes(sweep, hardware, PAGE.parent / "images" / "speed.png")


def tables_of(bench: Bench, suite: str) -> list[str]:
    def shown(patterns: dict[str, str], text: str) -> bool:
        return suite not in patterns or not re.search(patterns[suite], text)

    races = {r.work: r for r in bench.races if r.suite == suite and shown(_RACES_LEFT_OUT, r.work)}
    figures: dict[str, list[Figure]] = {}
    for figure in bench.figures:
        is_shown = shown(_FIGURES_LEFT_OUT, f"{figure.work}: {figure.measure}")
        if figure.suite == suite and is_shown and not _restates(figure, races.get(figure.work)):
            figures.setdefault(figure.work, []).append(figure)

    if suite in _GRIDS:
        tables = [_grid(races, figures)]
    elif any(len(race.peers) > 2 for race in races.values()):
        tables = [_with_a_column_for_each_peer(races.values()), *_figures(figures)]
    else:
        rows = [
            [work, _time(race.ours, spread=True), _beside(race, figures.pop(work, []))]
            for work, race in races.items()
        ]
        tables = [_table([_TIMES, "gpuauc", "Beside"], rows), *_figures(figures)]
    return [_with_powers_of_ten(table) for table in tables if table]


def _restates(figure: Figure, race: Race | None) -> bool:
    if race is None:
        return False
    speed_ups = (f"times faster than {peer}" for peer in (*race.peers, FASTEST))
    return figure.measure in ("ms", "extra MiB", "MiB of extra memory", *speed_ups)


def _beside(race: Race, figures: list[Figure]) -> str:
    peers = (f"{name}: {_time(timing)}" for name, timing in race.peers.items())
    return "; ".join([*peers, *map(_measured, figures)])


def _with_a_column_for_each_peer(races: Collection[Race]) -> str:
    peers = list(dict.fromkeys(name for race in races for name in race.peers))
    rows = [
        [race.work, _time(race.ours, spread=True), *(_time(race.peers.get(p)) for p in peers)]
        for race in races
    ]
    return _table([_TIMES, "gpuauc", *peers], rows)


def _grid(races: dict[str, Race], figures: dict[str, list[Figure]]) -> str:
    """Of the races, each beside its fastest peer; or else of the figures, which have one unit."""
    if races:
        corner, cells = "Milliseconds: ours / the fastest peer's", {}
        for work, race in races.items():
            name, peer = min(race.peers.items(), key=lambda item: item[1].seconds)
            times = " / ".join(_number(timing.seconds * 1e3) for timing in (race.ours, peer))
            cells[work] = f"{times} {name}{'' if peer.agrees else '†'}"
    else:
        (corner,) = {figure.measure for (figure,) in figures.values()}
        cells = {work: _number(figure.value) for work, (figure,) in figures.items()}
    places = [work.rsplit(", ", 1) for work in cells]
    rows = dict.fromkeys(row for row, _ in places)
    # In the last row's order, as earlier ones have gaps.
    columns = list(dict.fromkeys(column for _, column in reversed(places)))[::-1]
    lines = [[row, *(cells.get(f"{row}, {column}", "") for column in columns)] for row in rows]
    return _table([corner, *columns], lines)


def _figures(works: dict[str, list[Figure]]) -> list[str]:
    """Three or more works that have the same several measures get a column for each."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for work, own in works.items():
        alike.setdefault(tuple(figure.measure for figure in own), []).append(work)
    tables, rest = [], dict(works)
    for measures, names in alike.items():
        if len(measures) > 1 and len(names) > 2:
            rows = [[name, *(_number(f.value) for f in rest.pop(name))] for name in names]
            tables.append(_table(["Work", *measures], rows))
    rows = [[work, "; ".join(map(_measured, own))] for work, own in rest.items()]
    return [*tables, _table(["Work", "Measured"], rows)]


def _table(header: list[str], rows: list[list[str]]) -> str:
    """Empty columns are dropped, and what all the rows' names share goes into the header."""
    if not rows:
        return ""
    parts = [row[0].split(", ") for row in rows]
    shared = [part for part in parts[0] if len(rows) > 1 and all(part in own for own in parts)]
    names = [", ".join(part for part in own if part not in shared) for own in parts]
    if shared and all(names):
        header = [f"{header[0]}: {', '.join(shared)}", *header[1:]]
        rows = [[name, *row[1:]] for name, row in zip(names, rows, strict=True)]
    kept = [i for i in range(len(header)) if any(row[i] for row in rows)]
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells[i] for i in kept)} |" for cells in lines)


def _time(timing: Timing | None, spread: bool = False) -> str:
    if timing is None:
        return ""
    text = _number(timing.seconds * 1e3) + (f" ±{timing.spread / 2:.0%}" if spread else "")
    if timing.extra_bytes is not None and timing.extra_bytes >= 2**20:
        text += f" ({timing.extra_bytes / 2**20:,.0f})"
    return text + ("" if timing.agrees else "†")


def _measured(figure: Figure) -> str:
    return f"{_number(figure.value)} {figure.measure}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _with_powers_of_ten(text: str) -> str:
    def power(found: re.Match[str]) -> str:
        return "10" + str(found[0].count("0")).translate(_SUPERSCRIPTS)

    return re.sub(r"(?<![\d,])(100|10|1,000)(,000)+(?!,?\d)", power, text)


def _replace(page: str, key: str, text: str) -> str:
    block = f"<!-- {key} -->\n{text}\n<!-- end -->"
    page, found = re.subn(f"<!-- {key} -->.*?<!-- end -->", lambda _: block, page, flags=re.S)
    return page if found else f"{page}\n### {key}\n\n{block}\n"
