"""Rows with few distinct scores, totalled in a hash table by one pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import at, call, on_stack, shift_right, smaller
from gpuauc._backends.numba_cpu.reader import BLOCK, GROUP, NO_CELL, read_ahead
from gpuauc._backends.numba_cpu.source import (
    describe,
    key_type,
    new_counters,
    read_counters,
    whole_range,
)
from gpuauc._backends.numba_cpu.threads import share_rows, threads_for
from gpuauc._backends.records import RowCounts, Rows
from gpuauc._inputs.dtypes import HostArray

_FEWEST_ROWS = 2**18  # With fewer, looking at a sample would be a twentieth of the call.
_SAMPLED = 1024
# A key that is not in its first place costs a mispredicted branch, so the table is sparse.
_PLACES_PER_KEY, _LEAST_PLACES_PER_KEY = 64, 4
_MOST_PLACES = 2**16
_ROWS_PER_PLACE = 32  # At least, so that the tables take no more than a byte a row.
_MOST_PROBES = 32
# An entry's words are each class's rows, the key, and one that aligns it. With no rows it is free.
_ENTRY, _KEY = 4, 2
_MULTIPLIER = 0x9E3779B1  # 2**32 over the golden ratio.


def tied_totals(rows: Rows) -> tuple[HostArray, HostArray, RowCounts] | None:
    """The distinct keys, falling, and the rows of each ``[key, class]``; unless there are many."""
    if rows.size < _FEWEST_ROWS:
        return None
    n_parts, n_distinct = threads_for(rows.size), _estimate_distinct(rows.scores.values)
    most = min(rows.size // (n_parts * _ROWS_PER_PLACE), _MOST_PLACES)
    bits = min(n_distinct * _PLACES_PER_KEY * 2, most).bit_length() - 1
    if n_distinct * _LEAST_PLACES_PER_KEY > 1 << bits:
        return None
    source, dtype = describe(rows, whole_range(rows.scores.dtype)), key_type(rows.scores.dtype)
    tables = np.zeros((n_parts, (1 << bits) + _MOST_PROBES, _ENTRY), np.int64)
    counters, room = new_counters(n_parts), [1 << bits >> 1] * n_parts

    def work(part: int, start: int, stop: int) -> None:
        if min(room) >= 0:
            own = counters[part], tables[part], room[part]
            room[part] = _total(source, start, stop, *own, dtype, bits)

    share_rows(work, rows.size, n_parts)
    if min(room) < 0:
        return None
    entries = tables[(tables[..., 0] | tables[..., 1]) != 0]
    keys, places = np.unique(entries[:, _KEY].view(np.uint64), return_inverse=True)
    sizes = np.zeros((keys.size, 2), np.int64)
    np.add.at(sizes, places, entries[:, :_KEY])
    return keys[::-1].copy(), sizes[::-1], read_counters(counters)[0]


def _estimate_distinct(scores: HostArray) -> int:
    """Chao's (1984) lower estimate, from the values that a sample has once and twice."""
    sample = np.sort(scores[:: scores.size // _SAMPLED | 1].view(f"u{scores.itemsize}"))
    # A run of n equal values has n - k pairs of them that lie k apart.
    apart = [int(np.count_nonzero(sample[k:] == sample[:-k])) for k in (1, 2, 3)]
    seen, repeated, thrice = sample.size - apart[0], apart[0] - apart[1], apart[1] - apart[2]
    once, twice = seen - repeated, repeated - thrice
    return seen + once * (once - 1) // (2 * (twice + 1))


@kernel
def _total(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    table: HostArray,
    room: int,
    key_type: Any,
    bits: int,
) -> int:
    """Add rows to a table that may take `room` more keys. Returns what is left of that, or -1."""
    keys, cells = on_stack(key_type, BLOCK), on_stack(np.uint32, BLOCK)
    places, words, shift = on_stack(np.uint32, BLOCK), at(table, 0), np.uint32(32 - bits)
    strays = on_stack(np.uint16, BLOCK)
    for first in range(start, stop, BLOCK):
        n, n_strays = smaller(stop - first, BLOCK), 0
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for i in range(BLOCK):
            mixed = np.uint32(np.uint32(keys[i] ^ keys[i] >> 32) * _MULTIPLIER)
            mixed = np.uint32(np.uint32(mixed ^ mixed >> 15) * _MULTIPLIER)
            places[i] = _ENTRY * shift_right(mixed, shift)
        for group in range(0, n, GROUP):
            read_ahead(source.scores, first + group)
            read_ahead(source.labels, first + group)
            for i in range(group, group + GROUP):
                entry = at(words, places[i])
                if (cells[i] < NO_CELL) and entry[_KEY] == np.int64(keys[i]):
                    entry[cells[i]] += 1
                else:
                    strays[n_strays] = i
                    n_strays += cells[i] < NO_CELL
        for j in range(n_strays):
            i = strays[j]
            entry, key, n_probes = at(words, places[i]), np.int64(keys[i]), 0
            while (entry[_KEY] != key) & ((entry[0] | entry[1]) != 0):
                entry, n_probes = at(entry, _ENTRY), n_probes + 1
                if n_probes == _MOST_PROBES:
                    return -1
            room -= entry[_KEY] != key
            entry[_KEY] = key
            entry[cells[i]] += 1
        if room < 0:
            return -1
    return room
