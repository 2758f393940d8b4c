"""A stable radix sort of signed keys, lowest digit first: count, scan and scatter."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels.block import at, exclusive_sum, own_span, own_thread
from gpuauc._backends.numba_cuda.kernels.copy import zeros
from gpuauc._backends.numba_cuda.kernels.scan import counts_to_starts
from gpuauc._backends.numba_cuda.tiles import (
    DIGIT_BITS,
    GROUP_DIGITS,
    GROUPS,
    ITEMS,
    LANES,
    THREADS,
    TILE,
)
from gpuauc._backends.numba_cuda.toolkit import Int64s, Words, cuda, device_function, kernel
from gpuauc._inputs.dtypes import Array


def sort_keys(keys: Words) -> Words:
    """The keys, rising. The array that is passed in is used up."""
    return sort_rows(keys, device.empty(0, np.int64))[0]


def sort_rows(keys: Words, rows: Int64s, *, falling: bool = False) -> tuple[Words, Int64s]:
    """The keys in order, each with its item of `rows`. Both arrays are used up."""
    width = 8 * keys.dtype.itemsize
    shifts = _digits_that_vary(keys, width)
    if not shifts:
        return keys, rows
    current = keys, rows
    spare = device.empty(keys.size, keys.dtype), device.empty(rows.size, np.int64)
    starts = device.empty(THREADS * device.blocks_for(keys.size), np.int64)
    totals = device.empty(THREADS, np.int64)
    for shift in shifts:
        # The highest bit of the last digit is the sign, which orders the other way.
        flip = THREADS // 2 if shift + DIGIT_BITS >= width else 0
        flip ^= THREADS - 1 if falling else 0
        device.launch(_count_digits, keys.size, current[0], shift, flip, starts)
        counts_to_starts(starts, totals)
        device.launch(_scatter, keys.size, *current, shift, flip, starts, totals, *spare)
        current, spare = spare, current
    return current


def _digits_that_vary(keys: Words, width: int) -> list[int]:
    """The shifts of the fewest digits that cover every bit in which two keys differ."""
    found = zeros(1, np.int64)
    device.launch(_find_varying_bits, keys.size, keys, found)
    varying = device.download(found).item()
    shifts: list[int] = []
    for bit in range(width):
        if varying >> bit & 1 and (not shifts or bit >= shifts[-1] + DIGIT_BITS):
            shifts.append(bit)
    return shifts


@kernel
def _find_varying_bits(keys: Words, found: Int64s) -> None:
    in_block = cuda.shared.array(1, np.int64)
    if cuda.threadIdx.x == 0:
        in_block[0] = 0
    first, varying = int(keys[0]), 0
    for i in range(cuda.grid(1), keys.size, cuda.gridsize(1)):
        varying |= int(keys[i]) ^ first
    cuda.syncthreads()
    if varying & ~int(in_block[0]):
        cuda.atomic.or_(in_block, 0, varying)
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        cuda.atomic.or_(found, 0, in_block[0])


@device_function
def _digit(key: int, shift: int, flip: int) -> int:
    return (key >> shift ^ flip) & (THREADS - 1)


@kernel
def _count_digits(keys: Words, shift: int, flip: int, counts: Int64s) -> None:
    """``counts[digit, block]`` gets the keys with that digit in the block's span."""
    in_span = cuda.shared.array(THREADS, np.int32)
    thread = own_thread()
    start, stop = own_span(keys.size)
    in_span[thread] = 0
    cuda.syncthreads()
    for i in range(start + thread, stop, THREADS):
        cuda.atomic.add(in_span, _digit(int(keys[at(i)]), shift, flip), 1)
    cuda.syncthreads()
    counts[thread * cuda.gridDim.x + cuda.blockIdx.x] = in_span[thread]


@device_function
def _rank_in_group(is_key: bool, cell: int, voters: Array, seen: Array) -> int:
    """Take one key from each lane, and return how many of its group had its digit before it.

    `cell` stands for the group and digit in the shared arrays. Lanes with one digit find each
    other by toggling their bits in `voters`, as a warp would with ``match.any``. The lowest of
    them toggles the bits back, which commutes with the next call's votes and needs no barrier.
    """
    own_bit = 1 << own_thread() % LANES
    if is_key:
        cuda.atomic.xor(voters, cell, own_bit)
    cuda.syncthreads()
    peers, earlier = int(voters[cell]), int(seen[cell])
    ahead = cuda.popc(np.uint32(peers & (own_bit - 1)))
    cuda.syncthreads()
    if is_key and ahead == 0:
        seen[cell] = earlier + cuda.popc(np.uint32(peers))
        cuda.atomic.xor(voters, cell, peers)
    return earlier + int(ahead)


@kernel
def _scatter(
    keys: Words,
    rows: Int64s,
    shift: int,
    flip: int,
    starts: Int64s,
    totals: Int64s,
    out_keys: Words,
    out_rows: Int64s,
) -> None:
    """Move a span's keys, and their rows if there are any, to their places by one digit.

    `starts` and `totals` are the scan of `_count_digits`. Each tile is first ordered in shared
    memory, so that the keys with one digit leave as one run. A group of lanes owns consecutive
    keys of the tile, and thread ``d`` keeps the books of digit ``d``.
    """
    voters = cuda.shared.array(GROUP_DIGITS, np.uint32)
    seen = cuda.shared.array(GROUP_DIGITS, np.int16)
    ordered = cuda.shared.array(TILE, keys.dtype)
    origins = cuda.shared.array(TILE, np.int16)
    slot_to_place = cuda.shared.array(THREADS, np.int64)
    sums = cuda.shared.array(THREADS, np.int64)
    own_keys = cuda.local.array(ITEMS, keys.dtype)
    ranks = cuda.local.array(ITEMS, np.int32)

    thread = own_thread()
    own_cells = thread // LANES * THREADS
    first = thread // LANES * LANES * ITEMS + thread % LANES
    start, stop = own_span(keys.size)
    next_place, _ = exclusive_sum(int(totals[thread]), sums)
    next_place += int(starts[thread * cuda.gridDim.x + cuda.blockIdx.x])
    for group in range(GROUPS):
        voters[group * THREADS + thread] = 0

    for tile in range(start, stop, TILE):
        size = int(np.int32(min(stop - tile, TILE)))
        for group in range(GROUPS):
            seen[group * THREADS + thread] = 0
        for item in range(ITEMS):
            own_keys[item] = keys[at(tile + min(first + item * LANES, size - 1))]
        cuda.syncthreads()
        for item in range(ITEMS):
            cell = own_cells + _digit(int(own_keys[item]), shift, flip)
            ranks[item] = _rank_in_group(first + item * LANES < size, cell, voters, seen)
        cuda.syncthreads()

        # Each cell's count becomes the first slot of its keys in the ordered tile.
        with_digit = 0
        for group in range(GROUPS):
            with_digit += int(seen[group * THREADS + thread])
        next_slot, _ = exclusive_sum(with_digit, sums)
        slot_to_place[thread] = next_place - next_slot
        next_place += with_digit
        for group in range(GROUPS):
            count = int(seen[group * THREADS + thread])
            seen[group * THREADS + thread] = next_slot
            next_slot += count
        cuda.syncthreads()

        for item in range(ITEMS):
            if first + item * LANES < size:
                cell = own_cells + _digit(int(own_keys[item]), shift, flip)
                slot = at(int(seen[cell]) + int(ranks[item]))
                ordered[slot] = own_keys[item]
                if rows.size:
                    origins[slot] = first + item * LANES
        cuda.syncthreads()
        for item in range(ITEMS):
            leaving = item * THREADS + thread
            if leaving < size:
                key = int(ordered[leaving])
                place = at(int(slot_to_place[_digit(key, shift, flip)]) + leaving)
                out_keys[place] = key
                if rows.size:
                    out_rows[place] = rows[at(tile + int(origins[leaving]))]
