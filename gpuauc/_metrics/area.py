"""The area under the ROC curve, as a count of the pairs of a positive and a negative row."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import MAX_SEGMENT_ROWS, ColumnCounts, Rows, SegmentCounts, Table
from gpuauc._backends.short_cuts import PieceCounter
from gpuauc._inputs.dtypes import INT64, Array, DType
from gpuauc._metrics import pairwise
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import (
    SAFE_PAIRS,
    Steps,
    absent_class,
    blocks,
    finite_totals,
    running_sums,
    steps,
)
from gpuauc._metrics.segments import PerSegment, Segments, by_segment, ratio
from gpuauc._process.warnings import UndefinedMetricWarning, warn

Method: TypeAlias = Literal["auto", "rank", "pairwise", "trapezoid"]
METHODS = get_args(Method)

_EXACT_PAIRS = 2**52  # Twice as many are still whole numbers in float64.
_MIN_DIGIT_BITS = 8
_LIMB_BITS = 16
_LIMB_BLOCK = 2**30  # Products of two limbs are under 2**32, so a block's sum fits in int64.


@dataclass(frozen=True)
class AUC(Metric[float]):
    """A range's summary is about the pairs within it, since those across ranges need no rows.

    It is their wins and ties, or with weights the `WeightedCounts.won` and `lost`.
    """

    method: Method = "auto"

    name = "AUC"
    block_bytes = 24, 41
    reads_column_counts = True

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> tuple[float, float]:
        xp, (pos, neg) = backend.xp, totals[:2]
        if isinstance(pos, int):
            return table_pairs(backend, table, pos, neg)
        if pos and neg and not 1 / SAFE_PAIRS < pos * neg < SAFE_PAIRS:
            table = table._replace(pos=table.pos / pos, neg=table.neg / neg)
        won = lost = 0.0
        for block in steps(backend, table):
            block_won, block_lost = _won_and_lost(block)
            won, lost = won + float(xp.sum(block_won)), lost + float(xp.sum(block_lost))
        return won, lost

    def combine(self, parts: list[Part]) -> float:
        if isinstance(parts[0].pos, int):
            return auc_of_counts(*total_pairs(parts))
        all_pos, all_neg = finite_totals(sum(p.pos for p in parts), sum(p.neg for p in parts))
        if not (all_pos and all_neg):
            return undefined(all_pos, all_neg)
        if len(parts) == 1:
            won, lost = parts[0].summary
            return float(won / (won + lost))
        won = lost = pos_above = neg_above = 0.0
        for part in parts:
            pos, neg = part.pos / all_pos, part.neg / all_neg
            won_within, lost_within = (x / (sum(part.summary) or 1.0) for x in part.summary)
            won += neg * (pos_above + pos * won_within)
            lost += pos * (neg_above + neg * lost_within)
            pos_above, neg_above = pos_above + pos, neg_above + neg
        return float(won / (won + lost))

    def primitive(self, weighted: bool) -> str:
        return "table" if self.method == "trapezoid" else "weighted_count" if weighted else "rank"

    def short_cut_bytes(self, backend: Backend, dtype: DType, weighted: bool) -> float | None:
        if self.method == "trapezoid":
            return None
        if weighted:
            return backend.short_cuts.weighted_count.bytes_a_row(dtype)
        # The steps of the pairwise method keep classes, masks, and where the rarer class is.
        return backend.bytes_per_row("rank", dtype, False) + 8 * (self.method == "pairwise")

    def part_of_rows(self, backend: Backend, rows: Rows, totals: RangeTotals | None = None) -> Part:
        if rows.weights is not None:
            pos, neg, won, lost, found = backend.short_cuts.weighted_count.kernel(rows)
            return Part(pos, neg, (won, lost), found)
        if self.method == "pairwise":
            wins, ties, found = pairwise.count_in_steps(backend, rows)
        else:
            wins, ties, found = backend.rank_count(rows)
        return Part(found.n_pos, found.n_neg, (wins, ties), found)

    def piece_counter(self, backend: Backend, dtype: DType) -> PieceCounter | None:
        offered = backend.short_cuts.count_pieces
        return offered.kernel if self.method in ("auto", "rank") and offered.takes(dtype) else None

    def of_column_counts(self, backend: Backend, found: ColumnCounts) -> PerSegment:
        return counted_aucs(backend, found.counts)

    def tabulate_segments(self, backend: Backend, rows: Rows) -> Table | SegmentCounts:
        longest = rows.size // rows.n_segments if rows.segments is None else rows.size
        if self.method == "trapezoid" or rows.weights is not None or longest > MAX_SEGMENT_ROWS:
            return backend.tie_table(rows)
        return backend.segment_count(rows)

    def of_segments(self, backend: Backend, table: Table | SegmentCounts) -> PerSegment:
        if isinstance(table, SegmentCounts):
            return counted_aucs(backend, table)

        def areas(segments: Segments) -> Array:
            steps = segments.steps if segments.can_multiply() else segments.shares()
            won, lost = map(segments.sums, _won_and_lost(steps))
            return ratio(backend.xp, won, won + lost)

        return by_segment(backend, table, areas)


class PairCount(AUC):
    """`total_pairs` of unweighted rows, in place of their ratio."""

    def combine(self, parts: list[Part]) -> Any:
        return total_pairs(parts)


def undefined(total_pos: float, total_neg: float, name: str = "AUC") -> float:
    """NaN, with a warning that says which class is absent."""
    warn(f"{name} is undefined: {absent_class(total_pos, total_neg)}.", UndefinedMetricWarning)
    return math.nan


def auc_of_counts(n_pos: int, n_neg: int, wins: int, ties: int) -> float:
    """The exact ratio, rounded once: Python divides integers of any size correctly."""
    if not (n_pos and n_neg):
        return undefined(n_pos, n_neg)
    # A tie is worth half a win, so count in halves and stay in integers.
    return (2 * wins + ties) / (2 * n_pos * n_neg)


def total_pairs(parts: list[Part]) -> tuple[int, int, int, int]:
    """The positives, negatives, wins and ties, from summaries that start with wins and ties."""
    n_pos: Any = 0
    n_neg: Any = 0
    wins = ties = 0
    for pos, neg, summary, _ in parts:
        wins += summary[0] + n_pos * neg  # Each positive above the range beats each negative in it.
        ties += summary[1]
        n_pos += pos
        n_neg += neg
    return n_pos, n_neg, wins, ties


def table_pairs(backend: Backend, table: Table, n_pos: int, n_neg: int) -> tuple[int, int]:
    """The wins and ties in a table of integer counts, which has these totals."""
    offered = backend.short_cuts.table_pairs
    if offered.takes(INT64) and (found := offered.kernel(table)) is not None:
        return found
    not_won = ties = 0
    for block, fp in running_sums(backend, table.neg):
        not_won += exact_dot(backend.xp, table.pos[block], fp, n_pos, n_neg)
        ties += exact_dot(backend.xp, table.pos[block], table.neg[block], n_pos, n_neg)
    return n_pos * n_neg - not_won, ties


def counted_aucs(backend: Backend, counts: SegmentCounts) -> PerSegment:
    """Each segment's AUC, rounded once, so that it equals the AUC of those rows alone."""
    xp = backend.xp
    n_pos, n_neg, wins, ties, _ = counts
    values = xp.empty(n_pos.shape, dtype=xp.float64, device=backend.device)
    is_large = xp.empty(n_pos.shape, dtype=xp.bool, device=backend.device)
    for block in blocks(backend, n_pos.shape[0]):
        pairs = xp.astype(n_pos[block] * n_neg[block], xp.float64)
        won = xp.astype(ties[block], xp.float64)
        won *= 0.5
        won += xp.astype(wins[block], xp.float64)
        with np.errstate(invalid="ignore"):  # With no pairs, it is NaN.
            won /= pairs
        values[block], is_large[block] = won, pairs >= _EXACT_PAIRS
    for segment in backend.to_host(xp.nonzero(is_large)[0]).tolist():
        values[segment] = auc_of_counts(*(int(field[segment]) for field in counts[:4]))
    return PerSegment(values, n_pos, n_neg)


def _won_and_lost(block: Steps) -> tuple[Array, Array]:
    """Twice the pairs that each step adds below the ROC curve, and twice those above it.

    The AUC is the first's share of both, which is exactly 1, 0 or 1/2 for a perfect, reversed or
    constant model, and exact for whole weights.
    """
    pos, neg, tp, fp = block
    return neg * (2 * tp - pos), pos * (2 * fp - neg)


def exact_dot(xp: Any, left: Array, right: Array, left_total: int, right_max: int) -> int:
    """The dot product of non-negative int64 arrays, however large it is."""
    if left_total * right_max < 2**63:
        # GPU libraries have no quick matrix product of integers.
        return int(left @ right if xp is np else xp.sum(left * right))
    if (width := 63 - left_total.bit_length()) >= _MIN_DIGIT_BITS:
        digits = _digits(right, right_max, width)
        return sum(exact_dot(xp, left, d, left_total, (1 << width) - 1) << i for i, d in digits)
    size, total = left.shape[0], 0
    for start in range(0, size, _LIMB_BLOCK):
        block = slice(start, min(start + _LIMB_BLOCK, size))
        for i, limb in _digits(left[block], left_total, _LIMB_BITS):
            for j, digit in _digits(right[block], right_max, _LIMB_BITS):
                total += int(xp.sum(limb * digit)) << (i + j)
    return total


def exact_moments(xp: Any, counts: Array, values: Array, total: int, most: int) -> tuple[int, int]:
    """The sums of ``counts * values`` and ``counts * values**2``, as `exact_dot` has them."""
    plain = squared = 0
    for i, digit in _digits(values, most, 63 - total.bit_length()):
        products = counts * digit
        own = int(xp.sum(products))
        plain += own << i
        squared += exact_dot(xp, products, values, own, most) << i
    return plain, squared


def _digits(values: Array, most: int, width: int) -> Iterator[tuple[int, Array]]:
    """Values of up to `most` in digits of `width` bits, each with its shift."""
    if most.bit_length() <= width:
        yield 0, values
        return
    for shift in range(0, most.bit_length(), width):
        yield shift, (values >> shift) & ((1 << width) - 1)
