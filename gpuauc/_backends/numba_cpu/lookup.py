"""Counting, for many queries, the keys below and the keys equal, without sorting either."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.cells import cell_of, count_into_cells, key_range
from gpuauc._backends.numba_cpu.compiling import helper
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Pointer,
    Word,
    at,
    bit_length,
    compare_window,
    count_bits,
    like,
    on_stack,
    pointer_to,
    shift_right,
)

TABLE_KEYS = 2**16  # A table of this many counts stays in the second-level cache.
_INDEXED_ROWS = 2**16  # So does an index of this many keys.
_KEYS_PER_ROW = 12  # Going over this many keys' bytes costs what a row saves by them.
_ROWS_PER_KEY = 32  # With more on average, some byte is likely to overflow.
_CROWDED = 6 * WINDOW  # Splitting the keys costs less than searching a cell with more.
_LANES = 256


@helper
def look_up(
    keys: Pointer, n: int, queries: Pointer, n_queries: int, scratch: Pointer, table: Pointer
) -> tuple[int, int]:
    """The pairs in which the key is below the query, and the equal ones; or -1 if no way suits.

    `scratch` has room for the keys and a window, and `table` for `TABLE_KEYS` + 1 uint32.
    """
    below = equal = 0
    if n <= WINDOW:
        mask = (1 << n) - 1
        for i in range(n_queries):
            lower, same = compare_window(keys, queries[i])
            below, equal = below + count_bits(lower & mask), equal + count_bits(same & mask)
        return below, equal

    low, high = key_range(keys, n)
    span, n_rows = np.uint64(like(keys, high - low)), n + n_queries
    if not span:
        for i in range(n_queries):
            below, equal = below + (low < queries[i]), equal + (low == queries[i])
        return below * n, equal * n
    if n_rows // _ROWS_PER_KEY < span < min(TABLE_KEYS, _KEYS_PER_ROW * n_rows):
        below, equal = _in_bytes(keys, n, low, high, queries, n_queries, table)
        if below >= 0:
            return below, equal
    if span < min(TABLE_KEYS, n_rows // 2):
        return _in_table(keys, n, low, high, queries, n_queries, table)
    if n > _INDEXED_ROWS:
        return -1, 0
    return _in_windows(keys, n, low, high, queries, n_queries, scratch, table)


@helper
def _in_bytes(
    keys: Pointer, n: int, low: Word, high: Word, queries: Pointer, n_queries: int, table: Pointer
) -> tuple[int, int]:
    """Count keys and queries alike, in a byte for each value. Gives -1 if a byte overflows.

    The values are dealt into `_LANES` runs that lie side by side, so that the running sums of all
    runs advance together, in vectors.
    """
    lowest, highest = key_range(queries, n_queries)
    low, high = min(low, lowest), max(high, highest)
    shift = bit_length(np.uint64(high - low) // np.uint64(_LANES))
    if shift > 8:
        return -1, 0
    n_steps = 1 << shift
    key_counts = pointer_to(table, np.uint8)
    query_counts = at(key_counts, TABLE_KEYS)
    _count_in_lanes(keys, n, low, shift, key_counts)
    _count_in_lanes(queries, n_queries, low, shift, query_counts)

    key_sums, query_sums = on_stack(np.uint16, _LANES), on_stack(np.uint16, _LANES)
    for lane in range(_LANES):
        key_sums[lane] = query_sums[lane] = 0
    below = equal = 0
    for step in range(n_steps):
        step_keys, step_queries = at(key_counts, step * _LANES), at(query_counts, step * _LANES)
        step_below = step_equal = np.uint32(0)  # At most 256 lanes of 255 * 255 * 256.
        for lane in range(_LANES):
            step_below = np.uint32(step_below + step_queries[lane] * key_sums[lane])
            step_equal = np.uint32(step_equal + step_queries[lane] * step_keys[lane])
            key_sums[lane] += step_keys[lane]
            query_sums[lane] += step_queries[lane]
        below, equal = below + int(step_below), equal + int(step_equal)
    keys_seen = queries_seen = 0
    for lane in range(_LANES):
        below += keys_seen * query_sums[lane]
        keys_seen, queries_seen = keys_seen + key_sums[lane], queries_seen + query_sums[lane]
    return (below, equal) if keys_seen == n and queries_seen == n_queries else (-1, 0)


@helper
def _count_in_lanes(keys: Pointer, n: int, low: Word, shift: int, counts: Pointer) -> None:
    for i in range(_LANES << shift):
        counts[i] = 0
    places, mask = on_stack(np.uint16, _LANES), np.uint16((1 << shift) - 1)
    for start in range(0, n, _LANES):
        block, size = at(keys, start), min(_LANES, n - start)
        for i in range(size):
            offset = np.uint16(block[i] - low)
            places[i] = (offset & mask) * _LANES | shift_right(offset, shift)
        for i in range(size):
            counts[places[i]] += np.uint8(1)


@helper
def _in_table(
    keys: Pointer, n: int, low: Word, high: Word, queries: Pointer, n_queries: int, table: Pointer
) -> tuple[int, int]:
    """Look each query up in the running count of the keys, which has an entry for each value."""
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
def _in_windows(
    keys: Pointer,
    n: int,
    low: Word,
    high: Word,
    queries: Pointer,
    n_queries: int,
    scratch: Pointer,
    table: Pointer,
) -> tuple[int, int]:
    """Order the keys by cell, and compare each query with its cell. Gives -1 if one is crowded."""
    # About a quarter of a window to a cell, so that few cells need a second one.
    span = np.uint64(like(keys, high - low))
    shift = max(bit_length(span) - bit_length(4 * n // WINDOW), 0)
    n_cells = np.int64(shift_right(span, shift)) + 1
    if count_into_cells(keys, n, low, shift, table, n_cells) > _CROWDED:
        return -1, 0
    table[n_cells] = n
    for i in range(n):
        cell = cell_of(keys, i, low, shift)
        table[cell] -= np.uint32(1)
        scratch[table[cell]] = keys[i]
    below = equal = 0
    for i in range(n_queries):
        query = queries[i]
        cell = shift_right(like(keys, min(max(query, low), high) - low), shift)
        start: Word = np.int64(table[cell])
        stop: Word = np.int64(at(table, cell)[1])
        while stop - start > WINDOW:
            stop -= WINDOW
            lower, same = compare_window(at(scratch, stop), query)
            below, equal = below + count_bits(lower), equal + count_bits(same)
        lower, same = compare_window(at(scratch, start), query)
        mask = (1 << (stop - start)) - 1
        below, equal = below + start + count_bits(lower & mask), equal + count_bits(same & mask)
    return below, equal
