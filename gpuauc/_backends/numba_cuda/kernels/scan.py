"""Running sums: of the blocks' counts, and of values within runs."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels.block import exclusive_sum, own_span
from gpuauc._backends.numba_cuda.tiles import ITEMS, THREADS, TILE
from gpuauc._backends.numba_cuda.toolkit import Int8s, Int64s, Totals, cuda, device_function, kernel


def counts_to_starts(counts: Int64s, totals: Int64s) -> None:
    """Replace each row of a matrix by its exclusive running sum, and write its total."""
    device.launch(_counts_to_starts, totals.size * TILE, counts, totals)


@kernel
def _counts_to_starts(counts: Int64s, totals: Int64s) -> None:
    """A block owns a row, and a thread some consecutive counts of it."""
    sums = cuda.shared.array(THREADS, np.int64)
    thread, width = cuda.threadIdx.x, counts.size // totals.size
    for row in range(cuda.blockIdx.x, totals.size, cuda.gridDim.x):
        first = row * width + width * thread // THREADS
        stop = row * width + width * (thread + 1) // THREADS
        own = 0
        for i in range(first, stop):
            own += int(counts[i])
        start, total = exclusive_sum(own, sums)
        for i in range(first, stop):
            count = int(counts[i])
            counts[i] = start
            start += count
        if thread == 0:
            totals[row] = total


def sum_within_runs(values: Totals, is_last: Int8s) -> None:
    """Replace the values by inclusive running sums that start afresh after each flagged item.

    Only values of one run are ever added together, and in an order that the size alone decides.
    """
    n_blocks = device.blocks_for(values.size)
    tails, is_cut = device.empty(n_blocks, values.dtype), device.empty(n_blocks, np.int8)
    for writing in (0, 1):
        device.launch(_sum_within_runs, values.size, values, is_last, tails, is_cut, writing)


@kernel
def _sum_within_runs(
    values: Totals, is_last: Int8s, tails: Totals, is_cut: Int8s, writing: int
) -> None:
    """A block owns a span, and a thread consecutive items of each tile.

    A stretch of items is summed up by its tail, the sum after its last flag, and by whether it is
    cut by any flag. The first launch only records those of each span. In the second they give the
    sum that is carried into a span.
    """
    thread_tails = cuda.shared.array(THREADS, values.dtype)
    thread_cuts = cuda.shared.array(THREADS, np.int8)
    thread = cuda.threadIdx.x
    start, stop = own_span(values.size)
    carried, span_cut = 0, 0
    if writing and start < stop and thread == 0:
        for block in range(cuda.blockIdx.x - 1, -1, -1):
            carried += tails[block]
            if is_cut[block]:
                break

    for tile in range(start, stop, TILE):  # Only thread 0 carries a sum from tile to tile.
        first = tile + thread * ITEMS
        own = range(first, min(first + ITEMS, stop))
        tail, cut = carried, 0
        for i in own:
            tail += values[i]
            if is_last[i]:
                tail, cut = 0, 1
        thread_tails[thread], thread_cuts[thread] = tail, cut
        _join_stretches(thread_tails, thread_cuts)
        if writing:
            running = thread_tails[thread - 1] if thread else carried
            for i in own:
                running += values[i]
                values[i] = running
                if is_last[i]:
                    running = 0
        if thread == 0:
            carried = thread_tails[THREADS - 1]
            span_cut |= int(thread_cuts[THREADS - 1])
        cuda.syncthreads()

    if not writing and thread == 0:
        tails[cuda.blockIdx.x], is_cut[cuda.blockIdx.x] = carried, span_cut


@device_function
def _join_stretches(tails: Totals, cuts: Int8s) -> None:
    """Extend each thread's stretch back to thread 0's. It begins and ends with a barrier."""
    thread = cuda.threadIdx.x
    tail, cut = tails[thread], cuts[thread]
    step = 1
    while step < THREADS:
        cuda.syncthreads()
        if thread >= step and not cut:
            tail, cut = tail + tails[thread - step], cuts[thread - step]
        cuda.syncthreads()
        tails[thread], cuts[thread] = tail, cut
        step *= 2
    cuda.syncthreads()
