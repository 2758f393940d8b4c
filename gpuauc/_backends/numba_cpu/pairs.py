"""Counting pairs: across buckets from their sizes, and within each by `lookup`."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.lookup import count_within
from gpuauc._backends.numba_cpu.partition import Buckets, partition, partition_pieces
from gpuauc._backends.numba_cpu.threads import over_ranges, threads_for
from gpuauc._backends.records import MAX_SEGMENT_ROWS, Bins, Counts, Rows, SegmentCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, HostArray

# A bucket is left to one thread if it has fewer rows than the first number, and never if it has
# more than the second.
_SHARED_ROWS = 2**20, 2**26


def rank_count(rows: Rows) -> Counts:
    return _count_all(partition(rows))


def count_pieces(pieces: Iterable[Rows], bins: Bins, sizes: HostArray) -> Counts | None:
    buckets = partition_pieces(pieces, bins, sizes)
    return None if buckets is None else _count_all(buckets)


def _count_all(buckets: Buckets) -> Counts:
    wins, ties = pairs_within(buckets)
    return Counts(_wins_across(buckets) + wins, ties, buckets.row_counts)


def pairs_within(buckets: Buckets) -> tuple[int, int]:
    """The wins and ties among rows that share a bucket.

    A bucket that would keep one thread busy for long is partitioned in its turn, by all threads.
    """
    n_rows = int(buckets.edges[-1])
    largest = min(max(n_rows // (2 * threads_for(n_rows)), _SHARED_ROWS[0]), _SHARED_ROWS[1])
    wins, ties, pending = _count_but_largest(buckets, largest)
    while pending:
        keys, n_neg = pending.pop()
        classes = np.zeros(keys.size, np.uint8)
        classes[n_neg:] = 1
        inner = partition(Rows.classified(classes, Column(keys, DTYPES[keys.dtype.name])))
        more_wins, more_ties, left = _count_but_largest(inner, largest, reuse=keys)
        wins, ties = wins + _wins_across(inner) + more_wins, ties + more_ties
        pending += left
        del inner  # Before the next is made.
    return wins, ties


def exact_sizes(buckets: Buckets) -> HostArray:
    """The buckets' negatives and their positives, in a dtype that holds any count of pairs."""
    return buckets.sizes.astype(_pair_type(buckets), copy=False).T


def _pair_type(buckets: Buckets) -> type:
    return np.int64 if buckets.edges[-1] <= MAX_SEGMENT_ROWS else object


def _wins_across(buckets: Buckets) -> int:
    neg, pos = exact_sizes(buckets)
    return int(neg @ (pos.cumsum() - pos))


def segment_count(rows: Rows) -> SegmentCounts:
    buckets = partition(rows)
    totals = np.empty((4, rows.n_segments), np.int64)
    _add_up(buckets.edges, buckets.segments, _within_buckets(buckets, MAX_SEGMENT_ROWS), totals)
    n_pos, n_neg, wins, ties = totals
    return SegmentCounts(n_pos, n_neg, wins, ties, buckets.row_counts)


def _count_but_largest(
    buckets: Buckets, largest: int, reuse: HostArray | None = None
) -> tuple[int, int, list[tuple[HostArray, int]]]:
    """The wins and ties within buckets of up to `largest` rows; and the other buckets.

    Each of those is given as its keys and its number of negatives. The keys are put in `reuse`, if
    it is given, so that memory does not grow with each round.
    """
    keys, edges, n_rows = buckets.keys, buckets.edges, int(buckets.edges[-1])
    if keys is None:
        neg, pos = exact_sizes(buckets)
        return 0, int(pos @ neg), []
    wins, ties = _within_buckets(buckets, largest).T.sum(axis=1, dtype=_pair_type(buckets)).tolist()
    left = []
    if n_rows > largest:
        for bucket in np.flatnonzero(np.diff(edges[::2]) > largest):
            start, middle, stop = edges[2 * bucket : 2 * bucket + 3].tolist()
            if reuse is not None:
                reuse[start:stop] = keys[start:stop]
            left.append(((keys if reuse is None else reuse)[start:stop], middle - start))
    return wins, ties, left


def _within_buckets(buckets: Buckets, largest: int) -> HostArray:
    """The wins and the ties in each bucket; none for one of more than `largest` rows."""
    keys, edges = buckets.keys, buckets.edges
    counts = np.zeros((buckets.bins.size, 2), np.int64)
    if keys is None:
        counts[:, 1] = buckets.sizes.prod(axis=1)
        return counts

    def work(first: int, last: int) -> None:
        count_within(keys, edges[2 * first : 2 * last + 1], largest, counts[first:last])

    over_ranges(work, edges[::2])
    return counts


@kernel
def _add_up(edges: HostArray, segments: HostArray, within: HostArray, totals: HostArray) -> None:
    for segment in range(segments.size - 1):
        n_pos = n_neg = wins = ties = 0  # Within int64 for `MAX_SEGMENT_ROWS`.
        for bucket in range(segments[segment], segments[segment + 1]):
            neg = edges[2 * bucket + 1] - edges[2 * bucket]
            wins += n_pos * neg + within[bucket, 0]
            ties += within[bucket, 1]
            n_pos += edges[2 * bucket + 2] - edges[2 * bucket + 1]
            n_neg += neg
        totals[0, segment], totals[1, segment] = n_pos, n_neg
        totals[2, segment], totals[3, segment] = wins, ties
