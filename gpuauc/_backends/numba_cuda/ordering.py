"""Rows on the device with their classes, and the orders in which the primitives need them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.columns import bits_of, coded
from gpuauc._backends.numba_cuda.kernels import runs
from gpuauc._backends.numba_cuda.kernels.classify import classify
from gpuauc._backends.numba_cuda.kernels.compact import indices_where, keys_where
from gpuauc._backends.numba_cuda.kernels.copy import take
from gpuauc._backends.numba_cuda.kernels.scan import sum_within_runs
from gpuauc._backends.numba_cuda.kernels.sort import sort_rows
from gpuauc._backends.numba_cuda.keys import UNCHANGED, Coded
from gpuauc._backends.numba_cuda.toolkit import Int8s, Int32s, Int64s, Totals, Words
from gpuauc._backends.records import NEGATIVE, POSITIVE, RowCounts, Rows


class Runs(NamedTuple):
    """A tie table on the device: by rising segment, then by falling key."""

    keys: Words
    segments: Int32s
    pos: Totals
    neg: Totals


class ClassifiedKeys(NamedTuple):
    """Rows after the first pass. Weights and segments that were not given are empty."""

    classes: Int8s
    scores: Coded
    weights: Totals
    segments: Int32s
    n_segments: int
    row_counts: RowCounts

    @classmethod
    def of(cls, rows: Rows) -> ClassifiedKeys:
        scores = coded(rows.scores)
        if rows.weights is None:
            weights = Coded(device.empty(0, np.int64), UNCHANGED)
            totals = weights.bits
        else:
            weights = coded(rows.weights)
            totals = weights.bits.view(rows.weights.dtype.storage)
        segments = device.empty(0, np.int32) if rows.segments is None else bits_of(rows.segments)
        classes, row_counts = classify(rows, coded(rows.labels), scores, weights)
        return cls(classes, scores, totals, segments, int(rows.n_segments), row_counts)

    def keys(self, row_class: int) -> Words:
        """One class's keys, in a new array."""
        return keys_where(self.scores, self.classes, row_class)

    def by_key(self, *classes: int, falling: bool = False) -> tuple[Words, Int64s]:
        """These classes' keys in order, and the row of each."""
        rows = indices_where(self.classes, *classes)
        return sort_rows(self._keys_at(rows), rows, falling=falling)

    def runs(self) -> Runs:
        keys, rows = self.by_key(NEGATIVE, POSITIVE, falling=True)
        segments = runs.segments_of(rows, self.segments, self.n_segments)
        if self.n_segments > 1:
            del keys
            segments, rows = sort_rows(segments, rows)
            keys = self._keys_at(rows)
        is_last = runs.flag_run_ends(keys, segments)
        ends = indices_where(is_last, 1)
        keys, segments = take(keys, ends), take(segments, ends)

        def totals(row_class: int) -> Totals:
            bits = runs.weigh_class(rows, self.classes, row_class, self.weights.view(np.int64))
            sum_within_runs(bits.view(self.weights.dtype), is_last)
            return take(bits, ends).view(self.weights.dtype)

        return Runs(keys, segments, totals(POSITIVE), totals(NEGATIVE))

    def _keys_at(self, rows: Int64s) -> Words:
        return take(self.scores.bits, rows, self.scores.coding)
