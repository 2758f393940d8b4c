"""Cutting rows into buckets by segment and by the top bits of their keys."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Pointer,
    Word,
    at,
    on_stack,
    pointer_to,
    prefetch,
)
from gpuauc._backends.numba_cpu.passes import count_cells
from gpuauc._backends.numba_cpu.reader import BLOCK, read_block
from gpuauc._backends.numba_cpu.source import Grid, describe, key_type, new_counters, read_counters
from gpuauc._backends.numba_cpu.threads import over_rows, threads_for, zeros_apart
from gpuauc._backends.records import Bins, RowCounts, Rows
from gpuauc._inputs.dtypes import HostArray

Carry = Literal["weights", "index"]

# Real scores fill a few thousand of 2**16 bins, and leave 16 bits of a 32-bit key to be moved.
_MAX_BITS = 16
# Where keys fill their range evenly, more bins than this write to more lines than a cache holds.
_DENSE_BITS = 10
# Keys that reach over fewer bins than this are counted again, on a grid that fits them.
_FEW_BINS = 64
# So many segments are buckets enough by themselves.
_MANY_SEGMENTS = 64
# A cell's next line is fetched this many items early, which halves the time to move the rows.
_AHEAD = 4
# The lines that more buckets write to leave the cache. A block's places are then found first, so
# that its misses overlap.
_CACHED_BUCKETS = 2**15
# Below this many rows a count fits in 32 bits, and twice as many counts stay in cache.
_NARROW_ROWS = 2**32


class Buckets(NamedTuple):
    """The buckets that hold rows, by rising segment and then by falling keys."""

    grid: Grid
    bins: HostArray
    """Each bucket's bin in the grid."""
    edges: HostArray
    """Bucket ``b`` has negatives from ``edges[2 * b]``, and positives from ``edges[2 * b + 1]``
    to ``edges[2 * b + 2]``."""
    segments: HostArray
    """Segment ``s`` has buckets ``segments[s]:segments[s + 1]``."""
    row_counts: RowCounts
    keys: HostArray | None
    """The bits of each row's key that its bin does not tell, with `WINDOW` items to spare. None if
    there are no such bits and nothing is carried, so that no row had to move."""
    carried: HostArray | None = None


def partition(rows: Rows, carry: Carry | None = None, grid: Grid | None = None) -> Buckets:
    """Bucket the rows, each with its weight or index if asked, on a grid given or chosen."""
    dtype, fitted = rows.scores.dtype, grid is not None
    grid = grid or _choose_grid(rows, carry, 0, dtype.max_key, _MAX_BITS)
    tables, row_counts, low, high = _count(rows, grid, _place_type(rows.size))
    if not fitted and grid.shift and grid.n_bins > _FEW_BINS > (high - low) >> grid.shift >= 0:
        grid = _choose_grid(rows, carry, low, high, _DENSE_BITS)
        tables, *_ = _count(rows, grid, tables.dtype)

    first_bin, last_bin = ((key - grid.low) >> grid.shift for key in (min(low, high), high))
    used = range(first_bin, last_bin + 1)
    buckets = _empty_buckets(tables, grid, rows.n_segments, used, rows.size, row_counts)
    if not (grid.shift or carry):
        return buckets

    n_rows = int(buckets.edges[-1])
    keys = np.empty(n_rows + WINDOW, np.uint16 if grid.shift <= 16 else key_type(dtype))
    carried = np.empty(n_rows if carry else 0, np.int64)
    _move_rows(rows, buckets, tables, keys, carried)
    if rows.weights is not None:
        carried = carried.view(rows.weights.dtype.storage)
    return buckets._replace(keys=keys, carried=carried if carry else None)


def partition_pieces(pieces: Iterable[Rows], bins: Bins, sizes: HostArray) -> Buckets | None:
    """Bucket rows as they come, for a `PieceCounter`. A bin has at most 2**16 keys."""
    grid = Grid(bins.low, bins.high, bins.shift)
    n_neg, n_pos = sizes.sum(axis=0).tolist()
    n_rows, places = n_neg + n_pos, sizes.reshape(1, -1).astype(_place_type(n_neg + n_pos))
    buckets = _empty_buckets(places, grid, 1, range(bins.n_bins), n_rows, RowCounts(n_pos, n_neg))
    ends, keys = places[0] + sizes.reshape(-1), np.empty(n_rows + WINDOW, np.uint16)
    for rows in pieces:
        tables, *_ = _count(rows, grid, places.dtype)
        if not _reserve(tables, places[0], ends):
            return None
        _move_rows(rows, buckets, tables, keys, np.empty(0, np.int64))
    return buckets._replace(keys=keys) if np.array_equal(places[0], ends) else None


def _empty_buckets(
    tables: HostArray, grid: Grid, n_segments: int, used: range, n_rows: int, row_counts: RowCounts
) -> Buckets:
    """Buckets for what `_count` found, all of it in the `used` bins. Its counts become places."""
    most = min(n_rows, n_segments * len(used))
    bins, edges = np.empty(most, np.int64), np.empty(2 * most + 1, np.int64)
    segments = np.empty(n_segments + 1, np.int64)
    _lay_out(tables, grid.n_bins, used.start, used.stop - 1, bins, edges, segments)
    n_buckets = int(segments[-1])
    return Buckets(grid, bins[:n_buckets], edges[: 2 * n_buckets + 1], segments, row_counts, None)


def _move_rows(
    rows: Rows, buckets: Buckets, places: HostArray, keys: HostArray, carried: HostArray
) -> None:
    """`places` has a table for each part of the rows, as `_count` divided them."""
    grid, in_cache = buckets.grid, buckets.bins.size <= _CACHED_BUCKETS
    source, dtype = describe(rows, grid), key_type(rows.scores.dtype)
    counters, mask = new_counters(len(places)), np.uint64((1 << grid.shift) - 1)

    def work(part: int, start: int, stop: int) -> None:
        moved = (places[part], mask, keys, carried, in_cache)
        _scatter(source, dtype, start, stop, counters[part], *moved)

    over_rows(work, rows.size, len(places))


def _place_type(n_rows: int) -> np.dtype[Any]:
    return np.dtype(np.uint32 if n_rows < _NARROW_ROWS else np.int64)


def _choose_grid(rows: Rows, carry: Carry | None, low: int, high: int, most_bits: int) -> Grid:
    key_bits = (high - low).bit_length()
    if not carry and key_bits <= _MAX_BITS and rows.n_segments << key_bits <= 2 * rows.size:
        return Grid(low, high, 0)
    if rows.n_segments > _MANY_SEGMENTS:
        return Grid(low, high, key_bits)
    # A bin costs about as much as a row. Where keys have few bits, some are left to the buckets.
    bits = min(most_bits, (rows.size // rows.n_segments // 16).bit_length(), key_bits // 2)
    return Grid(low, high, key_bits - bits)


def _count(rows: Rows, grid: Grid, dtype: np.dtype[Any]) -> tuple[HostArray, RowCounts, int, int]:
    """Each thread's count of its own part of the rows, by cell; then as `read_counters`."""
    source, keys = describe(rows, grid), key_type(rows.scores.dtype)
    n_cells = 2 * rows.n_segments * grid.n_bins
    counters = new_counters(threads_for(rows.size, n_cells))
    tables = zeros_apart(len(counters), n_cells, dtype)

    def work(part: int, start: int, stop: int) -> None:
        count_cells(source, keys, start, stop, counters[part], tables[part])

    over_rows(work, rows.size, len(tables))
    return tables, *read_counters(counters)


@kernel
def _lay_out(
    tables: HostArray,
    n_bins: int,
    first_bin: int,
    last_bin: int,
    bins: HostArray,
    edges: HostArray,
    segments: HostArray,
) -> None:
    """Fill in those three of `Buckets`, and turn each count into the place of its first row."""
    n_parts, stride = tables.shape
    n_buckets = n_rows = edges[0] = segments[0] = 0
    for segment in range(segments.size - 1):
        for bin_ in range(last_bin, first_bin - 1, -1):
            counts, occupied = at(tables, 2 * (segment * n_bins + bin_)), 0
            for part in range(n_parts):
                occupied |= counts[part * stride] | counts[part * stride + 1]
            if not occupied:
                continue
            for side in range(2):
                for part in range(n_parts):
                    count, counts[part * stride + side] = counts[part * stride + side], n_rows
                    n_rows += count
                edges[2 * n_buckets + side + 1] = n_rows
            bins[n_buckets] = bin_
            n_buckets += 1
        segments[segment + 1] = n_buckets


@kernel
def _reserve(tables: HostArray, places: HostArray, ends: HostArray) -> bool:
    """Turn each count into a place, from its cell's next. Whether the cells had room for all."""
    for part in range(tables.shape[0]):
        counts = at(tables, part * tables.shape[1])
        for cell in range(places.size):
            count, counts[cell] = counts[cell], places[cell]
            if count > ends[cell] - places[cell]:
                return False
            places[cell] += count
    return True


@kernel
def _scatter(
    source: Any,
    key_type: Any,
    start: int,
    stop: int,
    counters: HostArray,
    places: HostArray,
    mask: np.uint64,
    out: HostArray,
    carried: HostArray,
    in_cache: bool,
) -> None:
    """Move each row to its cell's next place. It carries its weight, or else its index."""
    keys, cells = on_stack(key_type, BLOCK), on_stack(np.uint32, BLOCK)
    n_cells, targets = np.uint32(places.size), on_stack(np.int64, BLOCK)
    weights = pointer_to(source.weights.address, np.int64)
    has_weights = source.weights.address != 0
    for first in range(start, stop, BLOCK):
        n = min(BLOCK, stop - first)
        read_block(source, first, n, keys, cells, at(counters, 0))
        if carried.size:
            for i in range(n):
                if cells[i] < n_cells:
                    place = _move(keys[i] & mask, at(places, cells[i]), at(out, 0))
                    at(carried, place)[0] = weights[first + i] if has_weights else first + i
                    prefetch(at(carried, place + _AHEAD))
        elif in_cache:
            for i in range(n):
                if cells[i] < n_cells:
                    _move(keys[i] & mask, at(places, cells[i]), at(out, 0))
        else:
            for i in range(n):
                if cells[i] < n_cells:
                    targets[i] = places[cells[i]]
                    places[cells[i]] += 1
                    prefetch(at(out, targets[i]))
            for i in range(n):
                if cells[i] < n_cells:
                    at(out, targets[i])[0] = keys[i] & mask


@helper
def _move(key: Word, next_place: Pointer, out: Pointer) -> Word:
    place = next_place[0]
    next_place[0], out[place] = place + 1, key
    prefetch(at(out, place + _AHEAD))
    return place
