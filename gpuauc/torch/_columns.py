"""Which classes or labels count in an average, and what is said of the others."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.records import POSITIVE
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.metric import HOST, Metric
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.segments import PerSegment
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc.torch._batch import BatchReader

_NAMED_IN_WARNINGS = 5


class Columns(NamedTuple):
    """An ignored class is never counted, nor warned of."""

    reader: BatchReader
    skip_undefined: bool | None

    def each(self, metric: Metric[float], found: PerSegment) -> HostArray:
        values, counted = np.full(self.reader.n_columns, math.nan), self.reader.counted_columns()
        values[counted] = self._averager(metric, counted).each(_taken(found, counted))
        return values

    def mean(self, metric: Metric[float], found: PerSegment, by_positives: bool) -> float:
        counted = self.reader.counted_columns()
        if self._leaves_out_absent(metric):
            self.warn_of_absent(metric, found.n_pos)
            counted = counted[found.n_pos[counted] > 0]
            if not counted.size:
                return math.nan
        found = _taken(found, counted)
        return self._averager(metric, counted).mean(found, found.n_pos if by_positives else None)

    def is_averaged(self, metric: Metric[float], column: int, n_pos: float, n_neg: float) -> bool:
        if column == self.reader.ignored_class:
            return False
        if self.skip_undefined:
            return bool(n_pos and n_neg)
        return bool(n_pos) or not self._leaves_out_absent(metric)

    def warn_of_absent(self, metric: Metric[float], n_pos: HostArray) -> None:
        """Of the columns that an average leaves out without being asked to."""
        counted = self.reader.counted_columns()
        absent = counted[n_pos[counted] == 0].tolist()
        if absent and self._leaves_out_absent(metric):
            names = ", ".join(map(str, absent[:_NAMED_IN_WARNINGS]))
            more = f" and {len(absent) - _NAMED_IN_WARNINGS:,} more"
            warn(
                f"The average leaves out each {self._kind} that has no positives: "
                f"{names}{more * (len(absent) > _NAMED_IN_WARNINGS)}.",
                UndefinedMetricWarning,
            )

    def overall(self, doubts: HostArray, totals: HostArray, average: Any) -> float:
        """The doubt in an average, from that in each column. With no average, the greatest."""
        sums = totals.sum(axis=1)
        weights = sums[:, POSITIVE] * sums.all(axis=1)
        if average not in ("macro", "weighted") or not weights.any():
            return float(doubts.max())
        weights = weights > 0 if average == "macro" else weights / weights.max()
        return float(np.average(doubts, weights=weights))

    @property
    def _kind(self) -> str:
        return "label" if self.reader.task == "multilabel" else "class"

    def _leaves_out_absent(self, metric: Metric[float]) -> bool:
        """Its 0 for a column with no positives would pass for a result, which a NaN does not."""
        return self.skip_undefined is None and isinstance(metric, AveragePrecision)

    def _averager(self, metric: Metric[float], counted: HostArray) -> Averager:
        return Averager(HOST, metric, bool(self.skip_undefined), self._kind, counted.tolist())


def _taken(found: PerSegment, columns: HostArray) -> PerSegment:
    return PerSegment(*(field[columns] for field in found))
