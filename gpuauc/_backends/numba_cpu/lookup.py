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
    sum_bytes,
)

TABLE_KEYS = 2**16  # A table of this many counts stays in the second-level cache.
_INDEXED_ROWS = 2**16  # So does an index of this many keys.
_KEYS_PER_ROW = 24  # Clearing and summing this many bytes costs what a row saves by them.
_CROWDED = 6 * WINDOW  # Splitting the keys costs less than searching a cell with more.
_MASK_BYTES = 2 * WINDOW


@helper
def look_up(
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
    if span < min(TABLE_KEYS, _KEYS_PER_ROW * (n + n_queries)) and n // 32 < span:
        below, equal = _in_bytes(keys, n, low, high, queries, n_queries, table)
        if below >= 0:
            return below, equal
        below = 0
    if span < min(TABLE_KEYS, (n + n_queries) // 2):
        return _in_table(keys, n, low, high, queries, n_queries, table)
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
def _in_bytes(
    keys: Pointer, n: int, low: Word, high: Word, queries: Pointer, n_queries: int, table: Pointer
) -> tuple[int, int]:
    """Count each key in a byte, with a running sum for each window. -1 if a byte overflows."""
    masks = on_stack(np.uint8, _MASK_BYTES)
    for i in range(2 * WINDOW):
        masks[i] = 255 * (i < WINDOW)
    n_windows = np.int64(high - low) // WINDOW + 1
    counts = pointer_to(at(table, n_windows // WINDOW * WINDOW + WINDOW), np.uint8)
    for i in range(n_windows * WINDOW):
        counts[i] = 0
    shifted = at(counts, -np.int64(low))
    for i in range(n):
        shifted[keys[i]] += np.uint8(1)
    total = 0
    for window in range(n_windows):
        table[window] = total
        total += sum_bytes(at(counts, WINDOW * window), masks)
    if total != n:
        return -1, 0
    below = equal = 0
    span = np.uint64(high - low)
    for i in range(n_queries):
        offset = np.uint64(queries[i] - low)
        if offset > span:
            below += n * (queries[i] > high)
            continue
        lane = np.int64(offset) & (WINDOW - 1)
        below += table[offset // np.uint64(WINDOW)]
        below += sum_bytes(at(counts, np.int64(offset) - lane), at(masks, WINDOW - lane))
        equal += counts[offset]
    return below, equal


@helper
def _in_table(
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
