"""Rows described in one record, so that one compiled kernel reads every dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from gpuauc._backends.numba_cpu import reader
from gpuauc._backends.numba_cpu.compiling import callback
from gpuauc._backends.numba_cpu.reader import HIGH_KEY, LOW_KEY
from gpuauc._backends.numba_cpu.threads import zeros_apart
from gpuauc._backends.records import N_COUNTERS, RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, UINT8, DType, HostArray

_COLUMN = np.dtype(
    [
        ("stage", "i8"),  # The address of the function that reads it.
        ("address", "i8"),  # All fields are 0 for a column that is absent.
        ("itemsize", "i8"),
        ("flip", "u8"),  # These two are for `to_key`.
        ("plain", "u8"),
        ("lowest", "u8"),  # A key outside these two is a NaN, or a bad weight.
        ("highest", "u8"),
    ]
)
_ABSENT = (0,) * len(_COLUMN.descr)
# A label is this one if `label & mask == bits`.
_LABEL = np.dtype([("mask", "u8"), ("bits", "u8")])
_SOURCE = np.dtype(
    [
        ("read_block", "i8"),  # The addresses of those functions of `reader`.
        ("find_label_range", "i8"),
        ("add_segments", "i8"),
        ("labels", _COLUMN),
        ("scores", _COLUMN),
        ("weights", _COLUMN),
        ("positive", _LABEL),
        ("ignored", _LABEL),
        ("labels_are_classes", "i8"),  # Whether the bits 0 and 1 stand for those classes.
        ("infinite_label", "u8"),  # No other label has a greater magnitude, except for NaNs.
        ("segments", "i8"),
        ("n_segments", "i8"),
        ("low", "u8"),
        ("span", "u8"),
        ("shift", "i8"),
        ("bin_mask", "i8"),
        ("n_bins", "i8"),
    ]
)
# The words of the record that hold the addresses of the labels, scores, weights and segments.
_WORDS = np.arange(_SOURCE.itemsize // 8, dtype=np.int64).view(_SOURCE)[0]
_ADDRESSES = (
    *(int(_WORDS[column]["address"]) for column in ("labels", "scores", "weights")),
    int(_WORDS["segments"]),
)
_compiled: dict[object, Any] = {}  # Entries are never removed, since kernels hold their addresses.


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
    labels, scores, positive, ignored, weights, segments, n_segments = rows
    names = labels.dtype.name, scores.dtype.name, weights and weights.dtype.name
    words = _without_addresses(*names, positive, ignored, n_segments, grid, n_bins).copy()
    for word, column in zip(_ADDRESSES, (labels, scores, weights, segments), strict=True):
        if column is not None:
            words[word] = column.values.ctypes.data
    return np.frombuffer(words, _SOURCE)[0]  # Sooner than a view, which NumPy checks in Python.


def describe_scores(scores: Column, grid: Grid) -> Any:
    """The same for scores with no labels, which are all read as negatives."""
    source = describe(Rows(Column(np.empty(0, np.uint8), UINT8), scores), grid)
    source["labels"]["stage"] = _address(reader.read_no_labels, "u1 : i1 u8")
    return source


@functools.lru_cache(64)  # Building it takes as long as reading some ten thousand rows.
def _without_addresses(
    label_type: str,
    score_type: str,
    weight_type: str | None,
    positive_key: int | None,
    ignored_key: int | None,
    n_segments: int,
    grid: Grid,
    n_bins: int | None,
) -> HostArray:
    """The record, as 64-bit words."""
    labels, scores = DTYPES[label_type], DTYPES[score_type]
    of_labels, key_size = f"u{labels.width // 8} : i1 u8", key_type(scores).itemsize
    score_stage = _address(reader.read_scores, f"u{scores.width // 8} : i1 u{key_size} u4 u8")
    positive, ignored = _label(positive_key, labels), _label(ignored_key, labels)
    fields = (
        _address(reader.read_block, ": u8 u4 u8"),
        _address(reader.find_label_range, of_labels),
        _address(reader.add_segments, ": u4") if n_segments > 1 else 0,
        _column(_address(reader.read_labels, of_labels), labels),
        _column(score_stage, scores),
        _ABSENT if weight_type is None else _weights(DTYPES[weight_type]),
        positive,
        ignored,
        positive == (labels.max_key, 1) and (ignored_key is None or ignored[1] > 1),
        labels.infinity or labels.max_key,
        0,
        n_segments,
        grid.low,
        grid.high - grid.low,
        # With one bin the shift may be the key's whole width, which no processor shifts by.
        *((grid.shift, -1) if grid.n_bins > 1 else (0, 0)),
        n_bins or grid.n_bins,
    )
    return np.array([fields], _SOURCE).view(np.int64)


def whole_range(dtype: DType) -> Grid:
    """Every key in one bin."""
    return Grid(0, dtype.max_key, dtype.width)


def signed_range(dtype: DType) -> Grid:
    """Every key in one bin, and in order as a `signed_type`, which vectors compare sooner."""
    low = dtype.top if dtype.width >= 32 else 0
    return Grid(low, low + dtype.max_key, dtype.width)


def signed_type(dtype: DType) -> np.dtype[Any]:
    return np.dtype(np.int64 if dtype.width == 64 else np.int32)


def key_type(dtype: DType) -> np.dtype[Any]:
    """The dtype in which `read_block` gives keys: 32 bits, unless the scores have 64."""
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


def _address(function: Callable[..., None], pointers: str) -> int:
    """Compile a function of `reader`, unless that is done, and give its address.

    Its arguments are the source, then `start` and `n` among pointers. `pointers` lists the dtypes
    that those point to, with a colon for the two integers.
    """
    if (function, pointers) not in _compiled:
        before, after = (
            [numba.types.CPointer(numba.from_dtype(np.dtype(name))) for name in names.split()]
            for names in pointers.split(":")
        )
        signature = numba.void(numba.from_dtype(_SOURCE), *before, numba.int64, numba.int64, *after)
        variant = "".join(filter(str.isalnum, pointers))
        _compiled.setdefault((function, pointers), callback(function, signature, f"{variant}_"))
    return int(_compiled[function, pointers].address)


def _column(stage: int, dtype: DType) -> tuple[int, ...]:
    top, max_key = dtype.top, dtype.max_key
    head = (stage, 0, dtype.width // 8)
    if dtype.kind == "f":
        return (*head, top, top - 1, top - dtype.infinity, top + dtype.infinity)
    return (*head, top if dtype.kind == "i" else 0, max_key, 0, max_key)


def _weights(dtype: DType) -> tuple[int, ...]:
    stage = _address(reader.read_weights, f"u{dtype.width // 8} : i1 u4 u8")
    heaviest = dtype.top + dtype.infinity - 1 if dtype.kind == "f" else dtype.max_key
    return (*_column(stage, dtype)[:-2], dtype.top, heaviest)


def _label(key: int | None, dtype: DType) -> tuple[int, int]:
    """The mask and the bits by which labels with this key are known."""
    if key is None:
        return 0, 1
    if dtype.kind == "f" and key == dtype.top:  # Both zeros.
        return dtype.top - 1, 0
    if dtype.kind == "f" and key < dtype.top:
        return dtype.max_key, -key & dtype.max_key
    return dtype.max_key, key if dtype.kind == "u" else key ^ dtype.top
