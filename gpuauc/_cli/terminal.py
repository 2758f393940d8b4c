"""A summary as tables in a terminal."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from typing import TypeAlias

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuauc._report.formats import amount, fixed, percent, printable, pvalue, rows, span, threshold
from gpuauc._report.summary import Fields

Cells: TypeAlias = Callable[[Fields], dict[str, str]]


def print_summary(summary: Fields) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may be beyond its encoding.
    # However narrow the terminal, no digit is cropped.
    console = Console(markup=False, emoji=False, highlight=False, width=10_000)
    models: dict[str, Fields] = summary["models"]
    (first_name, first), *others = models.items()
    level = percent(summary["confidence_level"])

    def ranking(model: Fields) -> dict[str, str]:
        cells = {
            "AUC": fixed(model["auc"]),
            f"{level} interval": span(model["interval"]),
            "average precision": fixed(model["average_precision"]),
        }
        if model["grouped_auc"]:
            cells["grouped AUC"] = fixed(model["grouped_auc"]["mean"])
        return cells

    def test(model: Fields) -> dict[str, str]:
        return {
            "AUC difference": fixed(model["comparison"]["difference"], "+"),
            f"{level} interval": span(model["comparison"], "+"),
            "p-value": pvalue(model["comparison"]["pvalue"]),
        }

    console.print(_counts(summary["counts"], first["grouped_auc"]))
    _print_table(console, "score", models, ranking)
    if others and others[0][1]["comparison"]:
        _print_table(console, f"against {first_name}", dict(others), test)
    if first["operating_point"]:
        _print_table(console, f"at FPR <= {percent(summary['max_fpr'])}", models, _operating_point)
    if summary["warnings"] or summary["notes"]:
        console.print()
    for kind, style in (("warning", "bold yellow"), ("note", "bold")):
        for message in summary[f"{kind}s"]:
            console.print(Text.assemble((f"{kind}: ", style), printable(message)))


def _counts(counts: Fields, grouped: Fields | None) -> str:
    weighted = "" if counts["weight_pos"] is None else " by weight"
    line = (
        f"{rows(counts['n_rows'])}: {amount(counts['n_pos'])} positive "
        f"({percent(counts['base_rate'])}{weighted}), {amount(counts['n_neg'])} negative"
    )
    if grouped:
        line += f"; {grouped['n_groups']:,} groups, {grouped['n_skipped']:,} with one class"
    return line


def _operating_point(model: Fields) -> dict[str, str]:
    point = model["operating_point"]
    return {
        "threshold": threshold(point["threshold"]),
        "TPR": fixed(point["tpr"]),
        "FPR": fixed(point["fpr"]),
        "precision": fixed(point["precision"]),
        "partial AUC (std.)": fixed(model["partial_auc"]["standardized"]),
    }


def _print_table(console: Console, title: str, models: dict[str, Fields], cells: Cells) -> None:
    body = {name: cells(model) for name, model in models.items()}
    table = Table(printable(title), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in next(iter(body.values())):
        table.add_column(heading, justify="right")
    for name, row in body.items():
        table.add_row(printable(name), *row.values())
    console.print()
    console.print(table)
