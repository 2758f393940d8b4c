"""Which metric is wanted of a stream, and how each form of its state gives that metric."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from gpuauc._api.binary import binary_auc, binary_average_precision, binary_table
from gpuauc._api.segmented import segment_aucs, segment_average_precisions, segmented_bytes
from gpuauc._backends.contract import Backend
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc._backends.records import SKIPPED, Rows, Table
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.area import table_auc
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.partial import Span, table_partial_auc
from gpuauc._metrics.precision import table_average_precision
from gpuauc._metrics.segments import PerSegment, joined, table_aucs, table_average_precisions
from gpuauc._sharding.budget import fits
from gpuauc._sharding.combine import Metric
from gpuauc._streaming.arrange import column_blocks
from gpuauc._streaming.stores import as_sample, occupied_bins

HOST = NumpyBackend()


class Goal(NamedTuple):
    """A metric of classified rows, whose segments are the columns of a matrix."""

    metric: Metric
    span: Span | None = None
    average: Literal["micro", "macro", "weighted"] | None = "micro"
    """Micro pools the columns into one binary problem. None gives each column's value."""
    skip_undefined: bool = False
    kind: str = "class"
    """What a column is, for warnings."""

    @property
    def is_pooled(self) -> bool:
        return self.average == "micro"

    def of_rows(self, backend: Backend, rows: Rows) -> float | HostArray:
        if not self.is_pooled:
            return self.averaged(self.columns_of_rows(backend, rows))
        if not _any_counted(backend, rows):
            return self.of_totals(np.zeros((1, 1, 2), np.int64))
        sample = as_sample(backend, rows)
        if self.span is not None:
            return self.of_table(backend, binary_table(sample))
        return binary_auc(sample) if self.metric == "auc" else binary_average_precision(sample)

    def of_totals(self, totals: HostArray) -> float | HostArray:
        """From each class's totals in rising bins, of shape ``(columns, bins, 2)``."""
        if self.is_pooled:
            return self.of_table(HOST, _table(totals.sum(axis=0, keepdims=True)))
        return self.averaged(self.columns_of_totals(totals))

    def of_table(self, backend: Backend, table: Table) -> float:
        if self.metric != "auc":
            return table_average_precision(backend, table)
        if self.span is not None:
            return table_partial_auc(backend, table, self.span)
        return table_auc(backend, table)

    def columns_of_rows(self, backend: Backend, rows: Rows) -> PerSegment:
        """Each column's value, on the host. Nothing is said of those that are undefined."""
        if not _any_counted(backend, rows):
            return self.columns_of_totals(np.zeros((rows.n_segments, 1, 2), np.int64))
        sample, count = as_sample(backend, rows), rows.n_segments
        if count > 1 and not fits(backend, rows.size * segmented_bytes(sample)):
            halves = (
                column_blocks(backend, rows, [(start, stop)])._replace(n_segments=stop - start)
                for start, stop in ((0, count // 2), (count // 2, count))
            )
            return joined(HOST, [self.columns_of_rows(backend, half) for half in halves])
        if self.metric == "auc":
            found = segment_aucs(sample, count, span=self.span)
        else:
            found = segment_average_precisions(sample, count)
        return PerSegment(*map(backend.to_host, found))

    def columns_of_totals(self, totals: HostArray) -> PerSegment:
        if self.metric == "auc":
            return table_aucs(HOST, _table(totals), self.span)
        return table_average_precisions(HOST, _table(totals))

    def averaged(self, found: PerSegment) -> float | HostArray:
        name: Literal["AUC", "Average precision"]
        name = "AUC" if self.metric == "auc" else "Average precision"
        averager = Averager(HOST, name, self.skip_undefined, self.kind)
        if self.average is None:
            return np.asarray(averager.each(found))
        return averager.mean(found, found.n_pos if self.average == "weighted" else None)


def _any_counted(backend: Backend, rows: Rows) -> bool:
    return rows.size > 0 and int(backend.xp.min(rows.labels.values)) < SKIPPED


def _table(totals: HostArray) -> Table:
    """A segment for each column. Positions stand in for its scores."""
    n_columns, n_bins, _ = totals.shape
    falling = totals[:, ::-1].reshape(-1, 2)
    cells = occupied_bins(falling)
    offsets = cells.searchsorted(np.arange(n_columns + 1) * n_bins)
    return Table(-cells, falling[cells, 1], falling[cells, 0], offsets if n_columns > 1 else None)
