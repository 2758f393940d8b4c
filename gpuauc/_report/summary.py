"""The figures of an evaluation, in the layout of its JSON. docs/command.md lists the fields."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

from gpuauc._api.table import TieTable
from gpuauc._backends.records import Placements, RowCounts, Table
from gpuauc._compute.budget import fits, is_small, memory_limit, require_room_to_place, sample_bytes
from gpuauc._compute.engine import LONG_SORT_ROWS, compute
from gpuauc._compute.passes import survey
from gpuauc._compute.segments import compute_groups
from gpuauc._compute.tables import compute_table
from gpuauc._inputs.transfer import Origin
from gpuauc._report import data_warnings
from gpuauc._report.figures import Figures, ModelFigures
from gpuauc._report.models import ModelScores
from gpuauc._stats.delong import placed_estimates
from gpuauc._stats.inference import Estimate, compare, normal_interval
from gpuauc._validation.policy import no_weight_error
from gpuauc._validation.sample import Sample

Fields: TypeAlias = dict[str, Any]

VERSION = 1
CONFIDENCE_LEVEL = 0.95


def summarize(
    data: ModelScores, max_fpr: float | None, visit: Callable[[str, TieTable], None] | None = None
) -> Fields:
    """What ``gpuauc score`` prints.

    `visit` sees each model's table in turn, if both classes are present. Without it no whole table
    is needed, so one model's figures are found within any memory limit.
    """
    models: dict[str, Fields] = {}
    counts: Fields = {}
    found: list[str] = []
    baseline: list[Placements] = []
    metric = ModelFigures(data.weights is None and data.groups is None, max_fpr)
    _require_room_to_place(data)
    for name in data.models:
        sample = data.sample(name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            figures, row_counts, table = _figures(metric, sample, keep_table=visit is not None)
            counts = counts or _counts(data, figures, row_counts)
            models[name] = dict.fromkeys(_MODEL_FIELDS)
            if not figures.results:
                continue
            if visit is not None and table is not None:
                visit(name, TieTable._of(sample.backend, table, sample.key_dtype, Origin()))
            del table
            models[name] |= _measure(data, name, figures.results)
            if data.weights is None:
                models[name] |= _uncertainty(data, name, baseline, found)
        found += data_warnings.about_model(name, models[name])
        found += dict.fromkeys(f"{name}: {warning.message}" for warning in caught)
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


_INTERVAL_FIELDS = ("low", "high", "standard_error")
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


def _require_room_to_place(data: ModelScores) -> None:
    """Refuse a paired or clustered variance that cannot fit, before any long work is done."""
    if data.weights is None and (data.groups is not None or len(data.models) > 1):
        first = next(iter(data.models))
        with data.scope():
            for name in data.models:
                samples = [data.sample(each) for each in dict.fromkeys((name, first))]
                require_room_to_place(samples, data.groups is not None)


def _figures(
    metric: ModelFigures, sample: Sample, keep_table: bool
) -> tuple[Figures, RowCounts, Table | None]:
    backend = sample.backend
    with sample.scope():
        is_quick = is_small(sample) or (
            sample.size <= LONG_SORT_ROWS and fits(backend, sample_bytes(sample, metric))
        )
        if keep_table or is_quick:
            table = compute_table(sample)
            return metric.of_table(backend, table), table.row_counts, table if keep_table else None
        figures = compute(metric, sample)
        if sample.weights is None:
            return figures, RowCounts(int(figures.pos), int(figures.neg)), None
        return figures, survey(sample, memory_limit(backend)).row_counts, None


def _counts(data: ModelScores, figures: Figures, row_counts: RowCounts) -> Fields:
    weighted, (pos, neg, _) = data.weights is not None, figures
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


def _measure(data: ModelScores, name: str, results: Fields) -> Fields:
    fields = {key: results[key] for key in ("auc", "average_precision", "tied_pairs")}
    if isinstance(estimate := results["auc"], Estimate):
        interval = normal_interval(estimate.auc, estimate.variance, CONFIDENCE_LEVEL)
        fields |= {"auc": estimate.auc, "interval": _pick(interval, *_INTERVAL_FIELDS)}
    if data.groups is not None:
        with data.scope():
            mean, each = compute_groups(data.sample(name), data.groups)
            n_skipped = int(data.backend.xp.count_nonzero(~each.defined))
        n_groups = data.groups.n_segments
        fields["grouped_auc"] = {"mean": mean, "n_groups": n_groups, "n_skipped": n_skipped}
    if "operating_point" in results:
        fields["partial_auc"] = {key: results[key] for key in ("area", "standardized")}
        fields["operating_point"] = dataclasses.asdict(results["operating_point"])
    return fields


def _uncertainty(
    data: ModelScores, name: str, baseline: list[Placements], found: list[str]
) -> Fields:
    """The clustered interval and the paired test, which need every row's placement.

    The first model's placements are put in `baseline`, to test every other model against. A
    warning about the groups goes to `found`.
    """
    backend, first, groups = data.backend, next(iter(data.models)), data.groups
    fields: Fields = {}
    if groups is None and len(data.models) == 1:
        return fields
    with data.scope():
        placed = data.sample(name).run(backend.placements)
        if name == first:
            baseline.append(placed)
        if groups is not None:
            (auc,), variance, freedom = placed_estimates(backend, [placed], groups)
            interval = normal_interval(auc, variance, CONFIDENCE_LEVEL, freedom)
            if name == first:
                found += data_warnings.about_groups(groups.n_segments, freedom)
            fields["interval"] = _pick(interval, *_INTERVAL_FIELDS)
        if name != first:
            (auc, other), variance, freedom = placed_estimates(backend, [placed, *baseline], groups)
            test = compare(auc, other, variance, CONFIDENCE_LEVEL, "two-sided", freedom)
            outcome = _pick(test, "difference", "low", "high", "statistic", "pvalue")
            fields["comparison"] = {"against": first, **outcome}
    return fields


def _pick(record: object, *names: str) -> Fields:
    """Fields by name, so that one added to the record does not change the stored format."""
    return {name: getattr(record, name) for name in names}
