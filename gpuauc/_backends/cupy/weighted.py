"""Weighted sums of 32-bit keys with no tie table.

The partition rounds the weights to whole numbers (kernels/weights.cuh), so its sums repeat bit for
bit although rows reach a bucket in any order. Where that rounding could show, and for few rows,
pairs are added in float64 after a sort (kernels/weighted.cu).
"""

from __future__ import annotations

import math

import numpy as np

from gpuauc._backends.cupy import partition, passes, sorting
from gpuauc._backends.cupy.arguments import rows_struct
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.metric import PAIRS, SummedMetric
from gpuauc._backends.cupy.scans import Chunks
from gpuauc._backends.cupy.tuning import ROW_ITEMS, WARP
from gpuauc._backends.records import (
    N_COUNTERS,
    PRECISION_BITS,
    RowCounts,
    Rows,
    WeightedCounts,
    WeightedPrecision,
)
from gpuauc._backends.routing import taking
from gpuauc._inputs.dtypes import FLOAT64

BYTES_A_ROW = 16.5
"""The words, the sort's second buffer, and its counters. The partition takes less."""

# The most that rounding may move a class's running total, as a share of its whole.
_TOLERANCE = 1e-10
# An error of d in the running totals moves average precision by under d / P * (1 + ln(P / d)), for
# positives that weigh P in all. That is 25 times the share, and half of the promised 1e-9.
_PRECISION_TOLERANCE = 2e-11
_SUMMARY_WORDS = 8
_MAX_EXPONENT, _BIAS = 2046, 1023


def weighted_count(gpu: Gpu, rows: Rows) -> WeightedCounts:
    if (found := _partitioned(gpu, rows, PAIRS)) is None:
        return _by_sorting(gpu, rows)
    sums, pos, neg = found.sums, found.total_pos, found.total_neg
    n_pos, n_neg = divmod(found.n_rounded, 2**32)
    if _noise(n_pos) > _TOLERANCE * pos or _noise(n_neg) > _TOLERANCE * neg:
        return _by_sorting(gpu, rows)
    won, pairs = sums.first + sums.second, 2 * pos * neg
    shares = won / (pairs or 1), (pairs - won) / (pairs or 1)
    return WeightedCounts(pos / found.scale, neg / found.scale, *shares, sums.row_counts)


def weighted_precision(
    gpu: Gpu, rows: Rows, pos_above: float = 0, neg_above: float = 0
) -> WeightedPrecision | None:
    found = _partitioned(gpu, rows, SummedMetric("PRECISIONS", neg_above, pos_above))
    if found is None or not math.isfinite(2 * (pos_above + neg_above) * found.scale):
        return None
    (total, row_counts), pos, neg = found.sums.as_precision_sum(), found.total_pos, found.total_neg
    if sum(map(_noise, divmod(found.n_rounded, 2**32))) > _PRECISION_TOLERANCE * pos:
        return None
    mean = total / ((pos or 1) << PRECISION_BITS)
    return WeightedPrecision(pos / found.scale, neg / found.scale, mean, row_counts)


def _partitioned(gpu: Gpu, rows: Rows, metric: SummedMetric) -> partition.Outcome | None:
    """None also if the weights that the sample missed have taken a total past 2**64."""
    has_room = gpu.hardware().shared_bytes >= gpu.limits.weighted_shared_bytes
    if not (has_room and partition.suits(gpu, rows) and rows.size < 2**31):
        return None
    found = partition.partitioned(gpu, rows, metric)
    return found if found and found.high_weight + rows.size < 2**32 else None


def _noise(n_rows: int) -> float:
    """By Hoeffding's inequality, this many unbiased roundings pass it with odds under 1e-30."""
    return 6 * math.sqrt(n_rows)


def _by_sorting(gpu: Gpu, rows: Rows) -> WeightedCounts:
    """Waits for the device once."""
    assert rows.weights is not None
    if rows.size >= gpu.limits.packed_rows:
        # The caller answers this as it does a full GPU: by cutting the rows into key ranges.
        raise MemoryError(f"A word has no room for the positions of {rows.size:,} rows.")
    taking("sort")
    if (weights := rows.weights).dtype != FLOAT64:
        weights = weights._replace(values=passes.to_float64(gpu, weights, None), dtype=FLOAT64)
        rows = rows._replace(weights=weights)
    result = gpu.zeros(_SUMMARY_WORDS + 2 + N_COUNTERS, np.int64)
    parts = slice(_SUMMARY_WORDS), slice(_SUMMARY_WORDS, -N_COUNTERS), slice(-N_COUNTERS, None)
    whole, exponents, counters = (result[part] for part in parts)

    grid = passes.row_tiles(gpu, rows)
    words = gpu.empty(-(-rows.size // grid.tile) * grid.tile, np.uint64)
    gpu.launch("pack_positions", grid, rows_struct(rows), words, exponents, counters)
    words = sorting.sort(gpu, words)
    chunks = Chunks(gpu, words.size, step=WARP * ROW_ITEMS)
    summaries = gpu.empty(_SUMMARY_WORDS * chunks.count, np.int64)
    chunks.launch("summarize_chunks", words, weights.values, exponents, summaries)
    gpu.launch("join_summaries", 1, summaries, chunks.count, whole, threads=WARP)

    found = result.get()
    whole, exponents, counters = (found[part] for part in parts)
    neg, pos, neg_first, pos_first, tied = whole.view(np.float64)[:5].tolist()
    with np.errstate(over="ignore"):  # This undoes ``scale_of``.
        scales = np.maximum(_MAX_EXPONENT - exponents, 1) - _BIAS
        total_neg, total_pos = np.ldexp([neg, pos], -scales).tolist()
    won, lost = neg_first - tied / 2, pos_first + tied / 2
    return WeightedCounts(total_pos, total_neg, won, lost, RowCounts.from_counters(counters))
