"""LogAUC: the area under a part of the ROC curve, with FPR on a logarithmic axis."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.area import undefined
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.partial import PartialAUC, Span
from gpuauc._metrics.running import lift, running_sums
from gpuauc._validation.options import real_pair


@dataclass(frozen=True)
class LogArea(Metric[float]):
    """Trapezoids between the curve's points on that axis, as a share of the axis's length.

    A step that crosses an end of the range is cut there, on the linear axis. A range's summary is
    its own area (Mysinger and Shoichet, 2010).
    """

    low: float
    high: float

    name = "LogAUC"
    block_bytes = 112, 96

    @classmethod
    def over(cls, fpr_range: Any) -> LogArea:
        low, high = real_pair(fpr_range, "fpr_range", "(low, high)")
        if not 0 < low < high <= 1:
            raise ValueError(f"fpr_range must have 0 < low < high <= 1, got {fpr_range!r}.")
        return cls(low, high)

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        return PartialAUC(Span(self.low, self.high)).ranges_to_gather(ranges)

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> float:
        xp, area = backend.xp, 0.0
        scale = lift(totals.all_pos + totals.all_neg)
        pos_above, neg_above, all_pos, all_neg = (float(total) * scale for total in totals[2:])
        low, high = self.low * all_neg - neg_above, self.high * all_neg - neg_above
        if not (all_pos and all_neg):
            return area
        done = 0.0  # Negatives so far.
        for block, tp in running_sums(backend, table.pos):
            (across,) = xp.nonzero(table.neg[block] > 0)
            if not across.shape[0]:
                continue
            pos, neg, tp = (
                xp.astype(xp.take(field, across), xp.float64, copy=False) * scale
                for field in (table.pos[block], table.neg[block], tp)
            )
            end = xp.cumulative_sum(neg) + done
            start, width, back = end - neg, neg, 0.5
            is_cut, done = done < low, float(end[-1])
            if is_cut or done > high:
                start, stop = xp.clip(start, low, high), xp.clip(end, low, high)
                width = stop - start
                # How far back from its end the step is in the middle of its part within the range.
                back = xp.clip((end - (start + stop) / 2) / neg, 0.0, 1.0)
            heights = tp + pos_above - back * pos
            area += float(xp.sum(xp.log1p(width / (start + neg_above)) * heights)) / all_pos
            if done >= high:
                break
        return area

    def combine(self, parts: list[Part]) -> float:
        all_pos, all_neg = sum(part.pos for part in parts), sum(part.neg for part in parts)
        if not (all_pos and all_neg):
            return undefined(all_pos, all_neg, self.name)
        area = math.fsum(part.summary for part in parts)
        return min(area / math.log(self.high / self.low), 1.0)
