"""The exact metric of rows that several processes hold, none of which gets them all.

Every rank calls these functions in step, within its backend's scope, with classified rows (perhaps
none) whose dtype, columns and having of weights are the same on all. All return the same value.
Whatever a rank does with its own rows goes through `Group.agree` or `Group.guard`: it may run out
of memory, and the others would then wait for it in their next collective.
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics import segments
from gpuauc._metrics.segments import PerSegment
from gpuauc._sharding.combine import (
    Correction,
    combine,
    count_range,
    open_ranges,
    plan_totals,
)
from gpuauc._sharding.histograms import Histogram, count_keys, count_windows, new_counters
from gpuauc._sharding.plan import KeyRange, Plan, plan_ranges
from gpuauc._sharding.rows import partition
from gpuauc._streaming.arrange import column_blocks, fields, joined, with_arrays
from gpuauc._streaming.goal import HOST, Goal

Item = TypeVar("Item")

_NO_LIMIT = 2**62
_PASSED_ON = (TypeError, ValueError, MemoryError)


class Group(ABC):
    """Processes that can talk to each other. Every method is a collective."""

    rank: int
    size: int

    @abstractmethod
    def gather(self, item: Item) -> list[Item]:
        """Every rank's small, picklable item."""

    @abstractmethod
    def sum(self, array: HostArray) -> HostArray:
        """The sum of every rank's int64 or float64 array, in a new one."""

    @abstractmethod
    def exchange(
        self, backend: Backend, columns: list[Column], sent: Sequence[int], received: Sequence[int]
    ) -> list[Array]:
        """Send each rank in turn so many items of each column, and join what they send here."""

    def agree(self, work: Callable[[], Item]) -> list[Item]:
        """Every rank's result of some work. If it fails on any, it raises on all."""
        cause = result = failure = None
        try:
            result = work()
        except Exception as error:  # Whatever it is, the other ranks must not be left waiting.
            kind = next((kind for kind in _PASSED_ON if isinstance(error, kind)), RuntimeError)
            cause, failure = error, kind(f"On rank {self.rank}: {error}")
        outcomes = self.gather((result, failure))
        for _, failure in outcomes:
            if failure is not None:
                raise failure from cause
        return [result for result, _ in outcomes]  # type: ignore[misc]

    def guard(self, work: Callable[[], Item]) -> Item:
        """As `agree`, for a result that stays on its own rank."""
        own: list[Item] = []
        self.agree(lambda: own.append(work()))
        return own.pop()


def across_ranks(goal: Goal, backend: Backend, rows: Rows, group: Group) -> float | HostArray:
    if goal.is_pooled:
        plan = _plan(backend, rows, group)
        if not all(plan_totals(plan)):
            return goal.of_totals(_undivided(plan))
        return _by_key_range(goal, backend, rows, plan, group)
    if rows.n_segments >= group.size:
        parts = _by_column(goal, backend, rows, group)
    else:
        takes = (
            partial(column_blocks, backend, rows, [(i, i + 1)]) for i in range(rows.n_segments)
        )
        parts = [_one_column(goal, backend, group.guard(take), group) for take in takes]
    return goal.averaged(segments.joined(HOST, parts))


def _plan(backend: Backend, rows: Rows, group: Group) -> Plan:
    def summed(count: Callable[[], Histogram]) -> Histogram:
        counts, weights = group.guard(lambda: count().to_host(backend))
        return Histogram(group.sum(counts), None if weights is None else group.sum(weights))

    return plan_ranges(
        summed(lambda: count_keys(backend, rows, new_counters(backend))),
        lambda windows: summed(lambda: count_windows(backend, rows, windows)),
        rows.scores.dtype,
        _NO_LIMIT,
        group.size,
    )


def _undivided(plan: Plan) -> HostArray:
    """The rows as the totals of one bin."""
    return np.array([[plan_totals(plan)[::-1]]])


def _by_key_range(goal: Goal, backend: Backend, rows: Rows, plan: Plan, group: Group) -> float:
    """Deal the ranges of keys to the ranks, one each at a time. Both classes have rows."""
    totals = plan_totals(plan)
    ranges = open_ranges(plan, goal.metric)
    if goal.span is not None:
        ranges = [keys for keys in ranges if keys.neg_above < goal.span.high * totals[1]]

    def deal(dealt: Sequence[KeyRange]) -> tuple[Rows, list[int]]:
        pieces = list(partition(backend, rows, [(keys.low, keys.high) for keys in dealt]))
        sent = [piece.size for piece in pieces] + [0] * (group.size - len(pieces))
        return joined(backend, pieces), sent

    def count(mine: Rows, dealt: Sequence[KeyRange]) -> Correction:
        if group.rank >= len(dealt):
            return Correction()
        if goal.span is None:
            return count_range(backend, mine, dealt[group.rank], goal.metric, totals)
        return _partial_area_correction(goal, backend, mine, dealt[group.rank], totals)

    corrections = []
    for start in range(0, len(ranges), group.size):
        dealt = ranges[start : start + group.size]
        mine = _exchange(backend, *group.guard(partial(deal, dealt)), group)
        corrections += group.agree(partial(count, mine, dealt))
        del mine
    if goal.span is None:
        return combine(plan, corrections, goal.metric)
    coarse = goal.of_table(HOST, Table(plan.low, plan.pos, plan.neg))
    return min(math.fsum([coarse, *(correction.term for correction in corrections)]), 1.0)


def _partial_area_correction(
    goal: Goal, backend: Backend, rows: Rows, keys: KeyRange, totals: tuple[float, float]
) -> Correction:
    """The area with this range's rows in their order, less the area with them tied."""
    xp, table = backend.xp, backend.tie_table(rows)
    coarse, fine = [], []
    for above, own, total, entries in (
        (keys.pos_above, keys.pos, totals[0], table.pos),
        (keys.neg_above, keys.neg, totals[1], table.neg),
    ):
        thirds = [above, own, max(total - above - own, 0)]
        coarse.append(xp.asarray(thirds, dtype=entries.dtype, device=backend.device))
        fine.append(xp.concat([coarse[-1][:1], entries, coarse[-1][2:]]))
    exact, tied = (goal.of_table(backend, Table(None, *sides)) for sides in (fine, coarse))
    return Correction(term=exact - tied)


def _one_column(goal: Goal, backend: Backend, rows: Rows, group: Group) -> PerSegment:
    plan = _plan(backend, rows, group)
    found = goal.columns_of_totals(_undivided(plan))
    if not found.defined[0]:
        return found
    return found._replace(values=np.array([_by_key_range(goal, backend, rows, plan, group)]))


def _by_column(goal: Goal, backend: Backend, rows: Rows, group: Group) -> list[PerSegment]:
    """With the column as a key's highest part, ranges are blocks of columns, and need no plan."""
    n_columns = rows.n_segments
    blocks = list(itertools.pairwise(i * n_columns // group.size for i in range(group.size + 1)))
    widths = [stop - start for start, stop in blocks]
    sent = [rows.size // n_columns * width for width in widths]
    arrange = partial(column_blocks, backend, rows, blocks)
    mine = _exchange(backend, group.guard(arrange), sent, group)
    mine = mine._replace(n_segments=widths[group.rank])
    return group.agree(lambda: goal.columns_of_rows(backend, mine))


def _exchange(backend: Backend, rows: Rows, sent: list[int], group: Group) -> Rows:
    received = [sizes[group.rank] for sizes in group.gather(sent)]
    return with_arrays(rows, group.exchange(backend, fields(rows), sent, received))
