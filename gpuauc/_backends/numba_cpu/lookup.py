"""Counting the pairs within buckets, without sorting them.

No one method suits every bucket, so each is a kernel that goes through a list of *jobs*, counts
those that suit it and leaves the rest to the next. A method that no bucket reaches is never
compiled. The last one splits what is left into smaller jobs, which start again at the first.

A method takes ``(keys, jobs, counts, *scratch)``. It adds wins and ties to ``counts[bucket]``,
moves the jobs that it leaves to the front of the list, and returns their number.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.counting_sort import count_into_slots, key_range
from gpuauc._backends.numba_cpu.intrinsics import (
    LANES,
    WINDOW,
    Pointer,
    add_lane_products,
    add_lanes,
    at,
    bit_length,
    compare_window,
    count_bits,
    larger,
    like,
    on_stack,
    shift_right,
    smaller,
)
from gpuauc._backends.numba_cpu.slots import CROWDED, end_index, look_up
from gpuauc._inputs.dtypes import HostArray

_JOB = np.dtype(
    [
        ("bucket", "i8"),
        ("start", "i8"),  # The negatives are `keys[start:middle]`, and the positives follow.
        ("middle", "i8"),
        ("stop", "i8"),
        ("low", "u8"),  # The lowest key of either class,
        ("span", "u8"),  # and how far above it the highest is.
    ]
)
_SHORT_KEYS = 2**16  # A table of this many counts stays in the second-level cache.
_INDEXED_ROWS = 2**16  # So does an index of this many keys.
_KEYS_PER_ROW = 8  # Going over this many values' counts costs what one row saves by them.
_ROWS_PER_KEY = 15  # With more of one class on average, a lane's sum is likely to overflow.
_FINE_SLOTS = 2**10  # Their starts stay in the first-level cache.
_BLOCK = 256
_FAN_OUT = 256
_SPLIT_CELLS = 2 * _FAN_OUT


def count_within(keys: HostArray, edges: HostArray, largest: int, counts: HostArray) -> None:
    """Add the wins and ties of each bucket of up to `largest` rows to its row of `counts`.

    `keys` and `edges` are as in `Buckets`. The keys may be reordered within a bucket.
    """
    jobs = np.empty(len(counts), _JOB)
    jobs["bucket"] = np.arange(len(counts))
    jobs["start"], jobs["middle"], jobs["stop"] = edges[:-1:2], edges[1::2], edges[2::2]
    table = np.empty(_SHORT_KEYS + 1, np.uint32)
    ordered = np.empty(_INDEXED_ROWS + WINDOW, keys.dtype)
    while n := _count_directly(keys, jobs, counts, largest):
        if keys.itemsize == 2:
            n = _count_in_bytes(keys, jobs[:n], counts, table.view(np.uint8))
        if n:
            n = _count_in_windows(keys, jobs[:n], counts, table, ordered)
        if n and keys.itemsize == 2:
            n = _count_in_table(keys, jobs[:n], counts, table)
        if not n:
            return
        sizes = jobs["stop"][:n] - jobs["start"][:n]
        parts = np.empty(np.minimum(sizes // 2, _FAN_OUT).sum(), _JOB)
        jobs = parts[: _split(keys, jobs[:n], counts, np.empty(sizes.max(), keys.dtype), parts)]


@helper
def _by_size(job: Any) -> tuple[int, int, int, int]:
    """The start and the size of the job's smaller class, and then of its larger."""
    n_neg, n_pos = job.middle - job.start, job.stop - job.middle
    if n_pos < n_neg:
        return job.middle, n_pos, job.start, n_neg
    return job.start, n_neg, job.middle, n_pos


@helper
def _add(counts: Pointer, job: Any, below: int, equal: int) -> None:
    """`below` counts the pairs in which the row of the smaller class has the lower key."""
    n_neg, n_pos = job.middle - job.start, job.stop - job.middle
    counts[2 * job.bucket] += n_pos * n_neg - below - equal if n_pos < n_neg else below
    counts[2 * job.bucket + 1] += equal


@kernel
def _count_directly(keys: HostArray, jobs: HostArray, counts: HostArray, largest: int) -> int:
    """For a class that fits in one window, or keys that are all equal. Finds the others' ranges."""
    n_left = 0
    for j in range(jobs.size):
        job = jobs[j]
        few, n_few, many, n_many = _by_size(job)
        if (n_few == 0) | (n_few + n_many > largest):
            continue
        below = equal = 0
        if n_few <= WINDOW:
            mask = (1 << n_few) - 1
            for i in range(many, many + n_many):
                lower, same = compare_window(at(keys, few), at(keys, i)[0])
                below, equal = below + count_bits(lower & mask), equal + count_bits(same & mask)
        else:
            low, high = key_range(at(keys, job.start), n_few + n_many)
            if low < high:
                job.low, job.span = low, high - low
                jobs[n_left] = job
                n_left += 1
                continue
            equal = n_few * n_many
        _add(at(counts, 0), job, below, equal)
    return n_left


@kernel
def _count_in_bytes(keys: HostArray, jobs: HostArray, counts: HostArray, table: HostArray) -> int:
    """For 16-bit keys that fill their range: count each class's rows in a byte for each value.

    The range is cut into `LANES` runs of values, whose counts are stored interleaved, so that one
    vector instruction advances the running sums of all runs. If a count or a running sum overflows,
    the totals fall short, and the job is left.
    """
    n_left, places = 0, on_stack(np.uint16, _BLOCK)
    few_sums, many_sums = on_stack(np.int16, LANES), on_stack(np.int16, LANES)
    # Each is for two lanes, so it is at most 2 * 32,767**2.
    belows, equals = on_stack(np.int32, LANES), on_stack(np.int32, LANES)
    for j in range(jobs.size):
        job = jobs[j]
        few, n_few, many, n_many = _by_size(job)
        span, low, n_rows = np.int64(job.span), np.uint16(job.low), n_few + n_many
        below = equal = few_seen = many_seen = 0
        if (n_many < _ROWS_PER_KEY * span) & (span < _KEYS_PER_ROW * n_rows):
            shift = bit_length(span // LANES)
            size, mask = LANES << shift, np.uint16((1 << shift) - 1)
            tallies = at(table, 0)
            for i in range(2 * size):
                tallies[i] = 0
            for first in range(0, 2 * size, size):
                own, n = (many, n_many) if first else (few, n_few)
                tallies = at(table, first)
                for start in range(0, n, _BLOCK):
                    block, n_block = at(keys, own + start), smaller(n - start, _BLOCK)
                    for i in range(n_block):
                        offset = np.uint16(block[i] - low)
                        places[i] = (offset & mask) * LANES | shift_right(offset, shift)
                    for i in range(n_block):
                        tallies[places[i]] += np.uint8(1)
            for lane in range(LANES):
                few_sums[lane] = many_sums[lane] = belows[lane] = equals[lane] = 0
            for step in range(0, size, LANES):
                of_few, of_many = at(table, step), at(table, size + step)
                add_lane_products(belows, of_many, few_sums)
                add_lane_products(equals, of_many, of_few)
                add_lanes(few_sums, of_few)
                add_lanes(many_sums, of_many)
            for lane in range(LANES):
                below += belows[lane] + few_seen * many_sums[lane]
                equal += equals[lane]
                few_seen, many_seen = few_seen + few_sums[lane], many_seen + many_sums[lane]
        if few_seen + many_seen == n_rows:
            _add(at(counts, 0), job, below, equal)
        else:
            jobs[n_left] = job
            n_left += 1
    return n_left


@kernel
def _count_in_windows(
    keys: HostArray, jobs: HostArray, counts: HostArray, table: HostArray, scratch: HostArray
) -> int:
    """For sparse keys: sort the smaller class into slots, and compare each other row with its slot.

    A slot has about a quarter of a window's keys, so that one vector comparison usually covers it.
    Where the other class is far larger, it repays finer slots, which that then covers more often.
    """
    n_left, slots = 0, on_stack(np.uint32, _BLOCK)
    starts, ordered = at(table, 0), at(scratch, 0)
    for j in range(jobs.size):
        job = jobs[j]
        few, n_few, many, n_many = _by_size(job)
        indexed, low = at(keys, few), like(keys, job.low)
        wanted = larger(n_few >> 2, smaller(n_many >> 5, _FINE_SLOTS))
        shift = larger(bit_length(job.span) - bit_length(wanted), 0)
        n_slots = np.int64(shift_right(job.span, shift)) + 1
        if (
            n_few > smaller(_INDEXED_ROWS, WINDOW * n_slots)
            or count_into_slots(indexed, n_few, low, shift, starts, n_slots) > CROWDED
        ):
            jobs[n_left] = job
            n_left += 1
            continue
        for i in range(n_few):
            key = indexed[i]
            end = at(starts, shift_right(like(keys, key - low), shift))
            end[0] = place = end[0] - np.uint32(1)
            ordered[place] = key
        end_index(ordered, n_few, at(starts, n_slots), low + job.span, like(keys, -1))
        below = equal = 0
        for first in range(0, n_many, _BLOCK):
            queries, n = at(keys, many + first), smaller(n_many - first, _BLOCK)
            for i in range(n):
                slots[i] = shift_right(like(keys, queries[i] - low), shift)
            lower, same, _ = look_up(queries, slots, n, ordered, n_few, starts, queries)
            below, equal = below + lower, equal + same
        _add(at(counts, 0), job, below, equal)
    return n_left


@kernel
def _count_in_table(keys: HostArray, jobs: HostArray, counts: HostArray, table: HostArray) -> int:
    """For 16-bit keys with many ties: look rows up in the smaller class's running count."""
    n_left = 0
    for j in range(jobs.size):
        job = jobs[j]
        few, n_few, many, n_many = _by_size(job)
        span, low, queries = np.int64(job.span), like(keys, job.low), at(keys, many)
        if span > 4 * (n_few + n_many):
            jobs[n_left] = job
            n_left += 1
            continue
        at(table, 0)[0] = 0
        count_into_slots(at(keys, few), n_few, low, np.int64(0), at(table, 1), span + 1)
        below = not_above = 0
        for i in range(n_many):
            entry = at(table, queries[i] - low)
            below, not_above = below + entry[0], not_above + entry[1]
        _add(at(counts, 0), job, below, not_above - below)
    return n_left


@kernel
def _split(
    keys: HostArray, jobs: HostArray, counts: HostArray, scratch: HostArray, parts: HostArray
) -> int:
    """Cut each job into `_FAN_OUT` by key, and count the pairs that lie in different parts.

    The parts that have both classes are written to `parts`, and their number is returned.
    """
    places, n_parts = on_stack(np.int64, _SPLIT_CELLS), 0
    for j in range(jobs.size):
        job = jobs[j]
        own, copy, low = at(keys, job.start), at(scratch, 0), like(keys, job.low)
        n_neg, n_rows = job.middle - job.start, job.stop - job.start
        shift = bit_length(shift_right(job.span, 8))
        for cell in range(_SPLIT_CELLS):
            places[cell] = 0
        for i in range(n_rows):
            copy[i] = key = own[i]
            places[2 * np.int64(shift_right(key - low, shift)) + (i >= n_neg)] += 1
        start = lower_neg = 0
        for cell in range(0, _SPLIT_CELLS, 2):
            neg, pos = places[cell], places[cell + 1]
            places[cell], places[cell + 1] = start, start + neg
            at(counts, 2 * job.bucket)[0] += pos * lower_neg
            if (neg != 0) & (pos != 0):
                part = parts[n_parts]
                part.bucket, part.start = job.bucket, job.start + start
                part.middle, part.stop = part.start + neg, part.start + neg + pos
                n_parts += 1
            start, lower_neg = start + neg + pos, lower_neg + neg
        for i in range(n_rows):
            key = copy[i]
            place = at(places, 2 * np.int64(shift_right(key - low, shift)) + (i >= n_neg))
            own[place[0]] = key
            place[0] += 1
    return n_parts
