"""The figures of one or more models that rank the same positives and negatives."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from gpuauc._api.table import TieTable
from gpuauc._backends.records import RowCounts, Table
from gpuauc._compute.budget import fits
from gpuauc._compute.segments import compute_groups
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.rates import PROPORTIONS
from gpuauc._metrics.thresholds import OperatingPoint
from gpuauc._process.warnings import warn
from gpuauc._report import data_warnings
from gpuauc._report.figures import (
    Figures,
    calibrations,
    holds_probabilities,
    model_figures,
    model_metrics,
)
from gpuauc._report.layout import MODEL_FIELDS, Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.settings import Settings
from gpuauc._report.slices import ScoreRange, slice_models
from gpuauc._report.uncertainty import Pooled, interval_fields, rate_intervals
from gpuauc._stats.inference import Estimate
from gpuauc._stats.interval import variance_interval
from gpuauc._stats.reliability import ENTRY_BYTES

Visitor: TypeAlias = Callable[[ModelScores, str, TieTable], None]
"""It sees each model's table in turn, if both classes are present."""

_NUMBERS = ("auc", "average_precision", "tied_pairs", "eer", "min_dcf")
_POINTS = ("operating_point", "at_min_tpr", "at_threshold")


class Measured(NamedTuple):
    models: dict[str, Fields]
    counts: Fields
    warnings: list[str]


def measure_models(data: ModelScores, settings: Settings, visit: Visitor | None) -> Measured:
    """Calibration needs the whole table, and is given only where something else does too.

    So one model's figures are otherwise found within any memory limit.
    """
    models: dict[str, Fields] = {}
    ranges: dict[str, ScoreRange | None] = {}
    found: list[str] = []
    pooled = Pooled(data, settings)
    keep_table = visit is not None or bool(data.slicings) or settings.has_loss
    for name in data.models:
        sample, metrics = data.sample(name), model_metrics(data.is_plain, settings, name)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            figures, row_counts, table = model_figures(metrics, sample, keep_table)
            counts = _counts(data, figures, row_counts)
            models[name] = model = dict.fromkeys(MODEL_FIELDS)
            if not figures.results:
                continue
            if table is not None:
                model["calibration"] = _calibration(data, table)
                if data.slicings:
                    ranges[name] = ScoreRange.of(
                        data, table, counts, model["calibration"] is not None
                    )
                if visit is not None:
                    visit(data, name, TieTable._of(data.backend, table, sample.key_dtype, Origin()))
            del table
            model |= _fields(data, name, figures.results, settings)
            model |= pooled.fields(name, model)
            if point := model["at_threshold"]:
                point["intervals"] = _intervals(data, name, point, pooled, settings)
        found += data_warnings.about_model(name, model)
        found += dict.fromkeys(f"{name}: {warning.message}" for warning in caught)
    found = [*pooled.warnings, *found]
    del pooled
    for name, slices in slice_models(data, ranges, settings).items():
        models[name]["slices"] = slices
    return Measured(models, counts, found)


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


def _calibration(data: ModelScores, table: Table) -> Fields | None:
    backend = data.backend
    with data.scope():
        if not holds_probabilities(backend, table):
            return None
        if not fits(backend, table.pos.shape[0] * ENTRY_BYTES * (1 + backend.on_gpu)):
            warn("Calibration is not given, as it did not fit in memory.")
            return None
        return calibrations(backend, table)[0]


def _fields(data: ModelScores, name: str, results: Fields, settings: Settings) -> Fields:
    fields: Fields = {key: results.get(key) for key in _NUMBERS}
    fields |= {key: _point_fields(results[key]) for key in _POINTS if key in results}
    if isinstance(estimate := results["auc"], Estimate):
        level = settings.confidence_level
        interval = variance_interval(settings.method, estimate.auc, estimate.spread, level)
        fields |= {"auc": estimate.auc, "interval": interval_fields(interval)}
    fields["gini"] = 2 * fields["auc"] - 1
    if data.groups is not None:
        with data.scope():
            mean, each = compute_groups(data.sample(name), data.groups)
            n_skipped = int(data.backend.xp.count_nonzero(~each.defined))
        n_groups = data.groups.n_segments
        fields["grouped_auc"] = {"mean": mean, "n_groups": n_groups, "n_skipped": n_skipped}
    if "area" in results:
        fields["partial_auc"] = {key: results[key] for key in ("area", "standardized")}
    return fields


def _point_fields(point: OperatingPoint) -> Fields:
    further = {rate: getattr(point, rate) for rate in ("specificity", "npv", "f1")}
    return dataclasses.asdict(point) | further


def _intervals(
    data: ModelScores, name: str, point: Fields, pooled: Pooled, settings: Settings
) -> Fields | None:
    if not data.has_variance:
        return None
    totals = [point[key] for key in ("tn", "fp", "fn", "tp")]
    outcomes = pooled.outcomes(name, settings.thresholds[name], totals)
    return rate_intervals(outcomes, list(PROPORTIONS), settings)[0]
