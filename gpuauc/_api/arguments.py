"""For the functions that look at their arguments before they make a sample of them."""

from __future__ import annotations

from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.read import read_labels, read_numbers

_CHUNK_ITEMS = 2**16


def read_columns(
    y_true: Any, y_score: Any, sample_weight: Any
) -> tuple[Column, Column, Column | None]:
    return (
        read_labels(y_true, "y_true"),
        read_numbers(y_score, "y_score"),
        None if sample_weight is None else read_numbers(sample_weight, "sample_weight"),
    )


def is_vector(column: Column) -> bool:
    shape = column.values.shape
    return len(shape) == 1 or (len(shape) == 2 and shape[1] == 1)


def no_weight_error() -> ValueError:
    return ValueError("sample_weight is 0 in every row, which leaves no rows.")


def check_some_weight(backend: Backend, weights: Column) -> None:
    """Raise if every weight is zero. This seldom reads more than the first few."""
    n_rows = weights.shape[0]
    step = max(1, _CHUNK_ITEMS * n_rows // weights.size)
    for start in range(0, n_rows, step):
        chunk = backend.to_float64(weights.part(start, min(start + step, n_rows)))
        if backend.xp.any(backend.asarray(chunk) != 0):
            return
    raise no_weight_error()
