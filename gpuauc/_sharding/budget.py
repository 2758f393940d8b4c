"""What a call may allocate, and what its steps would."""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np

from gpuauc import _config
from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, DType
from gpuauc._memory import format_bytes
from gpuauc._sample.sample import Sample
from gpuauc._sharding.combine import Metric

Work: TypeAlias = Literal["rank", "pairwise", "table"]

# Asking what is free takes longer than a small call, and any process can spare this much.
_ALWAYS_FREE = 32 * 2**20
_SHARE_OF_FREE = 0.9
MIN_ROWS = 1024
"""The least that a chunk or a range is cut to, whatever the limit."""


class TooLargeError(MemoryError):
    """A refusal made before allocating, which no retry in smaller steps would change."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return MemoryError, self.args  # Pickles hold no private names.


def memory_limit(backend: Backend) -> int:
    """The bytes that one call may allocate where the backend computes."""
    return _config.current().memory_limit or int(_SHARE_OF_FREE * backend.free_memory())


def fits(backend: Backend, n_bytes: float) -> bool:
    if n_bytes <= _ALWAYS_FREE and _config.current().memory_limit is None:
        return True
    return n_bytes <= memory_limit(backend)


def require_memory(backend: Backend, n_bytes: float, what: str, way_out: str) -> None:
    """Refuse work that does not fit. `way_out` is a sentence without its full stop."""
    if not fits(backend, n_bytes):
        raise too_large_error(n_bytes, memory_limit(backend), what, way_out)


def too_large_error(n_bytes: float, limit: int, what: str, way_out: str) -> TooLargeError:
    if _config.current().memory_limit is None:
        room, remedy = f"only {format_bytes(limit)} is free", "free more memory"
    else:
        room, remedy = f"memory_limit is {format_bytes(limit)}", "raise memory_limit"
    return TooLargeError(
        f"{what} would take {format_bytes(n_bytes)}, but {room}. {way_out}; or {remedy}."
    )


def key_dtype(sample: Sample) -> DType:
    """The dtype of the scores as they are ranked."""
    return sample.scores.dtype if sample.rule.decimals is None else FLOAT64


def selected_bytes(dtype: DType, weighted: bool) -> int:
    """A row as `Backend.select` gives it: a class, a score and perhaps a weight."""
    return 1 + dtype.width // 8 + 8 * weighted


def work_bytes(backend: Backend, work: Work, dtype: DType, weighted: bool) -> float:
    """What reducing a loaded row to a metric allocates."""
    if work == "pairwise":  # Its steps keep classes, masks, and where the rarer class is.
        return backend.bytes_per_row("rank", dtype, weighted) + 8
    scratch = backend.bytes_per_row(work, dtype, weighted)
    if work == "rank":
        return scratch
    # The metrics' own 64-bit temporaries. On the host most are only a cache-sized block long.
    return max(scratch, entry_bytes(dtype) + 8 * (9 if backend.on_gpu else 3))


def metric_work(metric: Metric, weighted: bool) -> Work:
    """What `count_range` does."""
    return "rank" if metric == "auc" and not weighted else "table"


def sample_bytes(sample: Sample, work: Work) -> float:
    """What taking the whole sample at once allocates."""
    scratch = work_bytes(sample.backend, work, key_dtype(sample), sample.weights is not None)
    return sample.size * (load_bytes(sample) + scratch)


def entry_bytes(dtype: DType) -> int:
    """One entry of a tie table."""
    return dtype.decoded.width // 8 + 16


def load_bytes(sample: Sample) -> int:
    """What `Sample.rows` allocates for a row."""
    backend, labels, scores, weights, rule = sample
    columns = [column for column in (labels, scores, weights) if column]
    total = sum(column.dtype.width // 8 for column in columns if not _in_place(backend, column))
    if rule.decimals is not None:
        total += 8 if scores.dtype == FLOAT64 else 16
    return total + 8 * (weights is not None and weights.dtype != FLOAT64)


def _in_place(backend: Backend, column: Column) -> bool:
    """Whether `Backend.load` is known to need no copy."""
    values = column.values
    if column.on_gpu != backend.loads_to_gpu:
        return False
    if isinstance(values, np.ndarray):
        return values.flags.c_contiguous and values.flags.aligned and values.dtype.isnative
    if hasattr(values, "is_contiguous"):  # torch
        return bool(values.is_contiguous())
    return bool(getattr(getattr(values, "flags", None), "c_contiguous", False))
