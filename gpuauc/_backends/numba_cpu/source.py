"""Rows described in one record, so that one compiled kernel reads every dtype."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.numba_cpu.reader import HIGH_KEY, LOW_KEY, compile_reader
from gpuauc._backends.numba_cpu.threads import zeros_apart
from gpuauc._backends.records import N_COUNTERS, RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray

_ENCODING = np.dtype(
    [
        ("address", "i8"),  # 0 for a column that is absent.
        ("itemsize", "i8"),
        ("flip", "u8"),  # Bits up to `plain` have the key `bits ^ flip`, and others `-bits`.
        ("plain", "u8"),
        ("lowest", "u8"),  # A key outside these two is a fault.
        ("highest", "u8"),
    ]
)
_SOURCE = np.dtype(
    [
        ("reader", "i8"),
        ("labels", _ENCODING),
        ("scores", _ENCODING),
        ("weights", _ENCODING),
        ("has_positive", "u8"),
        ("positive", "u8"),
        ("has_ignored", "u8"),
        ("ignored", "u8"),
        ("segments", "i8"),
        ("n_segments", "i8"),
        ("low", "u8"),
        ("span", "u8"),
        ("shift", "i8"),
        ("bin_mask", "i8"),
        ("n_bins", "i8"),
    ]
)
_readers: dict[object, Any] = {}  # None is ever dropped, since kernels hold their addresses.


class Grid(NamedTuple):
    """Keys from `low` to `high` in bins, as `Bins` has them. The shift may be the whole width."""

    low: int
    high: int
    shift: int

    @property
    def n_bins(self) -> int:
        return ((self.high - self.low) >> self.shift) + 1


def describe(rows: Rows, grid: Grid, n_bins: int | None = None) -> Any:
    """The record that `read_block` takes. It holds addresses, so `rows` must outlive its use.

    Each segment has `n_bins` bins, by default those that the grid needs.
    """
    weights: tuple[int, ...] = (0, 0, 0, 0, 0, 0)
    if rows.weights is not None:
        dtype = rows.weights.dtype
        heaviest = dtype.top + dtype.infinity - 1 if dtype.kind == "f" else dtype.max_key
        weights = (*_encoded(rows.weights)[:-2], dtype.top, heaviest)
    fields = (
        _reader(rows.labels.dtype, rows.scores.dtype),
        _encoded(rows.labels),
        _encoded(rows.scores),
        weights,
        rows.positive is not None,
        rows.positive or 0,
        rows.ignored is not None,
        rows.ignored or 0,
        0 if rows.segments is None else rows.segments.values.ctypes.data,
        rows.n_segments,
        grid.low,
        grid.high - grid.low,
        # With one bin the shift may be the key's whole width, which no processor shifts by.
        *((grid.shift, -1) if grid.n_bins > 1 else (0, 0)),
        n_bins or grid.n_bins,
    )
    return np.array(fields, _SOURCE)[()]


def whole_range(dtype: DType) -> Grid:
    """Every key in one bin."""
    return Grid(0, dtype.max_key, dtype.width)


def key_type(dtype: DType) -> np.dtype[Any]:
    """The dtype in which kernels hold keys. Two are enough, and each is compiled for."""
    return np.dtype(np.uint64 if dtype.width == 64 else np.uint32)


def new_counters(n_parts: int) -> HostArray:
    return zeros_apart(n_parts, HIGH_KEY + 1, np.dtype(np.uint64))[:, : HIGH_KEY + 1]


def read_counters(counters: HostArray) -> tuple[RowCounts, int, int]:
    """All parts' row counts, and bounds on their keys, which those of skipped rows may widen."""
    parts = counters.tolist()
    row_counts = functools.reduce(
        RowCounts.merged, (RowCounts.from_counters(p[:N_COUNTERS]) for p in parts)
    )
    low = max(part[LOW_KEY] for part in parts) ^ (2**64 - 1)
    return row_counts, low, max(part[HIGH_KEY] for part in parts)


def _reader(labels: DType, scores: DType) -> int:
    dtypes = (labels.unsigned, scores.unsigned, key_type(scores))
    reader = _readers.get(dtypes) or _readers.setdefault(dtypes, compile_reader(_SOURCE, *dtypes))
    return int(reader.address)


def _encoded(column: Column) -> tuple[int, ...]:
    values, dtype = column.values, column.dtype
    top, place = dtype.top, (values.ctypes.data, values.itemsize)
    if dtype.kind == "f":
        return (*place, top, top - 1, top - dtype.infinity, top + dtype.infinity)
    return (*place, top if dtype.kind == "i" else 0, dtype.max_key, 0, dtype.max_key)
