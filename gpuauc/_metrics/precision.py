"""Average precision: the mean, over the positives, of the precision at their score."""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import PRECISION_BITS, ColumnCounts, Rows, Table
from gpuauc._inputs.dtypes import INT64, Array, DType, HostArray
from gpuauc._metrics.area import exact_dot
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import (
    SAFE_PAIRS,
    absent_class,
    finite_totals,
    is_weighted,
    lift,
    running_sums,
    steps,
)
from gpuauc._metrics.segments import PerSegment, Segments, by_segment, or_one
from gpuauc._process.warnings import UndefinedMetricWarning, warn

_SIGNIFICAND_BITS = 53
_MIN_DIGIT_BITS = 16


@dataclass(frozen=True)
class AveragePrecision(Metric[float]):
    """A range's summary is its `PrecisionSum.total`, or with weights that sum as a fraction."""

    name = "Average precision"
    needs_negatives = False
    if_undefined = 0.0  # As in scikit-learn.
    block_bytes = 66, 33
    reads_column_counts = True

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        # Even where a range has no negatives, the precision rises from one positive to the next.
        has_positives: HostArray = ranges.pos > 0
        return has_positives

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> int | Fraction:
        if isinstance(totals.pos, int):
            return _precision_sum(backend, table, totals)
        total, scale = 0.0, lift(totals.pos)
        for pos, _, tp, fp in steps(backend, table):
            if totals.pos_above or totals.neg_above:
                tp, fp = tp + totals.pos_above, fp + totals.neg_above
            total += float(backend.xp.sum(_terms(pos if scale == 1 else pos * scale, tp, fp)))
        return Fraction(total) / Fraction(scale)

    def combine(self, parts: list[Part]) -> float:
        all_pos, sums = sum(part.pos for part in parts), [part.summary for part in parts]
        if not all_pos:
            cause = absent_class(all_pos, sum(part.neg for part in parts))
            warn(f"{cause}; average precision is 0.", UndefinedMetricWarning)
            return self.if_undefined
        if isinstance(all_pos, int):
            return float(sum(sums) / (all_pos << PRECISION_BITS))
        # Each part is rounded on its own, and so is its share of the positives' total.
        return min(1.0, float(sum(sums) / Fraction(math.fsum(part.pos for part in parts))))

    def primitive(self, weighted: bool) -> str:
        return "table" if weighted else "precision_sum"

    def short_cut_bytes(self, backend: Backend, dtype: DType, weighted: bool) -> float | None:
        if not weighted:
            return backend.short_cuts.precision_sum.bytes_a_row(dtype)
        is_offered = backend.short_cuts.weighted_precision.takes(dtype)
        return self.table_way_bytes(backend, dtype, weighted) if is_offered else None

    def part_of_rows(self, backend: Backend, rows: Rows, totals: RangeTotals | None = None) -> Part:
        above = (0, 0) if totals is None else (totals.pos_above, totals.neg_above)
        if rows.weights is None:
            total, counts = backend.short_cuts.precision_sum.kernel(rows, *above)
            return Part(counts.n_pos, counts.n_neg, total, counts)
        if (found := backend.short_cuts.weighted_precision.kernel(rows, *above)) is None:
            rows = rows._replace(weights=backend.to_float64(rows.weights))
            return self.part_of(backend, backend.tie_table(rows), totals)
        pos, neg = finite_totals(found.total_pos, found.total_neg)
        return Part(pos, neg, Fraction(found.mean) * Fraction(pos), found.row_counts)

    def of_column_counts(self, backend: Backend, found: ColumnCounts) -> PerSegment:
        n_pos, n_neg = found.counts[:2]
        return PerSegment(found.precisions / or_one(backend.xp, n_pos), n_pos, n_neg)

    def of_segments(self, backend: Backend, table: Table) -> PerSegment:
        def precisions(segments: Segments) -> Array:
            (pos, _, tp, fp), n_pos = segments.steps, or_one(backend.xp, segments.n_pos)
            if is_weighted(backend, table) and backend.xp.any(n_pos < 1 / SAFE_PAIRS):
                shares = segments.shares().pos
                return backend.xp.clip(segments.sums(_terms(shares, tp, fp)), 0.0, 1.0)
            return segments.sums(_terms(pos, tp, fp)) / n_pos

        return by_segment(backend, table, precisions)


def _terms(pos: Array, tp: Array, fp: Array) -> Array:
    """Each entry's positives times the precision at its score."""
    terms = tp / (tp + fp)
    terms *= pos
    return terms


def _precision_sum(backend: Backend, table: Table, totals: RangeTotals) -> int:
    xp, total, pos_above = backend.xp, 0, totals.pos_above
    offered = backend.short_cuts.table_precisions
    if offered.takes(INT64) and (found := offered.kernel(table, *totals[2:4])) is not None:
        return found
    # No precision is under one in all the rows, so none has a bit set after this many.
    n_rows = int(totals.all_pos + totals.all_neg)
    n_bits = min(_SIGNIFICAND_BITS + n_rows.bit_length(), PRECISION_BITS)
    for block, fp in running_sums(backend, table.neg):
        entries = xp.nonzero(table.pos[block] > 0)[0]
        if not entries.shape[0]:
            continue
        pos, predicted = xp.take(table.pos[block], entries), xp.take(fp, entries)
        tp = xp.cumulative_sum(pos)
        n_pos = int(tp[-1])
        if pos_above:
            tp += pos_above
        predicted += tp
        if totals.neg_above:
            predicted += totals.neg_above
        precision = xp.astype(tp, xp.float64)
        precision /= xp.astype(predicted, xp.float64)
        total += _fixed_point_dot(xp, pos, n_pos, precision, n_bits)
        pos_above += n_pos
    return total << (PRECISION_BITS - n_bits)


def _fixed_point_dot(xp: Any, counts: Array, n_total: int, shares: Array, n_bits: int) -> int:
    """``sum(counts * floor(shares * 2**n_bits))`` exactly. It overwrites the shares, in [0, 1].

    Scaling by a power of two and taking off the whole part round nothing. So the shares are peeled
    into digits, each as wide as leaves its sum within int64: usually two.
    """
    total, widest = 0, max(63 - n_total.bit_length(), _MIN_DIGIT_BITS)
    while n_bits:
        width = min(widest, n_bits)
        n_bits -= width
        shares *= 2.0**width
        digits = xp.astype(shares, xp.int64)
        total += exact_dot(xp, counts, digits, n_total, 1 << width) << n_bits
        if n_bits:
            shares -= xp.astype(digits, xp.float64)
    return total
