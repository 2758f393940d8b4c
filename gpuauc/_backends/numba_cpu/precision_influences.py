"""Each row's influence on average precision, found within its bucket as its placement is."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import at
from gpuauc._backends.numba_cpu.moving import fetch_values
from gpuauc._backends.numba_cpu.partition import Buckets, fill_buckets, plan_buckets, run_pass
from gpuauc._backends.numba_cpu.ranks import rank
from gpuauc._backends.numba_cpu.threads import over_ranges
from gpuauc._backends.records import PrecisionInfluences, Rows
from gpuauc._inputs.dtypes import HostArray


def precision_influences(rows: Rows) -> PrecisionInfluences:
    """A bucket's running sums start at 0, and those of the lower buckets are added afterwards."""
    buckets, places = plan_buckets(rows)
    sizes, n_pos = buckets.sizes, max(buckets.row_counts.n_pos, 1)
    reached = sizes.cumsum(axis=0).astype(np.float64)
    if buckets.grid.shift:
        step, edges = 1, buckets.edges
        found, sums = _within_buckets(fill_buckets(rows, buckets, places.copy()), reached)
    else:  # A bucket is one score, so each of its classes has one influence.
        step, edges = 0, np.arange(sizes.size + 1)
        places[:, (2 * buckets.bins[:, None] + [0, 1]).reshape(-1)] = edges[:-1]
        found, sums = _of_single_scores(sizes[:, 1], *reached.T)
    totals = sums.sum(axis=0)
    shifts = totals[:2] - sums[:, :2].cumsum(axis=0) - [0, totals[3] / n_pos]
    squares = np.empty(sizes.shape)

    def shift_some(first: int, last: int) -> None:
        own = slice(first, last)
        _shift(edges[2 * first : 2 * last + 1], shifts[own], 1 / n_pos, found, squares[own])

    over_ranges(shift_some, edges[::2])
    values, classes = np.empty(rows.size), np.empty(rows.size, np.uint8)
    run_pass(fetch_values, rows, buckets.grid, places, step, found, values, classes)
    neg_squares, pos_squares = (squares if step else squares * sizes).sum(axis=0).tolist()
    tp_pull, fp_pull, pull, precision = (totals / n_pos).tolist()
    return PrecisionInfluences(
        values,
        classes,
        tp_pull,
        fp_pull,
        pull,
        precision,
        neg_squares,
        pos_squares,
        buckets.row_counts,
    )


def _of_single_scores(pos: HostArray, fp: HostArray, tp: HostArray) -> tuple[HostArray, HostArray]:
    predicted = tp + fp
    pull = pos / predicted**2
    sums = np.stack([pull * tp, pull * fp, pull, pos * tp / predicted], axis=1)
    return np.stack([sums[:, 0], sums[:, 1] + tp / predicted], axis=1).reshape(-1), sums


def _within_buckets(buckets: Buckets, reached: HostArray) -> tuple[HostArray, HostArray]:
    """What `_of_single_scores` gives for each cell and bucket, here for each row and bucket."""
    keys, edges = buckets.keys, buckets.edges
    assert keys is not None
    found, sums = np.empty(edges[-1]), np.empty((len(reached), 4))

    def sum_some(first: int, last: int) -> None:
        own = edges[2 * first : 2 * last + 1]
        n_distinct = rank(keys, own)
        scratch = np.empty(2 * n_distinct.max(initial=0))
        _sum_upward(keys, own, n_distinct, reached[first:last], scratch, found, sums[first:last])

    over_ranges(sum_some, edges[::2])
    return found, sums


@kernel
def _sum_upward(
    ranks: HostArray,
    edges: HostArray,
    n_distinct: HostArray,
    reached: HostArray,
    scratch: HostArray,
    found: HostArray,
    sums: HostArray,
) -> None:
    """``reached[bucket, class]`` counts the rows of that class in this bucket and higher ones.

    A bucket's `sums` are over its positives, in the order of the means of `PrecisionInfluences`.
    """
    for bucket in range(n_distinct.size):
        n, own = at(n_distinct, bucket)[0], at(edges, 2 * bucket)
        by_rank = at(scratch, 0)  # Each rank's rows of both classes, and then their values.
        for i in range(2 * n):
            by_rank[i] = 0.0
        for side in range(2):
            for row in range(own[side], own[side + 1]):
                by_rank[2 * np.int64(at(ranks, row)[0]) + side] += 1.0
        fp, tp = at(reached, 2 * bucket)[0], at(reached, 2 * bucket)[1]
        of_neg = of_pos = pulls = precisions = 0.0
        for i in range(n):
            neg, pos, inverse = by_rank[2 * i], by_rank[2 * i + 1], 1.0 / (tp + fp)
            pull, precision = pos * inverse * inverse, tp * inverse
            of_neg, of_pos = of_neg + pull * tp, of_pos + pull * fp
            pulls, precisions = pulls + pull, precisions + pos * precision
            by_rank[2 * i], by_rank[2 * i + 1] = of_neg, of_pos + precision
            tp, fp = tp - pos, fp - neg
        out = at(sums, 4 * bucket)
        out[0], out[1], out[2], out[3] = of_neg, of_pos, pulls, precisions
        for side in range(2):
            for row in range(own[side], own[side + 1]):
                at(found, row)[0] = by_rank[2 * np.int64(at(ranks, row)[0]) + side]


@kernel
def _shift(
    edges: HostArray, shifts: HostArray, share: float, found: HostArray, squares: HostArray
) -> None:
    """Add each cell's shift, and scale by a positive's share, which is negated for a negative."""
    for cell in range(edges.size - 1):
        shift, scale, total = at(shifts, cell)[0], share if cell & 1 else -share, 0.0
        for row in range(at(edges, cell)[0], at(edges, cell)[1]):
            at(found, row)[0] = value = (at(found, row)[0] + shift) * scale
            total += value * value
        at(squares, cell)[0] = total
