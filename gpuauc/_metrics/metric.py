"""`Metric`: the one definition from which a metric is computed, wherever its rows are.

A tie table can be cut into ranges of scores. A metric reduces each range to a small `Part`, and
combines the parts. Rows in memory are a single range. `gpuauc._compute` does the cutting under a
memory limit, across ranks and on Dask, and knows nothing of any one metric.
"""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from gpuauc._backends.contract import Backend
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc._backends.records import ColumnCounts, RowCounts, Rows, SegmentCounts, Table
from gpuauc._backends.short_cuts import PieceCounter
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.segments import PerSegment

Result = TypeVar("Result")

HOST = NumpyBackend()
"""For tables that are small and on the host, whichever backend counted their rows."""


class RangeTotals(NamedTuple):
    """Each class's total within a range of scores, at higher scores, and in all.

    They are Python integers, or floats with weights. `Metric.ranges_to_gather` gets the first four
    as arrays.
    """

    pos: Any
    neg: Any
    pos_above: Any
    neg_above: Any
    all_pos: float
    all_neg: float

    @classmethod
    def whole(cls, pos: float, neg: float) -> RangeTotals:
        return cls(pos, neg, 0, 0, pos, neg)

    def cut(self, pos: HostArray, neg: HostArray) -> RangeTotals:
        """The totals of consecutive parts of this range, which have these rows."""
        pos_above, neg_above = (
            self.pos_above + pos.cumsum() - pos,
            self.neg_above + neg.cumsum() - neg,
        )
        return RangeTotals(pos, neg, pos_above, neg_above, self.all_pos, self.all_neg)


class Part(NamedTuple):
    """What a metric keeps of one range. It is small, on the host, and can be pickled."""

    pos: float
    neg: float
    summary: Any
    row_counts: RowCounts = RowCounts()
    """From `Metric.part_of_rows`, whose pass over the rows also checks them."""


class Metric(ABC, Generic[Result]):
    """A subclass is a frozen dataclass of the metric's options, with `summarize` and `combine`."""

    name: ClassVar[str]
    """As it starts a warning."""
    needs_negatives: ClassVar[bool] = True
    gathers_every_range: ClassVar[bool] = False
    """Whether every range is gathered, without asking `ranges_to_gather`."""
    if_undefined: ClassVar[float] = math.nan
    block_bytes: ClassVar[tuple[int, int]] = 0, 0
    """What `summarize` allocates for an entry in `running.blocks`: of counts, and of weights."""
    digit_bytes: ClassVar[int] = 0
    """What it adds to that where a product of three counts is summed digit by digit."""
    table_bytes: ClassVar[int] = 0
    """What it allocates for each entry of the whole table."""

    @abstractmethod
    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> Any:
        """The `Part.summary` of one range's table. It may be empty, or lack a class."""

    @abstractmethod
    def combine(self, parts: list[Part]) -> Result:
        """The result, from the parts of all the rows, highest scores first. Only this may warn."""

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        """Which ranges have rows that must be gathered and ordered. Both classes have rows.

        Each other range reaches `summarize` as one entry, as if its scores were all equal.
        """
        mixed: HostArray = (ranges.pos > 0) & (ranges.neg > 0)
        return mixed

    def ranges_to_gather_given(self, ranges: RangeTotals, lowest: Column) -> HostArray:
        """The same, for a metric that spares more if it knows where their scores start."""
        return self.ranges_to_gather(ranges)

    def of_table(self, backend: Backend, table: Table) -> Result:
        return self.combine([self.part_of(backend, table)])

    def part_of(self, backend: Backend, table: Table, totals: RangeTotals | None = None) -> Part:
        """The part of one range's table. With no `totals`, it has all the rows."""
        pos, neg = class_totals(backend, table)
        summary = self.summarize(backend, table, totals or RangeTotals.whole(pos, neg))
        return Part(pos, neg, summary, table.row_counts)

    # Short cuts, where a backend has a primitive that needs no table.

    def primitive(self, weighted: bool) -> str:
        """The `work` that `choose` is told of: the short cut that a compiled backend would take."""
        return "table"

    def short_cut_bytes(self, backend: Backend, dtype: DType, weighted: bool) -> float | None:
        """What `part_of_rows` allocates for a row, or None if it cannot take such rows."""
        return None

    def table_way_bytes(self, backend: Backend, dtype: DType, weighted: bool) -> float:
        """The same, for a `part_of_rows` that may have to build the table after all."""
        # At worst, each row is an entry of two totals and a score. A GPU takes all as one block.
        entry = 16 + dtype.decoded.width // 8 + self.table_bytes
        entry += self.block_bytes[weighted] * backend.on_gpu
        return max(entry, backend.bytes_per_row("table", dtype, weighted))

    def part_of_rows(self, backend: Backend, rows: Rows, totals: RangeTotals | None = None) -> Part:
        """The part of one range's rows. With no `totals`, they are all the rows."""
        raise NotImplementedError

    def piece_counter(self, backend: Backend, dtype: DType) -> PieceCounter | None:
        """`ShortCuts.count_pieces`, if the summary of an unweighted range is its wins and ties."""
        return None

    # Many curves at once: the classes or columns of a matrix, or groups of rows.

    reads_column_counts: ClassVar[bool] = False

    def of_column_counts(self, backend: Backend, found: ColumnCounts) -> PerSegment:
        """Each column's result from `ShortCuts.one_vs_rest`, if `reads_column_counts`."""
        raise NotImplementedError

    def tabulate_segments(self, backend: Backend, rows: Rows) -> Table | SegmentCounts:
        """The one call of the backend whose result `of_segments` reads."""
        return backend.tie_table(rows)

    def of_segments(self, backend: Backend, table: Any) -> PerSegment:
        """Each segment's result, which must be a float. Override it to take them all at once."""
        xp, found = backend.xp, []
        size = table.pos.shape[0]
        edges = [0, size] if table.offsets is None else backend.to_host(table.offsets).tolist()
        for start, stop in itertools.pairwise(edges):
            own = Table(*(field[start:stop] for field in table[:3]))
            pos, neg = class_totals(backend, own)
            defined = pos and (neg or not self.needs_negatives)
            found.append((self.of_table(backend, own) if defined else self.if_undefined, pos, neg))
        columns = zip(zip(*found, strict=True), (xp.float64, *[table.pos.dtype] * 2), strict=True)
        return PerSegment(*(xp.asarray(c, dtype=t, device=backend.device) for c, t in columns))
