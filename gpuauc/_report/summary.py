"""The figures of an evaluation, in the layout of its JSON. docs/command.md lists the fields."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpuauc._api.table import TieTable
from gpuauc._backends.records import Placements, RowCounts
from gpuauc._compute.budget import require_room_to_place
from gpuauc._compute.segments import compute_groups
from gpuauc._compute.tables import compute_table
from gpuauc._inputs.transfer import Origin
from gpuauc._report import data_warnings
from gpuauc._report.models import ModelScores
from gpuauc._stats.delong import placed_estimates
from gpuauc._stats.inference import compare, normal_interval
from gpuauc._validation.policy import no_weight_error

Fields: TypeAlias = dict[str, Any]

VERSION = 1
CONFIDENCE_LEVEL = 0.95


def summarize(
    data: ModelScores, max_fpr: float | None, visit: Callable[[str, TieTable], None] | None = None
) -> Fields:
    """What ``gpuauc score`` prints.

    Only one model's table is held at a time. `visit` sees each, if both classes are present.
    """
    models: dict[str, Fields] = {}
    counts: Fields = {}
    found: list[str] = []
    baseline: list[Placements] = []
    for name in data.models:
        table, row_counts = _table(data, name)
        counts = counts or _counts(data, table, row_counts)
        models[name] = dict.fromkeys(_MODEL_FIELDS)
        if not all(data_warnings.class_sizes(counts)):
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            models[name] |= _measure(data, name, table, max_fpr)
            if data.weights is None:
                models[name] |= _uncertainty(data, name, table, baseline)
            if visit is not None:
                visit(name, table)
        found += data_warnings.about_model(name, models[name])
        found += dict.fromkeys(f"{name}: {warning.message}" for warning in caught)
        del table
    method = "delong" if data.groups is None else "clustered"
    return {
        "version": VERSION,
        "counts": counts,
        "confidence_level": CONFIDENCE_LEVEL,
        "interval_method": method if data.weights is None else None,
        "max_fpr": max_fpr,
        "models": models,
        "warnings": [*data_warnings.about_rows(counts), *data.doubts, *found],
        "notes": data_warnings.notes(data),
    }


_MODEL_FIELDS = (
    "auc",
    "interval",
    "average_precision",
    "tied_pairs",
    "comparison",
    "grouped_auc",
    "partial_auc",
    "operating_point",
)


def _table(data: ModelScores, name: str) -> tuple[TieTable, RowCounts]:
    """One model's table, which gives NumPy arrays wherever it was built."""
    sample = data.sample(name)
    with sample.scope():
        table = compute_table(sample)
    return TieTable._of(sample.backend, table, sample.key_dtype, Origin()), table.row_counts


def _counts(data: ModelScores, table: TieTable, row_counts: RowCounts) -> Fields:
    weighted = data.weights is not None
    with np.errstate(over="ignore"):  # The metrics refuse weights whose sum overflows.
        pos, neg = (table.pos.sum().item(), table.neg.sum().item()) if weighted else row_counts[:2]
    if not pos + neg:
        raise no_weight_error()
    return {
        "n_rows": row_counts.n_pos + row_counts.n_neg,
        "n_pos": row_counts.n_pos,
        "n_neg": row_counts.n_neg,
        "n_omitted": data.n_omitted,
        "weight_pos": pos if weighted else None,
        "weight_neg": neg if weighted else None,
        "base_rate": pos / (pos + neg),
    }


def _measure(data: ModelScores, name: str, table: TieTable, max_fpr: float | None) -> Fields:
    fields: Fields = {
        "auc": table.auc(),
        "average_precision": table.average_precision(),
        "tied_pairs": _tied_share(table),
    }
    if data.groups is not None:
        with data.scope():
            mean, each = compute_groups(data.sample(name), data.groups)
            n_skipped = int(data.backend.xp.count_nonzero(~each.defined))
        n_groups = data.groups.n_segments
        fields["grouped_auc"] = {"mean": mean, "n_groups": n_groups, "n_skipped": n_skipped}
    if max_fpr is not None:
        fields["partial_auc"] = {
            "area": table.partial_auc(fpr=(0, max_fpr)),
            "standardized": table.partial_auc(fpr=(0, max_fpr), standardize=True),
        }
        fields["operating_point"] = dataclasses.asdict(table.operating_point(max_fpr=max_fpr))
    return fields


def _uncertainty(
    data: ModelScores, name: str, table: TieTable, baseline: list[Placements]
) -> Fields:
    """The first model's placements are put in `baseline`, to test every other model against."""
    backend, first, groups = data.backend, next(iter(data.models)), data.groups
    fields: Fields = {}
    with data.scope():
        if groups is not None or len(data.models) > 1:
            samples = [data.sample(each) for each in dict.fromkeys((name, first))]
            require_room_to_place(samples, groups is not None)
            placed = samples[0].run(backend.placements)
            if name == first:
                baseline.append(placed)
        if groups is None:
            interval = table.auc_interval(confidence_level=CONFIDENCE_LEVEL)
        else:
            (auc,), variance = placed_estimates(backend, [placed], groups)
            interval = normal_interval(auc, variance, CONFIDENCE_LEVEL)
        fields["interval"] = _pick(interval, "low", "high", "standard_error")
        if name != first:
            (auc, other), variance = placed_estimates(backend, [placed, *baseline], groups)
            test = compare(auc, other, variance, CONFIDENCE_LEVEL, "two-sided")
            outcome = _pick(test, "difference", "low", "high", "statistic", "pvalue")
            fields["comparison"] = {"against": first, **outcome}
    return fields


def _pick(record: object, *names: str) -> Fields:
    """Fields by name, so that one added to the record does not change the stored format."""
    return {name: getattr(record, name) for name in names}


def _tied_share(table: TieTable) -> float:
    pos, neg = table.pos, table.neg
    if pos.dtype.kind == "f":
        pos = pos / pos.sum()  # A product of two weights may overflow.
    return float(np.einsum("i,i->", pos, neg, dtype=np.float64) / pos.sum() / neg.sum())
