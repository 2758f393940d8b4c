"""The area under the risk-coverage curve. The positives are a model's correct predictions."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.area import undefined
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import steps

_SHIFT = 16  # From here on, the series of a harmonic number is exact in float64.
_SERIES = 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132  # By powers of 1 / n**2.


@dataclass(frozen=True)
class AURC(Metric[float]):
    """The mean, over every k, of the share of errors among the k highest scores.

    Within a tie the errors come evenly, as they do on average over its orders. Weights that are not
    whole numbers of rows are taken in continuously. A range's summary is what it adds to the mean
    in either way, with None for the first if a weight is not whole.
    """

    name = "AURC"
    block_bytes = 128, 112

    def summarize(
        self, backend: Backend, table: Table, totals: RangeTotals
    ) -> tuple[float | None, float]:
        xp, whole = backend.xp, float(totals.all_pos + totals.all_neg)
        by_rows = smooth = 0.0
        is_whole = True
        for pos, neg, tp, fp in steps(backend, table):
            size = pos + neg
            errors_above = fp - neg + float(totals.neg_above)
            above = tp - pos + float(totals.pos_above) + errors_above
            # The risk at k rows is the entry's own rate, plus this excess over k.
            excess, own = (errors_above - above * (neg / size)) / whole, float(xp.sum(neg)) / whole
            is_whole = is_whole and bool(xp.all((xp.floor(pos) == pos) & (xp.floor(neg) == neg)))
            if is_whole:
                by_rows += own + float(xp.sum(excess * _harmonic_gap(xp, above, size)))
            if isinstance(totals.pos, float):  # With nothing above, there is no excess.
                logs = xp.log(above + size) - xp.log(xp.where(above > 0, above, size))
                smooth += own + float(xp.sum(excess * logs))
        return by_rows if is_whole else None, smooth

    def combine(self, parts: list[Part]) -> float:
        if not (total := sum(part.pos + part.neg for part in parts)):
            return undefined(total, total, self.name)
        by_rows, smooth = zip(*(part.summary for part in parts), strict=True)
        return min(max(math.fsum(smooth if None in by_rows else by_rows), 0.0), 1.0)


def _harmonic_gap(xp: Any, start: Array, count: Array) -> Array:
    """``1 / (start + 1) + ... + 1 / (start + count)``, for `start` that rises."""
    end, gap = start + count, xp.zeros_like(start)
    if float(start[0]) < _SHIFT:
        for _ in range(_SHIFT):
            start, end = start + 1, end + 1
            gap += 1 / start - 1 / end

    def remainder(n: Array) -> Array:
        """A harmonic number, less its logarithm and Euler's constant."""
        inverse = 1 / n
        square, series = inverse * inverse, xp.zeros_like(n)
        for coefficient in reversed(_SERIES):
            series = (series + coefficient) * square
        return inverse / 2 - series

    return gap + xp.log1p(count / start) + (remainder(end) - remainder(start))
