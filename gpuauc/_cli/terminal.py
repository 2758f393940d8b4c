"""A summary as tables in a terminal."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator
from typing import TypeAlias

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuauc._report.formats import (
    AVERAGES,
    RATES,
    amount,
    fixed,
    percent,
    printable,
    pvalue,
    rows,
    span,
    threshold,
)
from gpuauc._report.layout import Fields, Slice, defined, rankings, slicings

Row: TypeAlias = tuple[str, dict[str, str]]
"""A name, and cells by their headings."""

_MOST_SLICES = 20
_TEXT_COLUMNS = ("score", "class", "rate", "")


def print_summary(summary: Fields) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may be beyond its encoding.
    # However narrow the terminal, no digit is cropped.
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    console.print(_counts(summary))
    for title, body in _tables(summary):
        if body:
            _print_table(console, title, body)
    notes = summary["notes"] + [
        f"The first {_MOST_SLICES} of the {len(slices):,} slices of {column!r} are shown; --json "
        "has all."
        for column, slices in slicings(summary).items()
        if len(slices) > _MOST_SLICES
    ]
    if summary["interval_method"] and defined(summary):
        notes.append(f"The method of the intervals is {summary['interval_method']}.")
    if summary["warnings"] or notes:
        console.print()
    for kind, style, messages in (
        ("warning", "bold yellow", summary["warnings"]),
        ("note", "bold", notes),
    ):
        for message in messages:
            console.print(Text.assemble((f"{kind}: ", style), printable(message)))


def _counts(summary: Fields) -> str:
    counts = summary["counts"]
    if summary["classes"]:
        return f"{rows(counts['n_rows'])} of {len(summary['classes']):,} classes"
    weighted = "" if counts["weight_pos"] is None else " by weight"
    line = (
        f"{rows(counts['n_rows'])}: {amount(counts['n_pos'])} positive "
        f"({percent(counts['base_rate'])}{weighted}), {amount(counts['n_neg'])} negative"
    )
    if grouped := next(iter(summary["models"].values()))["grouped_auc"]:
        line += f"; {grouped['n_groups']:,} groups, {grouped['n_skipped']:,} with one class"
    return line


def _tables(summary: Fields) -> Iterator[tuple[str, list[Row]]]:
    """Each title with its rows, which may be none."""
    kind, models = "class" if summary["classes"] else "score", defined(summary)
    interval = f"{percent(summary['confidence_level'])} interval"
    is_grouped = any(model["grouped_auc"] for model in models.values())
    yield kind, [(name, _ranking(m, interval, is_grouped)) for name, m in rankings(summary).items()]
    if averages := summary["averages"]:
        yield "average", [(name, _average(averages[key])) for key, name in AVERAGES.items()]
    if tests := {name: test for name, model in models.items() if (test := model["comparison"])}:
        against = next(iter(models))
        yield f"against {against}", [(name, _test(test, interval)) for name, test in tests.items()]
    if summary["max_fpr"] is not None:
        title = f"at FPR <= {percent(summary['max_fpr'])}"
        yield title, [(name, _operating_point(model)) for name, model in models.items()]
    if points := {name: p for name, model in models.items() if (p := model["at_threshold"])}:
        yield "at the threshold", [(name, _outcomes(point)) for name, point in points.items()]
        yield "rates there", [row for each in points.items() for row in _rates(*each, interval)]
    for column, slices in slicings(summary).items():
        shown = [row for each in slices[:_MOST_SLICES] for row in _slice(each, kind, interval)]
        yield f"by {column}, worst first", shown


def _ranking(model: Fields, interval: str, is_grouped: bool) -> dict[str, str]:
    cells = {"rows": amount(model["counts"]["n_pos"])} if "counts" in model else {}
    cells |= {
        "AUC": fixed(model["auc"]),
        interval: span(model["interval"]),
        "average precision": fixed(model["average_precision"]),
    }
    if is_grouped:
        cells["grouped AUC"] = fixed(model["grouped_auc"] and model["grouped_auc"]["mean"])
    return cells


def _average(means: Fields) -> dict[str, str]:
    return {"AUC": fixed(means["auc"]), "average precision": fixed(means["average_precision"])}


def _test(test: Fields, interval: str) -> dict[str, str]:
    return {
        "AUC difference": fixed(test["difference"], "+"),
        interval: span(test, "+"),
        "p-value": pvalue(test["pvalue"]),
    }


def _operating_point(model: Fields) -> dict[str, str]:
    point = model["operating_point"]
    return {
        "threshold": threshold(point["threshold"]),
        "TPR": fixed(point["tpr"]),
        "FPR": fixed(point["fpr"]),
        "precision": fixed(point["precision"]),
        "partial AUC (std.)": fixed(model["partial_auc"]["standardized"]),
    }


def _outcomes(point: Fields) -> dict[str, str]:
    totals = {key.upper(): amount(point[key]) for key in ("tp", "fp", "fn", "tn")}
    return {"threshold": threshold(point["threshold"]), **totals}


def _rates(name: str, point: Fields, interval: str) -> Iterator[Row]:
    for index, (rate, heading) in enumerate(RATES.items()):
        ends = span(point["intervals"] and point["intervals"][rate])
        yield "" if index else name, {"rate": heading, "value": fixed(point[rate]), interval: ends}


def _slice(found: Slice, kind: str, interval: str) -> Iterator[Row]:
    for index, (name, model) in enumerate(found.models.items()):
        cells = {kind: printable(name)} if len(found.models) > 1 else {}
        cells |= {
            "rows": amount(model["n_rows"]),
            "positives": amount(model["n_pos"]),
            "AUC": fixed(model["auc"]),
            interval: span(model["interval"]),
            "PSI": fixed(model["psi"]),
        }
        if test := model["comparison"]:
            cells |= {
                "difference": fixed(test["difference"], "+"),
                "p-value": pvalue(test["pvalue"]),
            }
        if model["too_small"]:
            cells[""] = "too small"
        yield "" if index else found.label, cells


def _print_table(console: Console, title: str, body: list[Row]) -> None:
    # The column of remarks, which has no heading, comes last.
    headings = sorted({h: None for _, cells in body for h in cells}, key=lambda h: not h)
    table = Table(printable(title), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(heading, justify="left" if heading in _TEXT_COLUMNS else "right")
    for name, cells in body:
        table.add_row(printable(name), *(cells.get(heading, "") for heading in headings))
    console.print()
    console.print(table)
