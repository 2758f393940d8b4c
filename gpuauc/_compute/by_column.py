"""A `Source` for each column of a matrix, and the short cuts that take all the columns at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._compute.budget import fits, segmented_bytes
from gpuauc._compute.columns import table_of_bins
from gpuauc._compute.distributed import Group
from gpuauc._compute.engine import SampleSource
from gpuauc._compute.rows import column_blocks
from gpuauc._compute.segments import compute_segments
from gpuauc._compute.source import Source, TableSource, totals_of
from gpuauc._metrics.metric import HOST, Metric, Part, Result
from gpuauc._metrics.segments import PerSegment, joined
from gpuauc._validation.sample import Sample


class ColumnSources:
    """Each method gives an item for each column, any of which may have no rows."""

    def __init__(self, sources: Callable[[], Iterable[Source]]) -> None:
        """`sources` makes them one at a time, since each may hold a copy of its rows."""
        self.sources = sources

    def results(self, metric: Metric[Result]) -> list[Result]:
        return [metric.combine(parts) for parts in self.parts(metric)]

    def parts(self, metric: Metric[Any]) -> list[list[Part]]:
        return [source.parts(metric) for source in self.sources()]

    def values(self, metric: Metric[float]) -> PerSegment:
        """On the host, with no warning of the columns in which the metric is undefined."""

        def value(parts: list[Part]) -> PerSegment:
            one_bin = table_of_bins(np.array([[totals_of(parts)[::-1]]]))
            found = metric.of_segments(HOST, one_bin)
            if not found.defined[0]:
                return found
            return found._replace(values=np.array([metric.combine(parts)]))

        return joined(HOST, map(value, self.parts(metric)))

    def tables(self, result_bytes: int = 0) -> Iterable[TableSource]:
        return (source.whole(result_bytes) for source in self.sources())


class TableColumns(ColumnSources):
    """A tie table with a segment for each column."""

    def __init__(self, backend: Backend, table: Table) -> None:
        super().__init__(lambda: _each_segment(backend, table))
        self._backend, self._table = backend, table

    def values(self, metric: Metric[float]) -> PerSegment:
        found = metric.of_segments(self._backend, self._table)
        return PerSegment(*map(self._backend.to_host, found))


class RowColumns(ColumnSources):
    """Classified rows with a segment for each column."""

    def __init__(self, backend: Backend, rows: Rows) -> None:
        def sources() -> Iterator[Source]:
            for own in each_column(backend, rows):
                yield SampleSource(Sample.of_rows(backend, own, "preds"))

        super().__init__(sources)
        self._backend, self._rows = backend, rows

    def values(self, metric: Metric[float]) -> PerSegment:
        backend, rows = self._backend, self._rows
        sample, count = Sample.of_rows(backend, rows), rows.n_segments
        if fits(backend, rows.size * segmented_bytes(sample)):
            return PerSegment(*map(backend.to_host, compute_segments(metric, sample, count)))
        if count == 1:
            return super().values(metric)
        halves = (
            column_blocks(backend, rows, [(start, stop)])._replace(n_segments=stop - start)
            for start, stop in ((0, count // 2), (count // 2, count))
        )
        return joined(HOST, [RowColumns(backend, half).values(metric) for half in halves])


class DealtColumns(ColumnSources):
    """Each rank has a block of whole columns. `sources` are only its own."""

    def __init__(self, own: ColumnSources, group: Group) -> None:
        super().__init__(own.sources)
        self._own, self._group = own, group

    def parts(self, metric: Metric[Any]) -> list[list[Part]]:
        return self._group.concatenate(self._own.parts(metric))

    def values(self, metric: Metric[float]) -> PerSegment:
        return joined(HOST, self._group.gather(self._own.values(metric)))

    def tables(self, result_bytes: int = 0) -> Iterable[TableSource]:
        own = [list(map(t.backend.to_host, t.table[:3])) for t in self._own.tables(result_bytes)]
        return [TableSource(HOST, Table(s, p, n)) for s, p, n in self._group.concatenate(own)]


def each_column(backend: Backend, rows: Rows) -> Iterator[Rows]:
    for span in itertools.pairwise(range(rows.n_segments + 1)):
        yield rows if rows.n_segments == 1 else column_blocks(backend, rows, [span])


def _each_segment(backend: Backend, table: Table) -> Iterator[Source]:
    if table.offsets is None:
        yield TableSource(backend, table)
        return
    for start, stop in itertools.pairwise(backend.to_host(table.offsets).tolist()):
        yield TableSource(backend, Table(*(field[start:stop] for field in table[:3])))
