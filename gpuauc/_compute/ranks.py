"""The exact metric of rows that several processes hold, none of which gets them all.

Every rank calls these functions in step, within its backend's scope, with classified rows (perhaps
none) whose dtype, columns and having of weights are the same on all. All return the same value.
A rank may raise anywhere, as when it runs out of memory: its `Group` then tells the others.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._compute.columns import AveragedMetric
from gpuauc._compute.histograms import Histogram, count_keys, count_windows, new_counters
from gpuauc._compute.plan import KeyRange, plan_ranges
from gpuauc._compute.ranges import Ranges, summarize
from gpuauc._compute.rows import column_blocks, fields, join, partition, with_arrays
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics import segments
from gpuauc._metrics.metric import HOST, Metric, Part
from gpuauc._metrics.segments import PerSegment

Item = TypeVar("Item")

_NO_LIMIT = 2**62


class Group(ABC):
    """Processes that can talk to each other. Every method is a collective."""

    rank: int
    size: int

    @abstractmethod
    def gather(self, item: Item) -> list[Item]:
        """Every rank's picklable item."""

    @abstractmethod
    def sum(self, array: HostArray) -> HostArray:
        """The sum of every rank's int64 or float64 array, in a new one."""

    @abstractmethod
    def exchange(
        self, backend: Backend, columns: list[Column], sent: Sequence[int], received: Sequence[int]
    ) -> list[Array]:
        """Send each rank in turn so many items of each column, and join what they send here."""


def across_ranks(wanted: AveragedMetric, backend: Backend, rows: Rows, group: Group) -> Any:
    if wanted.is_pooled:
        ranges = _ranges(wanted.metric, backend, rows, group)
        return ranges.combine(_summarize(wanted.metric, backend, rows, ranges.needed, group))
    if rows.n_segments >= group.size:
        mine = own_columns(backend, rows, group)
        parts = group.gather(wanted.columns_of_rows(backend, mine))
    else:
        parts = [
            _one_column(wanted, backend, column_blocks(backend, rows, [(i, i + 1)]), group)
            for i in range(rows.n_segments)
        ]
    return wanted.averaged(segments.joined(HOST, parts))


def _ranges(metric: Metric[Item], backend: Backend, rows: Rows, group: Group) -> Ranges[Item]:
    def summed(own: Histogram) -> Histogram:
        counts, weights = own.to_host(backend)
        return Histogram(group.sum(counts), None if weights is None else group.sum(weights))

    plan = plan_ranges(
        summed(count_keys(backend, rows, new_counters(backend))),
        lambda windows: summed(count_windows(backend, rows, windows)),
        rows.scores.dtype,
        _NO_LIMIT,
        group.size,
    )
    return Ranges(metric, plan, rows.scores.dtype)


def _summarize(
    metric: Metric[Any], backend: Backend, rows: Rows, ranges: list[KeyRange], group: Group
) -> list[Part]:
    """Deal the ranges of keys to the ranks, one each at a time."""

    def deal(dealt: Sequence[KeyRange]) -> tuple[Rows, list[int]]:
        pieces = list(partition(backend, rows, [(keys.low, keys.high) for keys in dealt]))
        sent = [piece.size for piece in pieces] + [0] * (group.size - len(pieces))
        return join(backend, pieces, sum(sent)), sent

    def own_part(mine: Rows, dealt: Sequence[KeyRange]) -> Part | None:
        has_one = group.rank < len(dealt)
        return summarize(metric, backend, mine, dealt[group.rank]) if has_one else None

    parts = []
    for start in range(0, len(ranges), group.size):
        dealt = ranges[start : start + group.size]
        mine = _exchange(backend, *deal(dealt), group)
        parts += [part for part in group.gather(own_part(mine, dealt)) if part]
        del mine
    return parts


def _one_column(wanted: AveragedMetric, backend: Backend, rows: Rows, group: Group) -> PerSegment:
    ranges = _ranges(wanted.metric, backend, rows, group)
    found = wanted.columns_of_totals(np.array([[ranges.class_totals[::-1]]]))
    if not found.defined[0]:  # Its value is then that of one bin, and no warning is due yet.
        return found
    value = ranges.combine(_summarize(wanted.metric, backend, rows, ranges.needed, group))
    return found._replace(values=np.array([value]))


def own_columns(backend: Backend, rows: Rows, group: Group) -> Rows:
    """All ranks' rows of this rank's block of columns. There is a column for each rank or more."""
    n_columns = rows.n_segments
    blocks = list(itertools.pairwise(i * n_columns // group.size for i in range(group.size + 1)))
    widths = [stop - start for start, stop in blocks]
    sent = [rows.size // n_columns * width for width in widths]
    mine = _exchange(backend, column_blocks(backend, rows, blocks), sent, group)
    return mine._replace(n_segments=widths[group.rank])


def _exchange(backend: Backend, rows: Rows, sent: list[int], group: Group) -> Rows:
    received = [sizes[group.rank] for sizes in group.gather(sent)]
    return with_arrays(rows, group.exchange(backend, fields(rows), sent, received))
