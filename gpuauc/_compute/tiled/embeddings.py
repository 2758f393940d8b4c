"""Embeddings in the form from which one matrix product gives a tile of their similarities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import bits_of, column_of
from gpuauc._compute.budget import is_in_place, memory_limit, require_memory
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, HostArray
from gpuauc._metrics.running import block_length
from gpuauc._validation.embeddings import bad_rows_error

Similarity: TypeAlias = Literal["cosine", "dot", "euclidean"]

_ID_BYTES = 64  # For each row: the ids as they are sorted and numbered, and the rows' order.
_BLOCK_BYTES = 128  # For each number of a block: four float64 copies, in a quarter of the budget.
_LARGEST_WHOLE = 2**31  # Beyond this, floats are whole numbers only for want of digits.


class Embeddings(NamedTuple):
    """One set, with its rows in the order of their ids."""

    vectors: Array
    """For the cosine, unit vectors. For distances, each ends with its squared norm and a 1."""
    squared_norms: Array | None = None
    """For the cosine of whole numbers, which are not scaled so that ties stay ties."""


class Prepared(NamedTuple):
    sets: list[Embeddings]
    similarity: Similarity
    dtype: DType
    n_bytes: int

    def scores(self, backend: Backend, rows: slice, columns: slice, out: Array) -> Array:
        """The similarities of some rows of the first set to some of the last; perhaps in `out`."""
        xp, first, last = backend.xp, self.sets[0], self.sets[-1]
        left = first.vectors[rows, :]
        if self.similarity == "euclidean":  # |a - b|² = -2a·b + 1·|b|² + |a|²·1
            left = xp.concat([-2 * left[:, :-2], left[:, -1:], left[:, -2:-1]], axis=1)
        elif first is last and rows == columns:  # NumPy would take another routine for these.
            left = xp.asarray(left, copy=True)
        backend.dot_products(left, last.vectors[columns, :], out)
        if self.similarity == "euclidean":
            out = xp.sqrt(xp.clip(out, 0.0, None))
            out *= -1
        elif first.squared_norms is not None and last.squared_norms is not None:
            # The square of the cosine is a ratio of exact integers, so equal cosines round alike.
            ratios = out * out
            ratios /= first.squared_norms[rows][:, None] * last.squared_norms[columns][None, :]
            out = xp.copysign(xp.sqrt(ratios), out)
        return out


def prepare(
    backend: Backend, columns: Sequence[Column], orders: Sequence[HostArray], similarity: Similarity
) -> Prepared:
    """Check the embeddings, and copy each set with its rows in the given order."""
    xp, width = backend.xp, columns[0].shape[1]
    n_rows = sum(column.shape[0] for column in columns)
    loading = sum(c.size * c.dtype.width // 8 for c in columns if not is_in_place(backend, c))

    def room_for(dtype: DType) -> int:
        n_bytes = n_rows * ((width + 2) * dtype.width // 8 + _ID_BYTES)
        what, way_out = f"A copy of {n_rows:,} embeddings", "Pass fewer of them"
        require_memory(backend, (n_bytes + loading) * 4 / 3, what, way_out)
        return n_bytes

    room_for(FLOAT32)
    matrices = [_Matrix(backend, column) for column in columns]
    largest, is_whole, centre = _survey(backend, matrices, similarity)
    # No sum within a product passes this, even after the embeddings are centred.
    reach = 1.0 if similarity == "cosine" else 16 * width * largest * largest
    if not math.isfinite(reach):
        raise ValueError(
            f"The embeddings reach {largest:.3g}, so their products would overflow; "
            "scale them down."
        )
    is_narrow = all(column.dtype.kind == "f" and column.dtype.width <= 32 for column in columns)
    fits = reach < float(np.finfo(np.float32).max)
    dtype = FLOAT32 if is_narrow and fits and not is_whole else FLOAT64
    n_bytes, real = room_for(dtype), getattr(xp, dtype.name)

    sets = []
    for matrix, order in zip(matrices, orders, strict=True):
        shape = order.size, width + 2 * (similarity == "euclidean")
        vectors, norms = xp.empty(shape, dtype=real, device=backend.device), None
        if similarity == "cosine" and is_whole:
            norms = xp.empty(order.size, dtype=real, device=backend.device)
        for rows, block in matrix.blocks(order):
            if norms is not None:
                norms[rows] = xp.sum(block * block, axis=1)
            elif similarity == "cosine":
                block = block / xp.max(xp.abs(block), axis=1, keepdims=True)  # No square overflows.
                block /= xp.sqrt(xp.sum(block * block, axis=1, keepdims=True))
            elif similarity == "euclidean":
                # Far from the origin, the three terms of a distance would cancel.
                block = block - (xp.round(centre) if is_whole else centre)
                squares = xp.sum(block * block, axis=1, keepdims=True)
                block = xp.concat([block, squares, xp.ones_like(squares)], axis=1)
            vectors[rows, :] = xp.astype(block, real, copy=False)
        sets.append(Embeddings(vectors, norms))
    return Prepared(sets, similarity, dtype, n_bytes)


class _Matrix:
    """A loaded column of embeddings, of any dtype."""

    def __init__(self, backend: Backend, column: Column) -> None:
        self._backend, self.column = backend, column
        self._bits = backend.xp.reshape(bits_of(backend, backend.load(column)), column.shape)
        n_items = min(block_length(backend), memory_limit(backend) // _BLOCK_BYTES)
        self._step = max(n_items // column.shape[1], 1)

    def blocks(self, order: HostArray | None = None) -> Iterator[tuple[slice, Array]]:
        """Runs of rows in float64, which are only to be read."""
        backend, xp, (n_rows, width) = self._backend, self._backend.xp, self.column.shape
        index = None if order is None else backend.asarray(Column(order, INT64))
        for start in range(0, n_rows, self._step):
            rows = slice(start, min(start + self._step, n_rows))
            bits = (
                self._bits[rows, :] if index is None else xp.take(self._bits, index[rows], axis=0)
            )
            values = backend.to_float64(column_of(backend, bits, self.column.dtype))
            yield rows, xp.reshape(backend.asarray(values), (-1, width))


def _survey(
    backend: Backend, matrices: Sequence[_Matrix], similarity: Similarity
) -> tuple[float, bool, Array]:
    """Check the rows, and give the largest magnitude, whether all are whole, and the mean."""
    xp, n_rows = backend.xp, sum(matrix.column.shape[0] for matrix in matrices)
    largest, is_whole, mean = 0.0, True, 0.0
    for matrix in matrices:
        by_row = []
        for _, block in matrix.blocks():
            with np.errstate(invalid="ignore"):
                by_row.append(xp.max(xp.abs(block), axis=1))
                if similarity == "euclidean":
                    mean = mean + xp.sum(block / n_rows, axis=0)
            is_whole = is_whole and bool(xp.all(xp.floor(block) == block))
        peaks, name = backend.to_host(xp.concat(by_row)), matrix.column.name
        if not np.isfinite(peaks).all():
            raise bad_rows_error(name, ~np.isfinite(peaks), "a NaN or an infinity")
        if similarity == "cosine" and not peaks.all():
            raise bad_rows_error(name, peaks == 0, "only zeros, and so no cosine")
        largest = max(largest, float(peaks.max()))
    return largest, is_whole and largest <= _LARGEST_WHOLE, mean
