"""Finding each bucket's distinct keys, and each row's rank among them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.numba_cpu.cells import cell_of, count_into_cells, key_range
from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    Pointer,
    at,
    bit_length,
    count_bits,
    like,
    lowest_bit,
    shift_right,
)
from gpuauc._backends.numba_cpu.partition import Buckets
from gpuauc._backends.numba_cpu.threads import over_ranges
from gpuauc._inputs.dtypes import HostArray

_WORDS = 2**16 // 64
_INSERTION_ROWS = 24  # Insertion sorts this many keys sooner than a counting sort is set up.
_CACHED_ROWS = 2**14  # Up to here there is a cell for each key, and all stays in cache.
_FAN_OUT_BITS = 8


class Ranks(NamedTuple):
    of_rows: HostArray
    """For each row, the distinct keys of its bucket that are lower."""
    distinct: HostArray
    """Each bucket's distinct keys, rising, from the place of its first row."""
    offsets: HostArray
    """For each bucket and the end, the distinct keys in the buckets before it."""


def rank(buckets: Buckets) -> Ranks:
    """The ranks take the place of the buckets' keys."""
    keys, starts = buckets.keys, buckets.edges[::2].copy()
    assert keys is not None
    distinct, offsets = np.empty_like(keys), np.zeros(starts.size, np.int64)
    method = _rank_by_bitmap if keys.dtype == np.uint16 else _rank_by_sorting
    over_ranges(lambda a, b: method(keys, starts[a : b + 1], distinct, offsets[a + 1 :]), starts)
    return Ranks(keys, distinct, offsets.cumsum(out=offsets))


@kernel
def _rank_by_bitmap(
    keys: HostArray, starts: HostArray, distinct: HostArray, n_distinct: HostArray
) -> None:
    """A 16-bit key's rank is the number of bits set below its own, in a bitmap of all the keys.

    A second bitmap tells the words in use, so that a small bucket visits only those.
    """
    words, used = np.zeros(_WORDS, np.uint64), np.zeros(_WORDS // 64, np.uint64)
    before = np.empty(_WORDS, np.uint16)
    one = np.uint64(1)
    for bucket in range(starts.size - 1):
        own, out = at(keys, starts[bucket]), at(distinct, starts[bucket])
        n = starts[bucket + 1] - starts[bucket]
        for i in range(n):
            at(words, own[i] >> 6)[0] |= one << np.uint64(own[i] & 63)
        if n < _WORDS:
            for i in range(n):
                at(used, own[i] >> 12)[0] |= one << np.uint64(own[i] >> 6 & 63)
        count = 0
        for group in range(used.size):
            in_use, used[group] = used[group] if n < _WORDS else ~np.uint64(0), 0
            while in_use:
                word = 64 * group + lowest_bit(in_use)
                before[word] = count
                count += count_bits(words[word])
                in_use &= in_use - one
        for i in range(n):
            key = own[i]
            lower = at(words, key >> 6)[0] & ((one << np.uint64(key & 63)) - one)
            own[i] = at(before, key >> 6)[0] + count_bits(lower)
            out[own[i]] = key
        for i in range(min(count, _WORDS)):
            at(words, out[i] >> 6 if count < _WORDS else i)[0] = 0
        n_distinct[bucket] = count


@kernel
def _rank_by_sorting(
    keys: HostArray, starts: HostArray, distinct: HostArray, n_distinct: HostArray
) -> None:
    most = 0
    for bucket in range(starts.size - 1):
        most = max(most, starts[bucket + 1] - starts[bucket])
    order, spare_order = np.empty(most, np.int64), np.empty(most, np.int64)
    # The ranges on the stack do not overlap, and each is too long for insertion.
    stack = np.empty(2 * (most // _INSERTION_ROWS + 1), np.int64)
    table = np.empty(2 * _CACHED_ROWS + 1, np.int64)
    for bucket in range(starts.size - 1):
        own, out = at(keys, starts[bucket]), at(distinct, starts[bucket])
        n, index = starts[bucket + 1] - starts[bucket], at(order, 0)
        for i in range(n):
            out[i], index[i] = own[i], i
        _sort_coarsely(out, index, n, own, at(spare_order, 0), at(table, 0), at(stack, 0))
        _sort_by_insertion(out, index, n)
        last = 0
        for i in range(n):
            key = out[i]
            last += key != out[last]
            out[last], own[index[i]] = key, last
        n_distinct[bucket] = last + 1


@helper
def _sort_coarsely(
    keys: Pointer,
    index: Pointer,
    n: int,
    spare_keys: Pointer,
    spare_index: Pointer,
    table: Pointer,
    stack: Pointer,
) -> None:
    """Sort keys, with their index, until what is out of order lies within short runs."""
    stack[0], stack[1] = 0, n
    depth = np.int64(n > _INSERTION_ROWS)
    while depth:
        depth -= 1
        start, size = stack[2 * depth], stack[2 * depth + 1]
        run, run_index = at(keys, start), at(index, start)
        low, high = key_range(run, size)
        span = np.uint64(like(keys, high - low))
        if not span:
            continue
        bits = bit_length(size) if size <= _CACHED_ROWS else _FAN_OUT_BITS
        shift = max(bit_length(span) - bits, 0)
        n_cells = np.int64(shift_right(span, shift)) + 1
        most = count_into_cells(run, size, low, shift, table, n_cells)
        for i in range(size):
            spare_keys[i], spare_index[i] = run[i], run_index[i]
        for i in range(size):
            cell = cell_of(spare_keys, i, low, shift)
            place = table[cell] - 1
            table[cell], run[place], run_index[place] = place, spare_keys[i], spare_index[i]
        if shift and most > _INSERTION_ROWS:
            table[n_cells] = size
            for cell in range(n_cells):
                count = table[cell + 1] - table[cell]
                if count > _INSERTION_ROWS:
                    stack[2 * depth], stack[2 * depth + 1] = start + table[cell], count
                    depth += 1


@helper
def _sort_by_insertion(keys: Pointer, index: Pointer, n: int) -> None:
    for i in range(1, n):
        key, row, place = keys[i], index[i], i
        while place and keys[place - 1] > key:
            keys[place], index[place] = keys[place - 1], index[place - 1]
            place -= 1
        keys[place], index[place] = key, row
