"""`Source`: where a metric's ranges of scores come from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._metrics.merge import WholeTable
from gpuauc._metrics.metric import HOST, Metric, Part


class Source(ABC):
    """The rows of one binary problem, wherever they are. Use it within its backend's scope."""

    __slots__ = ()

    @abstractmethod
    def parts(self, metric: Metric[Any]) -> list[Part]:
        """The metric's summary of each range, highest scores first. There is at least one."""

    def whole(self, result_bytes: int = 0) -> TableSource:
        """The whole tie table, for a result that takes `result_bytes` for each of its entries."""
        metric = WholeTable()
        return TableSource(HOST, metric.combine(self.parts(metric)))


class TableSource(Source):
    """A tie table, or totals in bins. It is one range."""

    __slots__ = ("backend", "table")

    def __init__(self, backend: Backend, table: Table) -> None:
        self.backend, self.table = backend, table

    def parts(self, metric: Metric[Any]) -> list[Part]:
        return [metric.part_of(self.backend, self.table)]

    def whole(self, result_bytes: int = 0) -> TableSource:
        return self


def totals_of(parts: list[Part]) -> tuple[float, float]:
    """The positives' total and the negatives'."""
    return sum(part.pos for part in parts), sum(part.neg for part in parts)
