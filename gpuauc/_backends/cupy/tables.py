"""Tie tables: a histogram of narrow keys, or rows put in order and their runs totalled."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.cupy import passes, sorting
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
from gpuauc._backends.records import RowCounts, Rows, Table
from gpuauc._backends.routing import taking
from gpuauc._inputs.dtypes import Array, DType


class Entries(NamedTuple):
    """A table before its keys are decoded. With one segment, the last two are None."""

    falling: Array
    """The complements of the keys."""
    pos: Array
    neg: Array
    row_counts: RowCounts
    segments: Array
    offsets: Array


class _Ordered(NamedTuple):
    """The rows that count, by segment and then by falling score."""

    falling: Array
    classes: Array
    weights: Array = None
    segments: Array = None


def tie_table(gpu: Gpu, rows: Rows) -> Table:
    return decoded(gpu, tie_entries(gpu, rows), rows.scores.dtype)


def decoded(gpu: Gpu, entries: Entries, dtype: DType) -> Table:
    size = entries.falling.size
    bits = gpu.empty(size, dtype.decoded.unsigned)
    kernel = f"decode_keys<{bits_type(dtype)}, {bits_type(dtype.decoded)}>"
    gpu.launch(kernel, Striding(size), entries.falling, size, struct(*format_words(dtype)), bits)
    scores = bits.view(dtype.decoded.storage)
    return Table(scores, entries.pos, entries.neg, entries.offsets, entries.row_counts)


def tie_entries(gpu: Gpu, rows: Rows) -> Entries:
    total = "double" if total_dtype(rows) == np.float64 else "u64"
    if passes.suits_key_histogram(gpu, rows):
        taking("histogram")
        counters = passes.new_counters(gpu)
        totals = passes.key_histogram(gpu, rows, counters)
        source = (totals, rows.scores.dtype.width)
        row_counts = passes.read_row_counts(counters)
        return _list(
            gpu, rows, row_counts, totals.size // 2, f"list_bins<{total}>", ("u64", 0), source
        )
    taking("sort")
    ordered, row_counts = _in_order(gpu, rows)
    kernel = f"total_runs<{item_type(ordered.falling)}, {total}>"
    return _list(gpu, rows, row_counts, ordered.falling.size, kernel, (total, 2), ordered)


def _list(
    gpu: Gpu,
    rows: Rows,
    row_counts: RowCounts,
    size: int,
    kernel: str,
    sums: tuple[str, int],
    source: tuple[Any, ...],
) -> Entries:
    """Run one of the scans of kernels/table.cu, which needs the number of entries half way."""
    chunks = Chunks(gpu, size)
    partials = chunks.partials(kernel, *sums, *source, None, None, None, None)
    n_entries = count_heads(partials)
    falling = gpu.empty(n_entries, key_dtype(rows.scores.dtype))
    pos, neg = gpu.empty(n_entries, total_dtype(rows)), gpu.empty(n_entries, total_dtype(rows))
    segments = gpu.empty(n_entries, np.uint32) if rows.n_segments > 1 else None
    if n_entries:
        chunks.launch(kernel, partials, *source, falling, pos, neg, segments)
    offsets = None
    if segments is not None:
        offsets = gpu.empty(rows.n_segments + 1, np.int64)
        arguments = (segments, n_entries, offsets.size, offsets)
        gpu.launch("find_offsets", Striding(offsets.size), *arguments)
    return Entries(falling, pos, neg, row_counts, segments, offsets)


def _in_order(gpu: Gpu, rows: Rows) -> tuple[_Ordered, RowCounts]:
    """An argsort costs about three sorts of bare keys, so it is the last resort."""
    if rows.weights is None and rows.n_segments == 1:
        return _by_merging_classes(gpu, rows)
    dtype, counters = rows.scores.dtype, passes.new_counters(gpu)
    rows = passes.select(gpu, passes.classified(gpu, rows, counters), 0, dtype.max_key, copy=False)
    row_counts = passes.read_row_counts(counters)
    if rows.weights is None and dtype.width < 64:
        return _by_packing(gpu, rows), row_counts
    return _by_argsort(gpu, rows), row_counts


def _by_merging_classes(gpu: Gpu, rows: Rows) -> tuple[_Ordered, RowCounts]:
    pos, neg, row_counts = passes.split(gpu, rows)
    pos, neg = sorting.sort(gpu, pos), sorting.sort(gpu, neg)
    size, cuts = pos.size + neg.size, sorting.cut_merge(gpu, pos, neg)
    falling, classes = gpu.empty(size, pos.dtype), gpu.empty(size, np.uint8)
    arguments = (pos, pos.size, neg, neg.size, cuts, falling, classes)
    gpu.launch(f"merge_classes<{item_type(pos)}>", Striding(cuts.size - 1, 1), *arguments)
    return _Ordered(falling, classes), row_counts


def _by_packing(gpu: Gpu, rows: Rows) -> _Ordered:
    """A segment has at most 31 bits, so with a key of 32 and a class it fits in one word."""
    size, dtype, grid = rows.size, rows.scores.dtype, Striding(rows.size)
    is_short = (rows.n_segments - 1).bit_length() + dtype.width + 1 <= gpu.limits.short_word_bits
    if dtype.width <= 16 and not is_short:  # The check has few segments, so these would fit.
        taking("sort of long words")
    packed = gpu.empty(size, np.uint32 if is_short else np.uint64)
    word = item_type(packed)
    gpu.launch(f"pack_rows<{bits_type(dtype)}, {word}>", grid, rows_struct(rows), packed)
    packed = sorting.sort(gpu, packed)
    falling, segments = gpu.empty(size, np.uint32), gpu.empty(size, np.uint32)
    classes = gpu.empty(size, np.uint8)
    arguments = (packed, size, dtype.width, falling, classes, segments)
    gpu.launch(f"unpack_rows<{word}>", grid, *arguments)
    return _Ordered(falling, classes, None, segments)


def _by_argsort(gpu: Gpu, rows: Rows) -> _Ordered:
    """Both sorts are stable, so a run's weights are always added in the order of the rows."""
    size, dtype, grid = rows.size, rows.scores.dtype, Striding(rows.size)
    falling = gpu.empty(size, key_dtype(dtype))
    gpu.launch(f"falling_keys<{bits_type(dtype)}>", grid, rows_struct(rows), falling)
    order = sorting.argsort(gpu, falling)
    segments = None
    if rows.n_segments > 1:
        segments = gpu.empty(size, np.uint32)
        gpu.launch("gather_segments", grid, rows_struct(rows), order, segments)
        by_segment = sorting.argsort(gpu, segments)
        order = sorting.gather(gpu, order, by_segment)
        segments = sorting.gather(gpu, segments, by_segment)
    falling = sorting.gather(gpu, falling, order)
    weights = rows.weights and sorting.gather(gpu, rows.weights.values, order)
    return _Ordered(falling, sorting.gather(gpu, rows.labels.values, order), weights, segments)
