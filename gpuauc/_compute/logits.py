"""A matrix of multiclass scores that may be logits, read some rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.budget import fits, memory_limit, require_memory
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, Array
from gpuauc._metrics.metric import HOST
from gpuauc._metrics.softmax import (
    ROUNDING,
    WORK_BYTES,
    Softmax,
    any_outside_unit_interval,
    fill_scores,
)
from gpuauc._settings.config import current, thread_count
from gpuauc._validation.missing import complete_rows

ROW_BYTES = 24
"""What `Logits` keeps for each row."""
# A block stays in a CPU's cache, and repays the launches on a GPU.
_HOST_CELLS, _GPU_CELLS = 2**15, 2**23
_THREAD_CELLS = 2**17  # With blocks this long, threads seldom wait for the GIL.
_BLOCK_SHARE = 1 / 4  # Of the memory limit.


def refuse_logits(backend: Backend, scores: Column) -> None:
    """Raise unless the scores could be probabilities. NaNs are left to the kernels."""
    if isinstance(scores.values, np.ndarray):  # A GPU would have to copy them a second time.
        backend = HOST
    xp, outside = backend.xp, None
    for rows in _row_blocks(backend, scores):
        block = _part(scores, rows)
        if block.dtype.name not in ("float32", "float64"):
            block = backend.to_float64(block)
        found = any_outside_unit_interval(xp, backend.asarray(block), ROUNDING)
        outside = found if outside is None else outside | found
    if outside:
        raise ValueError(
            f"{scores.name} has values outside [0, 1], so it does not hold probabilities. Pass "
            "normalization='softmax' if each row holds logits, or normalization='none' to rank "
            "each column as given."
        )


def softmax_on_host(backend: Backend, logits: Column, decimals: int | None) -> Column | None:
    """`Logits.scores` of all the columns, on several threads, if NumPy has plenty of room."""
    if backend.xp is not np or backend.loads_to_gpu or logits.on_gpu:
        return None
    if current().memory_limit is not None or not fits(backend, 4 * 8 * logits.size):
        return None
    scores, step = np.empty(logits.shape), max(_THREAD_CELLS // logits.shape[1], 1)

    def fill(start: int) -> bool:
        block = _part(logits, slice(start, start + step))
        if decimals is not None or block.dtype.name == "bfloat16":
            block = backend.to_float64(block, decimals)
        out = scores[start : start + step]
        return fill_scores(backend.asarray(block).reshape(out.shape), out)

    starts = range(0, len(scores), step)
    if (n_threads := min(thread_count(), len(starts) // 2)) > 1:
        with ThreadPoolExecutor(n_threads) as pool:
            has_nan = any(pool.map(fill, starts))
    else:
        has_nan = any(map(fill, starts))
    if has_nan:
        complete_rows(backend, [logits], "raise")
    return Column(scores, FLOAT64, logits.name)


class Logits(NamedTuple):
    """Gives the scores that rank a column as its softmax does, without holding every column's."""

    backend: Backend
    softmax: Softmax
    decimals: int | None

    @classmethod
    def of(cls, backend: Backend, scores: Column, decimals: int | None) -> Logits:
        xp, n_rows = backend.xp, scores.shape[0]
        way_out = "Pass probabilities, which need no room of their own"
        require_memory(backend, n_rows * ROW_BYTES, "normalization='softmax'", way_out)
        whole = Softmax(*(_empty(backend, n_rows, 1) for _ in Softmax._fields))
        for rows in _row_blocks(backend, scores):
            block = Softmax.of(xp, _float64(backend, scores, rows, decimals))
            for kept, found in zip(whole, block, strict=True):
                kept[rows, :] = found
        if xp.any(xp.isnan(whole.top)):  # Counted now, before each spreads over its row.
            complete_rows(backend, [scores], "raise")
        return cls(backend, whole, decimals)

    def scores(self, columns: Column) -> Column:
        """Of some or all columns of the matrix, with all their rows."""
        return self._of_blocks(Softmax.scores, columns)

    def log_odds(self, columns: Column) -> Column:
        """In the same order as `scores`, at several times the cost."""
        return self._of_blocks(Softmax.log_odds, columns)

    def _of_blocks(self, method: Callable[[Softmax, Any, Array], Array], columns: Column) -> Column:
        backend = self.backend
        found = _empty(backend, *columns.shape)
        for rows in _row_blocks(backend, columns):
            own = Softmax(*(kept[rows, :] for kept in self.softmax))
            logits = _float64(backend, columns, rows, self.decimals)
            found[rows, :] = method(own, backend.xp, logits)
        return Column(found, FLOAT64, columns.name, backend.on_gpu)


def _row_blocks(backend: Backend, matrix: Column) -> Iterator[slice]:
    n_rows, n_columns = matrix.shape
    n_cells = min(_GPU_CELLS if backend.loads_to_gpu else _HOST_CELLS, matrix.size)
    if not fits(backend, n_cells * WORK_BYTES / _BLOCK_SHARE):
        n_cells = int(memory_limit(backend) * _BLOCK_SHARE / WORK_BYTES)
    step = max(n_cells // n_columns, 1)
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def _part(matrix: Column, rows: slice) -> Column:
    """The array API wants every axis indexed, and some device arrays take only the first."""
    return matrix._replace(values=matrix.values[rows if matrix.on_gpu else (rows, ...)])


def _float64(backend: Backend, matrix: Column, rows: slice, decimals: int | None) -> Array:
    block = _part(matrix, rows)
    return backend.xp.reshape(backend.asarray(backend.to_float64(block, decimals)), block.shape)


def _empty(backend: Backend, *shape: int) -> Array:
    return backend.xp.empty(shape, dtype=backend.xp.float64, device=backend.device)
