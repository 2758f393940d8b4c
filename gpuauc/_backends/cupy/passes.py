"""The passes that read raw rows: classes, the keys of each class, histograms and selections."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.cupy import tuning
from gpuauc._backends.cupy.arguments import (
    bits_type,
    format_words,
    item_type,
    key_dtype,
    rows_struct,
    struct,
    total_dtype,
)
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.scans import Chunks, count_heads
from gpuauc._backends.records import N_COUNTERS, Bins, RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32, Array


class Sides(NamedTuple):
    """The keys of each class, in any order: the two ends of one buffer."""

    pos: Array
    neg: Array
    row_counts: RowCounts


def new_counters(gpu: Gpu) -> Array:
    return gpu.zeros(N_COUNTERS, np.int64)


def read_row_counts(counters: Array) -> RowCounts:
    """This waits for the device."""
    return RowCounts.from_counters(counters.get().tolist())


def classify(gpu: Gpu, rows: Rows, counters: Array) -> Array:
    classes = gpu.empty(rows.size, np.uint8)
    kernel = f"classify<{bits_type(rows.scores.dtype)}>"
    gpu.launch(kernel, row_tiles(gpu, rows), rows_struct(rows), classes, counters)
    return classes


def classified(gpu: Gpu, rows: Rows, counters: Array) -> Rows:
    """The same rows, with classes for labels."""
    found = Rows.classified(classify(gpu, rows, counters), rows.scores, rows.weights)
    return found._replace(segments=rows.segments, n_segments=rows.n_segments)


def split(gpu: Gpu, rows: Rows) -> Sides:
    """Unweighted rows by class. This waits for the device once."""
    keys = gpu.empty(rows.size, key_dtype(rows.scores.dtype))
    words = gpu.zeros(2 + N_COUNTERS, np.int64)
    kernel = f"split_by_class<{bits_type(rows.scores.dtype)}>"
    gpu.launch(kernel, row_tiles(gpu, rows), rows_struct(rows), keys, words, words[2:])
    row_counts = read_row_counts(words[2:])
    return Sides(keys[rows.size - row_counts.n_pos :], keys[: row_counts.n_neg], row_counts)


def histogram(gpu: Gpu, rows: Rows, bins: Bins, out: Array, counters: Array) -> None:
    dtype, hardware = rows.scores.dtype, gpu.hardware()
    if bins.low > dtype.max_key:
        classify(gpu, rows, counters)
        return
    total = item_type(out)
    cell, cell_bytes = ("u32", 4) if rows.weights is None else (total, 8)
    last_bin = rows.n_segments * bins.n_bins - 1
    page_shift = (last_bin // tuning.PAGES).bit_length()
    page_shift = max(page_shift, tuning.MIN_PAGE_SHIFT)
    page_bytes = 2 * cell_bytes << page_shift
    room = hardware.shared_bytes - tuning.PAGE_TABLE_BYTES
    n_slots = min(room // page_bytes, (last_bin >> page_shift) + 1)
    span = min(bins.high, dtype.max_key) - bins.low
    gpu.launch(
        f"histogram<{bits_type(dtype)}, {cell}, {total}>",
        row_tiles(gpu, rows, tuning.FULL_THREADS),
        rows_struct(rows),
        struct(bins.low, span, bins.shift, bins.n_bins, page_shift, n_slots),
        out,
        counters,
        threads=tuning.FULL_THREADS,
        shared_bytes=n_slots * page_bytes,
        most_shared_bytes=room,
    )


def suits_key_histogram(gpu: Gpu, rows: Rows) -> bool:
    """Whether there are rows enough for a bin for every key of every segment."""
    width = rows.scores.dtype.width
    return width <= 16 and (rows.n_segments << width) * gpu.limits.rows_a_bin <= rows.size


def key_histogram(gpu: Gpu, rows: Rows, counters: Array) -> Array:
    """The flat ``totals[segment, key, class]``."""
    n_keys = rows.scores.dtype.max_key + 1
    totals = gpu.zeros(2 * n_keys * rows.n_segments, total_dtype(rows))
    histogram(gpu, rows, Bins(0, 0, n_keys), totals, counters)
    return totals


def select(gpu: Gpu, rows: Rows, low: int, high: int, *, copy: bool) -> Rows:
    """Those of `classified` rows that count and are within a key range, in their own order.

    This waits for the device once. Without `copy`, `rows` itself is returned if all are chosen.
    """
    chunks, kernel = Chunks(gpu, rows.size), f"select_rows<{bits_type(rows.scores.dtype)}>"
    source = (rows_struct(rows), np.uint64(low), np.uint64(high))
    partials = chunks.partials(kernel, "u64", 0, *source, None, None, None, None)
    size = count_heads(partials)
    if size == rows.size and not copy:
        return rows

    def like(column: Column) -> Column:
        return column._replace(values=gpu.empty(size, column.dtype.storage))

    classes, scores = like(rows.labels), like(rows.scores)
    weights = rows.weights and like(rows.weights)
    segments = None
    if rows.n_segments > 1:
        segments = Column(gpu.empty(size, np.int32), INT32, on_gpu=True)
    if size:
        outputs = (_bits(classes), _bits(scores), weights and _bits(weights))
        chunks.launch(kernel, partials, *source, *outputs, segments and segments.values)
    return rows._replace(labels=classes, scores=scores, weights=weights, segments=segments)


def to_float64(gpu: Gpu, column: Column, decimals: int | None) -> Array:
    size, out = column.size, gpu.empty(column.size, np.float64)
    power = 0.0 if decimals is None else float(10 ** abs(decimals))
    arguments = (_bits(column), size, struct(*format_words(column.dtype)), decimals or 0, power)
    gpu.launch(f"to_float64<{bits_type(column.dtype)}>", Striding(size), *arguments, out)
    return out


def _bits(column: Column) -> Array:
    return column.values.view(column.dtype.unsigned)


def row_tiles(gpu: Gpu, rows: Rows, threads: int = tuning.THREADS) -> Striding:
    """The grid of a kernel that calls ``read_items``."""
    return Striding(rows.size, threads * tuning.ROW_ITEMS, -(-rows.size // gpu.limits.block_rows))
