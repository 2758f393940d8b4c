"""A metric's parts, from a plan and the rows of some of its key ranges."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows, Table
from gpuauc._compute.plan import Plan, PlannedRange
from gpuauc._compute.rows import changed_rows_error
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64, DType
from gpuauc._metrics.metric import HOST, Metric, Part, RangeTotals
from gpuauc._metrics.running import class_totals

_WEIGHT_TOLERANCE = 1e-6  # Far more than summing the same weights in another order can change.


class Ranges:
    """A plan's ranges, of which the metric needs the rows of some and only the totals of the rest.

    A range of one key is never needed, since its totals are its exact entry in the tie table.
    """

    def __init__(self, metric: Metric[Any], plan: Plan, dtype: DType) -> None:
        self._metric, self._table = metric, plan.table(dtype)
        self.class_totals = class_totals(HOST, self._table)
        self._above = [np.concatenate(([0], np.cumsum(side))) for side in (plan.pos, plan.neg)]
        pos_above, neg_above = (above[:-1] for above in self._above)
        totals = RangeTotals(plan.pos, plan.neg, pos_above, neg_above, *self.class_totals)
        is_needed = plan.low < plan.high
        if not metric.gathers_every_range:
            lowest = Column(self._table.scores, dtype.decoded)
            is_needed &= all(self.class_totals) and metric.ranges_to_gather_given(totals, lowest)
        self._needed: list[int] = np.flatnonzero(is_needed).tolist()
        self.needed = [
            keys._replace(totals=self._totals(i, i + 1))
            for i, keys in zip(self._needed, plan.ranges(is_needed), strict=True)
        ]
        """Falling, as `parts` takes them."""

    def parts(self, needed_parts: Sequence[Part]) -> list[Part]:
        """Those of the needed ranges, with one for each run of the others in its place."""
        edges, parts = [-1, *self._needed, self._table.pos.size], []
        for (before, stop), part in itertools.zip_longest(itertools.pairwise(edges), needed_parts):
            if before + 1 < stop or not self._needed:
                table = Table(*(field[before + 1 : stop] for field in self._table[:3]))
                totals = self._totals(before + 1, stop)
                parts.append(Part(*totals[:2], self._metric.summarize(HOST, table, totals)))
            if part is not None:
                parts.append(part)
        return parts

    def _totals(self, start: int, stop: int) -> RangeTotals:
        pos, neg = (side[start:stop].sum().item() for side in self._table[1:3])
        pos_above, neg_above = (above[start].item() for above in self._above)
        return RangeTotals(pos, neg, pos_above, neg_above, *self.class_totals)


def summarize(metric: Metric[Any], backend: Backend, rows: Rows, keys: PlannedRange) -> Part:
    """The part of one range, from all its rows."""
    weights = rows.weights
    has_counts = weights is not None and weights.dtype == INT64  # No short cut takes those.
    if (
        has_counts
        or metric.short_cut_bytes(backend, rows.scores.dtype, weights is not None) is None
    ):
        table = backend.tie_table(rows)
        pos, neg = class_totals(backend, table)
        check_unchanged(pos, neg, keys)
        totals = keys.totals._replace(pos=pos, neg=neg)
        return Part(pos, neg, metric.summarize(backend, table, totals))
    part = metric.part_of_rows(backend, rows, keys.totals)
    check_unchanged(part.pos, part.neg, keys)
    return part


def check_unchanged(pos: float, neg: float, keys: PlannedRange) -> None:
    for found, planned in zip((pos, neg), keys.totals[:2], strict=True):
        is_weight = isinstance(found, float)
        if found != planned and not (
            is_weight and math.isclose(found, planned, rel_tol=_WEIGHT_TOLERANCE)
        ):
            raise changed_rows_error()
