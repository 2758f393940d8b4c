"""The histograms from which key ranges are planned. Those of two sets of rows add up."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import N_COUNTERS, Bins, Rows
from gpuauc._compute.rows import FAN_OUT, partition
from gpuauc._inputs.dtypes import FLOAT64, Array, DType, HostArray
from gpuauc._metrics.running import finite_totals

BIN_BITS = 16
"""A histogram of 2**16 bins takes 1 MiB, and resolves 16-bit keys in one pass."""


class KeyHistogram(NamedTuple):
    """Arrays of shape ``(bins, 2)``, negatives then positives."""

    rows: Array
    """int64. Rows of zero weight may be among them."""
    weights: Array | None = None
    """The sums of the weights, in their dtype, if there are any."""

    @np.errstate(over="ignore")  # Weights that overflow are refused with the plan's totals.
    def add(self, other: KeyHistogram) -> None:
        for mine, theirs in zip(self, other, strict=True):
            if mine is not None:
                mine += theirs

    def merged(self, other: KeyHistogram) -> KeyHistogram:
        """The sum of two on the host, which stay as they are."""
        total = copy.deepcopy(self)
        total.add(other)
        return total

    @np.errstate(over="ignore")
    def class_totals(self) -> tuple[float, float]:
        """Of one on the host: the positives' rows or weight, and the negatives'."""
        neg, pos = (self.rows if self.weights is None else self.weights).T
        return finite_totals(pos.sum().item(), neg.sum().item())

    def to_host(self, backend: Backend) -> KeyHistogram:
        weights = None if self.weights is None else backend.to_host(self.weights)
        return KeyHistogram(backend.to_host(self.rows), weights)


def all_keys(dtype: DType) -> Bins:
    """The bins of `count_keys`."""
    bits = min(dtype.width, BIN_BITS)
    return Bins(0, dtype.width - bits, 1 << bits)


def new_counters(backend: Backend) -> Array:
    return backend.xp.zeros(N_COUNTERS, dtype=backend.xp.int64, device=backend.device)


def occupied_bins(totals: HostArray) -> HostArray:
    return np.flatnonzero(np.logical_or(totals[:, 0], totals[:, 1])).astype(np.int64, copy=False)


def count_keys(backend: Backend, rows: Rows, counters: Array) -> KeyHistogram:
    """The first histogram, over all keys. The row counts are added into `counters`."""
    return _count(backend, rows, all_keys(rows.scores.dtype), counters)


def count_windows(backend: Backend, rows: Rows, windows: Sequence[Bins]) -> KeyHistogram:
    """The histograms that the planner asks for, end to end."""
    parts = iter([rows] * len(windows))
    if len(windows) > FAN_OUT:
        parts = partition(backend, rows, [(bins.low, bins.high) for bins in windows])
    unread = new_counters(backend)
    counted = [
        _count(backend, part, bins, unread) for part, bins in zip(parts, windows, strict=True)
    ]
    concat = backend.xp.concat
    weights = None if rows.weights is None else concat([part.weights for part in counted])
    return KeyHistogram(concat([part.rows for part in counted]), weights)


def _count(backend: Backend, rows: Rows, bins: Bins, counters: Array) -> KeyHistogram:
    xp = backend.xp
    weighted = rows.weights is not None and rows.weights.dtype == FLOAT64
    dtype = xp.float64 if weighted else xp.int64
    out = xp.zeros((1, bins.n_bins, 2), dtype=dtype, device=backend.device)
    backend.histogram(rows, bins, out, counters)
    if rows.weights is None:
        return KeyHistogram(out[0, ...])
    bare = _count(backend, rows._replace(weights=None), bins, new_counters(backend))
    return KeyHistogram(bare.rows, out[0, ...])
