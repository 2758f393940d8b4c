"""The figures of an evaluation, in the layout of its JSON. docs/command.md lists the fields."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

from gpuauc._api.table import TieTable
from gpuauc._backends.records import RowCounts
from gpuauc._compute.segments import compute_groups
from gpuauc._inputs.transfer import Origin
from gpuauc._report import data_warnings
from gpuauc._report.classes import averages
from gpuauc._report.figures import Figures, model_figures, model_metrics
from gpuauc._report.labels import macro_figures
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.slices import psi_floors, slice_models
from gpuauc._report.threshold import point_fields, threshold_fields
from gpuauc._report.uncertainty import Confidence, Pooled
from gpuauc._stats.inference import Estimate, TestMethod

VERSION = 1

_MODEL_FIELDS = (
    "auc",
    "interval",
    "gini",
    "average_precision",
    "tied_pairs",
    "comparison",
    "grouped_auc",
    "partial_auc",
    "operating_point",
    "at_threshold",
    "slices",
    "labels",
)


class Settings(NamedTuple):
    max_fpr: float | None
    confidence_level: float
    thresholds: Mapping[str, float]
    """Of the models that have one in use."""
    method: TestMethod = "auto"


def summarize(
    data: ModelScores, settings: Settings, visit: Callable[[str, TieTable], None] | None = None
) -> Fields:
    """What ``gpuauc score`` prints.

    `visit` sees each model's table in turn, if both classes are present. Without it or slices no
    whole table is needed, so one model's figures are found within any memory limit.
    """
    max_fpr, level, thresholds, method = settings
    confidence = Confidence(level, method)
    models: dict[str, Fields] = {}
    counts: dict[str, Fields] = {}
    floors: dict[str, list[float] | None] = {}
    found: list[str] = []
    pooled, keep_table = Pooled(data, confidence), visit is not None or bool(data.slicings)
    for name in data.models:
        sample = data.sample(name)
        metrics = model_metrics(data.is_plain, max_fpr, thresholds.get(name))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            if data.average == "macro":
                (figures, row_counts), table = macro_figures(data, name, max_fpr), None
            else:
                figures, row_counts, table = model_figures(metrics, sample, keep_table)
            counts[name] = _counts(data, figures, row_counts)
            models[name] = dict.fromkeys(_MODEL_FIELDS)
            if not figures.results:
                continue
            if visit is not None and table is not None:
                visit(name, TieTable._of(sample.backend, table, sample.key_dtype, Origin()))
            if data.slicings:
                floors[name] = table and psi_floors(data, table, counts[name])
            del table
            models[name] |= pooled.fields(name) | _measure(data, name, figures.results, confidence)
        found += data_warnings.about_model(name, models[name])
        found += dict.fromkeys(f"{name}: {warning.message}" for warning in caught)
    found = [*data.doubts, *pooled.warnings, *found]
    del pooled
    for name, slices in slice_models(data, floors, confidence).items():
        models[name]["slices"] = slices
    first = next(iter(counts.values()))
    summary: Fields = {
        "version": VERSION,
        "counts": first,
        "confidence_level": level,
        "interval_method": _interval_method(data, method),
        "average": data.average,
        "weight_type": data.weight_type,
        "max_fpr": max_fpr,
        "models": models,
        "classes": None,
        "averages": None,
        "warnings": [*data_warnings.about_rows(first, data.weight_type), *found],
        "notes": data_warnings.notes(data),
    }
    if data.class_columns:
        summary |= _as_classes(data, summary, counts, found)
    return summary


def _as_classes(
    data: ModelScores, summary: Fields, counts: dict[str, Fields], found: list[str]
) -> Fields:
    """The fields that differ where the models are one model's classes."""
    classes = {
        name: {"column": column, "counts": counts[name], **model}
        for (name, model), column in zip(summary["models"].items(), data.class_columns, strict=True)
    }
    means, notes = averages(data, classes)
    kept = {key: summary["counts"][key] for key in ("n_rows", "n_omitted")}
    return {
        "counts": dict.fromkeys(summary["counts"]) | kept,
        "models": {},
        "classes": classes,
        "averages": means,
        "warnings": [*data_warnings.about_classes(data, counts), *found],
        "notes": [*summary["notes"], *notes],
    }


def _interval_method(data: ModelScores, method: TestMethod) -> str | None:
    if not data.has_variance:
        return None
    variance = "linearized" if data.weight_type == "sampling" else "delong"
    variance = variance if data.structure.clusters is None else "clustered"
    return f"{variance}-adjusted" if method == "auto" else variance


def _counts(data: ModelScores, figures: Figures, row_counts: RowCounts) -> Fields:
    weighted, (pos, neg, _) = data.weights is not None, figures
    return {
        "n_rows": row_counts.n_pos + row_counts.n_neg,
        "n_pos": row_counts.n_pos,
        "n_neg": row_counts.n_neg,
        "n_omitted": data.n_omitted,
        "weight_pos": pos if weighted else None,
        "weight_neg": neg if weighted else None,
        "base_rate": pos / (pos + neg),
    }


def _measure(data: ModelScores, name: str, results: Fields, confidence: Confidence) -> Fields:
    fields: Fields = {
        key: results.get(key) for key in ("auc", "average_precision", "tied_pairs", "labels")
    }
    if isinstance(estimate := results["auc"], Estimate):
        interval = confidence.interval(estimate.auc, estimate.spread)
        fields |= {"auc": estimate.auc, "interval": interval}
    fields["gini"] = 2 * fields["auc"] - 1
    if data.groups is not None and data.average != "macro":
        with data.scope():
            mean, each = compute_groups(data.sample(name), data.groups)
            n_skipped = int(data.backend.xp.count_nonzero(~each.defined))
        n_groups = data.groups.n_segments
        fields["grouped_auc"] = {"mean": mean, "n_groups": n_groups, "n_skipped": n_skipped}
    if "area" in results:
        fields["partial_auc"] = {key: results[key] for key in ("area", "standardized")}
    if "operating_point" in results:
        fields["operating_point"] = point_fields(results["operating_point"])
    if "at_threshold" in results:
        fields["at_threshold"] = threshold_fields(data, name, results["at_threshold"], confidence)
    return fields
