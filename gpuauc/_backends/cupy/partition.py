"""A metric's sums for 32-bit keys with no sort. kernels/buckets.cuh describes the buckets.

1. A histogram counts the rows by bucket and class, and one block plans where each bucket goes.
2. Each row is moved into its bucket, as one 16-bit word.
3. Each bucket's keys are counted, and added to the sums.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.cupy import passes
from gpuauc._backends.cupy.arguments import rows_struct
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.metric import DeviceSums, Metric, Sums
from gpuauc._backends.cupy.tuning import (
    FULL_THREADS,
    GROUP_BITS,
    LOW_BITS,
    MOST_SAMPLES,
    PAGE_TABLE_BYTES,
    PAGES,
    ROW_ITEMS,
    SETTLE_STATIC_BYTES,
    SMALL_BUCKET_ROWS,
    THREADS,
    WARP,
)
from gpuauc._backends.records import Bins, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, Array

_N_BUCKETS = 2 ** (32 - LOW_BITS)
_BUCKET_CELLS = 2 << LOW_BITS  # A counter for each key and class.
_STRUCT_WORDS = 2  # ``Bucket`` and ``BucketCounts`` have 16 bytes.
_VECTOR_WORDS = 8  # Words are read 16 bytes at a time.
# What `partition_rows` keeps in shared memory.
_PAGE_BYTES, _HELD_ROW_BYTES = 8 * _N_BUCKETS // PAGES, 6
# A bucket that one block settles is under this share of the rows, so no block lags far behind.
_MOST_LARGE_BUCKETS = 512
_SLICES_OF_A_LARGE_BUCKET = 4


class _Plan(NamedTuple):
    """What ``plan_buckets`` writes."""

    cursors: Array
    listed: Array
    large: Array
    counts: Array
    large_rows: int


class _Shape(NamedTuple):
    """How a block of ``partition_rows`` uses this device's shared memory."""

    threads: int
    room: int
    n_slots: int

    @classmethod
    def of(cls, gpu: Gpu) -> _Shape:
        room = gpu.hardware().shared_bytes - PAGE_TABLE_BYTES
        # Half is for the rows of a batch, which is at least a tile, and up to half for pages.
        threads = FULL_THREADS
        while threads * ROW_ITEMS * _HELD_ROW_BYTES > room // 2:
            threads //= 2
        return cls(threads, room, room // 2 // _PAGE_BYTES)


def suits(gpu: Gpu, rows: Rows) -> bool:
    return rows.scores.dtype.width == 32 and max(gpu.limits.partition_rows, 1) <= rows.size < 2**32


def by_partition(gpu: Gpu, rows: Rows, metric: Metric) -> Sums:
    """Waits for the device twice: for a sample of the keys, and for the answer."""
    sums, shape = DeviceSums(gpu), _Shape.of(gpu)
    counters = sums.counters
    if _missed_share(gpu, rows, shape.n_slots) > gpu.limits.missed_share:
        rows = _grouped(gpu, rows, counters)
        counters = passes.new_counters(gpu)  # The copy's labels are not the caller's.
    plan = _planned(gpu, rows, counters)
    words = gpu.empty(-(-rows.size // _VECTOR_WORDS) * _VECTOR_WORDS, np.uint16)
    gpu.launch(
        "partition_rows",
        passes.row_tiles(gpu, rows, shape.threads),
        *(rows_struct(rows), shape.n_slots, shape.room, plan.cursors, words),
        threads=shape.threads,
        shared_bytes=shape.room,
    )
    _settle(gpu, words, plan, metric, sums)
    return sums.read()


def _missed_share(gpu: Gpu, rows: Rows, n_slots: int) -> float:
    """About the share of the rows outside the `n_slots` busiest pages."""
    pages = gpu.empty(min(rows.size, MOST_SAMPLES), np.uint16)
    gpu.launch("sample_pages", Striding(pages.size), rows_struct(rows), pages.size, pages)
    return float(np.sort(np.bincount(pages.get()))[:-n_slots].sum() / pages.size)


def _bucket_totals(gpu: Gpu, rows: Rows, top_bits: int, counters: Array) -> Array:
    totals = gpu.zeros(2 << top_bits, np.uint32)
    passes.histogram(gpu, rows, Bins(0, 32 - top_bits, 2**top_bits), totals, counters)
    return totals


def _grouped(gpu: Gpu, rows: Rows, counters: Array) -> Rows:
    """A copy in which neighbouring rows have similar keys."""
    totals = _bucket_totals(gpu, rows, GROUP_BITS, counters)
    keys, classes = gpu.empty(rows.size, np.uint32), gpu.empty(rows.size, np.uint8)
    arguments = (rows_struct(rows), totals, gpu.zeros(2**GROUP_BITS + 1, np.uint32), keys, classes)
    grid = passes.row_tiles(gpu, rows, FULL_THREADS)
    gpu.launch("group_rows", grid, *arguments, threads=FULL_THREADS)
    return Rows.classified(classes, Column(keys, DTYPES["uint32"], on_gpu=True))


def _planned(gpu: Gpu, rows: Rows, counters: Array) -> _Plan:
    totals = _bucket_totals(gpu, rows, 32 - LOW_BITS, counters)
    large_rows = max(gpu.limits.large_bucket_rows, -(-rows.size // _MOST_LARGE_BUCKETS))
    capacity = min(rows.size, _N_BUCKETS)
    cursors = gpu.empty(_N_BUCKETS, np.uint32)
    lists = [gpu.empty(_STRUCT_WORDS * n, np.int64) for n in (capacity, rows.size // large_rows, 1)]
    arguments = (totals, large_rows, capacity, cursors, *lists)
    gpu.launch("plan_buckets", 1, *arguments, threads=FULL_THREADS)
    return _Plan(cursors, lists[0], lists[1], lists[2], large_rows)


def _settle(gpu: Gpu, words: Array, plan: _Plan, metric: Metric, sums: DeviceSums) -> None:
    """Only the device knows how many buckets there are of each size, so the grids are bounds."""
    _, listed, large, counts, large_rows = plan
    capacity, most_large = listed.size // _STRUCT_WORDS, large.size // _STRUCT_WORDS
    result = (metric.struct(), sums.counters, sums.out)
    n_cells = min((gpu.hardware().shared_bytes - SETTLE_STATIC_BYTES) // 4, _BUCKET_CELLS)
    full = {"threads": FULL_THREADS, "shared_bytes": 4 * n_cells}

    grid = Striding(capacity, THREADS // WARP)
    gpu.launch("settle_small_buckets", grid, words, listed, capacity, counts, *result)
    grid = Striding(words.size, SMALL_BUCKET_ROWS, waves=4)
    buckets = (words, listed, counts, n_cells, gpu.limits.packed_neg_bits)
    gpu.launch("settle_medium_buckets", grid, *buckets, *result, **full)
    if not most_large:
        return
    tables = gpu.zeros(most_large * _BUCKET_CELLS, np.uint32)
    slice_rows = large_rows // _SLICES_OF_A_LARGE_BUCKET
    arguments = (words, large, counts, n_cells, slice_rows, tables)
    gpu.launch("count_large_buckets", Striding(words.size, slice_rows), *arguments, **full)
    counted = (tables, large, counts)
    gpu.launch("settle_large_buckets", most_large, *counted, *result, threads=FULL_THREADS)
