"""The area under a part of the ROC curve.

Both kinds of range are measured by their *shortfall*: the mean distance from the curve to the
perfect one, which is 1 - TPR over a range of FPR, and FPR over a range of TPR.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.area import AUC, METHODS, Method, exact_dot, undefined
from gpuauc._metrics.focused import FocusedMetric
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import Steps, blocks, steps
from gpuauc._metrics.segments import PerSegment, Segments, by_segment, undefined_as_nan
from gpuauc._validation.options import check_max_fpr, real_pair

_WHOLE = {method: AUC(method) for method in METHODS}  # Made once, for the sake of small calls.


class Span(NamedTuple):
    """A range of FPR or of TPR, and how the area over it is reported."""

    low: float
    high: float
    of_tpr: bool = False
    standardize: bool = False

    def in_rows(self, n_pos: Any, n_neg: Any) -> tuple[Fraction, Fraction]:
        """The ends as exact numbers of rows, of the class whose rate the span bounds."""
        total = n_pos if self.of_tpr else n_neg
        return Fraction(self.low) * total, Fraction(self.high) * total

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
class PartialAUC(FocusedMetric[float]):
    """A range's summary is what it adds to the shortfall.

    With no weights it is exact: twice the pairs lost by the rows within the span, as a fraction,
    since a row may lie partly within it.
    """

    span: Span

    name = "AUC"
    block_bytes = 32, 114

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        pos, neg, pos_above, neg_above, all_pos, all_neg = ranges
        span = self.span
        own, above, total = (pos, pos_above, all_pos) if span.of_tpr else (neg, neg_above, all_neg)
        overlaps: HostArray = (above / total <= span.high) & ((above + own) / total >= span.low)
        return overlaps & super().ranges_to_gather(ranges)

    def focus(self, ranges: RangeTotals) -> tuple[HostArray, HostArray]:
        """A range that lies wholly within the span adds only its own AUC."""
        pos, neg, pos_above, neg_above, all_pos, all_neg = ranges
        own, above = (pos, pos_above) if self.span.of_tpr else (neg, neg_above)
        low, high = self.span.in_rows(all_pos, all_neg)
        needed, within = (
            self.ranges_to_gather(ranges),
            (above >= math.ceil(low)) & (above + own <= int(high)),
        )
        return needed & ~within, needed & within

    def with_net_wins(self, summary: Any, net_wins: int) -> Any:
        return summary - net_wins

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> float | Fraction:
        if isinstance(totals.pos, int):
            return _lost_within(backend, table, totals, self.span)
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
        if isinstance(all_pos, int):
            width = Fraction(self.span.high) - Fraction(self.span.low)
            lost = sum(part.summary for part in parts)
            return float(self.span.area(float(lost / (2 * all_pos * all_neg * width))))
        shortfall = math.fsum(part.summary for part in parts)
        return float(self.span.area(min(max(shortfall, 0.0), 1.0)))

    def of_segments(self, backend: Backend, table: Table) -> PerSegment:
        xp, span = backend.xp, self.span

        def areas(segments: Segments) -> Array:
            shortfall = segments.sums(span.shortfalls(xp, segments.shares()))
            return span.area(xp.clip(shortfall, 0.0, 1.0))

        found = by_segment(backend, table, areas)
        return found._replace(values=undefined_as_nan(xp, found))


def _lost_within(backend: Backend, table: Table, totals: RangeTotals, span: Span) -> Fraction:
    """The summary of a table of counts."""
    xp, (low, high) = backend.xp, span.in_rows(totals.all_pos, totals.all_neg)
    own, other = (table.pos, table.neg) if span.of_tpr else (table.neg, table.pos)
    own_above, other_above = totals[2:4] if span.of_tpr else totals[3:1:-1]
    # The rows of the bounded class within the span, and their doubled placements: twice the other
    # class's rows above, and those tied.
    n_within = placed = Fraction(0)
    for block in blocks(backend, own.shape[0]):
        if own_above >= high:
            break
        n_own, n_other = int(xp.sum(own[block])), int(xp.sum(other[block]))
        start, stop = max(low - own_above, 0), min(high - own_above, n_own)
        if start < stop:
            area = _area_up_to(xp, own[block], other[block], n_own, n_other)
            n_within += stop - start
            placed += area(stop) - area(start) + 2 * other_above * (stop - start)
        own_above, other_above = own_above + n_own, other_above + n_other
    # A positive loses to the negatives above it, and a negative's pairs are lost by those below.
    return placed if span.of_tpr else 2 * int(totals.all_pos) * n_within - placed


def _area_up_to(
    xp: Any, across: Array, up: Array, width: int, height: int
) -> Callable[[Fraction | int], Fraction | int]:
    """Twice the area under the path of these steps, of these totals, up to any x."""
    xs, ys = xp.cumulative_sum(across), xp.cumulative_sum(up)

    def area(x: Fraction | int) -> Fraction | int:
        if not x:
            return 0
        n_whole = int(xp.count_nonzero(xs <= int(x)))
        whole = exact_dot(xp, across[:n_whole], 2 * ys[:n_whole] - up[:n_whole], width, 2 * height)
        if x == width:
            return whole
        run, rise, x_end, y_end = (int(array[n_whole]) for array in (across, up, xs, ys))
        part = x - (x_end - run)
        return whole + part * (2 * (y_end - rise) + Fraction(part * rise, run))

    return area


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
