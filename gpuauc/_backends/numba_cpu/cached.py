"""Counting the pairs of rows that all fit in a core's cache, with no partition.

The smaller class is indexed by `slots`, and the other is looked up in it. Scores are far from
evenly spread, so a key's slot comes from a piecewise linear estimate of its rank.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    Pointer,
    Word,
    at,
    bit_length,
    call,
    copy_chosen,
    item_bits,
    larger,
    like,
    on_stack,
    shift_right,
    smaller,
)
from gpuauc._backends.numba_cpu.reader import BLOCK, HIGH_KEY, LOW_KEY
from gpuauc._backends.numba_cpu.slots import end_index, look_up
from gpuauc._backends.numba_cpu.source import describe, signed_range, signed_type
from gpuauc._backends.records import N_COUNTERS, NEGATIVE, POSITIVE, Counts, RowCounts, Rows
from gpuauc._inputs.dtypes import HostArray
from gpuauc._settings.config import current

_MOST_ROWS = 2**17
# The logarithm of the pieces, for 32-bit keys and for 64: a few in each octave of a float.
_PIECE_BITS, _WIDE_PIECE_BITS = 9, 11
_MOST_PIECES = 2**_WIDE_PIECE_BITS + 1
_SAMPLED = 2**13  # At least this many keys, or all, size the pieces.
_SLOT_BITS = 2  # The logarithm of the keys in a slot.
_POINT = 40  # Slots are estimated in fixed point, with this many bits of fraction.


def suits(rows: Rows) -> bool:
    """It takes several times the bytes a row that a memory limit reckons with, up to 4 MiB."""
    is_wide = rows.scores.dtype.width > 16  # A narrower score has a count of its own in a table.
    return rows.size <= _MOST_ROWS and current().memory_limit is None and is_wide


def rank_count(rows: Rows) -> Counts:
    n_rows, dtype = rows.size, rows.scores.dtype
    counters = np.zeros(HIGH_KEY + 1, np.uint64)
    keys = np.empty((3, n_rows + BLOCK), signed_type(dtype))
    source, scratch = describe(rows, signed_range(dtype)), np.empty(n_rows + BLOCK, np.uint32)
    below, equal, n_left = _count(source, n_rows, counters, keys, scratch)
    row_counts = RowCounts.from_counters(counters[:N_COUNTERS].tolist())
    n_pos, n_neg = row_counts[:2]
    if n_left:  # Ties or tight clusters have crowded some slots.
        indexed, queries = keys[2, : min(n_pos, n_neg)], keys[int(n_pos >= n_neg), :n_left]
        indexed.sort()
        queries.sort()
        lower, same = _merge(indexed, queries)
        below, equal = below + lower, equal + same
    return Counts(n_pos * n_neg - below - equal if n_pos < n_neg else below, equal, row_counts)


@helper
def _slot(position: Word, shift: int, slopes: Pointer, bases: Pointer) -> Word:
    piece = position >> shift
    # Unsigned, since the terms may wrap around where their sum does not.
    return np.int64(np.uint64(position) * slopes[piece] + bases[piece]) >> _POINT


@kernel
def _count(
    source: Any, n_rows: int, counters: HostArray, keys: HostArray, scratch: HostArray
) -> tuple[int, int, int]:
    """What `look_up` gives. The rows of `keys` get the negatives, the positives and the index.

    The queries that are left replace their own class.
    """
    neg, pos, ordered = at(keys, 0), at(keys, keys.shape[1]), at(keys, 2 * keys.shape[1])
    block, cells = on_stack(neg, BLOCK), on_stack(np.uint32, BLOCK)
    n_neg = n_pos = 0
    for first in range(0, n_rows, BLOCK):
        n = smaller(n_rows - first, BLOCK)
        call(source.read_block, (source, first, n, block, cells, at(counters, 0)))
        for i in range(0, n, 256 // item_bits(keys)):
            n_neg += copy_chosen(at(neg, n_neg), at(block, i), at(cells, i), NEGATIVE)
            n_pos += copy_chosen(at(pos, n_pos), at(block, i), at(cells, i), POSITIVE)
    few, many = (pos, neg) if n_pos < n_neg else (neg, pos)
    n_few, n_many = smaller(n_pos, n_neg), larger(n_pos, n_neg)
    if not n_few:
        return 0, 0, 0

    # A key's position is the key itself, less its last bits if the keys reach over more than 32.
    low = np.int64(like(keys, ~at(counters, LOW_KEY)[0] - source.low))
    high = np.int64(like(keys, at(counters, HIGH_KEY)[0] - source.low))
    n_bits, is_wide = bit_length(np.uint64(high) - np.uint64(low)), item_bits(keys) == 64
    cut = larger(n_bits - 32, 0) if is_wide else 0
    shift = larger(n_bits - cut - (_WIDE_PIECE_BITS if is_wide else _PIECE_BITS), 0)
    first_piece = low >> cut >> shift
    n_pieces = (high >> cut >> shift) - first_piece + 1
    slopes = at(on_stack(np.uint64, _MOST_PIECES), -first_piece)
    bases = at(on_stack(np.uint64, _MOST_PIECES), -first_piece)
    for i in range(n_pieces):
        slopes[first_piece + i] = 0
    step, rank = larger(n_few // _SAMPLED, 1), np.uint64(0)
    for i in range(0, n_few, step):
        slopes[few[i] >> (cut + shift)] += np.uint64(step)
    for i in range(n_pieces):
        piece = first_piece + i
        rise = slopes[piece] << np.uint64(_POINT - _SLOT_BITS)
        slopes[piece] = slope = shift_right(rise, shift)
        bases[piece], rank = rank - np.uint64(piece << shift) * slope, rank + rise
    n_slots = _slot(high >> cut, shift, slopes, bases) + 1

    slots, starts = at(scratch, 0), at(scratch, n_few)
    for slot in range(n_slots):
        starts[slot] = 0
    for i in range(n_few):
        slots[i] = _slot(np.int64(few[i]) >> cut, shift, slopes, bases)
    for i in range(n_few):
        starts[slots[i]] += 1
    total = 0
    for slot in range(n_slots):
        total += starts[slot]
        starts[slot] = total
    for i in range(n_few):
        end = at(starts, slots[i])
        end[0] = slots[i] = end[0] - np.uint32(1)
    for i in range(n_few):
        ordered[slots[i]] = few[i]
    end_index(ordered, n_few, at(starts, n_slots), high, ~(-1 << (item_bits(keys) - 1)))

    below = equal = n_left = 0
    for first in range(0, n_many, BLOCK):
        queries, n = at(many, first), smaller(n_many - first, BLOCK)
        for i in range(n):
            cells[i] = _slot(np.int64(queries[i]) >> cut, shift, slopes, bases)
        lower, same, more = look_up(queries, cells, n, ordered, n_few, starts, at(many, n_left))
        below, equal, n_left = below + lower, equal + same, n_left + more
    return below, equal, n_left


@kernel
def _merge(indexed: HostArray, queries: HostArray) -> tuple[int, int]:
    """The same two sums, from sorted keys and sorted queries."""
    keys, below, equal, first, stop = at(indexed, 0), 0, 0, 0, 0
    for query in queries:
        while first < indexed.size and keys[first] < query:
            first += 1
        stop = larger(stop, first)
        while stop < indexed.size and keys[stop] == query:
            stop += 1
        below, equal = below + first, equal + stop - first
    return below, equal
