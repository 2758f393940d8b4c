"""All of a model's figures, from one ordering of its rows, within any memory limit."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import RowCounts, Table
from gpuauc._compute.budget import fits, is_small, memory_limit, sample_bytes, with_retries
from gpuauc._compute.engine import LONG_SORT_ROWS, SampleSource, run
from gpuauc._compute.source import Source
from gpuauc._metrics.area import AUC
from gpuauc._metrics.detection import MinDCF
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.partial import PartialAUC, Span
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.running import blocks, class_totals
from gpuauc._metrics.thresholds import AtThreshold, EqualErrorRate, MaxFPR, MinTPR
from gpuauc._metrics.together import Together
from gpuauc._report.formats import CALIBRATION
from gpuauc._report.settings import Settings
from gpuauc._stats.delong import DeLong
from gpuauc._stats.reliability import summarize_segments
from gpuauc._validation.policy import require_weight
from gpuauc._validation.sample import Sample


class Figures(NamedTuple):
    pos: float
    neg: float
    """Each class's rows, or its weight."""
    results: dict[str, Any]
    """By the names of `model_metrics`. Empty if there is only one class."""


@dataclass(frozen=True)
class TiedShare(Metric[float]):
    """The share of the pairs of a positive and a negative that are tied."""

    name = "The share of ties"
    block_bytes = 24, 24

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> float:
        xp, tied = backend.xp, 0.0
        for block in blocks(backend, table.pos.shape[0]):
            pos, neg = (xp.astype(side[block], xp.float64) for side in (table.pos, table.neg))
            if isinstance(totals.all_pos, float):  # A product of two weights may overflow.
                pos, neg = pos / totals.all_pos, neg / totals.all_neg
            tied += float(xp.sum(pos * neg))
        return tied

    def combine(self, parts: list[Part]) -> float:
        all_pos, all_neg = sum(part.pos for part in parts), sum(part.neg for part in parts)
        tied = math.fsum(part.summary for part in parts)
        return tied if isinstance(all_pos, float) else tied / all_pos / all_neg


def model_metrics(with_variance: bool, settings: Settings, name: str) -> dict[str, Metric[Any]]:
    """`with_variance` makes "auc" DeLong's estimate, and not a bare number."""
    metrics: dict[str, Metric[Any]] = {
        "auc": DeLong() if with_variance else AUC(),
        "average_precision": AveragePrecision(),
        "tied_pairs": TiedShare(),
        "eer": EqualErrorRate(),
    }
    if (max_fpr := settings.max_fpr) is not None:
        metrics["area"] = PartialAUC(Span(0, max_fpr))
        metrics["standardized"] = PartialAUC(Span(0, max_fpr, standardize=True))
        metrics["operating_point"] = MaxFPR(max_fpr)
    if settings.min_tpr is not None:
        metrics["at_min_tpr"] = MinTPR(settings.min_tpr)
    if settings.p_target is not None:
        metrics["min_dcf"] = MinDCF.of(settings.p_target, 1, 1)
    if (threshold := settings.thresholds.get(name)) is not None:
        metrics["at_threshold"] = AtThreshold(threshold)
    return metrics


def model_figures(
    metrics: Mapping[str, Metric[Any]], sample: Sample, keep_table: bool
) -> tuple[Figures, RowCounts, Table | None]:
    backend, wanted, table = sample.backend, list(metrics.values()), None
    source: Source
    source = rows = SampleSource(sample)
    with sample.scope():
        is_quick = is_small(sample) or (
            sample.size <= LONG_SORT_ROWS and fits(backend, sample_bytes(sample, Together(wanted)))
        )
        if keep_table or is_quick:
            source = rows.whole()
            table = source.table
            (pos, neg), row_counts = class_totals(backend, table), table.row_counts
        else:
            surveyed = with_retries(backend, rows.survey, memory_limit(backend))
            (pos, neg), row_counts = surveyed.histogram.class_totals(), surveyed.row_counts
        require_weight(pos + neg)
        results = dict(zip(metrics, run(wanted, source), strict=True)) if pos and neg else {}
    return Figures(pos, neg, results), row_counts, table if keep_table else None


def holds_probabilities(backend: Backend, table: Table) -> bool:
    size = table.pos.shape[0]
    highest, lowest = (backend.to_host(table.scores[i : i + 1]).item() for i in (0, size - 1))
    return bool(lowest >= 0 and highest <= 1)


def calibrations(backend: Backend, table: Table) -> list[dict[str, float]]:
    """Of each segment of a table of probabilities."""
    found = summarize_segments(backend, table)
    each = zip(*(found[key].tolist() for key in CALIBRATION), strict=True)
    return [dict(zip(CALIBRATION, values, strict=True)) for values in each]
