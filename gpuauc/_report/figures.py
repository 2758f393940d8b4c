"""All of a model's figures as one `Metric`, so that its rows are ordered once, within any limit."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.area import AUC
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.partial import PartialAUC, Span
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.running import blocks
from gpuauc._metrics.thresholds import AtThreshold, MaxFPR
from gpuauc._stats.delong import DeLong


class Figures(NamedTuple):
    pos: float
    neg: float
    """Each class's rows, or its weight."""
    results: dict[str, Any]
    """By the names of `ModelFigures.metrics`. Empty if there is only one class."""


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


@dataclass(frozen=True)
class ModelFigures(Metric[Figures]):
    """A range's summary is that of each of the `metrics`."""

    with_variance: bool
    """Whether "auc" is DeLong's estimate, and not a bare number."""
    max_fpr: float | None
    threshold: float | None = None

    name = "AUC"
    block_bytes = AveragePrecision.block_bytes[0], PartialAUC.block_bytes[1]  # The most of any.

    @property
    def table_bytes(self) -> int:  # type: ignore[override]
        return max(metric.table_bytes for metric in self.metrics.values())

    @cached_property
    def metrics(self) -> dict[str, Metric[Any]]:
        metrics: dict[str, Metric[Any]] = {
            "auc": DeLong() if self.with_variance else AUC(),
            "average_precision": AveragePrecision(),
            "tied_pairs": TiedShare(),
        }
        if self.max_fpr is not None:
            metrics["area"] = PartialAUC(Span(0, self.max_fpr))
            metrics["standardized"] = PartialAUC(Span(0, self.max_fpr, standardize=True))
            metrics["operating_point"] = MaxFPR(self.max_fpr)
        if self.threshold is not None:
            metrics["at_threshold"] = AtThreshold(self.threshold)
        return metrics

    def needs_given(self, ranges: RangeTotals, lowest: Column) -> HostArray:
        each = [metric.needs_given(ranges, lowest) for metric in self.metrics.values()]
        any_needs: HostArray = np.any(each, axis=0)
        return any_needs

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> dict[str, Any]:
        if not (totals.all_pos and totals.all_neg):
            return {}
        return {key: m.summarize(backend, table, totals) for key, m in self.metrics.items()}

    def combine(self, parts: list[Part]) -> Figures:
        results = {
            key: self.metrics[key].combine([p._replace(summary=p.summary[key]) for p in parts])
            for key in parts[0].summary
        }
        return Figures(sum(part.pos for part in parts), sum(part.neg for part in parts), results)
