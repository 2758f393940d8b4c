"""Keeping the items whose flags are wanted, in their order."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels.block import at, exclusive_sum, own_span, own_thread
from gpuauc._backends.numba_cuda.kernels.scan import counts_to_starts
from gpuauc._backends.numba_cuda.keys import Coded, Coding, key_of
from gpuauc._backends.numba_cuda.tiles import ITEMS, THREADS, TILE
from gpuauc._backends.numba_cuda.toolkit import (
    Int8s,
    Int32s,
    Int64s,
    Words,
    cuda,
    device_function,
    kernel,
)


def indices_where(flags: Int8s, *wanted: int) -> Int64s:
    """The indices at which the flag is one of these small numbers."""
    mask, starts, total = _plan(flags, wanted)
    out = device.empty(total, np.int64)
    device.launch(_compact_indices, flags.size, flags, mask, starts, out)
    return out


def keys_where(scores: Coded, flags: Int8s, *wanted: int) -> Words:
    """The keys at `indices_where`, which are never stored."""
    mask, starts, total = _plan(flags, wanted)
    out = device.empty(total, scores.bits.dtype)
    device.launch(_compact_keys, flags.size, flags, mask, starts, *scores, out)
    return out


def _plan(flags: Int8s, wanted: tuple[int, ...]) -> tuple[int, Int64s, int]:
    """A bit for each wanted flag, where each block's output starts, and the output's size."""
    mask = sum(1 << flag for flag in wanted)
    starts = device.empty(device.blocks_for(flags.size), np.int64)
    if not flags.size:
        return mask, starts, 0
    total = device.empty(1, np.int64)
    device.launch(_count_wanted, flags.size, flags, mask, starts)
    counts_to_starts(starts, total)
    return mask, starts, device.download(total).item()


@kernel
def _count_wanted(flags: Int8s, mask: int, counts: Int64s) -> None:
    sums = cuda.shared.array(THREADS, np.int64)
    start, stop = own_span(flags.size)
    own = 0
    for i in range(start + cuda.threadIdx.x, stop, THREADS):
        own += mask >> int(flags[at(i)]) & 1
    _, total = exclusive_sum(own, sums)
    if cuda.threadIdx.x == 0:
        counts[cuda.blockIdx.x] = total


@device_function
def _list_wanted(flags: Int8s, mask: int, tile: int, places: Int32s) -> int:
    """List in shared `places` where a tile's wanted items are, and return their number.

    Writing from this list is coalesced. There are barriers before and after it is filled.
    """
    sums = cuda.shared.array(THREADS, np.int64)
    first = own_thread() * ITEMS
    chosen = 0
    for item in range(ITEMS):
        if tile + first + item < flags.size:
            chosen |= (mask >> int(flags[at(tile + first + item)]) & 1) << item
    slot, total = exclusive_sum(cuda.popc(chosen), sums)
    for item in range(ITEMS):
        if chosen >> item & 1:
            places[at(slot)] = first + item
            slot += 1
    cuda.syncthreads()
    return total


@kernel
def _compact_indices(flags: Int8s, mask: int, starts: Int64s, out: Int64s) -> None:
    places = cuda.shared.array(TILE, np.int32)
    start, stop = own_span(flags.size)
    written = int(starts[cuda.blockIdx.x])
    for tile in range(start, stop, TILE):
        count = _list_wanted(flags, mask, tile, places)
        for slot in range(cuda.threadIdx.x, count, THREADS):
            out[at(written + slot)] = tile + int(places[at(slot)])
        written += count


@kernel
def _compact_keys(
    flags: Int8s, mask: int, starts: Int64s, scores: Words, coding: Coding, out: Words
) -> None:
    places = cuda.shared.array(TILE, np.int32)
    start, stop = own_span(flags.size)
    written = int(starts[cuda.blockIdx.x])
    for tile in range(start, stop, TILE):
        count = _list_wanted(flags, mask, tile, places)
        for slot in range(cuda.threadIdx.x, count, THREADS):
            row = at(tile + int(places[at(slot)]))
            out[at(written + slot)] = key_of(int(scores[row]), coding)
        written += count
