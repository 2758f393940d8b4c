"""The figures of an evaluation, in the layout of its JSON. docs/command.md lists the fields."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from gpuauc._api.grouped import grouped_auc
from gpuauc._api.table import TieTable, sample_table
from gpuauc._api.uncertainty import auc_interval, compare_auc
from gpuauc._backends.records import RowCounts
from gpuauc._report import cautions
from gpuauc._report.study import Study

Fields: TypeAlias = dict[str, Any]

VERSION = 1
CONFIDENCE_LEVEL = 0.95


def summarize(
    study: Study, max_fpr: float | None, visit: Callable[[str, TieTable], None] | None = None
) -> Fields:
    """What ``gpuauc score`` prints.

    Only one model's table is held at a time. `visit` sees each, if both classes are present.
    """
    models: dict[str, Fields] = {}
    counts: Fields = {}
    found: list[str] = []
    for name in study.models:
        table, row_counts = sample_table(study.sample(name), None)
        counts = counts or _counts(study, table, row_counts)
        models[name] = dict.fromkeys(_MODEL_FIELDS)
        if not all(cautions.class_sizes(counts)):
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            models[name] |= _measure(study, name, table, max_fpr)
            if visit is not None:
                visit(name, table)
        found += cautions.about_model(name, models[name])
        found += dict.fromkeys(f"{name}: {warning.message}" for warning in caught)
        del table
    method = "delong" if study.groups is None else "clustered"
    return {
        "version": VERSION,
        "counts": counts,
        "confidence_level": CONFIDENCE_LEVEL,
        "interval_method": method if study.weights is None else None,
        "max_fpr": max_fpr,
        "models": models,
        "warnings": [*cautions.about_rows(counts), *study.doubts, *found],
        "notes": cautions.notes(study),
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


def _counts(study: Study, table: TieTable, row_counts: RowCounts) -> Fields:
    weighted = study.weights is not None
    with np.errstate(over="ignore"):  # The metrics refuse weights whose sum overflows.
        pos, neg = (table.pos.sum().item(), table.neg.sum().item()) if weighted else row_counts[:2]
    if not pos + neg:
        raise ValueError("Every weight is zero, so no row is left.")
    return {
        "n_rows": row_counts.n_pos + row_counts.n_neg,
        "n_pos": row_counts.n_pos,
        "n_neg": row_counts.n_neg,
        "n_omitted": study.n_omitted,
        "weight_pos": pos if weighted else None,
        "weight_neg": neg if weighted else None,
        "base_rate": pos / (pos + neg),
    }


def _measure(study: Study, name: str, table: TieTable, max_fpr: float | None) -> Fields:
    fields: Fields = {
        "auc": table.auc(),
        "average_precision": table.average_precision(),
        "tied_pairs": _tied_share(table),
    }
    if study.weights is None:
        fields |= _uncertainty(study, name, table)
    if study.groups is not None:
        grouped = grouped_auc(
            study.labels,
            study.models[name],
            study.groups,
            sample_weight=study.weights,
            **study.options,
        )
        fields["grouped_auc"] = {
            "mean": grouped.mean,
            "n_groups": len(grouped.groups),
            "n_skipped": grouped.n_skipped,
        }
    if max_fpr is not None:
        fields["partial_auc"] = {
            "area": table.partial_auc(fpr=(0, max_fpr)),
            "standardized": table.partial_auc(fpr=(0, max_fpr), standardize=True),
        }
        fields["operating_point"] = dataclasses.asdict(table.operating_point(max_fpr=max_fpr))
    return fields


def _uncertainty(study: Study, name: str, table: TieTable) -> Fields:
    scores, first = study.models[name], next(iter(study.models))
    options: Fields = study.options | {
        "clusters": study.groups,
        "confidence_level": CONFIDENCE_LEVEL,
    }
    if study.groups is None:
        interval = table.auc_interval(confidence_level=CONFIDENCE_LEVEL)
    else:
        interval = auc_interval(study.labels, scores, **options)
    fields: Fields = {"interval": _pick(interval, "low", "high", "standard_error")}
    if name != first:
        test = compare_auc(study.labels, scores, study.models[first], **options)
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
