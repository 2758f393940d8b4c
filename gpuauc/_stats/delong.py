"""The variance of an AUC, or of a difference of two on the same rows.

An AUC is the mean, over either class, of each row's placement: the share of the other class that
it is ranked correctly against. DeLong's variance adds the variances of those two means.
A difference of AUCs has the same formula over the differences of placements. These are short cuts,
for independent rows of equal weight, to what `gpuauc._stats.design` gives.

Placements stay doubled counts until the last division. One model's variance is exact, from integer
sums of their squares. For two models, deviations are taken from the known mean and
squared in float64, so that nothing overflows and no large sums cancel.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Placements, Rows, Table
from gpuauc._inputs.dtypes import Array, DType
from gpuauc._metrics.area import auc_of_counts, exact_dot, exact_moments
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import blocks
from gpuauc._stats.adjusted import Spread
from gpuauc._stats.inference import Estimate, can_vary


@dataclass(frozen=True)
class DeLong(Metric[Estimate]):
    """The AUC of unweighted rows, with DeLong's variance. An entry's rows share a placement.

    A range's summary is the three `PlacementSums` of its own rows. Rows in other ranges shift all
    those placements alike.
    """

    name = "AUC"
    block_bytes = 25, 65
    digit_bytes = 32

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> tuple[int, ...]:
        won, neg_squares = _placement_sums(backend, table.neg, table.pos)
        return won, _placement_sums(backend, table.pos, table.neg)[1], neg_squares

    def combine(self, parts: list[Part]) -> Estimate:
        n_pos: Any = 0
        n_neg: Any = 0
        won = pos_squares = neg_squares = 0
        for pos, neg, (own_won, own_pos_squares, own_neg_squares), _ in parts:
            pos_squares += _shifted(pos, 2 * pos * neg - own_won, own_pos_squares, 2 * n_neg)
            neg_squares += _shifted(neg, own_won, own_neg_squares, 2 * n_pos)
            won, n_pos, n_neg = won + own_won + 2 * n_pos * neg, n_pos + pos, n_neg + neg
        auc, pairs = auc_of_counts(n_pos, n_neg, 0, won), 2 * n_pos * n_neg
        if math.isnan(auc) or not can_vary(n_pos, n_neg):
            return Estimate(auc, math.nan, n_pos, n_neg)
        of_pos = Fraction(n_pos * pos_squares - (pairs - won) ** 2, n_pos - 1)
        of_neg = Fraction(n_neg * neg_squares - won**2, n_neg - 1)
        return Estimate(auc, float((of_pos + of_neg) / pairs**2), n_pos, n_neg)

    def primitive(self, weighted: bool) -> str:
        return "placement_sums"

    def short_cut_bytes(self, backend: Backend, dtype: DType, weighted: bool) -> float | None:
        return None if weighted else backend.short_cuts.placement_sums.bytes_a_row(dtype)

    def part_of_rows(self, backend: Backend, rows: Rows, totals: RangeTotals | None = None) -> Part:
        *sums, found = backend.short_cuts.placement_sums.kernel(rows)
        return Part(found.n_pos, found.n_neg, tuple(sums), found)


def _placement_sums(backend: Backend, own: Array, other: Array) -> tuple[int, int]:
    """The sum of one class's doubled placements in a table of counts, and of their squares."""
    xp = backend.xp
    total = squares = above = 0
    for block in blocks(backend, own.shape[0]):
        # Placements within a block are small, so their sums seldom need more than one digit.
        running = xp.cumulative_sum(other[block])
        n_own, n_other = int(xp.sum(own[block])), int(running[-1])
        running += running
        running -= other[block]
        inner, inner_squares = exact_moments(xp, own[block], running, n_own, 2 * n_other)
        total += inner + 2 * above * n_own
        squares += _shifted(n_own, inner, inner_squares, 2 * above)
        above += n_other
    return total, squares


def _shifted(count: Any, total: Any, squares: int, shift: int) -> int:
    """The sum of some values' squares after `shift` is added to each."""
    return int(squares + shift * (2 * total + count * shift))


def paired_estimates(
    backend: Backend, first: Placements, second: Placements
) -> tuple[list[float], Spread]:
    """Two models' AUCs, and the spread of their difference. None of their rows is skipped."""
    xp = backend.xp
    n_pos, n_neg = first.row_counts[:2]
    if not (n_pos and n_neg):
        return [auc_of_counts(n_pos, n_neg, 0, 0)] * 2, Spread(math.nan)
    # The positives' placements add up to twice the pairs won, and the negatives' to the rest.
    doubled_pairs = 2 * n_pos * n_neg
    won = [_positives_total(backend, model) for model in (first, second)]
    aucs = [total / doubled_pairs for total in won]
    if not can_vary(n_pos, n_neg):
        return aucs, Spread(math.nan)
    pos_mean, neg_mean = (won[0] - won[1]) / n_pos, (won[1] - won[0]) / n_neg

    def deviations(rows: slice, is_pos: Array) -> Array:
        found = xp.astype(first.doubled[rows] - second.doubled[rows], xp.float64)
        found -= neg_mean
        found -= is_pos * (pos_mean - neg_mean)
        return found

    spread = spread_of_terms(backend, deviations, first.classes, n_pos, n_neg)
    return aucs, spread._replace(variance=spread.variance / doubled_pairs**2)


def spread_of_terms(
    backend: Backend, terms: Callable[[slice, Array], Array], classes: Array, n_pos: int, n_neg: int
) -> Spread:
    """Of a sum of independent terms. They are new arrays, for a block and its classes as floats."""
    xp = backend.xp
    all_squares = pos_squares = fourths = 0.0
    for block in blocks(backend, classes.shape[0]):
        # Multiplying by a mask is several times faster than selecting by it.
        is_pos = xp.astype(classes[block], xp.float64)
        squares = terms(block, is_pos)
        squares *= squares
        all_squares += float(xp.sum(squares))
        is_pos *= squares
        pos_squares += float(xp.sum(is_pos))
        squares *= squares
        fourths += float(xp.sum(squares))
    # What this subtraction rounds away is as small beside the variance, which adds both back.
    neg_squares = all_squares - pos_squares
    corrected = pos_squares * (n_pos / (n_pos - 1)) + neg_squares * (n_neg / (n_neg - 1))
    support = fourths and all_squares**2 / fourths
    return Spread(corrected, min(n_pos, n_neg), None, support)


def _positives_total(backend: Backend, model: Placements) -> int:
    xp = backend.xp
    doubled, classes, row_counts, total = model
    if total is not None:
        return total
    return sum(
        exact_dot(
            xp,
            xp.astype(classes[block], xp.int64),
            doubled[block],
            row_counts.n_pos,
            2 * row_counts.n_neg,
        )
        for block in blocks(backend, doubled.shape[0])
    )
