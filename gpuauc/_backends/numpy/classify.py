"""Rows to keys, classes and row counts: the steps that `Rows` lists, as array operations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.records import RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray


class Classified(NamedTuple):
    keys: HostArray
    is_pos: HostArray
    is_neg: HostArray
    row_counts: RowCounts

    def sorted_sides(self) -> tuple[HostArray, HostArray]:
        """The positives' keys and the negatives', each rising."""
        # compress is several times faster than a boolean index when the classes are mixed.
        pos, neg = self.keys.compress(self.is_pos), self.keys.compress(self.is_neg)
        pos.sort()
        neg.sort()
        return pos, neg


def classify(rows: Rows) -> Classified:
    keys = rows.scores.dtype.keys(rows.scores.values)
    labels = rows.labels.dtype.keys(rows.labels.values)
    live = None if rows.ignored is None else labels != rows.ignored
    faults = [
        _nans(keys, rows.scores.dtype),
        _nans(labels, rows.labels.dtype),
        None if rows.weights is None else _bad_weights(rows.weights),
    ]
    n_faults = [
        0 if fault is None else int(np.count_nonzero(fault if live is None else fault & live))
        for fault in faults
    ]
    for fault in faults:
        if fault is not None:
            live = ~fault if live is None else live & ~fault

    is_pos = np.zeros(keys.size, bool) if rows.positive is None else labels == rows.positive
    is_neg = ~is_pos
    if live is not None:
        is_pos &= live
        is_neg &= live
    n_pos, n_neg = int(np.count_nonzero(is_pos)), int(np.count_nonzero(is_neg))
    row_counts = RowCounts(n_pos, n_neg, *n_faults, *_label_range(labels, is_neg, n_neg))

    if rows.weights is not None:
        counted = rows.weights.values != 0
        is_pos &= counted
        is_neg &= counted
    return Classified(keys, is_pos, is_neg, row_counts)


def _nans(keys: HostArray, dtype: DType) -> HostArray | None:
    """Which keys stand for NaN, or None if none does."""
    if dtype.kind != "f" or not keys.size:
        return None
    lowest, highest = dtype.top - dtype.infinity, dtype.top + dtype.infinity
    # argmin and argmax skip the set-up that min and max pay for, which dominates small calls.
    if lowest <= keys.item(keys.argmin()) and keys.item(keys.argmax()) <= highest:
        return None
    return (keys < lowest) | (keys > highest)


def _bad_weights(weights: Column) -> HostArray:
    bad: HostArray = ~((weights.values >= 0) & (weights.values < np.inf))
    return bad


def _label_range(labels: HostArray, is_neg: HostArray, n_neg: int) -> tuple[int, ...]:
    if not n_neg:
        return ()
    first = labels.item(is_neg.argmax())
    same = labels == first
    same &= is_neg
    if np.count_nonzero(same) == n_neg:
        return first, first
    negatives = labels.compress(is_neg)
    return int(negatives.min()), int(negatives.max())
