"""Counting the indexed keys below each query, and those equal to it.

An index has keys in the order of their *slots*, but in any order within one. Slot ``s`` starts at
``starts[s]``. A slot has about a quarter of a window's keys, so one vector comparison usually
covers it, and whatever else that window holds is higher than the query.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Pointer,
    Word,
    at,
    compare_window,
    count_bits,
    like,
    on_stack,
    smaller,
    tally_window,
)
from gpuauc._backends.numba_cpu.reader import BLOCK

CROWDED = 6 * WINDOW
"""A slot with more keys costs more to search than another way of counting does."""
_TALLIES = 2 * WINDOW


@helper
def end_index(ordered: Pointer, n_keys: int, last_end: Pointer, high: Word, max_key: Word) -> None:
    """Fill the window after the last key with `max_key`. No query is above `high`."""
    for i in range(WINDOW):
        ordered[n_keys + i] = max_key
    # If a query could tie with those, its slot is made to look long, and so is searched with care.
    last_end[0] = n_keys + (WINDOW + 1) * (high == max_key)


@helper
def look_up(
    queries: Pointer,
    slots: Pointer,
    n_queries: int,
    ordered: Pointer,
    n_keys: int,
    starts: Pointer,
    left: Pointer,
) -> tuple[int, int, int]:
    """The sums of both counts, for up to `BLOCK` queries; and how many are `left`, as `CROWDED`."""
    tallies = on_stack(ordered, _TALLIES)
    for lane in range(_TALLIES):
        tallies[lane] = 0
    below: Word = 0
    equal: Word = 0
    n_long = n_left = 0
    in_long_slots = on_stack(np.uint16, BLOCK)
    for i in range(n_queries):
        slot = at(starts, slots[i])
        start = slot[0]
        if like(starts, slot[1] - start) <= WINDOW:
            tally_window(tallies, at(ordered, start), queries[i])
            below += start
        else:
            in_long_slots[n_long] = i
            n_long += 1
    for lane in range(WINDOW):
        below, equal = below + np.int64(tallies[lane]), equal + np.int64(tallies[WINDOW + lane])
    for j in range(n_long):
        query, slot = queries[in_long_slots[j]], at(starts, slots[in_long_slots[j]])
        first, stop = np.int64(slot[0]), smaller(np.int64(slot[1]), n_keys)
        if stop - first > CROWDED:
            left[n_left] = query
            n_left += 1
            continue
        below += first
        for window in range(first, stop, WINDOW):
            lower, same = compare_window(at(ordered, window), query)
            mask = (1 << smaller(stop - window, WINDOW)) - 1
            below, equal = below + count_bits(lower & mask), equal + count_bits(same & mask)
    return below, equal, n_left
