"""One-vs-rest counts from one read of the matrix; see kernels/columns.cu."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cupy.arguments import bits_type, format_words, key_dtype, struct
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.tables import tie_entries
from gpuauc._backends.cupy.tuning import COLUMN_ROWS, COLUMN_THREADS, THREADS, WARP
from gpuauc._backends.records import POSITIVE, ColumnCounts, RowCounts, Rows, SegmentCounts
from gpuauc._backends.routing import taking
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType


def suits(gpu: Gpu, n_rows: int, n_columns: int, dtype: DType) -> bool:
    """Whether the columns fill half a warp, and a class of the usual size fits in shared memory."""
    return n_columns >= WARP // 2 and n_rows <= min(n_columns * _most_edges(gpu, dtype), 2**32 - 1)


def _edge_bytes(dtype: DType) -> int:
    """An edge and its two counters, in each column of a strip."""
    return WARP * (key_dtype(dtype).itemsize + 8)


def _most_edges(gpu: Gpu, dtype: DType) -> int:
    return gpu.hardware().shared_bytes // _edge_bytes(dtype)


def one_vs_rest(gpu: Gpu, classes: Column, scores: Column, n_columns: int) -> ColumnCounts:
    taking("one-vs-rest")
    n_rows, dtype = classes.size, scores.dtype
    bits, matrix = bits_type(dtype), scores.values.view(dtype.unsigned)
    own = gpu.empty(n_rows, dtype.unsigned)
    arguments = (matrix, classes.values, n_rows, n_columns, own)
    gpu.launch(f"gather_own_scores<{bits}>", Striding(n_rows), *arguments)
    labels = gpu.cupy.full(n_rows, POSITIVE, np.uint8)
    positives = Rows.classified(labels, scores._replace(values=own.view(dtype.storage)))
    edges = tie_entries(gpu, positives._replace(segments=classes, n_segments=n_columns))

    # Twice the usual class leaves room for several blocks on a multiprocessor.
    most_edges = _most_edges(gpu, dtype)
    depth = min(2 * n_rows // n_columns + WARP, most_edges)
    n_strips = -(-n_columns // WARP)
    # The fewer the shares of the rows, the fewer the counters to add up: two for a multiprocessor.
    n_shares = max(min(2 * gpu.hardware().multiprocessors // n_strips, n_rows // COLUMN_ROWS), 1)
    counts, seen = gpu.zeros(2 * edges.pos.size, np.int64), gpu.zeros(2 + n_columns, np.uint64)
    extremes, nan_cells = seen[:2], seen[2:]
    gpu.launch(
        f"count_among_positives<{bits}>",
        n_strips * n_shares,
        *(matrix, struct(*format_words(dtype)), n_rows, n_columns),
        *(edges.falling, edges.offsets, depth, n_shares, counts, nan_cells, extremes),
        threads=COLUMN_THREADS,
        shared_bytes=depth * _edge_bytes(dtype),
        most_shared_bytes=most_edges * _edge_bytes(dtype),
    )
    totals, precisions = gpu.empty(4 * n_columns, np.int64), gpu.empty(n_columns, np.float64)
    found = (edges.pos, counts, edges.offsets, nan_cells, n_rows, n_columns, totals, precisions)
    gpu.launch("total_columns", -(-n_columns * WARP // THREADS), *found)
    complement, highest, *nans = seen.get().tolist()
    n_pos, n_nans = edges.row_counts.n_pos, sum(nans)
    row_counts = RowCounts.of_classes(n_pos, scores.size - n_nans - n_pos, n_nans)
    n_pos, n_neg, wins, ties = totals.reshape(4, n_columns)
    counts = SegmentCounts(n_pos, n_neg, wins, ties, row_counts)
    return ColumnCounts(counts, precisions, dtype.max_key - complement, highest)
