"""Counting the pairs within many groups, a cache-sized *chunk* of whole groups at a time.

Rows in order of their ids are chunks as they lie. Others are first moved into buckets, by the top
bits of their ids. Within a chunk, each class's keys are brought together by group, and a small
group then has all its pairs compared, which costs less than ranking it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Word,
    at,
    call,
    compare_window,
    count_bits,
    larger,
    on_stack,
    prefetch_to_read,
    prefetch_to_write,
    smaller,
)
from gpuauc._backends.numba_cpu.lookup import count_within
from gpuauc._backends.numba_cpu.reader import BLOCK, GROUP, read_ahead
from gpuauc._backends.numba_cpu.source import (
    describe,
    new_counters,
    read_counters,
    signed_range,
    signed_type,
)
from gpuauc._backends.numba_cpu.threads import (
    ROWS_PER_STEP,
    over_rows,
    over_tasks,
    threads_for,
    zeros_apart,
)
from gpuauc._backends.records import SKIPPED, GroupCounts, Rows, SegmentCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray

_MANY_SEGMENTS = 64  # Fewer are each partitioned by their keys.
_TILE = 2**16  # The rows whose ids are surveyed together, and about those of a chunk in order.
_BUCKET_ROWS = 2**15
_MOST_BUCKETS = 2**10
_IDS_PER_ROW = 2  # Each id within the range takes time and room, whether or not it has rows.
_COMPARED = 48  # With more rows in its smaller class, a group is quicker to index.
_LINE = 64


class _Chunk(NamedTuple):
    keys: HostArray
    """With `WINDOW` items to spare."""
    edges: HostArray
    """Group ``g`` has the keys of class ``c`` from ``edges[c, g]`` to ``edges[c, g + 1]``."""


def bytes_a_row(dtype: DType) -> float:
    """At worst one chunk has all the rows, which are moved, ordered, set aside and split."""
    return 5 * signed_type(dtype).itemsize + 12 * _IDS_PER_ROW


def segment_count(rows: Rows) -> SegmentCounts | None:
    if rows.segments is None or rows.n_segments <= _MANY_SEGMENTS:
        return None
    if (found := group_count(rows, rows.segments)) is None:
        return None
    if found.ids.size == rows.n_segments:
        return found.counts
    totals = np.zeros((4, rows.n_segments), np.int64)
    for every, present in zip(totals, found.counts[:4], strict=True):
        every[found.ids] = present
    n_pos, n_neg, wins, ties = totals
    return SegmentCounts(n_pos, n_neg, wins, ties, found.counts.row_counts)


def group_count(rows: Rows, column: Column) -> GroupCounts | None:
    """None if ids out of order are sparse, or if a chunk would be too long for one kernel call."""
    ids = column.values
    if ids.dtype.kind not in "iu" or ids.dtype == np.uint64 or not ids.size:
        return None
    if ids.dtype != np.int64:
        ids = ids.astype(np.int64 if ids.dtype == np.uint32 else np.int32, copy=False)
    tiles = np.empty((4, -(-ids.size // _TILE)), np.int64)

    def survey(part: int, start: int, stop: int) -> None:
        _survey(ids, -(-start // _TILE), -(-stop // _TILE), tiles)

    over_rows(survey, ids.size, threads_for(ids.size))
    low, high, is_in_order = int(tiles[0].min()), int(tiles[1].max()), not tiles[2].any()
    source = describe(rows._replace(segments=None, n_segments=1), signed_range(rows.scores.dtype))
    dtype, found = signed_type(rows.scores.dtype), None
    if is_in_order:
        found = _in_order(source, dtype, ids, tiles[3])
    elif high - low < _IDS_PER_ROW * ids.size:
        found = _by_buckets(source, dtype, ids, low, high - low)
    return found and found._replace(ids=found.ids.astype(column.values.dtype, copy=False))


def _in_order(
    source: Any, dtype: np.dtype[Any], ids: HostArray, n_groups: HostArray
) -> GroupCounts | None:
    """A chunk is the groups that start in one tile, which has `n_groups` of them."""
    cuts = [0, *ids.searchsorted(ids[_TILE - 1 : -1 : _TILE], "right").tolist(), ids.size]
    if np.diff(cuts).max() > ROWS_PER_STEP:
        return None
    counters = np.zeros((n_groups.size, new_counters(1).size), np.uint64)

    def gather(tile: int, distinct: HostArray) -> _Chunk:
        start, stop = cuts[tile : tile + 2]
        keys = np.empty(2 * (stop - start) + WINDOW, dtype)
        edges, own = np.empty((2, distinct.size + 1), np.uint32), counters[tile].copy()
        _split_classes(source, start, stop, own, ids, keys, edges, distinct)
        counters[tile] = own
        return _Chunk(keys, edges)

    return _over_chunks(gather, n_groups, cuts, counters)


def _by_buckets(
    source: Any, dtype: np.dtype[Any], ids: HostArray, low: int, span: int
) -> GroupCounts | None:
    n_parts, wanted = threads_for(ids.size), min(ids.size // _BUCKET_ROWS + 1, _MOST_BUCKETS)
    shift = (span // wanted).bit_length()
    n_buckets = (span >> shift) + 1
    places, counters = zeros_apart(n_parts, n_buckets, np.dtype(np.int64)), new_counters(n_parts)

    def count(part: int, start: int, stop: int) -> None:
        _size_buckets(ids[start:stop], low, shift, places[part])

    def move(part: int, start: int, stop: int) -> None:
        _move(source, start, stop, counters[part], ids, low, shift, places[part], moved)

    over_rows(count, ids.size, n_parts)
    sizes = places[:, :n_buckets].T.copy()
    ends = sizes.cumsum().reshape(sizes.shape)
    places[:, :n_buckets], cuts = (ends - sizes).T, [0, *ends[:, -1].tolist()]
    if np.diff(cuts).max() > ROWS_PER_STEP:
        return None
    moved = np.empty((ids.size, 2), dtype)
    over_rows(move, ids.size, n_parts)

    def gather(bucket: int, distinct: HostArray) -> _Chunk:
        own = moved[cuts[bucket] : cuts[bucket + 1]]
        keys, edges = (
            np.empty(len(own) + WINDOW, dtype),
            np.empty((2, distinct.size + 1), np.uint32),
        )
        table = np.zeros((SKIPPED + 1) << shift, np.uint32)
        n_groups = _order(own, low + (bucket << shift), shift, table, keys, edges, distinct)
        return _Chunk(keys, edges[:, : n_groups + 1])

    room = np.minimum(sizes.sum(axis=1), 1 << shift)
    return _over_chunks(gather, room, cuts, counters)


def _over_chunks(
    gather: Callable[[int, HostArray], _Chunk],
    room: HostArray,
    cuts: list[int],
    counters: HostArray,
) -> GroupCounts:
    """``gather(i, distinct)`` gives chunk ``i``, and fills in its ids: at most ``room[i]``."""
    starts, chunks = [0, *room.cumsum().tolist()], np.flatnonzero(room).tolist()
    found, n_groups = np.empty((5, starts[-1]), np.int64), {}

    def work(i: int) -> None:
        keys, edges = gather(i, found[0, starts[i] : starts[i + 1]])
        n_groups[i] = edges.shape[1] - 1
        own = found[1:, starts[i] : starts[i] + n_groups[i]]
        if n_large := _compare(keys, *edges, *own):
            groups, ends = np.empty(n_large, np.int64), np.empty(2 * n_large + 1, np.int64)
            large, counts = (
                np.empty(own[:2].sum() + WINDOW, keys.dtype),
                np.zeros((n_large, 2), int),
            )
            _set_aside(keys, *edges, groups, ends, large)
            unsigned = large.view(f"u{large.itemsize}")
            unsigned ^= 1 << (8 * large.itemsize - 1)
            count_within(unsigned, ends, large.size, counts)
            own[2:, groups] = counts.T

    over_tasks(work, chunks, threads_for(cuts[-1]))
    end = 0
    for i in chunks:
        if end < starts[i]:
            found[:, end : end + n_groups[i]] = found[:, starts[i] : starts[i] + n_groups[i]]
        end += n_groups[i]
    ids, n_neg, n_pos, wins, ties = found[:, :end]
    return GroupCounts(ids, SegmentCounts(n_pos, n_neg, wins, ties, read_counters(counters)[0]))


@kernel
def _survey(ids: HostArray, first: int, last: int, tiles: HostArray) -> None:
    """Each tile's lowest id, its highest, whether any id falls, and the groups that start."""
    for tile in range(first, last):
        start = larger(tile * _TILE, 1)
        before, n = at(ids, start - 1), smaller((tile + 1) * _TILE, ids.size) - start
        low = high = before[0]
        falls, n_changes = False, np.int64(tile == 0)
        for i in range(n):
            own = before[i + 1]
            low, high = smaller(low, own), larger(high, own)
            falls, n_changes = falls | (own < before[i]), n_changes + (own != before[i])
        tiles[0, tile], tiles[1, tile], tiles[2, tile], tiles[3, tile] = low, high, falls, n_changes


@kernel
def _split_classes(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    ids: HostArray,
    out: HostArray,
    edges: HostArray,
    distinct: HostArray,
) -> None:
    """Fill a `_Chunk` from rows in order. Each row writes its group's ends, with no branch."""
    keys, cells = on_stack(out.dtype, BLOCK), on_stack(np.uint32, BLOCK)
    neg_ends, pos_ends, names = at(edges, 1), at(edges, edges.shape[1] + 1), at(distinct, 0)
    split, last, group = at(out, 0), at(ids, start)[0], 0
    neg_ends[-1] = n_neg = 0
    pos_ends[-1] = n_pos = stop - start
    for first in range(start, stop, BLOCK):
        n, own = smaller(stop - first, BLOCK), at(ids, first)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for i in range(n):
            key, cell, id_ = keys[i], cells[i], own[i]
            split[n_neg] = split[n_pos] = key
            n_neg, n_pos, group = n_neg + (cell == 0), n_pos + (cell == 1), group + (id_ != last)
            neg_ends[group], pos_ends[group], names[group], last = n_neg, n_pos, id_, id_


@kernel
def _size_buckets(ids: HostArray, low: int, shift: int, sizes: HostArray) -> None:
    for i in range(ids.size):
        at(sizes, (at(ids, i)[0] - low) >> shift)[0] += 1


@kernel
def _move(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    ids: HostArray,
    low: int,
    shift: int,
    places: HostArray,
    moved: HostArray,
) -> None:
    """Write each row's cell in its bucket's table of ``[class, id]``, and its key."""
    keys, cells = on_stack(moved.dtype, BLOCK), on_stack(np.uint32, BLOCK)
    buckets, mask = on_stack(np.uint32, BLOCK), (1 << shift) - 1
    for first in range(start, stop, BLOCK):
        n, own = smaller(stop - first, BLOCK), at(ids, first)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for i in range(n):
            buckets[i] = (own[i] - low) >> shift
            cells[i] = np.int64(smaller(cells[i], SKIPPED)) << shift | (own[i] - low) & mask
        for group in range(0, n, GROUP):
            read_ahead(source.scores, first + group)
            read_ahead(source.labels, first + group)
            prefetch_to_read(at(own, group + BLOCK))
            prefetch_to_read(at(own, group + BLOCK + GROUP // 2))
            for i in range(group, smaller(group + GROUP, n)):
                place = at(places, buckets[i])
                out = at(moved, 2 * place[0])
                place[0] += 1
                out[0], out[1] = cells[i], keys[i]
                prefetch_to_write(at(out, _LINE // moved.itemsize))


@kernel
def _order(
    moved: HostArray,
    first_id: int,
    shift: int,
    table: HostArray,
    keys: HostArray,
    edges: HostArray,
    distinct: HostArray,
) -> int:
    """Fill a `_Chunk` from a bucket, by a counting sort, and return the number of its groups."""
    rows, ends, n_ids = at(moved, 0), at(table, 0), 1 << shift
    for i in range(moved.shape[0]):
        ends[rows[2 * i]] += 1
    total = 0
    for cell in range(table.size):
        ends[cell], total = total, total + ends[cell]
    n_groups, neg_edges, pos_edges = 0, at(edges, 0), at(edges, edges.shape[1])
    for i in range(n_ids):
        neg, pos = at(ends, i), at(ends, n_ids + i)
        if (neg[0] < neg[1]) | (pos[0] < pos[1]):
            neg_edges[n_groups], pos_edges[n_groups] = neg[0], pos[0]
            at(distinct, n_groups)[0] = first_id + i
            n_groups += 1
    neg_edges[n_groups], pos_edges[n_groups] = ends[n_ids], ends[2 * n_ids]
    for i in range(moved.shape[0]):
        end = at(ends, rows[2 * i])
        rows[2 * i], end[0] = end[0], end[0] + 1
    for i in range(moved.shape[0]):
        at(keys, rows[2 * i])[0] = rows[2 * i + 1]
    return n_groups


@kernel
def _compare(
    keys: HostArray,
    neg_edges: HostArray,
    pos_edges: HostArray,
    all_neg: HostArray,
    all_pos: HostArray,
    all_wins: HostArray,
    all_ties: HostArray,
) -> int:
    """Count each group's rows, and a small group's pairs. Returns the number of large ones."""
    n_large = 0
    for group in range(all_neg.size):
        neg: Word = np.int64(at(neg_edges, group)[0])
        pos: Word = np.int64(at(pos_edges, group)[0])
        n_neg, n_pos = at(neg_edges, group)[1] - neg, at(pos_edges, group)[1] - pos
        few, many = (pos, neg) if n_pos < n_neg else (neg, pos)
        n_few, n_many = smaller(n_pos, n_neg), larger(n_pos, n_neg)
        below = equal = 0
        if n_few > _COMPARED:
            n_large += 1
            n_many = 0
        for first in range(0, n_many, WINDOW):
            mask = (1 << smaller(n_many - first, WINDOW)) - 1
            for i in range(few, few + n_few):
                lower, same = compare_window(at(keys, many + first), at(keys, i)[0])
                below, equal = below + count_bits(lower & mask), equal + count_bits(same & mask)
        at(all_neg, group)[0], at(all_pos, group)[0], at(all_ties, group)[0] = n_neg, n_pos, equal
        at(all_wins, group)[0] = below if n_pos < n_neg else n_pos * n_neg - below - equal
    return n_large


@kernel
def _set_aside(
    keys: HostArray,
    neg_edges: HostArray,
    pos_edges: HostArray,
    groups: HostArray,
    ends: HostArray,
    out: HostArray,
) -> None:
    """List the large groups, and copy their keys as `Buckets` has them."""
    n_large = n_keys = ends[0] = 0
    for group in range(neg_edges.size - 1):
        neg, pos = at(neg_edges, group), at(pos_edges, group)
        if (neg[1] - neg[0] > _COMPARED) & (pos[1] - pos[0] > _COMPARED):
            for side in range(2):
                own = pos if side else neg
                for i in range(own[0], own[1]):
                    at(out, n_keys)[0] = at(keys, i)[0]
                    n_keys += 1
                ends[2 * n_large + side + 1] = n_keys
            groups[n_large] = group
            n_large += 1
