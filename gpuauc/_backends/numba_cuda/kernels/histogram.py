"""Adding rows into cells.

Scores crowd into a few cells, on which global atomics would queue. So each block keeps a cache in
shared memory, whose every slot belongs to the first cell that claims it.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels.block import own_span
from gpuauc._backends.numba_cuda.kernels.copy import zeros
from gpuauc._backends.numba_cuda.kernels.runs import segment_of
from gpuauc._backends.numba_cuda.keys import Coded, Coding, SignedBounds, key_of
from gpuauc._backends.numba_cuda.tiles import CACHED_CELLS, THREADS
from gpuauc._backends.numba_cuda.toolkit import (
    Int8s,
    Int32s,
    Int64s,
    Totals,
    Words,
    cuda,
    device_function,
    kernel,
)
from gpuauc._backends.records import SKIPPED, Bins
from gpuauc._inputs.dtypes import Array, DType

_UNCLAIMED = -1


class BinLayout(NamedTuple):
    """The layout ``[segment, bin, class]``. `low` and `high` are the signed keys in its bins."""

    low: int
    high: int
    shift: int
    n_bins: int
    n_segments: int

    @classmethod
    def of(cls, dtype: DType, bins: Bins, n_segments: int) -> BinLayout:
        keys = SignedBounds.of(dtype, bins.low, bins.high)
        return cls(*keys, int(bins.shift), int(bins.n_bins), n_segments)


def histogram(
    classes: Int8s, scores: Coded, segments: Int32s, cells: BinLayout, weights: Totals
) -> Totals:
    """The total of each cell: of the weights, or of the rows if `weights` is empty."""
    out = zeros(cells.n_segments * cells.n_bins * 2, weights.dtype)
    if weights.size:
        device.launch(_weigh_rows, classes.size, classes, *scores, segments, cells, weights, out)
    else:
        device.launch(_count_rows, classes.size, classes, *scores, segments, cells, out)
    return out


def scatter_add(out: Totals, index: Int64s, values: Totals) -> None:
    device.launch(_scatter_add, index.size, out, index, values)


@device_function
def _cell_of(
    row: int, classes: Int8s, scores: Words, coding: Coding, segments: Int32s, cells: BinLayout
) -> int:
    """The row's cell, or -1 if it has none."""
    row_class, key = int(classes[row]), key_of(int(scores[row]), coding)
    if row_class == SKIPPED or not cells.low <= key <= cells.high:
        return -1
    # This is (key - low) >> shift, whose difference could overflow.
    high_key, high_low = key >> cells.shift, cells.low >> cells.shift
    borrow = key - (high_key << cells.shift) < cells.low - (high_low << cells.shift)
    index = high_key - high_low - int(borrow)
    return (segment_of(row, segments, cells.n_segments) * cells.n_bins + index) * 2 + row_class


@device_function
def _open_cache(tags: Int32s, sums: Array) -> None:
    for slot in range(cuda.threadIdx.x, CACHED_CELLS, THREADS):
        tags[slot], sums[slot] = _UNCLAIMED, 0
    cuda.syncthreads()


@device_function
def _add(tags: Int32s, sums: Array, out: Totals, cell: int, value: float) -> None:
    """The tag is the rest of the cell's number. It fits for any `out` below 2**43 cells."""
    slot, tag = cell % CACHED_CELLS, cell // CACHED_CELLS
    owner = int(tags[slot])
    if owner == _UNCLAIMED:
        owner = int(cuda.atomic.cas(tags, slot, _UNCLAIMED, tag))
    if owner == _UNCLAIMED or owner == tag:  # noqa: SIM109  Kernels have no cheap `in`.
        cuda.atomic.add(sums, slot, value)
    else:
        cuda.atomic.add(out, cell, value)


@device_function
def _close_cache(tags: Int32s, sums: Array, out: Totals) -> None:
    cuda.syncthreads()
    for slot in range(cuda.threadIdx.x, CACHED_CELLS, THREADS):
        if tags[slot] != _UNCLAIMED:
            cuda.atomic.add(out, int(tags[slot]) * CACHED_CELLS + slot, sums[slot])


@kernel
def _count_rows(
    classes: Int8s, scores: Words, coding: Coding, segments: Int32s, cells: BinLayout, out: Int64s
) -> None:
    """Apart from `_weigh_rows` because only 32-bit shared atomics are single instructions."""
    tags = cuda.shared.array(CACHED_CELLS, np.int32)
    sums = cuda.shared.array(CACHED_CELLS, np.int32)
    _open_cache(tags, sums)
    start, stop = own_span(classes.size)
    for row in range(start + cuda.threadIdx.x, stop, THREADS):
        cell = _cell_of(row, classes, scores, coding, segments, cells)
        if cell >= 0:
            _add(tags, sums, out, cell, 1)
    _close_cache(tags, sums, out)


@kernel
def _weigh_rows(
    classes: Int8s,
    scores: Words,
    coding: Coding,
    segments: Int32s,
    cells: BinLayout,
    weights: Totals,
    out: Totals,
) -> None:
    tags = cuda.shared.array(CACHED_CELLS, np.int32)
    sums = cuda.shared.array(CACHED_CELLS, out.dtype)
    _open_cache(tags, sums)
    start, stop = own_span(classes.size)
    for row in range(start + cuda.threadIdx.x, stop, THREADS):
        cell = _cell_of(row, classes, scores, coding, segments, cells)
        if cell >= 0:
            _add(tags, sums, out, cell, weights[row])
    _close_cache(tags, sums, out)


@kernel
def _scatter_add(out: Totals, index: Int64s, values: Totals) -> None:
    tags = cuda.shared.array(CACHED_CELLS, np.int32)
    sums = cuda.shared.array(CACHED_CELLS, out.dtype)
    _open_cache(tags, sums)
    start, stop = own_span(index.size)
    for i in range(start + cuda.threadIdx.x, stop, THREADS):
        _add(tags, sums, out, int(index[i]), values[i])
    _close_cache(tags, sums, out)
