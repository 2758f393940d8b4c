"""The area under a part of the ROC curve.

Both kinds of range are measured by their *shortfall*: the mean distance from the curve to the
perfect one, which is 1 - TPR over a range of FPR, and FPR over a range of TPR.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.area import AUC, METHODS, Method, undefined
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import Steps, steps
from gpuauc._metrics.segments import PerSegment, Segments, by_segment, undefined_as_nan
from gpuauc._validation.options import check_max_fpr, real_pair

_WHOLE = {method: AUC(method) for method in METHODS}  # Made once, for the sake of small calls.


class Span(NamedTuple):
    """A range of FPR or of TPR, and how the area over it is reported."""

    low: float
    high: float
    of_tpr: bool = False
    standardize: bool = False

    def shortfalls(self, xp: Any, shares: Steps) -> Array:
        """What each step adds to the shortfall. The steps are shares of their class's total."""
        pos, neg, tpr, fpr = shares
        run, end = (pos, tpr) if self.of_tpr else (neg, fpr)
        start = end - run
        left, right = (xp.clip(edge, self.low, self.high) for edge in (start, end))
        # Millions of equal steps, each measured as a difference, would all round the same way.
        width = xp.where((left == start) & (right == end), run, right - left)
        inside = width > 0
        # How far back from its end the step is in the middle of its part within the range.
        back = xp.where(inside, end - (left + right) / 2, xp.zeros_like(run))
        back /= xp.where(inside, run, xp.ones_like(run))
        distance = fpr - back * neg if self.of_tpr else 1 - tpr + back * pos
        return width / (self.high - self.low) * distance

    def area(self, shortfall: Array) -> Array:
        """The area as it is reported, from one shortfall or an array of them."""
        if not self.standardize:
            return (self.high - self.low) * (1 - shortfall)
        # McClish (1989) maps the diagonal to 1/2 and the perfect curve to 1.
        twice_diagonal = self.low + self.high if self.of_tpr else (1 - self.low) + (1 - self.high)
        return 1 - shortfall / twice_diagonal


@dataclass(frozen=True)
class PartialAUC(Metric[float]):
    """A range's summary is what it adds to the shortfall."""

    span: Span

    name = "AUC"
    block_bytes = 146, 114

    def needs(self, ranges: RangeTotals) -> HostArray:
        pos, neg, pos_above, neg_above, all_pos, all_neg = ranges
        span = self.span
        own, above, total = (pos, pos_above, all_pos) if span.of_tpr else (neg, neg_above, all_neg)
        overlaps: HostArray = (above / total <= span.high) & ((above + own) / total >= span.low)
        return overlaps & super().needs(ranges)

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> float:
        xp, span, shortfall = backend.xp, self.span, 0.0
        pos_above, neg_above, all_pos, all_neg = map(float, totals[2:])
        if not (all_pos and all_neg):
            return shortfall
        for pos, neg, tp, fp in steps(backend, table):
            if pos_above or neg_above:
                tp, fp = tp + pos_above, fp + neg_above
            reached = float(tp[-1]) / all_pos if span.of_tpr else float(fp[-1]) / all_neg
            if reached >= span.low:
                shares = Steps(pos / all_pos, neg / all_neg, tp / all_pos, fp / all_neg)
                shortfall += float(xp.sum(span.shortfalls(xp, shares)))
            if reached > span.high:
                break
        return shortfall

    def combine(self, parts: list[Part]) -> float:
        all_pos, all_neg = sum(part.pos for part in parts), sum(part.neg for part in parts)
        if not (all_pos and all_neg):
            return undefined(all_pos, all_neg)
        shortfall = math.fsum(part.summary for part in parts)
        return float(self.span.area(min(max(shortfall, 0.0), 1.0)))

    def of_segments(self, backend: Backend, table: Table) -> PerSegment:
        xp, span = backend.xp, self.span

        def areas(segments: Segments) -> Array:
            shortfall = segments.sums(span.shortfalls(xp, segments.shares()))
            return span.area(xp.clip(shortfall, 0.0, 1.0))

        found = by_segment(backend, table, areas)
        return found._replace(values=undefined_as_nan(xp, found))


def area_over(fpr: Any, tpr: Any, standardize: bool) -> Metric[float]:
    """The metric that the arguments of `partial_auc` ask for."""
    if (fpr is None) == (tpr is None):
        raise ValueError("Pass one range, either fpr=(low, high) or tpr=(low, high).")
    name, ends = ("fpr", fpr) if tpr is None else ("tpr", tpr)
    low, high = real_pair(ends, name, "(low, high)")
    if not 0 <= low < high <= 1:
        raise ValueError(f"{name} must have 0 <= low < high <= 1, got {ends!r}.")
    span = Span(low, high, tpr is not None, bool(standardize))
    return AUC() if (low, high) == (0, 1) else PartialAUC(span)


def area_up_to(max_fpr: Any, method: Method = "auto") -> Metric[float]:
    """The metric that scikit-learn's `max_fpr` asks for. None is the whole curve."""
    if max_fpr is None or (high := check_max_fpr(max_fpr)) == 1:
        return _WHOLE[method]
    if method in ("rank", "pairwise"):
        raise ValueError(f"method={method!r} counts every pair; with max_fpr use 'trapezoid'.")
    return PartialAUC(Span(0.0, high, standardize=True))
