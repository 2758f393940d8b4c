"""Counting pairs: across buckets from their sizes, and within each from an index of its keys."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.cells import cell_of, count_into_cells, key_range
from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Pointer,
    Word,
    at,
    bit_length,
    compare_window,
    count_bits,
    like,
    shift_right,
)
from gpuauc._backends.numba_cpu.partition import Buckets, partition
from gpuauc._backends.numba_cpu.threads import ROWS_PER_STEP, over_ranges, threads_for
from gpuauc._backends.records import MAX_SEGMENT_ROWS, Counts, Rows, SegmentCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, HostArray

_TABLE_KEYS = 2**16  # A table of this many counts stays in the second-level cache.
_INDEXED_ROWS = 2**16  # So does an index of this many keys.
_CROWDED = 6 * WINDOW  # Splitting the keys costs less than searching a cell with more.
_FAN_OUT = 256  # One split takes 8 bits off the keys' range, so 64 bits nest 8 deep.
_STACK = 9 * _FAN_OUT


def rank_count(rows: Rows) -> Counts:
    buckets = partition(rows)
    edges, n_rows = buckets.edges, int(buckets.edges[-1])
    # A bucket that would keep one thread busy for long is partitioned in its turn, by them all.
    largest = min(max(n_rows // (2 * threads_for(n_rows)), ROWS_PER_STEP // 4), ROWS_PER_STEP * 16)
    within = _within_buckets(buckets, largest)
    if n_rows <= MAX_SEGMENT_ROWS:
        _, _, wins, ties = _by_segment(buckets, within)[:, 0].tolist()
    else:  # The same sums, in Python's integers.
        neg, pos = np.diff(edges).astype(object).reshape(-1, 2).T
        wins = pos @ (neg.sum() - neg.cumsum()) + sum(within[0].tolist())
        ties = pos @ neg if buckets.keys is None else sum(within[1].tolist())
    if buckets.keys is not None and n_rows > largest:
        for bucket in np.flatnonzero(np.diff(edges[::2]) > largest):
            counts = rank_count(_bucket_rows(buckets.keys, *edges[2 * bucket : 2 * bucket + 3]))
            wins, ties = wins + counts.wins, ties + counts.ties
    return Counts(wins, ties, buckets.tally)


def segment_count(rows: Rows) -> SegmentCounts:
    buckets = partition(rows)
    n_pos, n_neg, wins, ties = _by_segment(buckets, _within_buckets(buckets, MAX_SEGMENT_ROWS))
    return SegmentCounts(n_pos, n_neg, wins, ties, buckets.tally)


def _bucket_rows(keys: HostArray, start: int, middle: int, stop: int) -> Rows:
    classes = np.zeros(stop - start, np.uint8)
    classes[middle - start :] = 1
    return Rows.classified(classes, Column(keys[start:stop], DTYPES[keys.dtype.name]))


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
    scratch, table = np.empty(most + WINDOW, keys.dtype), np.empty(_TABLE_KEYS + 1, np.uint32)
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
        below, equal = _look_up(few, n_few, many, n_many, scratch, table)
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
def _look_up(
    keys: Pointer, n: int, queries: Pointer, n_queries: int, scratch: Pointer, table: Pointer
) -> tuple[int, int]:
    """The pairs in which the key is below the query, and the equal ones; or -1 if none suits."""
    below = equal = 0
    if n <= WINDOW:
        mask = (1 << n) - 1
        for i in range(n_queries):
            lower, same = compare_window(keys, queries[i])
            below, equal = below + count_bits(lower & mask), equal + count_bits(same & mask)
        return below, equal

    low, high = key_range(keys, n)
    span = np.uint64(like(keys, high - low))
    if not span:
        for i in range(n_queries):
            below, equal = below + (low < queries[i]), equal + (low == queries[i])
        return below * n, equal * n
    if span < min(_TABLE_KEYS, (n + n_queries) // 2):
        return _look_up_in_table(keys, n, low, high, queries, n_queries, table)
    if n > _INDEXED_ROWS:
        return -1, 0

    # About a quarter of a window to a cell, so that few cells need a second one.
    shift = max(bit_length(span) - bit_length(4 * n // WINDOW), 0)
    n_cells = np.int64(shift_right(span, shift)) + 1
    if count_into_cells(keys, n, low, shift, table, n_cells) > _CROWDED:
        return -1, 0
    table[n_cells] = n
    for i in range(n):
        cell = cell_of(keys, i, low, shift)
        table[cell] -= np.uint32(1)
        scratch[table[cell]] = keys[i]
    for i in range(n_queries):
        query = queries[i]
        cell = shift_right(like(keys, min(max(query, low), high) - low), shift)
        start, stop = np.int64(table[cell]), np.int64(at(table, cell)[1])
        while stop - start > WINDOW:
            stop -= WINDOW
            lower, same = compare_window(at(scratch, stop), query)
            below, equal = below + count_bits(lower), equal + count_bits(same)
        lower, same = compare_window(at(scratch, start), query)
        mask = (1 << (stop - start)) - 1
        below, equal = below + start + count_bits(lower & mask), equal + count_bits(same & mask)
    return below, equal


@helper
def _look_up_in_table(
    keys: Pointer, n: int, low: Word, high: Word, queries: Pointer, n_queries: int, table: Pointer
) -> tuple[int, int]:
    table[0] = 0
    count_into_cells(keys, n, low, np.int64(0), at(table, 1), np.int64(high - low) + 1)
    below = not_above = 0
    for i in range(n_queries):
        query = queries[i]
        entry = at(table, like(keys, min(max(query, low), high) - low))
        below += entry[np.int64(query > high)]
        not_above += entry[np.int64(query >= low)]
    return below, not_above - below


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
