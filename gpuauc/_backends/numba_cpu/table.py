"""The tie table and the placements, which both total each bucket's rows by rank."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import at, like
from gpuauc._backends.numba_cpu.moving import fetch_values
from gpuauc._backends.numba_cpu.partition import (
    Buckets,
    fill_buckets,
    partition,
    plan_buckets,
    run_pass,
)
from gpuauc._backends.numba_cpu.ranks import rank
from gpuauc._backends.numba_cpu.threads import over_ranges
from gpuauc._backends.records import Placements, Rows, Table
from gpuauc._inputs.dtypes import DType, HostArray

# A plain sum of this many weights is within 1e-10 of the exact one. Longer ones are compensated.
_PLAIN_SUM_ROWS = 2**19
_NARROW_ROWS = 2**31  # Below this many rows, a doubled placement fits in 32 bits.


def tie_table(rows: Rows) -> Table:
    return table_of(partition(rows), rows.scores.dtype)


def table_of(buckets: Buckets, dtype: DType) -> Table:
    edges, keys, bases = buckets.edges, buckets.keys, buckets.lowest_keys
    if keys is None:
        neg, pos = buckets.sizes.T.copy()
        scores, offsets = dtype.values(bases.astype(dtype.unsigned)), buckets.segments
    else:
        distinct, n_distinct = np.empty_like(keys), np.empty(bases.size, np.int64)

        def rank_some(first: int, last: int) -> None:
            n_distinct[first:last] = rank(keys, edges[2 * first : 2 * last + 1], distinct)

        over_ranges(rank_some, edges[::2])
        entries = np.zeros(bases.size + 1, np.int64)
        n_distinct.cumsum(out=entries[1:])
        bits = np.empty(entries[-1], dtype.unsigned)
        pos, neg = (np.empty(bits.size, total_type(buckets)) for _ in range(2))
        flip = np.uint64(0 if dtype.kind == "u" else dtype.top)
        plain = np.uint64(dtype.top if dtype.kind == "f" else 0)

        def total_some(first: int, last: int) -> None:
            own = edges[2 * first : 2 * last + 1], n_distinct[first:last]
            out = slice(entries[first], entries[last])
            _decode(*own, distinct, bases[first:last], flip, plain, bits[out])
            total_by_rank(buckets, *own, pos[out], neg[out])

        over_ranges(total_some, edges[::2])
        scores, offsets = dtype.decode(bits.view(dtype.storage)), entries[buckets.segments]
    return Table(scores, pos, neg, offsets if offsets.size > 2 else None, buckets.row_counts)


def total_type(buckets: Buckets) -> type:
    is_float = buckets.weights is not None and buckets.weights.dtype.kind == "f"
    return np.float64 if is_float else np.int64


def total_by_rank(
    buckets: Buckets, edges: HostArray, n_distinct: HostArray, pos: HostArray, neg: HostArray
) -> None:
    """Fill in the table's entries for some buckets, whose keys `rank` has replaced."""
    ranks, weights = buckets.keys, buckets.weights
    assert ranks is not None
    if weights is None:
        _count_by_rank(ranks, edges, n_distinct, pos, neg)
        return
    _weigh_by_rank(ranks, weights, edges, n_distinct, pos, neg)
    if weights.dtype.kind == "f" and edges[-1] - edges[0] > _PLAIN_SUM_ROWS:
        ends = n_distinct.cumsum()
        for cell in np.flatnonzero(np.diff(edges) > _PLAIN_SUM_ROWS):
            (bucket, is_pos), own = divmod(cell, 2), slice(edges[cell], edges[cell + 1])
            totals = (pos if is_pos else neg)[ends[bucket] - n_distinct[bucket] : ends[bucket]]
            totals[:] = 0
            _weigh_compensated(ranks[own], weights[own], totals, np.zeros(totals.size))


def placements(rows: Rows) -> Placements:
    """Each row is placed within its bucket, and one more pass fetches the result from there."""
    buckets, places = plan_buckets(rows)
    sizes, is_narrow = buckets.sizes, rows.size < _NARROW_ROWS
    dtype = np.uint32 if is_narrow else np.int64
    lower = sizes.sum(axis=0) - sizes.cumsum(axis=0)
    if buckets.grid.shift:
        step = 1
        placed, total = _place_in_buckets(fill_buckets(rows, buckets, places.copy()), lower, dtype)
    else:  # A bucket is one score, so each of its classes has one placement.
        step, placed = 0, (2 * lower + sizes)[:, ::-1].astype(dtype).reshape(-1)
        places[:, (2 * buckets.bins[:, None] + [0, 1]).reshape(-1)] = np.arange(placed.size)
        total = int(sizes[:, 1] @ placed[1::2])
    doubled, classes = np.empty(rows.size, np.int64), np.empty(rows.size, np.uint8)
    run_pass(fetch_values, rows, buckets.grid, places, step, placed, doubled, classes)
    # Of more rows, the total may have overflowed.
    return Placements(doubled, classes, buckets.row_counts, total if is_narrow else None)


def _place_in_buckets(buckets: Buckets, lower: HostArray, dtype: type) -> tuple[HostArray, int]:
    """The doubled placements, in the order of the buckets' keys, and the sum of the positives'."""
    keys, edges = buckets.keys, buckets.edges
    assert keys is not None
    placed: HostArray = np.empty(edges[-1], dtype)
    totals: list[int] = []

    def place_some(first: int, last: int) -> None:
        own = edges[2 * first : 2 * last + 1]
        n_distinct = rank(keys, own)
        by_rank = np.empty(n_distinct.max(initial=0), placed.dtype)
        totals.append(_place(keys, own, n_distinct, lower[first:last], by_rank, placed))

    over_ranges(place_some, edges[::2])
    return placed, sum(totals)


@kernel
def _decode(
    edges: HostArray,
    n_distinct: HostArray,
    distinct: HostArray,
    bases: HostArray,
    flip: np.uint64,
    plain: np.uint64,
    bits: HostArray,
) -> None:
    """The bits of each distinct score, falling: ``key ^ flip`` from `plain` up, else ``-key``."""
    out = at(bits, 0)
    for bucket in range(bases.size):
        keys, n = at(distinct, at(edges, 2 * bucket)[0]), at(n_distinct, bucket)[0]
        base = like(bits, at(bases, bucket)[0])
        for i in range(n):
            key = like(bits, base + keys[n - 1 - i])
            out[i] = key ^ flip if key >= like(bits, plain) else -key
        out = at(out, n)


@kernel
def _count_by_rank(
    ranks: HostArray, edges: HostArray, n_distinct: HostArray, pos: HostArray, neg: HostArray
) -> None:
    for side in range(2):
        totals = at(pos, 0) if side else at(neg, 0)
        for bucket in range(n_distinct.size):
            own, n = at(edges, 2 * bucket + side), at(n_distinct, bucket)[0]
            for i in range(n):
                totals[i] = 0
            totals = at(totals, n)  # Entries fall, so they are counted back from the next bucket's.
            for row in range(own[0], own[1]):
                totals[-1 - np.int64(at(ranks, row)[0])] += 1


@kernel
def _weigh_by_rank(
    ranks: HostArray,
    weights: HostArray,
    edges: HostArray,
    n_distinct: HostArray,
    pos: HostArray,
    neg: HostArray,
) -> None:
    for side in range(2):
        totals = at(pos, 0) if side else at(neg, 0)
        for bucket in range(n_distinct.size):
            own, n = at(edges, 2 * bucket + side), at(n_distinct, bucket)[0]
            for i in range(n):
                totals[i] = 0
            totals = at(totals, n)
            for row in range(own[0], own[1]):
                totals[-1 - np.int64(at(ranks, row)[0])] += at(weights, row)[0]


@kernel
def _weigh_compensated(
    ranks: HostArray, weights: HostArray, totals: HostArray, errors: HostArray
) -> None:
    """Kahan's summation, for one class of one bucket. A total that overflows stays infinite."""
    for row in range(ranks.size):
        entry = totals.size - 1 - np.int64(at(ranks, row)[0])
        total, error = at(totals, entry), at(errors, entry)
        weight = at(weights, row)[0] - error[0]
        new = total[0] + weight
        total[0], error[0] = new, (new - total[0]) - weight if new < np.inf else 0.0


@kernel
def _place(
    ranks: HostArray,
    edges: HostArray,
    n_distinct: HostArray,
    lower: HostArray,
    scratch: HostArray,
    placed: HostArray,
) -> int:
    """Fill `placed`, and return the sum over the positives.

    ``lower[bucket, class]`` counts the rows of that class in lower buckets.
    """
    by_rank, total = at(scratch, 0), 0
    for cell in range(2 * n_distinct.size):
        own, other, n = at(edges, cell), at(edges, cell ^ 1), at(n_distinct, cell >> 1)[0]
        for i in range(n):
            by_rank[i] = 0
        for row in range(other[0], other[1]):
            by_rank[at(ranks, row)[0]] += 1
        below = at(lower, cell ^ 1)[0]
        for i in range(n):
            below, by_rank[i] = below + by_rank[i], 2 * below + by_rank[i]
        for row in range(own[0], own[1]):
            at(placed, row)[0] = doubled = by_rank[at(ranks, row)[0]]
            total += (cell & 1) * doubled
    return total
