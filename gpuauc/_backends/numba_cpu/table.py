"""The tie table and the placements, which both total each bucket's rows by rank."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import Pointer, at, like, prefetch
from gpuauc._backends.numba_cpu.partition import partition
from gpuauc._backends.numba_cpu.passes import classify
from gpuauc._backends.numba_cpu.ranks import rank
from gpuauc._backends.numba_cpu.threads import over_ranges
from gpuauc._backends.records import Placements, Rows, Table
from gpuauc._inputs.dtypes import HostArray

# A plain sum of this many weights is within 1e-10 of the exact one. Longer ones are compensated.
_PLAIN_SUM_ROWS = 2**19
_PREFETCHED_ROWS = 16


def tie_table(rows: Rows) -> Table:
    dtype = rows.scores.dtype
    buckets = partition(rows, None if rows.weights is None else "weights")
    grid, edges, weights = buckets.grid, buckets.edges, buckets.carried
    bases = (buckets.bins.view(np.uint64) << np.uint64(grid.shift)) + np.uint64(grid.low)
    if buckets.keys is None:
        neg, pos = np.diff(edges).reshape(-1, 2).T.copy()
        scores, offsets = dtype.values(bases.astype(dtype.unsigned)), buckets.segments
    else:
        ranks = rank(buckets)
        size, offsets = int(ranks.offsets[-1]), ranks.offsets[buckets.segments]
        bits = np.empty(size, dtype.unsigned)
        pos, neg = (np.empty(size, np.int64 if weights is None else weights.dtype) for _ in "pn")
        flip = np.uint64(0 if dtype.kind == "u" else dtype.top)
        plain = np.uint64(dtype.top if dtype.kind == "f" else 0)

        def work(first: int, last: int) -> None:
            own = (edges[2 * first : 2 * last + 1], ranks.offsets[first : last + 1])
            _decode(*own, ranks.distinct, bases[first:last], flip, plain, bits)
            _total(*own, ranks.of_rows, weights, pos, neg)

        over_ranges(work, edges[::2])
        scores = dtype.decode(bits.view(dtype.storage))
    return Table(scores, pos, neg, offsets if rows.n_segments > 1 else None, buckets.row_counts)


def placements(rows: Rows) -> Placements:
    buckets = partition(rows, "index")
    ranks, edges, index = rank(buckets), buckets.edges, buckets.carried
    assert index is not None
    doubled = np.zeros(rows.size, np.int64)
    sizes = np.diff(edges).reshape(-1, 2)
    lower = sizes.sum(axis=0) - sizes.cumsum(axis=0)

    def work(first: int, last: int) -> None:
        own = (edges[2 * first : 2 * last + 1], ranks.offsets[first : last + 1])
        _place(*own, lower[first:last], ranks.of_rows, index, doubled)

    over_ranges(work, edges[::2])
    return Placements(doubled, *classify(rows))


@kernel
def _decode(
    edges: HostArray,
    offsets: HostArray,
    distinct: HostArray,
    bases: HostArray,
    flip: np.uint64,
    plain: np.uint64,
    bits: HostArray,
) -> None:
    """The bits of each distinct score, falling: ``key ^ flip`` from `plain` up, else ``-key``."""
    for bucket in range(bases.size):
        keys, out = at(distinct, edges[2 * bucket]), at(bits, offsets[bucket])
        n, base = offsets[bucket + 1] - offsets[bucket], like(bits, bases[bucket])
        for i in range(n):
            key = like(bits, base + keys[n - 1 - i])
            out[i] = key ^ flip if key >= like(bits, plain) else -key


@kernel
def _total(
    edges: HostArray,
    offsets: HostArray,
    ranks: HostArray,
    weights: HostArray | None,
    pos: HostArray,
    neg: HostArray,
) -> None:
    for bucket in range(offsets.size - 1):
        n_distinct = offsets[bucket + 1] - offsets[bucket]
        for side in range(2):
            totals = at(pos, offsets[bucket]) if side else at(neg, offsets[bucket])
            start, stop = edges[2 * bucket + side], edges[2 * bucket + side + 1]
            for i in range(n_distinct):
                totals[i] = 0
            own, lowest = at(ranks, start), at(totals, n_distinct - 1)
            if weights is None:
                for i in range(stop - start):
                    lowest[-np.int64(own[i])] += 1
            elif stop - start <= _PLAIN_SUM_ROWS:
                for i in range(stop - start):
                    lowest[-np.int64(own[i])] += at(weights, start)[i]
            else:
                errors = np.zeros(n_distinct, pos.dtype)
                _add_compensated(own, at(weights, start), stop - start, lowest, errors)


@helper
def _add_compensated(
    ranks: Pointer, weights: Pointer, n: int, lowest: Pointer, errors: HostArray
) -> None:
    """Kahan's summation. A total that overflows stays infinite."""
    for i in range(n):
        total, error = at(lowest, -np.int64(ranks[i])), at(errors, ranks[i])
        weight = weights[i] - error[0]
        new = total[0] + weight
        total[0], error[0] = new, (new - total[0]) - weight if new < np.inf else like(errors, 0)


@kernel
def _place(
    edges: HostArray,
    offsets: HostArray,
    lower: HostArray,
    ranks: HostArray,
    index: HostArray,
    doubled: HostArray,
) -> None:
    """``lower[bucket, side]`` counts the rows of that class in lower buckets."""
    most = 0
    for bucket in range(offsets.size - 1):
        most = max(most, offsets[bucket + 1] - offsets[bucket])
    by_rank = np.empty(most, np.int64)
    for bucket in range(offsets.size - 1):
        n_distinct, own = offsets[bucket + 1] - offsets[bucket], at(edges, 2 * bucket)
        for side in range(2):
            other = 1 - side
            for i in range(n_distinct):
                by_rank[i] = 0
            for row in range(own[other], own[other + 1]):
                by_rank[at(ranks, row)[0]] += 1
            below = lower[bucket, other]
            for i in range(n_distinct):
                below, by_rank[i] = below + by_rank[i], 2 * below + by_rank[i]
            for row in range(own[side], own[side + 1]):
                prefetch(at(doubled, index[min(row + _PREFETCHED_ROWS, index.size - 1)]))
                at(doubled, at(index, row)[0])[0] = by_rank[at(ranks, row)[0]]
