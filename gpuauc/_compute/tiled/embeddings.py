"""Embeddings in the form from which one matrix product gives a tile of their similarities."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.tiled.matrix import EmbeddingMatrix, room_for_copy
from gpuauc._compute.tiled.near import mend_cosines, mend_distances
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, FLOAT64, Array, DType, HostArray
from gpuauc._inputs.vectors import bad_rows_error

Similarity: TypeAlias = Literal["cosine", "dot", "euclidean"]

_EXACT_SUMS = 2.0**53
# Below these, the square of a small difference would underflow.
_LEAST_FLOAT32_REACH, _LEAST_FLOAT64_REACH = 2.0**-50, 2.0**-900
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
    is_exact: bool
    """Whether the products round nothing."""
    has_near_cosines: bool

    @property
    def has_rough_cosines(self) -> bool:
        """Whether near duplicates would need the embeddings prepared again."""
        return self.similarity == "cosine" and not (self.has_near_cosines or self.is_exact)

    @property
    def row_bytes(self) -> int:
        return int(self.sets[0].vectors.shape[1]) * self.dtype.width // 8

    def against_rows(self, backend: Backend, rows: Array) -> Prepared:
        """The first set, and only these rows of the last."""
        vectors, norms = self.sets[-1]
        norms = None if norms is None else backend.xp.take(norms, rows)
        chosen = Embeddings(backend.xp.take(vectors, rows, axis=0), norms)
        return self._replace(sets=[self.sets[0], chosen])

    def scores(self, backend: Backend, rows: slice, columns: slice, out: Array) -> Array:
        """The similarities of some rows of the first set to some of the last; perhaps in `out`."""
        xp, first, last = backend.xp, self.sets[0], self.sets[-1]
        left, right = first.vectors[rows, :], last.vectors[columns, :]
        factor, is_diagonal = left, first is last and rows == columns
        if self.similarity == "euclidean":  # |a - b|² = -2a·b + 1·|b|² + |a|²·1
            factor = xp.concat([-2 * left[:, :-2], left[:, -1:], left[:, -2:-1]], axis=1)
        elif is_diagonal:  # NumPy would take another routine for these.
            factor = xp.asarray(left, copy=True)
        backend.dot_products(factor, right, out)
        if self.similarity == "euclidean":
            if is_diagonal:  # A row's distance from itself is never read, so it needs no mending.
                xp.reshape(out, (-1,))[:: out.shape[0] + 1] = math.inf
            if not self.is_exact:
                mend_distances(backend, left[:, :-2], right[:, :-2], left[:, -2:-1], out)
            out = xp.sqrt(out)
            out *= -1
        elif self.has_near_cosines:
            mend_cosines(backend, left, right, out)
        elif first.squared_norms is not None and last.squared_norms is not None:
            # The square of the cosine is a ratio of exact integers, so equal cosines round alike.
            ratios = out * out
            ratios /= first.squared_norms[rows][:, None] * last.squared_norms[columns][None, :]
            out = xp.copysign(xp.sqrt(ratios), out)
        return out


def prepare(
    backend: Backend,
    matrices: Sequence[EmbeddingMatrix],
    orders: Sequence[HostArray],
    similarity: Similarity,
    has_near_cosines: bool,
) -> Prepared:
    """Check the embeddings, and copy each set with its rows in the given order."""
    xp, columns = backend.xp, [matrix.column for matrix in matrices]
    width = columns[0].shape[1]
    largest, is_whole, _ = survey = _survey(backend, matrices, similarity)
    # No sum within a product passes this, even after the embeddings are centred.
    reach = 1.0 if similarity == "cosine" else 16 * width * largest * largest
    if not math.isfinite(reach):
        raise ValueError(
            f"The embeddings reach {largest:.3g}, so their products would overflow; "
            "scale them down."
        )
    if largest and reach < _LEAST_FLOAT64_REACH:
        raise ValueError(
            f"The embeddings reach only {largest:.3g}, so their products would underflow; "
            "scale them up."
        )
    is_narrow = all(column.dtype.kind == "f" and column.dtype.width <= 32 for column in columns)
    fits = _LEAST_FLOAT32_REACH < reach < float(np.finfo(np.float32).max)
    dtype = FLOAT32 if is_narrow and fits and not (is_whole or has_near_cosines) else FLOAT64
    n_bytes, real = room_for_copy(backend, columns, dtype), getattr(xp, dtype.name)
    if similarity == "euclidean":
        centre = backend.asarray(Column(_centre(survey, dtype), FLOAT64))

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
                block = block - centre
                squares = xp.sum(block * block, axis=1, keepdims=True)
                block = xp.concat([block, squares, xp.ones_like(squares)], axis=1)
            vectors[rows, :] = xp.astype(block, real, copy=False)
        sets.append(Embeddings(vectors, norms))
    is_exact = is_whole and reach < _EXACT_SUMS
    return Prepared(sets, similarity, dtype, n_bytes, is_exact, has_near_cosines)


class _Survey(NamedTuple):
    largest: float
    """The greatest magnitude."""
    is_whole: bool
    columns: HostArray
    """For distances: each column's lowest number, its mean and its highest."""


def _survey(
    backend: Backend, matrices: Sequence[EmbeddingMatrix], similarity: Similarity
) -> _Survey:
    """Check the rows, and find what decides their dtype and their centre."""
    xp, n_rows = backend.xp, sum(matrix.column.shape[0] for matrix in matrices)
    largest, is_whole, shape = 0.0, True, matrices[0].column.shape[1:]
    low, mean, high = (
        xp.full(shape, start, dtype=xp.float64, device=backend.device)
        for start in (math.inf, 0.0, -math.inf)
    )
    for matrix in matrices:
        by_row = []
        for _, block in matrix.blocks():
            with np.errstate(invalid="ignore"):
                by_row.append(xp.max(xp.abs(block), axis=1))
                if similarity == "euclidean":
                    mean += xp.sum(block / n_rows, axis=0)
                    low = xp.minimum(low, xp.min(block, axis=0))
                    high = xp.maximum(high, xp.max(block, axis=0))
            is_whole = is_whole and bool(xp.all(xp.floor(block) == block))
        peaks, name = backend.to_host(xp.concat(by_row)), matrix.column.name
        if not np.isfinite(peaks).all():
            raise bad_rows_error(name, ~np.isfinite(peaks), "a NaN or an infinity")
        if similarity == "cosine" and not peaks.all():
            raise bad_rows_error(name, peaks == 0, "only zeros, and so no cosine")
        largest = max(largest, float(peaks.max()))
    columns = backend.to_host(xp.stack([low, mean, high]))
    return _Survey(largest, is_whole and largest <= _LARGEST_WHOLE, columns)


def _centre(survey: _Survey, dtype: DType) -> HostArray:
    """A point near the mean, whose subtraction rounds nothing and so moves no near duplicate.

    That holds if it makes no number of a column larger, and is a multiple of their coarsest step.
    """
    low, mean, high = survey.columns
    if survey.is_whole:
        whole: HostArray = np.round(mean)
        return whole
    step = np.spacing(np.maximum(-low, high).astype(dtype.storage)).astype(np.float64)
    centre = np.clip(mean, 2 * np.minimum(high, 0), 2 * np.maximum(low, 0))
    exact: HostArray = np.trunc(centre / step) * step
    return exact
