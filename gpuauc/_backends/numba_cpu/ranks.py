"""Finding each bucket's distinct keys, and each row's rank among them."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.counting_sort import count_into_slots, key_range
from gpuauc._backends.numba_cpu.intrinsics import (
    at,
    bit_length,
    count_bits,
    larger,
    like,
    lowest_bit,
    on_stack,
    shift_right,
)
from gpuauc._inputs.dtypes import HostArray

_WORDS = 2**16 // 64
_GROUPS = _WORDS // 64
_INSERTION_ROWS = 24  # Insertion sorts this many keys sooner than a counting sort is set up.
_CACHED_ROWS = 2**14  # Up to here there is a slot for each row, and all stays in cache.
_FAN_OUT_BITS = 8


def rank(keys: HostArray, edges: HostArray, distinct: HostArray | None = None) -> HostArray:
    """Replace each key of some buckets by the number of its bucket's distinct keys that are lower.

    Returns how many distinct keys each bucket has. The keys themselves go to `distinct`, rising,
    from the place of the bucket's first row.
    """
    starts, n_distinct = edges[::2], np.empty(edges.size // 2, np.int64)
    if keys.itemsize == 2:
        _rank_by_bitmap(keys, edges, keys[:0] if distinct is None else distinct, n_distinct)
        return n_distinct
    most = int((starts[1:] - starts[:-1]).max(initial=0))
    indices, table = np.empty((2, most), np.int64), np.empty(2 * _CACHED_ROWS + 1, np.int64)
    # The ranges on the stack do not overlap, and each is too long for insertion.
    stack = np.empty(2 * (most // _INSERTION_ROWS + 1), np.int64)
    out, is_kept = (np.empty(most, keys.dtype), 0) if distinct is None else (distinct, 1)
    _rank_by_sorting(keys, edges, out, is_kept, n_distinct, indices, table, stack)
    return n_distinct


@kernel
def _rank_by_bitmap(
    keys: HostArray, edges: HostArray, distinct: HostArray, n_distinct: HostArray
) -> None:
    """A 16-bit key's rank is the number of bits set below its own, in a bitmap of all the keys.

    A second bitmap tells the words in use, so that a small bucket visits only those. `distinct` is
    empty if it is not wanted.
    """
    words, used = on_stack(np.uint64, _WORDS), on_stack(np.uint64, _GROUPS)
    in_use, before = on_stack(np.uint16, _WORDS), on_stack(np.uint16, _WORDS)
    one = np.uint64(1)
    for word in range(_WORDS):
        words[word] = 0
    for bucket in range(n_distinct.size):
        start = at(edges, 2 * bucket)[0]
        n, own, out = at(edges, 2 * bucket)[2] - start, at(keys, start), at(distinct, start)
        for i in range(n):
            key = own[i]
            words[key >> 6] |= one << np.uint64(key & 63)
        for group in range(_GROUPS):
            used[group] = -np.int64(n >= _WORDS)
        if n < _WORDS:
            for i in range(n):
                used[own[i] >> 12] |= one << np.uint64(own[i] >> 6 & 63)
        count = n_words = 0
        for group in range(_GROUPS):
            left = used[group]
            while left:
                in_use[n_words] = word = 64 * group + lowest_bit(left)
                before[word] = count
                count, n_words, left = (
                    count + count_bits(words[word]),
                    n_words + 1,
                    left & (left - one),
                )
        for i in range(n):
            key = own[i]
            lower = words[key >> 6] & ((one << np.uint64(key & 63)) - one)
            own[i] = own_rank = before[key >> 6] + count_bits(lower)
            if distinct.size:
                out[own_rank] = key
        for i in range(n_words):
            words[in_use[i]] = 0
        at(n_distinct, bucket)[0] = count


@kernel
def _rank_by_sorting(
    keys: HostArray,
    edges: HostArray,
    distinct: HostArray,
    is_kept: int,
    n_distinct: HostArray,
    indices: HostArray,
    table: HostArray,
    stack: HostArray,
) -> None:
    """Sort each bucket's keys, with their row numbers, into `distinct`, and number the runs.

    Counting sorts cut the keys into ever shorter ranges, until one insertion sort can finish all.
    Meanwhile the keys' own place is scratch space. Unless `distinct` is kept, every bucket uses its
    start.
    """
    index, spare_index = at(indices, 0), at(indices, indices.shape[1])
    ends, ranges = at(table, 0), at(stack, 0)
    for bucket in range(n_distinct.size):
        first = at(edges, 2 * bucket)[0]
        n = at(edges, 2 * bucket)[2] - first
        own, out = at(keys, first), at(distinct, first * is_kept)
        for i in range(n):
            out[i], index[i] = own[i], i
        ranges[0], ranges[1], depth = 0, n, np.int64(n > _INSERTION_ROWS)
        while depth:
            depth -= 1
            start, size = ranges[2 * depth], ranges[2 * depth + 1]
            run, run_index = at(out, start), at(index, start)
            low, high = key_range(run, size)
            span = np.uint64(like(keys, high - low))
            if not span:
                continue
            bits = bit_length(size) if size <= _CACHED_ROWS else _FAN_OUT_BITS
            shift = larger(bit_length(span) - bits, 0)
            n_slots = np.int64(shift_right(span, shift)) + 1
            most = count_into_slots(run, size, low, shift, ends, n_slots)
            for i in range(size):
                own[i], spare_index[i] = run[i], run_index[i]
            for i in range(size):
                key = own[i]
                end = at(ends, shift_right(like(keys, key - low), shift))
                end[0] = place = end[0] - 1
                run[place], run_index[place] = key, spare_index[i]
            if (shift != 0) & (most > _INSERTION_ROWS):
                ends[n_slots] = size
                for slot in range(n_slots):
                    count = ends[slot + 1] - ends[slot]
                    if count > _INSERTION_ROWS:
                        ranges[2 * depth], ranges[2 * depth + 1] = start + ends[slot], count
                        depth += 1

        for i in range(1, n):
            key, row, place = out[i], index[i], i
            while place and out[place - 1] > key:
                out[place], index[place] = out[place - 1], index[place - 1]
                place -= 1
            out[place], index[place] = key, row
        last = 0
        for i in range(n):
            key = out[i]
            last += key != out[last]
            out[last], own[index[i]] = key, last
        at(n_distinct, bucket)[0] = last + 1
