"""Counting one class's keys below, and equal to, each key of the other."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels.block import add_to_counter, at, own_span
from gpuauc._backends.numba_cuda.kernels.copy import zeros
from gpuauc._backends.numba_cuda.tiles import THREADS, TILE
from gpuauc._backends.numba_cuda.toolkit import Int64s, Words, cuda, device_function, kernel


def compare_all(queries: Words, keys: Words) -> tuple[int, int]:
    """The pairs in which the key is below the query, and those in which they are equal."""
    halves = zeros(4, np.int64)
    n_tile_pairs = -(-queries.size // TILE) * -(-keys.size // TILE)
    device.launch(_compare_all, n_tile_pairs * TILE, queries, keys, halves)
    return _whole_counts(halves)


def compare_sorted(queries: Words, keys: Words) -> tuple[int, int]:
    """The same for rising arrays, by searching."""
    halves = zeros(4, np.int64)
    device.launch(_compare_sorted, queries.size, queries, keys, halves)
    return _whole_counts(halves)


def place_sorted(queries: Words, rows: Int64s, keys: Words, doubled: Int64s) -> None:
    """Write at each rising query's row twice the rising keys below it, plus those equal."""
    device.launch(_place_sorted, queries.size, queries, rows, keys, doubled)


def _whole_counts(halves: Int64s) -> tuple[int, int]:
    below_low, below_high, equal_low, equal_high = device.download(halves).tolist()
    return below_low + (below_high << 32), equal_low + (equal_high << 32)


@device_function
def _add_in_halves(halves: Int64s, below: int, equal: int) -> None:
    """Add up all threads' counts, which together may pass 2**64, as low and high 32 bits.

    A full grid has 2**19 threads, so one thread's share of the pairs of 2**41 rows fits in int64.
    """
    parts = (below & 0xFFFF_FFFF, below >> 32, equal & 0xFFFF_FFFF, equal >> 32)
    for index, part in enumerate(parts):
        add_to_counter(halves, index, part)


@kernel
def _compare_all(queries: Words, keys: Words, halves: Int64s) -> None:
    """A block takes pairs of tiles in turn: the keys in shared memory, a query in each thread."""
    across = cuda.shared.array(TILE, keys.dtype)
    thread = cuda.threadIdx.x
    n_down, n_across = (queries.size + TILE - 1) // TILE, (keys.size + TILE - 1) // TILE
    below = equal = 0
    for pair in range(cuda.blockIdx.x, n_down * n_across, cuda.gridDim.x):
        top, left = pair // n_across * TILE, pair % n_across * TILE
        width = min(keys.size - left, TILE)
        for j in range(thread, width, THREADS):
            across[j] = keys[left + j]
        cuda.syncthreads()
        for i in range(top + thread, min(top + TILE, queries.size), THREADS):
            query = queries[i]
            for j in range(width):
                key = across[j]
                below += int(key < query)
                equal += int(key == query)
        cuda.syncthreads()
    _add_in_halves(halves, below, equal)


@device_function
def first_not_below(keys: Words, query: int, low: int, high: int) -> int:
    """The first index in ``range(low, high)`` of a key that is at least the query, or `high`."""
    while low < high:
        middle = (low + high) >> 1
        if keys[at(middle)] < query:
            low = middle + 1
        else:
            high = middle
    return low


@device_function
def _equal_range(keys: Words, query: int, low: int, high: int) -> tuple[int, int]:
    """Where the keys equal to the query start and stop, which is between `low` and `high`."""
    start = first_not_below(keys, query, low, high)
    if start == high or keys[start] != query:
        return start, start
    if keys[high - 1] == query:  # Otherwise a key is greater, so adding 1 cannot overflow.
        return start, high
    return start, first_not_below(keys, query + 1, start + 1, high)


@device_function
def _window(queries: Words, tile: int, keys: Words) -> tuple[int, int]:
    """The stretch of the keys that a tile of queries falls in. It is searched from the cache."""
    low = first_not_below(keys, int(queries[tile]), 0, keys.size)
    last = int(queries[min(tile + TILE, queries.size) - 1])
    return low, _equal_range(keys, last, low, keys.size)[1]


@kernel
def _compare_sorted(queries: Words, keys: Words, halves: Int64s) -> None:
    start, stop = own_span(queries.size)
    below = equal = 0
    for tile in range(start, stop, TILE):
        low, high = _window(queries, tile, keys)
        for i in range(tile + cuda.threadIdx.x, min(tile + TILE, stop), THREADS):
            low, after = _equal_range(keys, int(queries[i]), low, high)
            below += low
            equal += after - low
    _add_in_halves(halves, below, equal)


@kernel
def _place_sorted(queries: Words, rows: Int64s, keys: Words, doubled: Int64s) -> None:
    start, stop = own_span(queries.size)
    for tile in range(start, stop, TILE):
        low, high = _window(queries, tile, keys)
        for i in range(tile + cuda.threadIdx.x, min(tile + TILE, stop), THREADS):
            low, after = _equal_range(keys, int(queries[i]), low, high)
            doubled[rows[i]] = low + after
