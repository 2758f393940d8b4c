"""A thread's place in the grid, and sums over a block, which all its threads must call together."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda.tiles import THREADS, TILE
from gpuauc._backends.numba_cuda.toolkit import Int64s, cuda, device_function


@device_function
def own_thread() -> int:
    """``threadIdx.x``, masked so that the compiler knows its range and indexes in 32 bits."""
    return int(cuda.threadIdx.x) & (THREADS - 1)


@device_function
def at(index: int) -> np.uint64:
    """An index for a hot loop, and for no arithmetic. Unsigned, it is not tested for its sign."""
    return np.uint64(index)


@device_function
def own_span(n_items: int) -> tuple[int, int]:
    """The start and stop of this block's share: consecutive whole tiles, perhaps none."""
    n_tiles = (n_items + TILE - 1) // TILE
    start = n_tiles * cuda.blockIdx.x // cuda.gridDim.x * TILE
    stop = n_tiles * (cuda.blockIdx.x + 1) // cuda.gridDim.x * TILE
    return start, min(stop, n_items)


@device_function
def exclusive_sum(value: int, sums: Int64s) -> tuple[int, int]:
    """The sum of the lower threads' values, and of all. It ends with a barrier.

    `sums` is shared scratch, with an item for each thread.
    """
    thread = own_thread()
    running = value
    sums[thread] = running
    step = 1
    while step < THREADS:
        cuda.syncthreads()
        if thread >= step:
            running += int(sums[at(thread - step)])
        cuda.syncthreads()
        sums[thread] = running
        step *= 2
    cuda.syncthreads()
    total = int(sums[THREADS - 1])
    cuda.syncthreads()
    return running - value, total


@device_function
def add_to_counter(counters: Int64s, index: int, value: int) -> None:
    """Add every thread's value, with one global atomic."""
    sums = cuda.shared.array(THREADS, np.int64)
    _, total = exclusive_sum(value, sums)
    if cuda.threadIdx.x == 0 and total != 0:
        cuda.atomic.add(counters, index, total)
