"""Weighted pairs of 32-bit keys with no tie table; see kernels/weighted.cu."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cupy import passes, sorting
from gpuauc._backends.cupy.arguments import rows_struct
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.scans import Chunks
from gpuauc._backends.cupy.tuning import ROW_ITEMS, WARP
from gpuauc._backends.records import N_COUNTERS, RowCounts, Rows, WeightedCounts

BYTES_A_ROW = 16.5
"""The words, the sort's second buffer, and its counters."""

_SUMMARY_WORDS = 8
_MAX_EXPONENT, _BIAS = 2046, 1023


def weighted_count(gpu: Gpu, rows: Rows) -> WeightedCounts:
    """Waits for the device once."""
    assert rows.weights is not None
    if rows.size >= gpu.limits.packed_rows:
        # The caller answers this as it does a full GPU: by cutting the rows into key ranges.
        raise MemoryError(f"A word has no room for the positions of {rows.size:,} rows.")
    result = gpu.zeros(_SUMMARY_WORDS + 2 + N_COUNTERS, np.int64)
    parts = slice(_SUMMARY_WORDS), slice(_SUMMARY_WORDS, -N_COUNTERS), slice(-N_COUNTERS, None)
    whole, exponents, counters = (result[part] for part in parts)

    grid = passes.row_tiles(gpu, rows)
    words = gpu.empty(-(-rows.size // grid.tile) * grid.tile, np.uint64)
    gpu.launch("pack_positions", grid, rows_struct(rows), words, exponents, counters)
    words = sorting.sort(gpu, words)
    chunks = Chunks(gpu, words.size, step=WARP * ROW_ITEMS)
    summaries = gpu.empty(_SUMMARY_WORDS * chunks.count, np.int64)
    chunks.launch("summarize_chunks", words, rows.weights.values, exponents, summaries)
    gpu.launch("join_summaries", 1, summaries, chunks.count, whole, threads=WARP)

    found = result.get()
    whole, exponents, counters = (found[part] for part in parts)
    neg, pos, neg_first, pos_first, tied = whole.view(np.float64)[:5].tolist()
    with np.errstate(over="ignore"):  # This undoes ``scale_of``.
        scales = np.maximum(_MAX_EXPONENT - exponents, 1) - _BIAS
        total_neg, total_pos = np.ldexp([neg, pos], -scales).tolist()
    won, lost = neg_first - tied / 2, pos_first + tied / 2
    return WeightedCounts(total_pos, total_neg, won, lost, RowCounts.from_counters(counters))
