"""A metric's sums for a training batch's few rows; see kernels/batch.cu."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cupy.arguments import bits_type, item_type, key_dtype, rows_struct
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.metric import DeviceSums, SummedMetric, Sums
from gpuauc._backends.cupy.tuning import BATCH_LANES, ROW_ITEMS, THREADS
from gpuauc._backends.records import N_COUNTERS, Rows
from gpuauc._backends.routing import taking


def suits(gpu: Gpu, rows: Rows) -> bool:
    return 0 < rows.size <= gpu.limits.batch_rows


def by_tiles(gpu: Gpu, rows: Rows, metric: SummedMetric) -> Sums:
    """Two launches, and one wait."""
    taking("batch")
    dtype, n_tiles = rows.scores.dtype, -(-rows.size // (THREADS * ROW_ITEMS))
    keys, sums = gpu.empty(rows.size, key_dtype(dtype)), DeviceSums(gpu, cleared=False)
    tile_counters = gpu.empty(n_tiles * N_COUNTERS, np.int64)
    arguments = (rows_struct(rows), keys, tile_counters, sums.out)
    gpu.launch(f"sort_tiles<{bits_type(dtype)}>", n_tiles, *arguments)
    gpu.launch(
        f"count_batch<{metric.kind}, {item_type(keys)}>",
        Striding(rows.size * BATCH_LANES),
        *(keys, tile_counters, n_tiles, metric.above(), sums.counters, sums.out),
    )
    return sums.read()
