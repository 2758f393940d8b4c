"""Counting pairs: across buckets from their sizes, and within each from an index of its keys."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gpuauc._backends.numba_cpu.cells import count_into_cells, key_range
from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Pointer,
    Word,
    at,
    bit_length,
    like,
    shift_right,
)
from gpuauc._backends.numba_cpu.lookup import TABLE_KEYS, look_up
from gpuauc._backends.numba_cpu.partition import Buckets, partition, partition_pieces
from gpuauc._backends.numba_cpu.threads import over_ranges, threads_for
from gpuauc._backends.records import MAX_SEGMENT_ROWS, Bins, Counts, Rows, SegmentCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, HostArray

# A bucket is never shared among threads below the first size, and always above the second.
_SHARED_ROWS = 2**20, 2**26
_FAN_OUT = 256  # One split takes 8 bits off the keys' range, so 64 bits nest 8 deep.
_STACK = 9 * _FAN_OUT


def rank_count(rows: Rows) -> Counts:
    return _count_all(partition(rows))


def count_pieces(pieces: Iterable[Rows], bins: Bins, sizes: HostArray) -> Counts | None:
    buckets = partition_pieces(pieces, bins, sizes)
    return None if buckets is None else _count_all(buckets)


def _count_all(buckets: Buckets) -> Counts:
    """A bucket that would keep one thread busy for long is partitioned in its turn, by them all."""
    n_rows = int(buckets.edges[-1])
    largest = min(max(n_rows // (2 * threads_for(n_rows)), _SHARED_ROWS[0]), _SHARED_ROWS[1])
    total, pending = _count_but_largest(buckets, largest)
    while pending:
        keys, n_neg = pending.pop()
        classes = np.zeros(keys.size, np.uint8)
        classes[n_neg:] = 1
        bucket = Rows.classified(classes, Column(keys, DTYPES[keys.dtype.name]))
        counts, left = _count_but_largest(partition(bucket), largest, reuse=keys)
        total = Counts(total.wins + counts.wins, total.ties + counts.ties, total.row_counts)
        pending += left
    return total


def segment_count(rows: Rows) -> SegmentCounts:
    buckets = partition(rows)
    n_pos, n_neg, wins, ties = _by_segment(buckets, _within_buckets(buckets, MAX_SEGMENT_ROWS))
    return SegmentCounts(n_pos, n_neg, wins, ties, buckets.row_counts)


def _count_but_largest(
    buckets: Buckets, largest: int, reuse: HostArray | None = None
) -> tuple[Counts, list[tuple[HostArray, int]]]:
    """All pairs but those within larger buckets; and each such bucket's keys, and its negatives.

    Those keys are put in `reuse`, if it is given, so that memory does not grow with each round.
    """
    keys, edges, n_rows = buckets.keys, buckets.edges, int(buckets.edges[-1])
    within = _within_buckets(buckets, largest)
    if n_rows <= MAX_SEGMENT_ROWS:
        _, _, wins, ties = _by_segment(buckets, within)[:, 0].tolist()
    else:  # The same sums, in Python's integers.
        neg, pos = np.diff(edges).astype(object).reshape(-1, 2).T
        wins = pos @ (neg.sum() - neg.cumsum()) + sum(within[0].tolist())
        ties = pos @ neg if keys is None else sum(within[1].tolist())
    left = []
    if keys is not None and n_rows > largest:
        for bucket in np.flatnonzero(np.diff(edges[::2]) > largest):
            start, middle, stop = edges[2 * bucket : 2 * bucket + 3].tolist()
            if reuse is not None:
                reuse[start:stop] = keys[start:stop]
            left.append(((keys if reuse is None else reuse)[start:stop], middle - start))
    return Counts(wins, ties, buckets.row_counts), left


def _within_buckets(buckets: Buckets, largest: int) -> HostArray:
    """The wins and the ties in each bucket; none for one of more than `largest` rows."""
    keys, edges = buckets.keys, buckets.edges
    counts = np.zeros((2, buckets.bins.size), np.int64)
    if keys is None:
        sizes = np.diff(edges)
        counts[1] = sizes[::2] * sizes[1::2]
    else:
        over_ranges(lambda a, b: _count_buckets(keys, edges, a, b, largest, counts), edges[::2])
    return counts


def _by_segment(buckets: Buckets, within: HostArray) -> HostArray:
    totals = np.empty((4, buckets.segments.size - 1), np.int64)
    _add_up(buckets.edges, buckets.segments, within, totals)
    return totals


@kernel
def _add_up(edges: HostArray, segments: HostArray, within: HostArray, totals: HostArray) -> None:
    for segment in range(segments.size - 1):
        n_pos = n_neg = wins = ties = 0  # Within int64 for `MAX_SEGMENT_ROWS`.
        for bucket in range(segments[segment], segments[segment + 1]):
            neg = edges[2 * bucket + 1] - edges[2 * bucket]
            wins += n_pos * neg + within[0, bucket]
            ties += within[1, bucket]
            n_pos += edges[2 * bucket + 2] - edges[2 * bucket + 1]
            n_neg += neg
        totals[0, segment], totals[1, segment] = n_pos, n_neg
        totals[2, segment], totals[3, segment] = wins, ties


@kernel
def _count_buckets(
    keys: HostArray, edges: HostArray, first: int, last: int, largest: int, counts: HostArray
) -> None:
    """Count the pairs within some buckets, whose keys are reordered."""
    most = 0
    for bucket in range(first, last):
        size = edges[2 * bucket + 2] - edges[2 * bucket]
        most = max(most, size if size <= largest else 0)
    scratch, table = np.empty(most + WINDOW, keys.dtype), np.empty(TABLE_KEYS + 1, np.uint32)
    stack = np.empty(4 * _STACK, np.int64)
    for bucket in range(first, last):
        start, middle, stop = edges[2 * bucket], edges[2 * bucket + 1], edges[2 * bucket + 2]
        if start < middle < stop <= start + largest:
            counts[0, bucket], counts[1, bucket] = _count_bucket(
                at(keys, 0), start, middle, stop, at(scratch, 0), at(table, 0), at(stack, 0)
            )


@helper
def _count_bucket(
    keys: Pointer,
    start: int,
    middle: int,
    stop: int,
    scratch: Pointer,
    table: Pointer,
    stack: Pointer,
) -> tuple[int, int]:
    """The wins and ties of the positives ``middle:stop`` against the negatives ``start:middle``.

    The smaller class is indexed, and the other looked up in it. Where no index suits the keys,
    both classes are split by key, and each pair of parts goes on the stack.
    """
    stack[0], stack[1], stack[2], stack[3] = start, middle - start, middle, stop - middle
    depth, wins, ties = 1, 0, 0
    while depth:
        depth -= 1
        top = at(stack, 4 * depth)
        neg, n_neg, pos, n_pos = top[0], top[1], top[2], top[3]
        swapped = n_pos < n_neg
        few, n_few = (at(keys, pos), n_pos) if swapped else (at(keys, neg), n_neg)
        many, n_many = (at(keys, neg), n_neg) if swapped else (at(keys, pos), n_pos)
        below, equal = look_up(few, n_few, many, n_many, scratch, table)
        if below >= 0:
            wins += n_pos * n_neg - below - equal if swapped else below
            ties += equal
            continue
        low, high = key_range(few, n_few)
        shift = bit_length(np.uint64(like(keys, high - low)) // np.uint64(_FAN_OUT))
        negs, poss = table, at(table, _FAN_OUT + 1)
        _split(at(keys, neg), n_neg, low, high, shift, negs, scratch)
        _split(at(keys, pos), n_pos, low, high, shift, poss, scratch)
        for cell in range(_FAN_OUT):
            cell_neg = np.int64(negs[cell + 1]) - negs[cell]
            cell_pos = np.int64(poss[cell + 1]) - poss[cell]
            wins += cell_pos * negs[cell]
            if cell_neg and cell_pos:
                top = at(stack, 4 * depth)
                top[0], top[1] = neg + negs[cell], cell_neg
                top[2], top[3] = pos + poss[cell], cell_pos
                depth += 1
    return wins, ties


@helper
def _split(
    keys: Pointer, n: int, low: Word, high: Word, shift: int, starts: Pointer, scratch: Pointer
) -> None:
    """Order keys by cell, and give each cell's start. Those out of range join the end cells."""
    for i in range(n):
        scratch[i] = min(max(keys[i], low), high)
    count_into_cells(scratch, n, low, shift, starts, np.int64(_FAN_OUT + 1))
    for i in range(n):
        scratch[i] = keys[i]
    for i in range(n):
        cell = shift_right(like(keys, min(max(scratch[i], low), high) - low), shift)
        starts[cell] -= np.uint32(1)
        keys[starts[cell]] = scratch[i]
