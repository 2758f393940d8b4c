"""The minimum detection cost, as NIST's speaker recognition evaluations define it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.area import undefined
from gpuauc._metrics.metric import RangeTotals
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.thresholds import MARGIN, PointMetric, Points
from gpuauc._validation.options import real


@dataclass(frozen=True)
class MinDCF(PointMetric[float]):
    per_fnr: float
    per_fpr: float
    """The cost of accepting nothing, and of accepting everything. The lesser is 1."""

    name = "The minimum detection cost"

    @classmethod
    def of(cls, p_target: Any, c_miss: Any, c_fa: Any) -> MinDCF:
        if not 0 < real(p_target, "p_target") < 1:
            raise ValueError(f"p_target must be in (0, 1), got {p_target!r}.")
        for name, cost in (("c_miss", c_miss), ("c_fa", c_fa)):
            if not 0 < real(cost, name) < math.inf:
                raise ValueError(f"{name} must be finite and above 0, got {cost!r}.")
        ratio = float(c_fa) / float(c_miss) * ((1 - float(p_target)) / float(p_target))
        if not 1e-300 < ratio < 1e300:
            raise ValueError("c_miss * p_target and c_fa * (1 - p_target) are too far apart.")
        return cls(max(1 / ratio, 1.0), max(ratio, 1.0))

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        return int(backend.xp.argmin(self._costs(points)))

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        _, reached, best = (self._costs(points) for points in Points.corners(ranges))
        slack = MARGIN * self.per_fnr
        may: HostArray = (best <= reached.min() + slack) & (ranges.pos > 0)
        return may

    def of_table(self, backend: Backend, table: Table) -> float:
        if not all(totals := class_totals(backend, table)):
            return undefined(*totals, self.name)
        return float(backend.xp.min(self._costs(Points.of(backend, table))))

    def _costs(self, points: Points) -> Array:
        fnr = (points.all_pos - points.tp) / points.all_pos
        return self.per_fnr * fnr + self.per_fpr * points.fpr
