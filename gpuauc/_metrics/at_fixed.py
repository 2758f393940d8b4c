"""The best of one rate, among the thresholds at which another rate reaches a limit."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.thresholds import (
    MARGIN,
    MaxFPR,
    MinPrecision,
    PointMetric,
    Points,
    last_positive,
    last_true,
)


class Reached(NamedTuple):
    """Where a class is absent the first two are NaN, and it is for the caller to warn.

    Where a metric needs no negatives and has none, its value is 1, at the `LowestScore`.
    """

    value: float
    threshold: float
    """The highest that gives the value, or NaN if none meets the limit."""
    n_pos: float
    n_neg: float


@dataclass(frozen=True)
class AtFixed(PointMetric[Reached]):
    limit: float
    ceiling: float = math.inf
    """The threshold that predicts nothing, if it is above every score. Otherwise infinity is."""
    of_log_odds: bool = False
    """Whether the scores are log-odds, and the threshold is to be a probability."""

    def reported(self, score: float) -> float:
        if not self.of_log_odds:
            return score
        odds = math.exp(-abs(score))
        return (odds if score < 0 else 1) / (1 + odds)

    @abstractmethod
    def value(self, point: Points) -> float:
        """At the chosen point, which is given as floats. NaN if it misses the limit."""

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> list[object]:
        # The first entry's score must be the table's highest, to be held against the ceiling.
        size = table.pos.shape[0]
        if size < 2 or totals.pos_above or totals.neg_above:
            return super().summarize(backend, table, totals)
        head, rest = (Table(*(f[s] for f in table[:3])) for s in (slice(0, 1), slice(1, size)))
        pos, neg = class_totals(backend, head)
        below = totals._replace(pos_above=pos, neg_above=neg)
        return super().summarize(backend, head, totals) + super().summarize(backend, rest, below)

    def of_table(self, backend: Backend, table: Table) -> Reached:
        if not all(totals := class_totals(backend, table)):
            return Reached(math.nan, math.nan, *totals)
        points = Points.of(backend, table)
        at = self.choose(backend, table, points)
        value = self.value(points._replace(tp=float(points.tp[at]), fp=float(points.fp[at])))
        if math.isnan(value):
            return Reached(0.0, math.nan, *totals)
        entry = max(at - 1, 0)
        threshold = self.reported(float(backend.to_host(table.scores[entry : entry + 1])[0]))
        if not at:
            threshold = self.ceiling if threshold < self.ceiling else math.inf
        return Reached(value, threshold, *totals)


class TPRAtSpecificity(AtFixed):
    name = "Sensitivity at a specificity"

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        # Not `fpr <= 1 - limit`: 1 - 0.9 is under 0.1. A weighted sum may pass its total.
        meets = (_specificity(points) >= self.limit) | (self.limit == 0)
        return last_positive(backend, table, last_true(backend.xp, meets))

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        return _and_first(MaxFPR(1 - self.limit).ranges_to_gather(ranges))

    def value(self, point: Points) -> float:
        return float(point.tpr)


class SpecificityAtTPR(AtFixed):
    name = "Specificity at a sensitivity"

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        first = last_true(backend.xp, points.tpr < self.limit) + 1
        return last_positive(backend, table, min(first, int(table.pos.shape[0])))

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        start, end, _ = Points.corners(ranges)
        crosses = (start.tpr < self.limit + MARGIN) & (end.tpr > self.limit - MARGIN)
        return _and_first(crosses & (ranges.pos > 0))

    def value(self, point: Points) -> float:
        return float(_specificity(point))


class RecallAtPrecision(AtFixed):
    name = "Recall at a precision"
    needs_negatives = False

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        return MinPrecision(self.limit).choose(backend, table, points)

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        return MinPrecision(self.limit).ranges_to_gather(ranges)

    def value(self, point: Points) -> float:
        meets = point.tp > 0 and point.tp / (point.tp + point.fp) >= self.limit
        return float(point.tpr) if meets else math.nan


class PrecisionAtRecall(AtFixed):
    """Of equal precisions, the one with the most recall is taken."""

    name = "Precision at a recall"
    needs_negatives = False

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        xp, tpr = backend.xp, points.tpr
        if not table.pos.shape[0]:
            return 0
        # A range that never meets the limit offers the points that come nearest.
        first = max(last_true(xp, tpr < min(self.limit, float(tpr[-1]))) + 1, 1)
        precision = points.tp[first:] / (points.tp[first:] + points.fp[first:])
        return last_positive(backend, table, first + last_true(xp, precision == xp.max(precision)))

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        _, end, best = Points.corners(ranges)
        sure = (end.tp / (end.tp + end.fp))[end.tpr > self.limit + MARGIN].max(initial=0)
        may: HostArray = best.tp >= (sure - MARGIN) * (best.tp + best.fp)
        may &= (end.tpr > self.limit - MARGIN) & (ranges.pos > 0)
        return may

    def value(self, point: Points) -> float:
        return float(point.tp / (point.tp + point.fp))


@dataclass(frozen=True)
class LowestScore(Metric[float]):
    """NaN if there are no rows."""

    name = "The lowest score"
    gathers_every_range = True

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> list[float]:
        size = table.pos.shape[0]
        return [float(backend.to_host(table.scores[size - 1 :])[0])] if size else []

    def combine(self, parts: list[Part]) -> float:
        return min((score for part in parts for score in part.summary), default=math.nan)


def _specificity(points: Points) -> Array:
    return (points.all_neg - points.fp) / points.all_neg


def _and_first(needed: HostArray) -> HostArray:
    """With the range that has the highest score, which is held against the ceiling."""
    needed[:1] = True
    return needed
