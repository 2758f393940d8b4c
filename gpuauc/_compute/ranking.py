"""The columns of rows that a stream keeps, ranked once if several metrics will read them.

With a `Group`, every function and method is a collective, and each rank keeps only its share of
the tie table.
"""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._compute.budget import (
    POINT_BYTES,
    entry_bytes,
    fits,
    memory_limit,
    sample_bytes,
    segmented_bytes,
    selected_bytes,
)
from gpuauc._compute.by_column import (
    ColumnSources,
    DealtColumns,
    RowColumns,
    TableColumns,
    each_column,
)
from gpuauc._compute.distributed import ALONE, Group
from gpuauc._compute.pieces import PieceSource
from gpuauc._compute.plan import Plan
from gpuauc._compute.ranges import Ranges
from gpuauc._compute.source import Source, TableSource
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import blocks, class_totals
from gpuauc._validation.sample import Sample

Ranked: TypeAlias = Callable[[Group], ColumnSources]
"""A rank's share of the tables. It outlives the call, and so the `Group`, that made it."""


class KeptRows(NamedTuple):
    """Classified rows, with a segment for each column, that are loaded only if they must be."""

    load: Callable[[Backend], Rows]
    size: int
    is_pooled: bool
    is_weighted: bool
    anchor: Column
    backend: str | None
    rankings: dict[Hashable, Any]
    key: Hashable
    """Where their ranking is kept, for as long as the rows do not change."""
    is_shared: bool
    """Whether other metrics will read the same rows."""


@contextlib.contextmanager
def opened(kept: KeptRows, metric: Metric[Any] | None, group: Group) -> Iterator[ColumnSources]:
    """The columns, within their backend's scope. With no `metric`, their tables are wanted.

    They are left unranked for a metric that has them to itself, since it may then need no table,
    and where there is no room for the table.
    """
    key, is_shared = (kept.key, group is ALONE), kept.is_shared
    mark, backend, ranked = kept.rankings.get(key, (None, None, None))
    if group is not ALONE:
        # A rank's share is of use only if every rank still has its own from the same exchange.
        offers = group.gather((is_shared, mark, uuid.uuid4().bytes))
        is_shared = any(offer[0] for offer in offers)
        if any(offer[1] != mark for offer in offers):
            ranked = None
        mark = offers[0][2]
    if ranked is None:
        work = "table" if metric is None or is_shared else metric.primitive(kept.is_weighted)
        work = work if kept.is_pooled else "segments"
        backend = choose(kept.backend, kept.size, kept.anchor, work=work)
    with backend.scope(kept.anchor):
        if ranked is None:
            rows = kept.load(backend)
            if is_shared or metric is None:
                kept.rankings.pop(key, None)
                ranked = _rank(backend, rows, group)
            if ranked is None:
                yield unranked(backend, rows, group)
                return
            del rows
            if is_shared:
                kept.rankings[key] = mark, backend, ranked
        yield ranked(group)


def unranked(backend: Backend, rows: Rows, group: Group) -> ColumnSources:
    """Ranks take whole columns if those go round and fit, and otherwise ranges of each in turn."""
    if group is ALONE:
        return RowColumns(backend, rows)
    if _takes_columns(rows, group) and _share_fits(backend, rows, group):
        return DealtColumns(RowColumns(backend, group.deal_columns(backend, rows)), group)
    return ColumnSources(lambda: _spread(backend, rows, group))


def _rank(backend: Backend, rows: Rows, group: Group) -> Ranked | None:
    """None if the tables cannot fit."""
    if group is ALONE:
        sample, count = Sample.of_rows(backend, rows), rows.n_segments
        n_bytes = sample_bytes(sample) if count == 1 else rows.size * segmented_bytes(sample)
        with contextlib.suppress(MemoryError):
            if fits(backend, n_bytes + rows.size * POINT_BYTES):
                return _of_table(backend, backend.tie_table(rows), rows.scores.dtype)
        return None
    if not _share_fits(backend, rows, group):
        return None
    if _takes_columns(rows, group):
        own = TableColumns(backend, backend.tie_table(group.deal_columns(backend, rows)))
        return lambda group: DealtColumns(own, group)
    columns = []
    for source in _spread(backend, rows, group):
        keeper = _BlockKeeper(rows.scores.dtype.decoded)
        columns.append((keeper, keeper.combine(source.parts(keeper))))
    return lambda group: ColumnSources(lambda: (_BlockSource(*each, group) for each in columns))


def _of_table(backend: Backend, table: Table, dtype: DType) -> Ranked:
    columns: ColumnSources = TableColumns(backend, table)
    if table.offsets is None and len(list(blocks(backend, table.pos.shape[0]))) > 1:
        keeper, whole = _BlockKeeper(dtype.decoded), TableSource(backend, table)
        source = _BlockSource(keeper, keeper.keep(backend, table), ALONE, whole)
        columns = ColumnSources(lambda: [source])
    return lambda _: columns


def _spread(backend: Backend, rows: Rows, group: Group) -> Iterator[Source]:
    for own in each_column(backend, rows):
        yield PieceSource(backend, [own], rows.scores.dtype, group)


def _takes_columns(rows: Rows, group: Group) -> bool:
    return rows.n_segments >= max(group.size, 2)


def _share_fits(backend: Backend, rows: Rows, group: Group) -> bool:
    """Whether every rank has room to send its rows, and to rank and keep its share of them all."""
    dtype, count = rows.scores.dtype, rows.n_segments
    held = selected_bytes(dtype, rows.weights is not None)
    row_bytes = held + segmented_bytes(Sample.of_rows(backend, rows), by_table=False)
    room = (memory_limit(backend) - 2 * held * rows.size) / (row_bytes + entry_bytes(dtype))
    sizes, rooms = zip(*group.gather((rows.size, room)), strict=True)
    share = -(-count // group.size) / count if _takes_columns(rows, group) else 1 / group.size
    return bool(sum(sizes) * share <= min(rooms))


class _BlockKeeper(Metric[Plan]):
    """Keeps each table that it is shown, in blocks. Its result is the plan of all ranks' blocks."""

    name = "The tie table"
    gathers_every_range = True

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.blocks: dict[int, tuple[Backend, Table]] = {}
        """By their lowest keys."""

    def keep(self, backend: Backend, table: Table) -> Plan:
        spans = blocks(backend, table.pos.shape[0])
        pieces = [Table(*(field[span] for field in table[:3])) for span in spans]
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
        return self.keep(backend, table)

    def combine(self, parts: list[Part]) -> Plan:
        return Plan(*map(np.concatenate, zip(*(part.summary for part in parts), strict=True)))


class _BlockSource(Source):
    """Every rank knows each block's totals, so a metric reads only the blocks that it needs."""

    def __init__(
        self, keeper: _BlockKeeper, plan: Plan, group: Group, whole: TableSource | None = None
    ) -> None:
        self._keeper, self._plan, self._group, self._whole = keeper, plan, group, whole

    def parts(self, metric: Metric[Any]) -> list[Part]:
        ranges, kept = Ranges(metric, self._plan, self._keeper.dtype), self._keeper.blocks
        own = [
            (low, Part(*totals[:2], metric.summarize(*kept[low], totals)))
            for low, _, _, totals in ranges.needed
            if low in kept
        ]
        parts = dict(self._group.concatenate(own))
        return ranges.parts([parts[keys.low] for keys in ranges.needed])

    def whole(self, result_bytes: int = 0) -> TableSource:
        return self._whole or super().whole(result_bytes)
