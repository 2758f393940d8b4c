"""A summary as tables in a terminal."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuauc._report.formats import (
    CALIBRATION,
    RATES,
    SLICE_RATES,
    amount,
    fixed,
    percent,
    printable,
    pvalue,
    rows,
    span,
    threshold,
)
from gpuauc._report.layout import (
    Fields,
    Slice,
    averages,
    defined,
    headlines,
    metric_title,
    rankings,
    slicings,
)

Row: TypeAlias = tuple[str, dict[str, str]]
"""A name, and cells by their headings."""

_MOST_SLICES = 20
_TEXT_COLUMNS = ("score", "class", "label", "rate", "gate", "why", "")
_KINDS = {"binary": "score", "multiclass": "class", "multilabel": "label"}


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
        for column, slices in slicings(rankings(summary)).items()
        if len(slices) > _MOST_SLICES
    ]
    if summary["interval_method"] and defined(rankings(summary)):
        notes.append(f"The method of the intervals is {summary['interval_method']}.")
    if summary["warnings"] or notes:
        console.print()
    for kind, style, messages in (
        ("warning", "bold yellow", summary["warnings"]),
        ("note", "bold", notes),
    ):
        for message in messages:
            console.print(Text.assemble((f"{kind}: ", style), printable(message)))
    if gates := summary["gates"]:
        title = f"{sum(each['passed'] for each in gates)} of {len(gates)} gates passed"
        _print_table(console, title, [_gate(each, _KINDS[summary["task"]]) for each in gates])


def _counts(summary: Fields) -> str:
    counts = summary["counts"]
    if summary["classes"]:
        kinds = "classes" if summary["task"] == "multiclass" else "labels"
        return f"{rows(counts['n_rows'])} of {len(summary['classes']):,} {kinds}"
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
    kind, models = _KINDS[summary["task"]], defined(rankings(summary))
    interval = f"{percent(summary['confidence_level'])} interval"
    is_grouped = any(model["grouped_auc"] for model in models.values())
    each = rankings(summary).items()
    yield kind, [(name, _ranking(summary, model, interval, is_grouped)) for name, model in each]
    yield "average", [(title, _average(means, interval)) for _, title, means in averages(summary)]
    if tests := {name: test for name, model in models.items() if (test := model["comparison"])}:
        against = next(iter(models))
        yield f"against {against}", [(name, _test(test, interval)) for name, test in tests.items()]
    judged = {name: each for name, each in headlines(summary).items() if each["metrics"]}
    others = [m for m in next(iter(models.values()), {}).get("metrics") or () if m != "auc"]
    for metric in others:
        found = [(name, _estimate(model, metric, interval)) for name, model in judged.items()]
        yield metric_title(summary, metric), found
    yield "calibration", [(n, _calibration(m)) for n, m in models.items() if m["calibration"]]
    if summary["min_tpr"] is not None:
        title = f"at TPR >= {percent(summary['min_tpr'])}"
        yield title, [(name, _point(model["at_min_tpr"])) for name, model in models.items()]
    if summary["max_fpr"] is not None:
        title = f"at FPR <= {percent(summary['max_fpr'])}"
        yield title, [(name, _operating_point(model)) for name, model in models.items()]
    if points := {name: p for name, model in models.items() if (p := model["at_threshold"])}:
        yield "at the threshold", [(name, _outcomes(point)) for name, point in points.items()]
        yield "rates there", [row for each in points.items() for row in _rates(*each, interval)]
    for column, slices in slicings(models).items():
        shown = slices[:_MOST_SLICES]
        yield f"by {column}, worst first", _slices(shown, kind, partial(_slice, interval=interval))
        yield f"by {column}, at the threshold", _slices(shown, kind, _slice_rates)
        yield f"by {column}, calibration", _slices(shown, kind, _calibration)
        for metric in others:
            cells = partial(_estimate, metric=metric, interval=interval)
            yield f"by {column}, {metric_title(summary, metric)}", _slices(shown, kind, cells)


def _ranking(summary: Fields, model: Fields, interval: str, is_grouped: bool) -> dict[str, str]:
    cells = {"rows": amount(model["counts"]["n_pos"])} if "counts" in model else {}
    cells |= {
        "AUC": fixed(model["auc"]),
        interval: span(model["interval"]),
        "average precision": fixed(model["average_precision"]),
        "EER": fixed(model["eer"]),
    }
    if summary["p_target"] is not None:
        cells[f"minDCF ({summary['p_target']:g})"] = fixed(model["min_dcf"])
    if is_grouped:
        cells["grouped AUC"] = fixed(model["grouped_auc"] and model["grouped_auc"]["mean"])
    return cells


def _average(means: Fields, interval: str) -> dict[str, str]:
    return {
        "AUC": fixed(means["auc"]),
        interval: span(means["interval"]),
        "average precision": fixed(means["average_precision"]),
    }


def _estimate(model: Fields, metric: str, interval: str) -> dict[str, str]:
    found = model["metrics"][metric]
    cells = {"value": fixed(found["estimate"]), interval: span(found["interval"])}
    if test := found["comparison"]:
        cells |= {
            "difference": fixed(test["difference"], "+"),
            "its interval": span(test, "+"),
            "p-value": pvalue(test["pvalue"]),
        }
    return cells


def _calibration(model: Fields) -> dict[str, str]:
    found = model["calibration"]
    return {heading: fixed(found[key]) for key, heading in CALIBRATION.items() if found}


def _gate(found: Fields, kind: str) -> Row:
    return "passed" if found["passed"] else "FAILED", {
        "gate": f"--{found['gate']} {threshold(found['limit'])}",
        kind: printable(found["name"]),
        "why": printable(found["reason"]),
    }


def _test(test: Fields, interval: str) -> dict[str, str]:
    return {
        "AUC difference": fixed(test["difference"], "+"),
        interval: span(test, "+"),
        "p-value": pvalue(test["pvalue"]),
    }


def _operating_point(model: Fields) -> dict[str, str]:
    area = fixed(model["partial_auc"]["standardized"])
    return _point(model["operating_point"]) | {"partial AUC (std.)": area}


def _point(point: Fields) -> dict[str, str]:
    return {
        "threshold": threshold(point["threshold"]),
        "TPR": fixed(point["tpr"]),
        "FPR": fixed(point["fpr"]),
        "precision": fixed(point["precision"]),
    }


def _outcomes(point: Fields) -> dict[str, str]:
    totals = {key.upper(): amount(point[key]) for key in ("tp", "fp", "fn", "tn")}
    return {"threshold": threshold(point["threshold"]), **totals}


def _rates(name: str, point: Fields, interval: str) -> Iterator[Row]:
    for index, (rate, heading) in enumerate(RATES.items()):
        ends = span(point["intervals"] and point["intervals"][rate])
        yield "" if index else name, {"rate": heading, "value": fixed(point[rate]), interval: ends}


def _slices(slices: list[Slice], kind: str, cells: Callable[[Fields], dict[str, str]]) -> list[Row]:
    """A row for each model that has such cells."""
    body = []
    for each in slices:
        found = {name: own for name, model in each.models.items() if (own := cells(model))}
        for index, (name, own) in enumerate(found.items()):
            named = {kind: printable(name)} if len(each.models) > 1 else {}
            remark = {"": "too small"} if each.models[name]["too_small"] else {}
            body.append(("" if index else each.label, named | own | remark))
    return body


def _slice(model: Fields, interval: str) -> dict[str, str]:
    cells = {
        "rows": amount(model["n_rows"]),
        "positives": amount(model["n_pos"]),
        "AUC": fixed(model["auc"]),
        interval: span(model["interval"]),
        "average precision": fixed(model["average_precision"]),
        "PSI": "" if model["psi"] is None else fixed(model["psi"]),
    }
    if test := model["comparison"]:
        cells |= {
            "AUC difference": fixed(test["difference"], "+"),
            "p-value": pvalue(test["pvalue"]),
        }
    return cells


def _slice_rates(model: Fields) -> dict[str, str]:
    point, cells = model["at_threshold"], {}
    for rate, heading in SLICE_RATES.items() if point else ():
        cells[heading] = fixed(point[rate])
        if point["intervals"] and point[rate] is not None:
            cells[heading] += f" ({span(point['intervals'][rate])})"
    return cells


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
