"""The variance of an AUC, or of a difference of two on the same rows.

An AUC is the mean, over either class, of each row's placement: the share of the other class that
it is ranked correctly against. DeLong's variance adds the variances of those two means.
Obuchowski's sums the placements within each cluster first. Both are linear in the placements, so a
difference of AUCs has the same variance formula over the differences of placements.

Placements stay doubled counts until the last division. One model's variance is exact, from integer
sums of their squares. For two models or clusters, deviations are taken from the known mean and
squared in float64, so that nothing overflows and no large sums cancel.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Placements, Rows, Table
from gpuauc._inputs.dtypes import Array, DType
from gpuauc._metrics.area import auc_of_counts, exact_dot, exact_moments
from gpuauc._metrics.ids import Numbered
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import blocks
from gpuauc._stats.inference import Estimate, are_few, can_vary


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
            return Estimate(auc, math.nan, n_pos + n_neg)
        of_pos = Fraction(n_pos * pos_squares - (pairs - won) ** 2, n_pos - 1)
        of_neg = Fraction(n_neg * neg_squares - won**2, n_neg - 1)
        return Estimate(auc, float((of_pos + of_neg) / pairs**2), n_pos + n_neg)

    def primitive(self, weighted: bool) -> str:
        return "placement_sums"

    def fused_bytes(self, backend: Backend, dtype: DType, weighted: bool) -> float | None:
        return None if weighted else backend.fused_bytes_per_row("placement_sums", dtype)

    def fuse(self, backend: Backend, rows: Rows, totals: RangeTotals | None = None) -> Part:
        *sums, found = backend.placement_sums(rows)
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


def placed_estimates(
    backend: Backend, models: Sequence[Placements], clusters: Numbered | None
) -> tuple[list[float], float, float | None]:
    """The AUCs of one model or two, and the variance of the one or of the first minus the second.

    Last come a clustered variance's degrees of freedom, or None. The models have the same rows, of
    which none is skipped.
    """
    n_pos, n_neg = models[0].row_counts[:2]
    if not (n_pos and n_neg):
        return [auc_of_counts(n_pos, n_neg, 0, 0)] * len(models), math.nan, None
    # The positives' placements add up to twice the pairs won, and the negatives' to the rest.
    doubled_pairs = 2 * n_pos * n_neg
    won = [_positives_total(backend, model) for model in models]
    aucs = [total / doubled_pairs for total in won]
    if not can_vary(n_pos, n_neg):
        return aucs, math.nan, None
    pos_total = won[0] - sum(won[1:])
    neg_total = (doubled_pairs if len(models) == 1 else 0) - pos_total
    means = pos_total / n_pos, neg_total / n_neg
    if clusters is None:
        return aucs, _independent_variance(backend, models, *means), None
    variance, freedom = _clustered_variance(backend, models, clusters, *means)
    if are_few(freedom):
        # A few clusters may agree by chance, and would then seem to say more than all their rows.
        variance = max(variance, _independent_variance(backend, models, *means))
    return aucs, variance, freedom


def _variance(pos_squares: float, neg_squares: float, n_pos: int, n_neg: int) -> float:
    """DeLong's, from each class's summed squared deviations of doubled placements."""
    corrected = pos_squares * (n_pos / (n_pos - 1)) + neg_squares * (n_neg / (n_neg - 1))
    return corrected / (2 * n_pos * n_neg) ** 2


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


def _contrast(backend: Backend, models: Sequence[Placements]) -> Iterator[tuple[slice, Array]]:
    """Block by block in float64, the first model's doubled placements less any second's."""
    xp = backend.xp
    for block in blocks(backend, models[0].doubled.shape[0]):
        doubled = models[0].doubled[block]
        if len(models) > 1:
            doubled = doubled - models[1].doubled[block]
        yield block, xp.astype(doubled, xp.float64)


def _independent_variance(
    backend: Backend, models: Sequence[Placements], pos_mean: float, neg_mean: float
) -> float:
    xp = backend.xp
    all_squares = pos_squares = 0.0
    for block, squares in _contrast(backend, models):
        # Multiplying by a mask is several times faster than selecting by it.
        is_pos = xp.astype(models[0].classes[block], xp.float64)
        squares -= neg_mean
        squares -= is_pos * (pos_mean - neg_mean)
        squares *= squares
        all_squares += float(xp.sum(squares))
        squares *= is_pos
        pos_squares += float(xp.sum(squares))
    # What this subtraction rounds away is as small beside the variance, which adds both back.
    return _variance(pos_squares, all_squares - pos_squares, *models[0].row_counts[:2])


def _clustered_variance(
    backend: Backend,
    models: Sequence[Placements],
    clusters: Numbered,
    pos_mean: float,
    neg_mean: float,
) -> tuple[float, float | None]:
    """Obuchowski's variance, and its degrees of freedom."""
    xp = backend.xp
    codes = backend.asarray(clusters.segments)
    # Whole numbers in float64 add exactly up to 2**53, and cannot overflow beyond.
    rows = xp.zeros(2 * clusters.n_segments, dtype=xp.float64, device=backend.device)
    sums = xp.zeros_like(rows)
    for block, doubled in _contrast(backend, models):
        cells = 2 * xp.astype(codes[block], xp.int64)
        cells += xp.astype(models[0].classes[block], xp.int64)
        backend.scatter_add(rows, cells, xp.ones_like(doubled))
        backend.scatter_add(sums, cells, doubled)
    neg_rows, pos_rows = rows[0::2], rows[1::2]
    n_with_pos, n_with_neg = int(xp.count_nonzero(pos_rows)), int(xp.count_nonzero(neg_rows))
    if not can_vary(n_with_pos, n_with_neg, "cluster"):
        return math.nan, None
    # A negative's placement counts the positives below it, which are the pairs lost.
    pos, neg = sums[1::2] - pos_rows * pos_mean, neg_rows * neg_mean - sums[0::2]
    squares = [float(xp.sum(xp.square(each))) for each in (pos + neg, pos, neg)]
    corrected: float = obuchowski_sum(squares, [clusters.n_segments, n_with_pos, n_with_neg])
    n_pos, n_neg = models[0].row_counts[:2]
    # A few large clusters leave little to estimate the variance from, however many small ones there
    # are. Kish's effective number is that of the clusters if they are equal, and otherwise less.
    effective = min(
        n_pos**2 / float(xp.sum(xp.square(pos_rows))), n_neg**2 / float(xp.sum(xp.square(neg_rows)))
    )
    return corrected / (2 * n_pos * n_neg) ** 2, max(effective - 1, 1.0)


def obuchowski_sum(squares: Sequence[Any], counts: Sequence[Any]) -> Any:
    """His S10/M + S01/N + 2 S11/MN, regrouped into squares so that it is never negative.

    `squares` sums the clusters' squared deviations, and `counts` counts the clusters that have
    any: of both classes together, of the positives, and of the negatives. Each may be an array.
    """
    overall, of_pos, of_neg = (1 / (count - 1) for count in counts)
    both, pos, neg = squares
    return (1 + overall) * both + (of_pos - overall) * pos + (of_neg - overall) * neg
