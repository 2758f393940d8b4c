"""What a call may allocate, and what its steps would."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, DType
from gpuauc._metrics.metric import Metric, Result
from gpuauc._metrics.segments import SEGMENT_BYTES
from gpuauc._process.memory import format_bytes
from gpuauc._settings import config
from gpuauc._validation.sample import Sample

logger = logging.getLogger("gpuauc")

# Asking what is free takes longer than a small call, and any process can spare this much.
_ALWAYS_FREE = 32 * 2**20
_SHARE_OF_FREE = 0.9
_PLACEMENT_BYTES, _CLUSTER_BYTES, _VARIANCE_BYTES = 9, 4, 6 * 8
_DESIGN_BYTES, _WEIGHING_BYTES, _PIECE_BYTES = 64, 72, 96
_TOTAL_BYTES = 160  # Both classes' sums in a cluster, and the terms of their variance.
_SMALL_ROWS = 2**16
_SMALLEST_BUDGET = 2**12
_DIGIT_ROWS = 2**20  # From about here, a product of three counts may pass 2**63.
CHUNK_SHARE = 1 / 12
"""Of a budget. The rest is for the gathered ranges, whose size sets the number of passes."""
POINT_BYTES = 3 * 8
"""A curve's point: two rates and a threshold."""
MIN_ROWS = 1024
"""The least that a chunk or a range is cut to, whatever the limit."""


class TooLargeError(MemoryError):
    """A refusal made before allocating, which no retry in smaller steps would change."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return MemoryError, self.args  # Pickles hold no private names.


def memory_limit(backend: Backend) -> int:
    """The bytes that one call may allocate where the backend computes."""
    return config.current().memory_limit or int(_SHARE_OF_FREE * backend.free_memory())


def is_small(sample: Sample) -> bool:
    """Whether weighing the sample's memory would be a large part of the call, and pointless."""
    size = sample.size
    return size <= MIN_ROWS or (size <= _SMALL_ROWS and config.current().memory_limit is None)


def fits(backend: Backend, n_bytes: float) -> bool:
    if n_bytes <= _ALWAYS_FREE and config.current().memory_limit is None:
        return True
    return n_bytes <= memory_limit(backend)


def require_memory(backend: Backend, n_bytes: float, what: str, way_out: str) -> None:
    """Refuse work that does not fit. `way_out` is a sentence without its full stop."""
    if not fits(backend, n_bytes):
        raise too_large_error(n_bytes, memory_limit(backend), what, way_out)


def reserving(n_bytes: int) -> AbstractContextManager[object]:
    """Within it, the ``memory_limit`` setting allows for this much that the call holds already."""
    limit = config.current().memory_limit
    return config.config_context(memory_limit=limit and max(limit - n_bytes, 1))


def too_large_error(n_bytes: float, limit: int, what: str, way_out: str) -> TooLargeError:
    if config.current().memory_limit is None:
        room, remedy = f"only {format_bytes(limit)} is free", "free more memory"
    else:
        room, remedy = f"memory_limit is {format_bytes(limit)}", "raise memory_limit"
    return TooLargeError(
        f"{what} would take {format_bytes(n_bytes)}, but {room}. {way_out}; or {remedy}."
    )


def with_retries(
    backend: Backend, work: Callable[[int], Result], budget: float, has_failed: bool = False
) -> Result:
    """Do the work within a budget in bytes, which is halved after each failed allocation."""
    while True:
        if has_failed:
            budget = min(budget // 2, memory_limit(backend))
            logger.info("An allocation failed; trying again within %s.", format_bytes(budget))
        try:
            return work(int(budget))
        except MemoryError as error:
            if isinstance(error, TooLargeError) or budget <= _SMALLEST_BUDGET:
                raise
        has_failed = True


def selected_bytes(dtype: DType, weighted: bool) -> int:
    """A row as `Backend.select` gives it: a class, a score and perhaps a weight."""
    return 1 + dtype.width // 8 + 8 * weighted


def work_bytes(
    metric: Metric[Any] | None, backend: Backend, dtype: DType, weighted: bool, n_rows: int = 1
) -> float:
    """What reducing loaded rows to a metric allocates, or with no metric to their tie table."""
    short_cut = None if metric is None else metric.short_cut_bytes(backend, dtype, weighted)
    if short_cut is not None:
        return n_rows * short_cut
    entry = entry_bytes(dtype)
    if metric is not None:  # On the host, a block is too short to count.
        block = metric.block_bytes[weighted] + metric.digit_bytes * (n_rows >= _DIGIT_ROWS)
        entry += metric.table_bytes + block * backend.on_gpu
    # The sort's own arrays are gone by the time that the metric reads the table.
    sorting = n_rows * backend.bytes_per_row("table", dtype, weighted)
    return max(sorting, most_entries(dtype, n_rows) * entry)


def sample_bytes(sample: Sample, metric: Metric[Any] | None = None) -> float:
    """What taking the whole sample at once allocates."""
    size, weighted = sample.size, sample.weights is not None
    scratch = work_bytes(metric, sample.backend, sample.key_dtype, weighted, size)
    return size * load_bytes(sample) + scratch


def segmented_bytes(sample: Sample, by_table: bool = True) -> float:
    """What a metric of segments allocates for a row. Plain unweighted AUCs need no table."""
    backend, dtype = sample.backend, sample.key_dtype
    sorting = backend.bytes_per_row("segments", dtype, sample.weights is not None)
    return load_bytes(sample) + max(sorting, by_table * (entry_bytes(dtype) + SEGMENT_BYTES))


def require_room_to_place(samples: Sequence[Sample]) -> None:
    """Refuse `Backend.placements` of two models, if they cannot fit together."""
    backend, size = samples[0].backend, samples[0].size
    # Placing a model takes no more than a table of segments. Earlier models' placements are kept.
    placing = max(segmented_bytes(sample, by_table=False) for sample in samples)
    # On a GPU, the variance then takes all the rows as one block.
    placing = max(placing, _PLACEMENT_BYTES + _VARIANCE_BYTES * backend.on_gpu)
    kept = _PLACEMENT_BYTES * (len(samples) - 1)
    way_out = "A paired variance needs all the rows at once, so pass a subsample"
    require_memory(backend, size * (placing + kept), f"Placing {size:,} rows", way_out)


def require_room_for_design(
    samples: Sequence[Sample], clustered: bool, n_slicings: int = 0, by_column: bool = False
) -> None:
    """The same for a `Design`, which places a model at a time."""
    backend, size, weighted = samples[0].backend, samples[0].size, samples[0].weights is not None
    if weighted or n_slicings or by_column:
        placing = max(map(load_bytes, samples)) + backend.bytes_per_row("segments", INT64, False)
        kept = _DESIGN_BYTES + _WEIGHING_BYTES * weighted + _PIECE_BYTES * clustered
    else:
        placing = max(segmented_bytes(sample, by_table=False) for sample in samples)
        placing = max(placing, _PLACEMENT_BYTES + _VARIANCE_BYTES * backend.on_gpu)
        kept = _CLUSTER_BYTES + _PLACEMENT_BYTES * (1 + len(samples))
    n_bytes = size * (placing + kept + 4 * n_slicings)
    way_out = "Slices, clusters, weights and columns need all the rows at once, so pass a subsample"
    require_memory(backend, n_bytes, f"Placing {size:,} rows", way_out)


def require_room_for_clusters(samples: Sequence[Sample], n_totals: int) -> None:
    """The same once the clusters are counted. Each has a total for each column."""
    size = samples[0].size
    n_bytes = size * (_CLUSTER_BYTES + _PLACEMENT_BYTES * (1 + len(samples)))
    n_bytes += n_totals * _TOTAL_BYTES
    way_out = "A clustered variance needs all the clusters at once, so pass some of them"
    require_memory(samples[0].backend, n_bytes, f"Placing {size:,} rows", way_out)


def most_entries(dtype: DType, n_rows: int) -> int:
    return min(n_rows, dtype.max_key + 1)


def entry_bytes(dtype: DType) -> int:
    """One entry of a tie table."""
    return dtype.decoded.width // 8 + 16


def load_bytes(sample: Sample) -> int:
    """What `Sample.rows` allocates for a row."""
    backend, labels, _, weights, _ = sample
    columns = [column for column in (labels, weights) if column]
    total = sum(column.dtype.width // 8 for column in columns if not is_in_place(backend, column))
    return total + score_load_bytes(sample) + 8 * (weights is not None and weights.dtype != FLOAT64)


def score_load_bytes(sample: Sample) -> int:
    """The scores' part of that."""
    scores = sample.scores
    total = 0 if is_in_place(sample.backend, scores) else scores.dtype.width // 8
    if sample.policy.decimals is not None:
        total += 8 if scores.dtype == FLOAT64 else 16
    return total


def is_in_place(backend: Backend, column: Column) -> bool:
    """Whether `Backend.load` is known to need no copy."""
    values = column.values
    if column.on_gpu != backend.loads_to_gpu:
        return False
    if isinstance(values, np.ndarray):
        return values.flags.c_contiguous and values.flags.aligned and values.dtype.isnative
    if hasattr(values, "is_contiguous"):  # torch
        return bool(values.is_contiguous())
    return bool(getattr(getattr(values, "flags", None), "c_contiguous", False))
