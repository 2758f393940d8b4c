"""Small arguments, full of edge cases, for a primitive, of the same types as those of a real call.

With those types, a check runs the kernels that the call will run, and compiles no others.
"""

from __future__ import annotations

import random
from collections.abc import Hashable
from typing import Any

import numpy as np

from gpuauc._backends.defaults.gaps import index_gaps
from gpuauc._backends.defaults.keys import keys_of
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc._backends.records import N_COUNTERS, Bins, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, INT32, DType, HostArray

_SEGMENTS = 3
_COLUMNS = 41  # More than a warp has lanes.
# With two classes, more cells than any GPU's shared memory holds.
_BIN_BITS = 15


def types_of(argument: Any) -> Hashable:
    """All about a primitive's argument that decides which kernels take it."""
    if isinstance(argument, Rows):
        columns = (argument.labels, argument.scores, argument.weights, argument.segments)
        return (*map(types_of, columns), argument.ignored is None, argument.n_segments == 1)
    if isinstance(argument, Column):
        return argument.dtype.name
    return getattr(argument, "dtype", argument is None)


def edge_case_arguments(
    primitive: str, like: tuple[Any, ...], n_rows: int, zero_bits: int = 0
) -> tuple[Any, ...]:
    """Host arguments with the types of those in `like`, and about this many rows."""
    draw = _Draw(n_rows - n_rows % _SEGMENTS, zero_bits)
    first = like[0]
    if primitive == "one_vs_rest":
        return _matrix_arguments(like[1].dtype, n_rows)
    if primitive == "to_float64":
        rounds = len(like) > 1 and like[1] is not None
        return draw.scores(first.dtype), 2 if rounds else None
    if primitive == "count_in_gaps":
        return _gap_arguments(draw.scores(first.dtype))
    if primitive == "count_by_row":
        return _row_arguments(draw.scores(first.dtype))
    if not isinstance(first, Rows):
        return _array_arguments(primitive, draw, draw.amounts("float" in str(first.dtype)))
    rows, dtype = draw.rows(first), first.scores.dtype
    counters = np.zeros(N_COUNTERS, np.int64)
    match primitive:
        case "classify":
            return rows, counters
        case "select":
            return rows, dtype.max_key // 5, dtype.max_key - dtype.max_key // 5
        case "focused_table":
            return rows, Choices()
        case "precision_sum" | "weighted_precision":
            return rows, 5, 7
        case "histogram":
            bits = min(dtype.width, _BIN_BITS)
            shift = dtype.width - bits
            bins = Bins(3 << shift, shift, 2**bits - 5)  # Some rows fall off each end.
            total = np.int64 if rows.weights is None else rows.weights.dtype.storage
            return rows, bins, np.ones((rows.n_segments, bins.n_bins, 2), total), counters
    return (rows,)


class Choices:
    """A `Focus` that lists some ranges and counts others, and keeps what it said."""

    asked: tuple[HostArray, HostArray, HostArray] | None = None
    """The rows of each range, and the two masks."""

    def __call__(self, pos: HostArray, neg: HostArray) -> tuple[HostArray, HostArray]:
        sizes, stretch = pos + neg, np.arange(pos.size) // 7 % 4
        # The busiest range is counted, so that a count of any size has a long tie to deal with.
        is_busiest = sizes == sizes.max()
        self.asked = sizes, (stretch == 1) & ~is_busiest, (stretch >= 2) | is_busiest
        return self.asked[1:]


def _matrix_arguments(dtype: DType, n_cells: int) -> tuple[Any, ...]:
    """One class has over a quarter of the rows, and the last has none."""
    n_rows = n_cells // _COLUMNS
    classes = (_Draw(n_rows).below(3 * _COLUMNS // 2) - _COLUMNS // 2 - 1).clip(0)
    scores = _Draw(n_rows * _COLUMNS).scores(dtype)
    return Column(classes.astype(np.int32), INT32), scores, _COLUMNS


def _gap_arguments(scores: Column) -> tuple[Any, ...]:
    """Edges at most of the scores' narrow band: more than a block counts in shared memory."""
    dtype, steps = scores.dtype, np.arange(4000, dtype=f"i{scores.dtype.width // 8}")
    keys = dtype.top // 2 + steps[steps % 7 > 1]
    gaps = index_gaps(NumpyBackend(), keys[:-1], int(keys[-1]), dtype)
    lowest = np.full_like(gaps.edges, dtype.top - 1)
    return scores, gaps, np.ones((lowest.size, 2), np.int64), lowest


def _row_arguments(scores: Column) -> tuple[Any, ...]:
    """A third of each row's scores are its edges: more than a block counts in shared memory."""
    bits = scores.values.view(scores.dtype.unsigned).reshape(_SEGMENTS, -1)
    bits[0] //= 3  # So that the rows' highest keys differ.
    keys = keys_of(NumpyBackend(), scores).reshape(_SEGMENTS, -1)
    edges = np.sort(keys[:, ::3], axis=1)
    edges[0, 5:] = edges[0, -1]
    return scores, edges, np.ones((*edges.shape, 2), np.int64), edges[:, 0].copy()


def _array_arguments(primitive: str, draw: _Draw, values: HostArray) -> tuple[HostArray, ...]:
    match primitive:
        case "scatter_add":
            index = draw.below(64) ** 2 // 64  # Crowded at one end.
            return np.ones(64, values.dtype), index, values
        case "segmented_cumsum":
            return values, np.array([0, 0, 1, 33, 33, values.size - 5, values.size])
    return (values,)


class _Draw:
    """Seeded columns. Importing `numpy.random` would take longer than a whole check."""

    def __init__(self, size: int, zero_bits: int = 0) -> None:
        self._size, self._zero_bits, self._random = size, zero_bits, random.Random(0)

    def bits(self, dtype: np.dtype[Any]) -> HostArray:
        return np.frombuffer(self._random.randbytes(self._size * dtype.itemsize), dtype).copy()

    def below(self, stop: int) -> HostArray:
        return self.bits(np.dtype(np.uint32)).astype(np.int64) % stop

    def amounts(self, as_floats: bool) -> HostArray:
        """Too long for float32, yet so short that float64 adds them exactly in any order."""
        amounts = self.below(2**30)
        return amounts / 2**28 if as_floats else amounts

    def scores(self, dtype: DType) -> Column:
        """Any bits at all, a narrow band with many ties, one long tie, and the extremes."""
        bits, share = self.bits(dtype.unsigned), self.below(8)
        band = dtype.top // 2
        bits[share < 3] = band + bits[share < 3] % min(band, 4096)
        bits[self._size // 2 : self._size * 2 // 3] = band + 1
        extremes = [0, 1, dtype.top - 1, dtype.infinity, max(dtype.infinity - 1, 0)]
        extremes += [dtype.top | extreme for extreme in extremes]
        bits[::97] = np.resize(np.array(extremes, dtype.unsigned), bits[::97].size)
        bits = bits & 1 if dtype == BOOL else bits >> self._zero_bits << self._zero_bits
        return Column(bits.view(dtype.storage), dtype)

    def rows(self, like: Rows) -> Rows:
        dtype = like.labels.dtype
        ignores = like.ignored is not None and dtype != BOOL
        # The labels' bits are 0 or 1, and now and then 2 if there is a label to ignore.
        labels = (self.below(5) < 2).astype(dtype.unsigned)
        if ignores:
            labels[::11] = 2
        positive, ignored = dtype.keys(np.array([1, 2], dtype.unsigned)).tolist()
        weights = like.weights and Column(self._weights(like.weights.dtype), like.weights.dtype)
        n_segments = 1 if like.n_segments == 1 else _SEGMENTS
        segments = None
        if like.segments is not None:  # Of three, the middle one is left empty.
            segments = Column((self.below(2) * (n_segments - 1)).astype(np.int32), INT32)
        return Rows(
            Column(labels.view(dtype.storage), dtype),
            self.scores(like.scores.dtype),
            positive,
            None if like.ignored is None else ignored,
            weights,
            segments,
            n_segments,
        )

    def _weights(self, dtype: DType) -> HostArray:
        weights = self.amounts(dtype.kind == "f")
        weights[::13] = 0
        weights[5:8] = (-1, np.nan, np.inf) if dtype.kind == "f" else -1
        return weights.astype(dtype.storage)
