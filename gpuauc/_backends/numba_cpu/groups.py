"""Counting the pairs within many groups, a cache-sized *chunk* of whole groups at a time.

Rows in order of their ids are chunks as they lie. Others are first moved into buckets, by the top
bits of their ids, and are numbered there if the ids lie far apart, as hashes do. Within a chunk,
each class's keys are brought together by group. A small group then has all its pairs compared,
which costs less than ranking it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Pointer,
    Word,
    at,
    bit_length,
    call,
    compare_window,
    copy_chosen,
    count_bits,
    item_bits,
    larger,
    lowest_bit,
    on_stack,
    prefetch_to_read,
    prefetch_to_write,
    shift_right,
    smaller,
)
from gpuauc._backends.numba_cpu.lookup import count_within
from gpuauc._backends.numba_cpu.reader import BLOCK, GROUP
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
from gpuauc._backends.records import NEGATIVE, POSITIVE, SKIPPED, GroupCounts, Rows, SegmentCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray

_MANY_SEGMENTS = 64  # Fewer are each partitioned by their keys.
_TILE = 2**16  # The rows whose ids are surveyed together, and about those of a chunk in order.
_BUCKET_ROWS = 2**15
_MOST_BUCKETS = 2**10
_IDS_PER_ROW = 2  # With more ids in their range, those that have rows are numbered.
_MOST_SHIFT = 61  # A moved row keeps this many bits of its id, and its class above them.
_COMPARED = 48  # With more rows in its smaller class, a group is quicker to index.
_MULTIPLIER = np.uint64(0x9E37_79B9_7F4A_7C15)  # 2**64 over the golden ratio.


class _Chunk(NamedTuple):
    keys: HostArray
    """With `WINDOW` items to spare."""
    edges: HostArray
    """Group ``g`` has the keys of class ``c`` from ``edges[c, g]`` to ``edges[c, g + 1]``."""


def bytes_a_row(dtype: DType) -> float:
    """At worst one chunk has all the rows, which are moved, numbered, ordered and set aside."""
    return 64 + 3 * signed_type(dtype).itemsize


def segment_count(rows: Rows) -> SegmentCounts | None:
    if rows.segments is None or not _MANY_SEGMENTS < rows.n_segments <= _IDS_PER_ROW * rows.size:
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
    """None for ids that int64 cannot hold, or if a chunk is too long for one kernel call."""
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
    dtype = signed_type(rows.scores.dtype)
    if is_in_order:
        found = _in_order(source, dtype, ids, tiles[3])
    else:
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
        keys = np.empty(2 * (stop - start + WINDOW), dtype)
        edges, own = np.empty((2, distinct.size + 1), np.uint32), counters[tile].copy()
        _split_classes(source, start, stop, own, ids, keys, edges, distinct)
        counters[tile] = own
        return _Chunk(keys, edges)

    return _over_chunks(gather, n_groups, cuts, counters)


def _by_buckets(
    source: Any, dtype: np.dtype[Any], ids: HostArray, low: int, span: int
) -> GroupCounts | None:
    n_parts, wanted = threads_for(ids.size), min(ids.size // _BUCKET_ROWS + 1, _MOST_BUCKETS)
    shift, is_dense = (
        min((span // wanted).bit_length(), _MOST_SHIFT),
        span < _IDS_PER_ROW * ids.size,
    )
    n_buckets, origin = (span >> shift) + 1, np.uint64(low % 2**64)
    places, counters = zeros_apart(n_parts, n_buckets, np.dtype(np.int64)), new_counters(n_parts)

    def count(part: int, start: int, stop: int) -> None:
        _size_buckets(ids[start:stop], origin, shift, places[part])

    def move(part: int, start: int, stop: int) -> None:
        _move(source, start, stop, counters[part], dtype, ids, origin, shift, places[part], moved)

    over_rows(count, ids.size, n_parts)
    sizes = places[:, :n_buckets].T.copy()
    ends = sizes.cumsum().reshape(sizes.shape)
    places[:, :n_buckets], cuts = (ends - sizes).T, [0, *ends[:, -1].tolist()]
    if np.diff(cuts).max() > ROWS_PER_STEP:
        return None
    moved = np.empty((ids.size, 2), dtype if is_dense else np.int64)
    over_rows(move, ids.size, n_parts)
    room, numbered = np.minimum(sizes.sum(axis=1), 1 << shift), {}

    def number(bucket: int) -> None:
        numbered[bucket] = _numbered(moved[cuts[bucket] : cuts[bucket + 1]], shift)
        room[bucket] = numbered[bucket].size

    def gather(bucket: int, distinct: HostArray) -> _Chunk:
        own = moved[cuts[bucket] : cuts[bucket + 1]]
        keys = np.empty(len(own) + WINDOW, dtype)
        edges = np.empty((2, distinct.size + 1), np.uint32)
        table = np.zeros((SKIPPED + 1, 1 << shift if is_dense else distinct.size), np.uint32)
        n_groups = _order(own, table, keys, edges, distinct)
        if not is_dense:
            distinct[:n_groups] = numbered[bucket][distinct[:n_groups]]
        distinct[:n_groups] += low + (bucket << shift)
        return _Chunk(keys, edges[:, : n_groups + 1])

    if not is_dense:
        over_tasks(number, np.flatnonzero(room).tolist(), n_parts)
    return _over_chunks(gather, room, cuts, counters)


def _numbered(moved: HostArray, shift: int) -> HostArray:
    """A bucket's distinct ids, rising. Its rows' cells become those of a table of just these."""
    table, distinct = (
        np.zeros(1 << (3 * len(moved) // 2).bit_length(), np.uint32),
        np.empty(len(moved), np.int64),
    )
    distinct = distinct[: _number(moved, shift, table, distinct)]
    order = distinct.argsort()
    table[order] = np.arange(order.size, dtype=np.uint32)
    _renumber(moved, shift, table[: order.size])
    return distinct[order]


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
            _set_aside(keys, edges[0], edges[1], groups, ends, large)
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


@helper
def _read_ahead(source: Any, row: int, ids: Pointer) -> None:
    """`read_ahead` for the scores, the labels and the ids, which start at that row."""
    for half in (BLOCK, BLOCK + GROUP // 2):
        prefetch_to_read(source.scores.address + (row + half) * source.scores.itemsize)
        prefetch_to_read(source.labels.address + (row + half) * source.labels.itemsize)
        prefetch_to_read(at(ids, half))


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
    """Fill a `_Chunk` from rows in order. A group's edges come from bit masks of 64 rows."""
    keys, cells = on_stack(out.dtype, BLOCK), on_stack(np.uint32, BLOCK)
    is_first, neg_edges, pos_edges = (
        on_stack(np.uint8, BLOCK),
        at(edges, 0),
        at(edges, edges.shape[1]),
    )
    n_neg, n_pos, n_groups, last = 0, out.size // 2, 0, ~at(ids, start)[0]
    for first in range(start, stop, BLOCK):
        n, own = smaller(stop - first, BLOCK), at(ids, first)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for i in range(1, n):
            is_first[i] = own[i] != own[i - 1]
        is_first[0], last = own[0] != last, own[n - 1]
        for word in range(0, n, 64):
            firsts = negatives = positives = 0
            for lane in range(0, 64, WINDOW):
                _read_ahead(source, first + word + lane, at(own, word + lane))
                firsts |= compare_window(at(is_first, word + lane), 1)[1] << lane
                negatives |= compare_window(at(cells, word + lane), NEGATIVE)[1] << lane
                positives |= compare_window(at(cells, word + lane), POSITIVE)[1] << lane
            if n - word < 64:
                firsts &= ~(-1 << (n - word))
            while firsts:
                i = lowest_bit(firsts)
                neg_edges[n_groups] = n_neg + count_bits(negatives & ~(-1 << i))
                pos_edges[n_groups] = n_pos + count_bits(positives & ~(-1 << i))
                at(distinct, n_groups)[0] = own[word + i]
                n_groups, firsts = n_groups + 1, firsts ^ (1 << i)
            for i in range(word, word + 64, 256 // item_bits(out)):
                n_neg += copy_chosen(at(out, n_neg), at(keys, i), at(cells, i), NEGATIVE)
                n_pos += copy_chosen(at(out, n_pos), at(keys, i), at(cells, i), POSITIVE)
    neg_edges[n_groups], pos_edges[n_groups] = n_neg, n_pos


@kernel
def _size_buckets(ids: HostArray, low: np.uint64, shift: int, sizes: HostArray) -> None:
    for i in range(ids.size):
        at(sizes, shift_right(np.uint64(at(ids, i)[0]) - low, shift))[0] += 1


@kernel
def _move(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    key_type: Any,
    ids: HostArray,
    low: np.uint64,
    shift: int,
    places: HostArray,
    moved: HostArray,
) -> None:
    """Write each row's cell in its bucket's table of ``[class, id]``, and its key."""
    keys, classes = on_stack(key_type, BLOCK), on_stack(np.uint32, BLOCK)
    buckets, cells = on_stack(np.uint32, BLOCK), on_stack(moved.dtype, BLOCK)
    for first in range(start, stop, BLOCK):
        n, own = smaller(stop - first, BLOCK), at(ids, first)
        call(source.read_block, (source, first, n, keys, classes, at(counters, 0)))
        for i in range(n):
            offset, side = np.uint64(own[i]) - low, np.int64(smaller(classes[i], SKIPPED))
            buckets[i] = shift_right(offset, shift)
            cells[i] = side << shift | np.int64(offset) & (1 << shift) - 1
        for group in range(0, n, GROUP):
            _read_ahead(source, first + group, at(own, group))
            for i in range(group, smaller(group + GROUP, n)):
                place = at(places, buckets[i])
                out = at(moved, 2 * place[0])
                place[0] += 1
                out[0], out[1] = cells[i], keys[i]
                prefetch_to_write(at(out, 512 // item_bits(out)))


@kernel
def _number(moved: HostArray, shift: int, table: HostArray, distinct: HostArray) -> int:
    """Replace each id by its place in `distinct`, by way of a hash table. Returns their number."""
    mask, hash_shift, n_distinct = (1 << shift) - 1, 65 - bit_length(table.size), 0
    for i in range(moved.shape[0]):
        cell = at(moved, 2 * i)
        id_ = cell[0] & mask
        mixed = np.uint64(id_) * _MULTIPLIER
        place = np.int64(shift_right((mixed ^ shift_right(mixed, 32)) * _MULTIPLIER, hash_shift))
        number: Word = np.int64(at(table, place)[0])
        while number and at(distinct, number - 1)[0] != id_:
            place = (place + 1) & (table.size - 1)
            number = np.int64(at(table, place)[0])
        if not number:
            at(distinct, n_distinct)[0] = id_
            at(table, place)[0] = number = n_distinct = n_distinct + 1
        cell[0] = (cell[0] & ~mask) | (number - 1)
    return n_distinct


@kernel
def _renumber(moved: HostArray, shift: int, numbers: HostArray) -> None:
    for i in range(moved.shape[0]):
        cell = at(moved, 2 * i)
        cell[0] = (cell[0] >> shift) * numbers.size + at(numbers, cell[0] & (1 << shift) - 1)[0]


@kernel
def _order(
    moved: HostArray, table: HostArray, keys: HostArray, edges: HostArray, present: HostArray
) -> int:
    """Fill a `_Chunk` from a bucket, by a counting sort. Lists and counts the ids with rows."""
    rows, ends, n_ids = at(moved, 0), at(table, 0), table.shape[1]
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
            at(present, n_groups)[0] = i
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
