"""Intervals and tests for any metric, by way of an AUC's scale: 0 is the worst, and 1 the best."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpuauc._metrics.interval import Interval
from gpuauc._stats.adjusted import Spread
from gpuauc._stats.inference import Alternative, Comparison, TestMethod, compare, no_interval
from gpuauc._stats.interval import IntervalMethod, variance_interval

_MIRRORED: dict[Alternative, Alternative] = {"greater": "less", "less": "greater"}


class Scale(NamedTuple):
    """A metric's value if every row were as wrong as can be, and if none were wrong."""

    worst: float = 0.0
    best: float = 1.0
    is_bounded: bool = True
    """If not, `worst` is only as bad as is plausible."""

    def interval(
        self, method: IntervalMethod, estimate: float, spread: Spread, level: float
    ) -> Interval:
        if not math.isfinite(estimate) or math.isnan(spread.variance):
            return no_interval(estimate)
        merit, span = self._merit(estimate), self.best - self.worst
        found = variance_interval(method, merit, self._of_merit(spread), level)
        if self == Scale():
            return found
        low, high = sorted(estimate + (end - merit) * span for end in (found.low, found.high))
        return Interval(estimate, max(low, 0.0), min(high, self._most), math.sqrt(spread.variance))

    def compare(
        self,
        method: TestMethod,
        first: float,
        second: float,
        spread: Spread,
        level: float,
        alternative: Alternative,
    ) -> Comparison:
        difference, span = first - second, self.best - self.worst
        if not math.isfinite(difference) or math.isnan(spread.variance):
            return Comparison(difference, *[math.nan] * 5)
        asked = alternative if span > 0 else _MIRRORED.get(alternative, alternative)
        a, b = self._merit(first), self._merit(second)
        found = compare(method, a, b, self._of_merit(spread), level, asked)
        if self == Scale():
            return found
        low, high = sorted(difference + (end - (a - b)) * span for end in (found.low, found.high))
        limit = self._most
        return Comparison(
            difference,
            -limit if alternative == "less" else max(low, -limit),
            limit if alternative == "greater" else min(high, limit),
            math.sqrt(spread.variance),
            found.statistic if span > 0 else 0.0 - found.statistic,
            found.pvalue,
        )

    @property
    def _most(self) -> float:
        return max(self.worst, self.best) if self.is_bounded else math.inf

    def _merit(self, value: float) -> float:
        return min(max((value - self.worst) / (self.best - self.worst), 0.0), 1.0)

    def _of_merit(self, spread: Spread) -> Spread:
        if (span := self.best - self.worst) == 1:
            return spread
        low, high = (each / span**2 for each in spread.leeway[:: 1 if span > 0 else -1])
        return spread._replace(
            variance=spread.variance / span**2, leeway=(low, high), bias=spread.bias / span
        )
