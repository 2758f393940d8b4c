"""Rows that are ranked once, for any number of metrics to read, in one process or across ranks.

With a `Group`, every function and method is a collective, and each rank keeps only its share of
the tie table. All are called within the backend's scope, with classified rows.
"""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from typing import TypeVar

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._compute.columns import AveragedMetric
from gpuauc._compute.plan import Plan
from gpuauc._compute.ranges import Ranges
from gpuauc._compute.ranks import Group, across_ranks, own_columns
from gpuauc._compute.rows import column_blocks
from gpuauc._inputs.dtypes import DType
from gpuauc._metrics.metric import HOST, Metric, Part, RangeTotals, Result
from gpuauc._metrics.running import blocks, class_totals
from gpuauc._metrics.segments import PerSegment, joined

Item = TypeVar("Item")


class Ranking(ABC):
    """Each method gives an item for each column."""

    @abstractmethod
    def results(self, metric: Metric[Result], group: Group | None) -> list[Result]: ...

    @abstractmethod
    def values(self, metric: Metric[float], group: Group | None) -> PerSegment:
        """On the host, with no warning of the columns in which the metric is undefined."""

    @abstractmethod
    def tables(self, group: Group | None) -> list[Table]:
        """Whole tables: the backend's own, but on the host if they were gathered from a group."""


def rank(backend: Backend, rows: Rows, group: Group | None) -> Ranking:
    count = rows.n_segments
    if group is None:
        table = backend.tie_table(rows)
        return ranking_of(backend, table, rows.scores.dtype)
    if count > 1 and count >= group.size:
        mine = own_columns(backend, rows, group)
        return _ByColumn(backend, backend.tie_table(mine))
    columns = []
    for i in range(count):
        own = rows if count == 1 else column_blocks(backend, rows, [(i, i + 1)])
        indexer = _Indexer(rows.scores.dtype.decoded)
        columns.append((indexer, across_ranks(AveragedMetric(indexer), backend, own, group)))
    return _ByRange(columns, None)


def ranking_of(backend: Backend, table: Table, dtype: DType) -> Ranking:
    """From all the rows' table, which may have a segment for each column."""
    if table.offsets is not None:
        return _ByColumn(backend, table)
    indexer = _Indexer(dtype.decoded)
    return _ByRange([(indexer, indexer.index(backend, table))], table)


class _ByColumn(Ranking):
    """Each rank has the whole tables of a block of columns."""

    def __init__(self, backend: Backend, table: Table) -> None:
        self._backend, self._table = backend, table

    def results(self, metric: Metric[Result], group: Group | None) -> list[Result]:
        return _from_all(group, [metric.of_table(self._backend, t) for t in self._own()])

    def values(self, metric: Metric[float], group: Group | None) -> PerSegment:
        found = metric.of_segments(self._backend, self._table)
        return joined(HOST, _from_all(group, [PerSegment(*map(self._backend.to_host, found))]))

    def tables(self, group: Group | None) -> list[Table]:
        if group is None:
            return self._own()
        return _from_all(group, [_on_host(self._backend, table) for table in self._own()])

    def _own(self) -> list[Table]:
        table = self._table
        if table.offsets is None:
            return [table]
        spans = itertools.pairwise(self._backend.to_host(table.offsets).tolist())
        return [_entries(table, slice(*span)) for span in spans]


class _Indexer(Metric[Plan]):
    """Keeps each table that it is shown, in blocks. Its result is the plan of all ranks' blocks."""

    name = "The tie table"
    needs_every_score = True

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.blocks: dict[int, tuple[Backend, Table]] = {}
        """By their lowest keys."""

    def index(self, backend: Backend, table: Table) -> Plan:
        pieces = [_entries(table, block) for block in blocks(backend, table.pos.shape[0])]
        ends = [
            backend.to_host(p.scores[i : i + 1]) for p in pieces for i in (0, p.pos.shape[0] - 1)
        ]
        scores = np.concatenate([np.empty(0, self.dtype.storage), *ends])
        high, low = self.dtype.keys(scores).astype(np.uint64).reshape(-1, 2).T
        self.blocks.update((key, (backend, p)) for key, p in zip(low.tolist(), pieces, strict=True))
        kind = np.float64 if table.pos.dtype == backend.xp.float64 else np.int64
        pos, neg = np.array([class_totals(backend, p) for p in pieces], kind).reshape(-1, 2).T
        return Plan(low, high, np.zeros(len(pieces), np.int64), pos, neg)

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> Plan:
        return self.index(backend, table)

    def combine(self, parts: list[Part]) -> Plan:
        return Plan(*map(np.concatenate, zip(*(part.summary for part in parts), strict=True)))


class _ByRange(Ranking):
    """Every rank knows each block's totals, so a metric reads only the blocks that it needs."""

    def __init__(self, columns: list[tuple[_Indexer, Plan]], whole: Table | None) -> None:
        self._columns, self._whole = columns, whole

    def results(self, metric: Metric[Result], group: Group | None) -> list[Result]:
        return [self._result(metric, *column, group) for column in self._columns]

    def values(self, metric: Metric[float], group: Group | None) -> PerSegment:
        def one(indexer: _Indexer, plan: Plan) -> PerSegment:
            found = metric.of_segments(HOST, plan.table(indexer.dtype))
            if not found.defined[0]:
                return found
            return found._replace(values=np.array([self._result(metric, indexer, plan, group)]))

        return joined(HOST, itertools.starmap(one, self._columns))

    def tables(self, group: Group | None) -> list[Table]:
        if self._whole is not None:
            return [self._whole]
        return [self._gathered(*column, group) for column in self._columns]

    def _result(
        self, metric: Metric[Result], indexer: _Indexer, plan: Plan, group: Group | None
    ) -> Result:
        if group is None and len(indexer.blocks) == 1:
            return metric.of_table(*next(iter(indexer.blocks.values())))
        ranges = Ranges(metric, plan, indexer.dtype)
        own = [
            (low, Part(*totals[:2], metric.summarize(*indexer.blocks[low], totals)))
            for low, _, _, totals in ranges.needed
            if low in indexer.blocks
        ]
        parts = dict(_from_all(group, own))
        return ranges.combine([parts[keys.low] for keys in ranges.needed])

    def _gathered(self, indexer: _Indexer, plan: Plan, group: Group | None) -> Table:
        own = [(low, _on_host(*block)) for low, block in indexer.blocks.items()]
        found = dict(_from_all(group, own))
        pieces = [found[low][:3] for low in plan.low.tolist()] or [plan.table(indexer.dtype)[:3]]
        scores, pos, neg = map(np.concatenate, zip(*pieces, strict=True))
        return Table(scores, pos, neg)


def _from_all(group: Group | None, own: list[Item]) -> list[Item]:
    return own if group is None else list(itertools.chain(*group.gather(own)))


def _entries(table: Table, span: slice) -> Table:
    return Table(table.scores[span], table.pos[span], table.neg[span])


def _on_host(backend: Backend, table: Table) -> Table:
    scores, pos, neg = map(backend.to_host, table[:3])
    return Table(scores, pos, neg)
