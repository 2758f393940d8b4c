"""A metric of a stream's classified rows, or of its totals in bins, over one column or several."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._compute.budget import fits, segmented_bytes
from gpuauc._compute.engine import compute
from gpuauc._compute.histograms import occupied_bins
from gpuauc._compute.rows import column_blocks
from gpuauc._compute.segments import compute_segments
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.metric import HOST, Metric
from gpuauc._metrics.segments import PerSegment, joined
from gpuauc._validation.sample import Sample


class AveragedMetric(NamedTuple):
    """A metric, and how its values in the columns of a matrix are combined."""

    metric: Metric[Any]
    average: Literal["micro", "macro", "weighted"] | None = "micro"
    """Micro pools the columns into one binary problem. None gives each column's value."""
    skip_undefined: bool = False
    kind: str = "class"
    """What a column is, for warnings."""

    @property
    def is_pooled(self) -> bool:
        return self.average == "micro"

    def of_rows(self, backend: Backend, rows: Rows) -> Any:
        if self.is_pooled:
            return compute(self.metric, Sample.of_rows(backend, rows))
        return self.averaged(self.columns_of_rows(backend, rows))

    def of_totals(self, totals: HostArray) -> Any:
        """From each class's totals in rising bins, of shape ``(columns, bins, 2)``."""
        if self.is_pooled:
            return self.metric.of_table(HOST, table_of_bins(totals.sum(axis=0, keepdims=True)))
        return self.averaged(self.columns_of_totals(totals))

    def columns_of_rows(self, backend: Backend, rows: Rows) -> PerSegment:
        """Each column's value, on the host. Nothing is said of those that are undefined."""
        sample, count = Sample.of_rows(backend, rows), rows.n_segments
        if count > 1 and not fits(backend, rows.size * segmented_bytes(sample)):
            halves = (
                column_blocks(backend, rows, [(start, stop)])._replace(n_segments=stop - start)
                for start, stop in ((0, count // 2), (count // 2, count))
            )
            return joined(HOST, [self.columns_of_rows(backend, half) for half in halves])
        return PerSegment(*map(backend.to_host, compute_segments(self.metric, sample, count)))

    def columns_of_totals(self, totals: HostArray) -> PerSegment:
        return self.metric.of_segments(HOST, table_of_bins(totals))

    def averaged(self, found: PerSegment) -> float | HostArray:
        averager = Averager(HOST, self.metric, self.skip_undefined, self.kind)
        if self.average is None:
            return np.asarray(averager.each(found))
        return averager.mean(found, found.n_pos if self.average == "weighted" else None)


def table_of_bins(totals: HostArray, lows: HostArray | None = None) -> Table:
    """A segment for each column. Its scores are the bins' `lows`, or else their positions."""
    n_columns, n_bins, _ = totals.shape
    falling = totals[:, ::-1].reshape(-1, 2)
    cells = occupied_bins(falling)
    offsets = cells.searchsorted(np.arange(n_columns + 1) * n_bins)
    scores = -cells if lows is None else lows[n_bins - 1 - cells % n_bins]
    return Table(scores, falling[cells, 1], falling[cells, 0], offsets if n_columns > 1 else None)
