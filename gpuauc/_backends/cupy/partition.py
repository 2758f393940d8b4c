"""A metric's sums for 32-bit keys with no sort. kernels/buckets.cuh describes the buckets.

1. A sample of the scores gives each bucket a room.
2. Each row is read once, and moved into its bucket as one 16-bit word.
3. Each bucket's keys are counted, and added to the sums.

The device makes every decision on the way, so the host waits only for the answer. If the sample has
misled, that answer says so, and the rows are counted again with rooms of their exact sizes.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.cupy import passes
from gpuauc._backends.cupy.arguments import rows_struct
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.metric import DeviceSums, SummedMetric, Sums
from gpuauc._backends.cupy.tuning import (
    FULL_THREADS,
    GROUP_BITS,
    LEAST_SAMPLING_STEP,
    LEAST_SLACK,
    LOW_BITS,
    PAGE_TABLE_BYTES,
    PAGES,
    REDUCE_STATIC_BYTES,
    ROOM_SLACK,
    ROW_ITEMS,
    SAMPLE_RUN,
    SAMPLED_KEYS,
    SMALL_BUCKET_ROWS,
    THREADS,
    WARP,
    WEIGHTED_THREADS,
)
from gpuauc._backends.records import Bins, Rows
from gpuauc._backends.routing import taking
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, Array

_N_BUCKETS, _PAGE_BUCKETS = 2 ** (32 - LOW_BITS), 2 ** (32 - LOW_BITS) // PAGES
_BUCKET_CELLS = 2 << LOW_BITS  # A counter for each key and class.
_BUCKET_WORDS, _PROGRESS_WORDS = 5, 12  # The 64-bit words of ``Bucket`` and ``Progress``.
_VECTOR_WORDS = 8  # Words are read 16 bytes at a time.
# What ``partition`` keeps in shared memory.
_PAGE_BYTES, _HELD_ROW_BYTES = 8 * _PAGE_BUCKETS, 6
# A bucket that one block reduces is under this share of the rows, so no block lags far behind.
_MOST_LARGE_BUCKETS = 512
_SLICES_OF_A_LARGE_BUCKET = 4
# The list of buckets has a place for this many of the rows that may spill: one in 256 of all.
_SPILLED_ROWS_A_BUCKET = 4


class _Course(IntEnum):
    """``Course``."""

    MOVE_ROWS, COUNT_ONLY, TOO_SPREAD, MISJUDGED = range(4)


class Outcome(NamedTuple):
    """The sums, and the first fields of ``Progress``."""

    sums: Sums
    course: int
    scale: float
    total_neg: int
    total_pos: int
    high_weight: int
    n_rounded: int


def suits(gpu: Gpu, rows: Rows) -> bool:
    return rows.scores.dtype.width == 32 and max(gpu.limits.partition_rows, 1) <= rows.size < 2**32


def by_partition(gpu: Gpu, rows: Rows, metric: SummedMetric) -> Sums:
    """Unweighted rows, whatever their keys."""
    taking("partition", "partition of long ties", "partition of 16-bit values")
    if (found := partitioned(gpu, rows, metric)) is not None:
        return found.sums
    taking("partition of groups")
    counters = passes.new_counters(gpu)
    found = _Partition(gpu, _grouped(gpu, rows, counters), 1).run(metric, missed_share=1)
    # The copy's labels are not the caller's.
    return found.sums._replace(row_counts=passes.read_row_counts(counters))


def partitioned(gpu: Gpu, rows: Rows, metric: SummedMetric) -> Outcome | None:
    """None if the keys spread over more buckets than a block can keep."""
    taking("partition")
    if rows.size >= gpu.limits.large_bucket_rows:
        taking("partition of large buckets")
    every = 1
    if rows.size <= gpu.limits.sampled_rows:
        every = max(1 << (rows.size // SAMPLED_KEYS).bit_length() >> 1, LEAST_SAMPLING_STEP)
    else:
        taking("partition by exact sizes")
    found = _Partition(gpu, rows, every).run(metric, gpu.limits.missed_share)
    if found.course == _Course.MISJUDGED:
        taking("partition by exact sizes")
        found = _Partition(gpu, rows, 1).run(metric, gpu.limits.missed_share)
    return None if found.course == _Course.TOO_SPREAD else found


def _grouped(gpu: Gpu, rows: Rows, counters: Array) -> Rows:
    """A copy in which neighbouring rows have similar keys."""
    totals = gpu.zeros(2 << GROUP_BITS, np.uint32)
    passes.histogram(gpu, rows, Bins(0, 32 - GROUP_BITS, 2**GROUP_BITS), totals, counters)
    keys, classes = gpu.empty(rows.size, np.uint32), gpu.empty(rows.size, np.uint8)
    arguments = (rows_struct(rows), totals, gpu.zeros(2**GROUP_BITS + 1, np.uint32), keys, classes)
    grid = passes.row_tiles(gpu, rows, FULL_THREADS)
    gpu.launch("group_rows", grid, *arguments, threads=FULL_THREADS)
    return Rows.classified(classes, Column(keys, DTYPES["uint32"], on_gpu=True))


class _Partition:
    """One attempt, whose rooms are sized from one row in `every`. With 1 they are exact."""

    def __init__(self, gpu: Gpu, rows: Rows, every: int) -> None:
        self._gpu, self._rows, self._every = gpu, rows, every
        self._weighted = rows.weights is not None
        size, is_exact = rows.size, every == 1
        self._slack = 0 if is_exact else max(int(size * ROOM_SLACK), min(size // 4, LEAST_SLACK))
        self._most_spilled = 0 if is_exact else math.ceil(size * gpu.limits.spilled_share)
        most_listed = size if is_exact else -(-self._most_spilled // _SPILLED_ROWS_A_BUCKET)
        self._capacity = min(most_listed, _N_BUCKETS)
        self._first_annex = _rounded_up(size, SAMPLE_RUN * every) + self._slack
        n_words = _rounded_up(self._first_annex + self._most_spilled, _VECTOR_WORDS)
        self._words, self._weights = gpu.empty(n_words, np.uint16), self._for_weights(n_words)
        self._sums = DeviceSums(gpu, _PROGRESS_WORDS)
        self._progress = self._sums.extra
        self._large_rows = max(gpu.limits.large_bucket_rows, -(-size // _MOST_LARGE_BUCKETS))
        self._most_large = size // self._large_rows

    def run(self, metric: SummedMetric, missed_share: float) -> Outcome:
        """Waits for the device once."""
        self._reduce(metric, *self._filled(metric, missed_share))
        sums, progress = self._sums.read_with_extra()
        course, _, *totals = progress[:6].tolist()
        return Outcome(sums, course, progress[1:2].view(np.float64).item(), *totals)

    def _for_weights(self, size: int) -> Array:
        return self._gpu.empty(size, np.uint64) if self._weighted else None

    def _block(self) -> tuple[int, int, int]:
        """The threads of a block of ``partition``, its slots for pages, and its shared bytes."""
        room = self._gpu.hardware().shared_bytes - PAGE_TABLE_BYTES
        # Half is for the rows of a batch, which is at least a tile, and up to half for pages.
        threads = WEIGHTED_THREADS if self._weighted else FULL_THREADS
        while threads * ROW_ITEMS * (_HELD_ROW_BYTES + 8 * self._weighted) > room // 2:
            threads //= 2
        return threads, room // 2 // _PAGE_BYTES, room

    def _filled(self, metric: SummedMetric, missed_share: float) -> tuple[Array, Array]:
        """Move the rows, and give the lists of the buckets: small and medium ones, and large."""
        gpu, rows, progress, sums = self._gpu, rows_struct(self._rows), self._progress, self._sums
        threads, n_slots, shared_bytes = self._block()
        full: dict[str, Any] = {"threads": FULL_THREADS}

        tables = gpu.zeros((4 if self._weighted else 2) * _N_BUCKETS, np.uint64)
        cursors = tables[:_N_BUCKETS]
        starts, ends = tables[_N_BUCKETS : 2 * _N_BUCKETS].view(np.uint32).reshape(2, -1)
        bucket_weights = tables[2 * _N_BUCKETS :] if self._weighted else None
        grid = passes.row_tiles(gpu, self._rows, FULL_THREADS)
        sample = (rows, self._every, n_slots, ends, progress)
        gpu.launch("sample_buckets", grid, *sample, **full, shared_bytes=shared_bytes // 4)
        choices = (self._every, self._slack, n_slots, float(missed_share), int(self._weighted))
        gpu.launch("plan_rooms", 1, *choices, starts, ends, cursors, progress, **full)

        spilled = gpu.empty(self._most_spilled, np.uint64)
        spilled_weights = self._for_weights(self._most_spilled)
        kernel, of_weights = "partition_rows", []
        if self._weighted:
            gpu.launch("scale_weights", 1, rows, progress, **full)
            kernel = "partition_weighted_rows"
            of_weights = [self._weights, spilled_weights, bucket_weights]
        gpu.launch(
            kernel,
            passes.row_tiles(gpu, self._rows, threads),
            *(rows, n_slots, shared_bytes, ends, cursors, self._words),
            *(spilled, spilled.size, progress, sums.counters, *of_weights),
            threads=threads,
            shared_bytes=shared_bytes,
        )

        listed = gpu.empty(_BUCKET_WORDS * self._capacity, np.int64)
        large = gpu.empty(_BUCKET_WORDS * self._most_large, np.int64)
        gpu.launch(
            f"plan_buckets<{metric.kind}>",
            1,
            *(cursors, starts, ends, bucket_weights, self._first_annex, spilled.size),
            *(self._large_rows, self._capacity, listed, large, progress),
            *(metric.above(), sums.counters, sums.out),
            **full,
        )
        annexes = (spilled, ends, progress, self._words, spilled_weights, self._weights)
        kernel = f"place_spilled<{str(self._weighted).lower()}>"
        gpu.launch(kernel, Striding(spilled.size), *annexes)
        return listed, large

    def _reduce(self, metric: SummedMetric, listed: Array, large: Array) -> None:
        """Only the device knows how many buckets there are of each size, so grids are bounds."""
        gpu, size, progress = self._gpu, self._rows.size, self._progress
        moved, result = (self._words, self._weights), (metric.above(), self._sums.out)
        count = np.dtype(np.uint64 if self._weighted else np.uint32)
        count_type = f"u{8 * count.itemsize}"
        types = f"<{metric.kind}, {count_type}>"
        room = gpu.hardware().shared_bytes - REDUCE_STATIC_BYTES
        shared_bytes = min(room, _BUCKET_CELLS * count.itemsize)
        full: dict[str, Any] = {"threads": FULL_THREADS, "shared_bytes": shared_bytes}

        grid = Striding(self._capacity, THREADS // WARP)
        buckets: tuple[Any, ...] = (*moved, listed, self._capacity, progress)
        gpu.launch("reduce_small_buckets" + types, grid, *buckets, *result)
        grid = Striding(size, SMALL_BUCKET_ROWS, waves=4)
        buckets = (*moved, listed, progress, shared_bytes, gpu.limits.packed_neg_bits)
        gpu.launch("reduce_medium_buckets" + types, grid, *buckets, *result, **full)
        if not self._most_large:
            return
        tables = gpu.zeros(self._most_large * _BUCKET_CELLS, count)
        slice_rows = self._large_rows // _SLICES_OF_A_LARGE_BUCKET
        buckets = (*moved, large, progress, shared_bytes, slice_rows, tables)
        gpu.launch(
            f"count_large_buckets<{count_type}>", Striding(size, slice_rows), *buckets, **full
        )
        buckets = (tables, large, progress, *result)
        gpu.launch("reduce_large_buckets" + types, self._most_large, *buckets, threads=FULL_THREADS)


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step
