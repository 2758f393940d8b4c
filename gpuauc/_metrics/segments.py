"""AUC, partial AUC and average precision within each segment: a class, a column or a group."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import SegmentCounts, Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.area import SAFE_PAIRS, auc_of_counts, won_and_lost
from gpuauc._metrics.partial import Span
from gpuauc._metrics.precision import precision_terms
from gpuauc._metrics.running import Steps, class_totals, is_weighted

_EXACT_PAIRS = 2**52  # Twice as many are still whole numbers in float64.


class PerSegment(NamedTuple):
    """One metric in every segment, as arrays with an item for each."""

    values: Array
    """float64. Where a class is absent an area is NaN, and average precision is 0 or 1."""
    n_pos: Array
    n_neg: Array
    """int64 rows, or float64 weights."""

    @property
    def defined(self) -> Array:
        return (self.n_pos > 0) & (self.n_neg > 0)


def counted_aucs(backend: Backend, counts: SegmentCounts) -> PerSegment:
    """Each segment's AUC, rounded once, so that it equals the AUC of those rows alone."""
    xp = backend.xp
    n_pos, n_neg, wins, ties, _ = counts
    pairs = xp.astype(n_pos * n_neg, xp.float64)
    values = _ratio(xp, xp.astype(wins, xp.float64) + xp.astype(ties, xp.float64) / 2, pairs)
    for segment in backend.to_host(xp.nonzero(pairs >= _EXACT_PAIRS)[0]).tolist():
        values[segment] = auc_of_counts(*(int(field[segment]) for field in counts[:4]))
    return PerSegment(values, n_pos, n_neg)


def table_aucs(backend: Backend, table: Table, span: Span | None = None) -> PerSegment:
    """Each segment's AUC, or its area over a `span`."""
    xp = backend.xp
    segments = _Segments(backend, table)
    if span is not None:
        shortfall = xp.clip(segments.sums(span.shortfalls(xp, segments.shares())), 0.0, 1.0)
        areas = PerSegment(span.area(shortfall), segments.n_pos, segments.n_neg)
        return areas._replace(values=undefined_as_nan(xp, areas))
    steps = segments.steps if segments.can_multiply() else segments.shares()
    won, lost = map(segments.sums, won_and_lost(steps))
    return PerSegment(_ratio(xp, won, won + lost), segments.n_pos, segments.n_neg)


def table_average_precisions(backend: Backend, table: Table) -> PerSegment:
    """Each segment's average precision: 0 with no positives, as in scikit-learn."""
    xp = backend.xp
    segments = _Segments(backend, table)
    totals = segments.sums(precision_terms(segments.steps))
    return PerSegment(totals / _or_one(xp, segments.n_pos), segments.n_pos, segments.n_neg)


def undefined_as_nan(xp: Any, found: PerSegment) -> Array:
    return xp.where(found.defined, found.values, xp.full_like(found.values, math.nan))


class _Segments:
    """A table's steps, with running totals that start afresh in each segment."""

    def __init__(self, backend: Backend, table: Table) -> None:
        xp = backend.xp
        if is_weighted(backend, table):
            class_totals(backend, table)  # Refuses weights whose sum overflows.
        self._backend, self._offsets = backend, table.offsets
        if table.offsets is None:
            self._offsets = xp.asarray([0, table.pos.shape[0]], device=backend.device)
        tp, fp = (backend.segmented_cumsum(side, self._offsets) for side in (table.pos, table.neg))
        self.n_pos, self.n_neg = self._lasts(tp), self._lasts(fp)
        arrays = table.pos, table.neg, tp, fp
        self.steps = Steps(*(xp.astype(array, xp.float64, copy=False) for array in arrays))

    def sums(self, terms: Array) -> Array:
        """The sum, within each segment, of a term for each entry."""
        return self._lasts(self._backend.segmented_cumsum(terms, self._offsets))

    def can_multiply(self) -> bool:
        """Whether, in every segment, the classes' totals have a product well within float64."""
        xp = self._backend.xp
        with np.errstate(over="ignore", under="ignore"):
            pairs = _or_one(xp, self.n_pos) * _or_one(xp, self.n_neg)
        return bool(xp.all((pairs > 1 / SAFE_PAIRS) & (pairs < SAFE_PAIRS)))

    def shares(self) -> Steps:
        """The steps as shares of their class's total in their segment."""
        backend, xp = self._backend, self._backend.xp
        pos, neg, tp, fp = self.steps
        starts = self._offsets[1:-1]
        marks = xp.zeros(pos.shape[0] + 1, dtype=xp.int64, device=backend.device)
        backend.scatter_add(marks, starts, xp.ones_like(starts))
        segment = xp.cumulative_sum(marks)[:-1]
        n_pos, n_neg = (xp.take(_or_one(xp, side), segment) for side in (self.n_pos, self.n_neg))
        return Steps(pos / n_pos, neg / n_neg, tp / n_pos, fp / n_neg)

    def _lasts(self, running: Array) -> Array:
        """The last of each segment's running sums, or 0 if it has no entries."""
        xp = self._backend.xp
        starts, stops = self._offsets[:-1], self._offsets[1:]
        zeros = xp.zeros_like(stops, dtype=running.dtype)
        if not running.shape[0]:
            return zeros
        return xp.where(stops > starts, xp.take(running, xp.clip(stops - 1, 0, None)), zeros)


def _or_one(xp: Any, divisors: Array) -> Array:
    divisors = xp.astype(divisors, xp.float64, copy=False)
    return xp.where(divisors > 0, divisors, xp.ones_like(divisors))


def _ratio(xp: Any, parts: Array, wholes: Array) -> Array:
    """NaN where the whole is 0, with none of the warnings of a division by it."""
    return parts / xp.where(wholes > 0, wholes, xp.full_like(wholes, math.nan))
