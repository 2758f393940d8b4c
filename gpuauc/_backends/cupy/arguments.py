"""The structs and template arguments of the kernels."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType, HostArray


def struct(*words: int) -> HostArray:
    """A struct of 64-bit words. CuPy passes a NumPy array of one item by value."""
    return np.array(words, np.uint64).view(f"V{8 * len(words)}")


def format_words(dtype: DType) -> tuple[int, int, int]:
    """``Format`` of keys.cuh."""
    return dtype.top, 0 if dtype.kind == "u" else dtype.top, dtype.infinity


def rows_struct(rows: Rows) -> HostArray:
    """``Rows`` of rows.cuh."""
    return struct(
        *map(_address, (rows.labels, rows.scores, rows.weights, rows.segments)),
        rows.size,
        rows.n_segments,
        *format_words(rows.labels.dtype),
        *format_words(rows.scores.dtype),
        *((0, 0, 0) if rows.weights is None else format_words(rows.weights.dtype)),
        *(rows.positive is not None, rows.positive or 0),
        *(rows.ignored is not None, rows.ignored or 0),
    )


def bits_type(dtype: DType) -> str:
    """``Bits`` for values of this dtype."""
    return f"u{dtype.width}"


def key_dtype(dtype: DType) -> np.dtype[Any]:
    """``KeyOf<Bits>``."""
    return np.dtype(np.uint64 if dtype.width == 64 else np.uint32)


def item_type(array: Array) -> str:
    """The type as which kernels take an array's items: unsigned, unless they are float64."""
    return "double" if array.dtype == np.float64 else f"u{8 * array.dtype.itemsize}"


def total_dtype(rows: Rows) -> np.dtype[Any]:
    """The dtype in which these rows are totalled."""
    return np.dtype(np.int64) if rows.weights is None else rows.weights.dtype.storage


def _address(column: Column | None) -> int:
    return 0 if column is None else int(column.values.data.ptr)
