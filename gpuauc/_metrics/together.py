"""Several metrics as one, so that each range of rows is ordered once for them all."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.metric import Metric, Part, RangeTotals


class Together(Metric[list[Any]]):
    """They read a range's table in turn, so it takes the memory of the one that takes most."""

    def __init__(self, metrics: Sequence[Metric[Any]]) -> None:
        self.metrics = tuple(metrics)
        vars(self).update(
            name=metrics[0].name,
            gathers_every_range=any(metric.gathers_every_range for metric in metrics),
            block_bytes=tuple(max(metric.block_bytes[i] for metric in metrics) for i in (0, 1)),
            digit_bytes=max(metric.digit_bytes for metric in metrics),
            table_bytes=max(metric.table_bytes for metric in metrics),
        )

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        return np.asarray(
            np.any([metric.ranges_to_gather(ranges) for metric in self.metrics], axis=0)
        )

    def ranges_to_gather_given(self, ranges: RangeTotals, lowest: Column) -> HostArray:
        return np.asarray(
            np.any([m.ranges_to_gather_given(ranges, lowest) for m in self.metrics], axis=0)
        )

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> list[Any]:
        return [metric.summarize(backend, table, totals) for metric in self.metrics]

    def combine(self, parts: list[Part]) -> list[Any]:
        return [
            metric.combine([part._replace(summary=part.summary[i]) for part in parts])
            for i, metric in enumerate(self.metrics)
        ]
