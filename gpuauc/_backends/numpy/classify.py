"""Rows to keys, classes and row counts: the steps that `Rows` lists, as array operations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.records import RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray


class Classified(NamedTuple):
    keys: HostArray
    low: int
    high: int
    """No key is outside these two."""
    is_pos: HostArray
    kept: HostArray | None
    """The rows that are not skipped, or None for all."""
    row_counts: RowCounts

    @property
    def is_neg(self) -> HostArray:
        return ~self.is_pos if self.kept is None else self.kept ^ self.is_pos

    def kept_rows(self) -> tuple[HostArray, HostArray]:
        """The keys of the rows that are not skipped, and which of those are positive."""
        if self.kept is None:
            return self.keys, self.is_pos
        # compress is several times faster than a boolean index, unless the mask has long runs.
        return self.keys.compress(self.kept), self.is_pos.compress(self.kept)


def classify(rows: Rows) -> Classified:
    keys, low, high, nan_scores = _keys(rows.scores)
    # Integer labels are compared as they are stored. Their keys are their bits, XORed with `flip`.
    dtype = rows.labels.dtype
    flip = dtype.top if dtype.kind == "i" else 0
    if dtype.kind == "f":
        labels, _, _, nan_labels = _keys(rows.labels)
    else:
        labels, nan_labels = rows.labels.values.view(dtype.unsigned), None

    kept = heeded = None if rows.ignored is None else labels != rows.ignored ^ flip
    n_faults = [0, 0, 0]
    for i, fault in enumerate((nan_scores, nan_labels, rows.weights and _bad(rows.weights))):
        if fault is not None:
            n_faults[i] = int(np.count_nonzero(fault if heeded is None else fault & heeded))
            kept = ~fault if kept is None else kept & ~fault

    is_pos = np.zeros(keys.size, bool) if rows.positive is None else labels == rows.positive ^ flip
    if kept is not None:
        is_pos &= kept
    n_pos = int(np.count_nonzero(is_pos))
    n_neg = (keys.size if kept is None else int(np.count_nonzero(kept))) - n_pos
    label_range = _label_range(labels, flip, is_pos, kept, n_neg) if n_neg else ()
    row_counts = RowCounts(n_pos, n_neg, *n_faults, *label_range)

    if rows.weights is not None:
        assert kept is not None
        kept &= rows.weights.values != 0
        is_pos &= kept
    return Classified(keys, low, high, is_pos, kept, row_counts)


def _keys(column: Column) -> tuple[HostArray, int, int, HostArray | None]:
    """The keys, a lower and an upper bound on them, and which stand for NaN if any does."""
    dtype, values = column.dtype, column.values
    if not values.size:
        return dtype.keys(values), 0, 0, None
    # argmin and argmax skip the set-up that min and max pay for, which dominates small calls.
    top, bits = dtype.top, values.view(dtype.unsigned)
    if dtype.kind == "f" and (largest := bits.item(bits.argmax())) <= dtype.infinity:
        return bits ^ top, top, top + largest, None  # None is negative or NaN.
    keys = dtype.keys(values)
    low, high = keys.item(keys.argmin()), keys.item(keys.argmax())
    lowest, highest = top - dtype.infinity, top + dtype.infinity
    if dtype.kind != "f" or lowest <= low <= high <= highest:
        return keys, low, high, None
    return keys, low, high, (keys < lowest) | (keys > highest)


def _bad(weights: Column) -> HostArray:
    bad: HostArray = ~((weights.values >= 0) & (weights.values < np.inf))
    return bad


def _label_range(
    labels: HostArray, flip: int, is_pos: HostArray, kept: HostArray | None, n_neg: int
) -> tuple[int, int]:
    """The lowest and highest key of the negatives' labels, which are usually all the same."""
    first = labels.item(is_pos.argmin() if kept is None else (kept ^ is_pos).argmax())
    same = labels == first
    if np.count_nonzero(same if kept is None else same & kept) == n_neg:
        return first ^ flip, first ^ flip
    keys = labels.compress(~is_pos if kept is None else kept ^ is_pos) ^ flip
    return int(keys.min()), int(keys.max())
