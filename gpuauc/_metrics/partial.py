"""The area under a part of the ROC curve.

Both kinds of range are measured by their *shortfall*: the mean distance from the curve to the
perfect one, which is 1 - TPR over a range of FPR, and FPR over a range of TPR.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.area import table_auc, undefined_auc
from gpuauc._metrics.options import check_max_fpr, real_pair
from gpuauc._metrics.running import Steps, class_totals, steps

STEP_BYTES = 18 * 8
"""What a block of steps and its shortfalls hold at once for an entry. No metric takes more."""


class Span(NamedTuple):
    """A range of FPR or of TPR, and how the area over it is reported."""

    low: float
    high: float
    of_tpr: bool = False
    standardize: bool = False

    @classmethod
    def of(cls, fpr: Any, tpr: Any, standardize: bool) -> Span:
        """Check the arguments of `partial_auc`."""
        if (fpr is None) == (tpr is None):
            raise ValueError("Pass one range, either fpr=(low, high) or tpr=(low, high).")
        name, ends = ("fpr", fpr) if tpr is None else ("tpr", tpr)
        low, high = real_pair(ends, name, "(low, high)")
        if not 0 <= low < high <= 1:
            raise ValueError(f"{name} must have 0 <= low < high <= 1, got {ends!r}.")
        return cls(low, high, tpr is not None, bool(standardize))

    @classmethod
    def up_to(cls, max_fpr: Any) -> Span | None:
        """Check scikit-learn's `max_fpr`. None is the whole curve."""
        if max_fpr is None:
            return None
        high = check_max_fpr(max_fpr)
        return None if high == 1 else cls(0.0, high, standardize=True)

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


def table_partial_auc(backend: Backend, table: Table, span: Span) -> float:
    if (span.low, span.high) == (0, 1):
        return table_auc(backend, table)
    xp = backend.xp
    total_pos, total_neg = map(float, class_totals(backend, table))
    if not (total_pos and total_neg):
        return undefined_auc(total_pos > 0)
    shortfall = 0.0
    for pos, neg, tp, fp in steps(backend, table):
        reached = float(tp[-1]) / total_pos if span.of_tpr else float(fp[-1]) / total_neg
        if reached >= span.low:
            shares = Steps(pos / total_pos, neg / total_neg, tp / total_pos, fp / total_neg)
            shortfall += float(xp.sum(span.shortfalls(xp, shares)))
        if reached > span.high:
            break
    return float(span.area(min(max(shortfall, 0.0), 1.0)))
