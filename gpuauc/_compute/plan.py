"""The key-range planner. It sees only summed histograms, so whoever has them gets the same plan."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpuauc._backends.records import NEGATIVE, POSITIVE, Bins, Table
from gpuauc._compute.histograms import BIN_BITS, KeyHistogram, all_keys
from gpuauc._inputs.dtypes import DType, HostArray
from gpuauc._metrics.metric import RangeTotals

# Each window costs a reading of the rows, so crowded bins this close together share one.
_WINDOW_GAP = 16
_MIN_SPLIT_BITS = 4


class PlannedRange(NamedTuple):
    """One range of a `Plan`, in Python numbers."""

    low: int
    high: int
    n_rows: int
    totals: RangeTotals = RangeTotals.whole(0, 0)
    """Only a metric reads these."""


class Plan(NamedTuple):
    """Disjoint ranges of keys that hold every row, falling. None is empty.

    It is a coarse tie table: the exact one, had the scores in each range been equal.
    """

    low: HostArray
    high: HostArray
    """uint64, both included."""
    n_rows: HostArray
    """At least the rows that `Backend.select` finds there."""
    pos: HostArray
    neg: HostArray
    """int64, or float64 if the weights are."""

    def take(self, index: HostArray) -> Plan:
        return Plan(*(field[index] for field in self))

    def ranges(self, index: HostArray) -> list[PlannedRange]:
        return list(map(PlannedRange, *(field[index].tolist() for field in self[:3])))

    def table(self, dtype: DType) -> Table:
        """An entry for each range, at the score of its lowest key."""
        return Table(dtype.values(self.low.astype(dtype.unsigned)), self.pos, self.neg)


def plan_ranges(
    first: KeyHistogram,
    refine: Callable[[Sequence[Bins]], KeyHistogram],
    dtype: DType,
    max_rows: int,
    n_workers: int = 1,
) -> Plan:
    """Cut the keys into ranges of about equal rows.

    A range has at most `max_rows`, unless it is a single key, whose totals say all about it.
    Ranges are made smaller than that where this gives each of `n_workers` a share.

    `first` is the sum of `count_keys` over all rows, and `refine` gives the sum of their
    `count_windows`, both on the host. It is called only where scores crowd into a bin.
    """
    fair_share = max(min(max_rows, -(-int(first.rows.sum()) // n_workers)), 1)
    windows: Sequence[Bins] = [all_keys(dtype)]
    occupied = _occupied(windows, first)
    while windows := _finer_windows(occupied, fair_share, windows[0].shift):
        kept = np.ones(occupied.low.size, bool)
        for bins in windows:
            offset = occupied.low - np.uint64(bins.low)  # Lower keys wrap around to high offsets.
            kept &= offset >> np.uint64(bins.shift) >= bins.n_bins
        both = zip(occupied.take(kept), _occupied(windows, refine(windows)), strict=True)
        occupied = Plan(*map(np.concatenate, both))
        occupied = occupied.take(np.argsort(occupied.low))
    return _packed(occupied.take(np.arange(occupied.low.size)[::-1]), fair_share, max_rows)


def _occupied(windows: Sequence[Bins], histogram: KeyHistogram) -> Plan:
    """The bins that are not empty, rising."""
    totals = histogram.rows if histogram.weights is None else histogram.weights
    shift = np.uint64(windows[0].shift)
    low = np.concatenate(
        [
            np.uint64(bins.low) + (np.arange(bins.n_bins, dtype=np.uint64) << shift)
            for bins in windows
        ]
    )
    used = np.flatnonzero((totals[:, POSITIVE] > 0) | (totals[:, NEGATIVE] > 0))
    low, totals, n_rows = low[used], totals[used], histogram.rows[used].sum(axis=1)
    high = low + np.uint64((1 << windows[0].shift) - 1)
    return Plan(low, high, n_rows, totals[:, POSITIVE], totals[:, NEGATIVE])


def _finer_windows(occupied: Plan, max_rows: int, shift: int) -> list[Bins]:
    """Windows over the crowded bins, which are all ``2**shift`` keys wide."""
    crowded = occupied.low[occupied.n_rows > max_rows] >> np.uint64(shift)
    if not (shift and crowded.size):
        return []
    groups = np.split(crowded, np.flatnonzero(np.diff(crowded) > _WINDOW_GAP) + 1)
    spans = [(int(group[0]), int(group[-1] - group[0]) + 1) for group in groups]
    spare_bits = BIN_BITS - (sum(width for _, width in spans) - 1).bit_length()
    bits = min(max(spare_bits, _MIN_SPLIT_BITS), shift)
    return [Bins(start << shift, shift - bits, width << bits) for start, width in spans]


def _packed(occupied: Plan, fair_share: int, max_rows: int) -> Plan:
    """Join neighbouring bins, which are falling. Single keys stay apart: they need no rows."""
    is_start = occupied.low == occupied.high
    edges = np.flatnonzero(np.diff(is_start, prepend=True, append=True)).tolist()
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        for cut in _cuts(occupied.n_rows[start:stop], fair_share, max_rows):
            is_start[start + cut] = True
    starts = np.flatnonzero(is_start)
    with np.errstate(over="ignore"):
        totals = [np.add.reduceat(field, starts) for field in occupied[2:]]
    return Plan(np.minimum.reduceat(occupied.low, starts), occupied.high[starts], *totals)


def _cuts(sizes: HostArray, fair_share: int, max_rows: int) -> Iterator[int]:
    """Where each range starts among bins of these sizes."""
    ends = np.cumsum(sizes)
    start = done = 0
    while start < sizes.size:
        yield start
        left = int(ends[-1]) - done
        even = -(-left // -(-left // fair_share))
        enough = int(ends.searchsorted(done + even)) + 1
        start = min(enough, int(ends.searchsorted(done + max_rows, "right")))
        done = int(ends[start - 1])
