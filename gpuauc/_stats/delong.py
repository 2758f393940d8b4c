"""The variance of an AUC, or of a difference of two on the same rows.

An AUC is the mean, over either class, of each row's placement: the share of the other class that
it is ranked correctly against. DeLong's variance adds the variances of those two means.
Obuchowski's sums the placements within each cluster first. Both are linear in the placements, so a
difference of AUCs has the same variance formula over the differences of placements.

Placements stay doubled counts until the last division. Their deviations are taken from the known
mean and squared in float64, so that nothing overflows and no large sums cancel.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Placements, Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.area import auc_of_counts, exact_dot, table_pairs, total_pairs
from gpuauc._metrics.ids import Numbered
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import blocks, steps
from gpuauc._stats.inference import Estimate, can_vary


@dataclass(frozen=True)
class DeLong(Metric[Estimate]):
    """The AUC of unweighted rows, with DeLong's variance. An entry's rows share a placement.

    A range's summary is its own wins and ties, then each class's squared deviations from its mean
    placement in the range. Rows in other ranges shift all those placements alike.
    """

    name = "AUC"
    block_bytes = 65, 65

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> tuple[float, ...]:
        xp, (n_pos, n_neg) = backend.xp, totals[:2]
        wins, ties = table_pairs(backend, table, n_pos, n_neg)
        pos_mean, neg_mean = _mean_placements(n_pos, n_neg, wins, ties)
        pos_squares = neg_squares = 0.0
        for pos, neg, tp, fp in steps(backend, table):
            pos_squares += float(xp.sum(pos * xp.square(2 * fp - neg - pos_mean)))
            neg_squares += float(xp.sum(neg * xp.square(2 * tp - pos - neg_mean)))
        return wins, ties, pos_squares, neg_squares

    def combine(self, parts: list[Part]) -> Estimate:
        n_pos, n_neg, _, _ = pairs = total_pairs(parts)
        auc = auc_of_counts(*pairs)
        if math.isnan(auc) or not can_vary(n_pos, n_neg):
            return Estimate(auc, math.nan, n_pos + n_neg)
        pos_mean, neg_mean = _mean_placements(*pairs)
        pos_squares = neg_squares = pos_above = neg_above = 0.0
        for pos, neg, (wins, ties, own_pos_squares, own_neg_squares), _ in parts:
            own_pos_mean, own_neg_mean = _mean_placements(pos, neg, wins, ties)
            pos_squares += own_pos_squares + pos * (2 * neg_above + own_pos_mean - pos_mean) ** 2
            neg_squares += own_neg_squares + neg * (2 * pos_above + own_neg_mean - neg_mean) ** 2
            pos_above, neg_above = pos_above + pos, neg_above + neg
        return Estimate(auc, _variance(pos_squares, neg_squares, n_pos, n_neg), n_pos + n_neg)


def _mean_placements(n_pos: float, n_neg: float, wins: int, ties: int) -> tuple[float, float]:
    """Twice the other class's rows above a row, plus those tied: the mean in each class."""
    won = 2 * wins + ties
    return (2 * n_pos * n_neg - won) / (n_pos or 1), won / (n_neg or 1)


def placed_estimates(
    backend: Backend, models: Sequence[Placements], clusters: Numbered | None
) -> tuple[list[float], float]:
    """The AUCs of one model or two, and the variance of the one or of the first minus the second.

    The models have the same rows, of which none is skipped.
    """
    n_pos, n_neg = models[0].row_counts[:2]
    if not (n_pos and n_neg):
        return [auc_of_counts(n_pos, n_neg, 0, 0)] * len(models), math.nan
    # The positives' placements add up to twice the pairs won, and the negatives' to the rest.
    doubled_pairs = 2 * n_pos * n_neg
    won = [_positives_total(backend, model) for model in models]
    aucs = [total / doubled_pairs for total in won]
    if not can_vary(n_pos, n_neg):
        return aucs, math.nan
    pos_total = won[0] - sum(won[1:])
    neg_total = (doubled_pairs if len(models) == 1 else 0) - pos_total
    means = pos_total / n_pos, neg_total / n_neg
    if clusters is None:
        return aucs, _independent_variance(backend, models, *means)
    return aucs, _clustered_variance(backend, models, clusters, *means)


def _variance(pos_squares: float, neg_squares: float, n_pos: int, n_neg: int) -> float:
    """DeLong's, from each class's summed squared deviations of doubled placements."""
    corrected = pos_squares * (n_pos / (n_pos - 1)) + neg_squares * (n_neg / (n_neg - 1))
    return corrected / (2 * n_pos * n_neg) ** 2


def _positives_total(backend: Backend, model: Placements) -> int:
    xp = backend.xp
    doubled, classes, row_counts = model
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
    pos_squares = neg_squares = 0.0
    for block, doubled in _contrast(backend, models):
        # Multiplying by a mask is several times faster than selecting by it.
        is_pos = xp.astype(models[0].classes[block], xp.float64)
        pos_squares += float(xp.sum(is_pos * xp.square(doubled - pos_mean)))
        neg_squares += float(xp.sum((1 - is_pos) * xp.square(doubled - neg_mean)))
    return _variance(pos_squares, neg_squares, *models[0].row_counts[:2])


def _clustered_variance(
    backend: Backend,
    models: Sequence[Placements],
    clusters: Numbered,
    pos_mean: float,
    neg_mean: float,
) -> float:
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
        return math.nan
    # A negative's placement counts the positives below it, which are the pairs lost.
    pos, neg = sums[1::2] - pos_rows * pos_mean, neg_rows * neg_mean - sums[0::2]
    # Obuchowski's S10/M + S01/N + 2 S11/MN, regrouped into squares so that it is never negative.
    overall = 1 / (clusters.n_segments - 1)
    corrected = (
        (1 + overall) * float(xp.sum(xp.square(pos + neg)))
        + (1 / (n_with_pos - 1) - overall) * float(xp.sum(xp.square(pos)))
        + (1 / (n_with_neg - 1) - overall) * float(xp.sum(xp.square(neg)))
    )
    n_pos, n_neg = models[0].row_counts[:2]
    return corrected / (2 * n_pos * n_neg) ** 2
