"""The default interval for an AUC, or a difference of two: the normal one, mended for few errors.

The normal interval fails in two ways. Near 0 or 1 the estimate is skewed. And a sample may by
chance lack the rare rows that are ranked very badly, which makes both the estimate and its variance
look too good. So each end is found apart: a fraction of a row is added at the worst placement for
that end, and the end is a quantile of a skewed distribution with the resulting moments. Both
corrections vanish as the errors that were seen add up.

Other metrics are first put on the AUC's scale, by `gpuauc._stats.scale`.

The constants were tuned by simulation. Check any change with ``python -m bench.coverage``.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, TypeAlias

Terms: TypeAlias = Literal["placements", "hits", "losses"]
"""What an estimate is like a mean of: shares of the other class, 0s and 1s, or the rows' losses."""

ROUNDING = 1e-14
"""A standard error or a difference this small comes of the order in which weights were added."""

_ADDED_ROW = 1 / 3
_ADDED_FOR_TIES = 0.8
_ADDED_TO_COUNT = 0.6  # A Poisson count always needs it, as do misses or a rare class's losses.
# The squared errors of placement, in whole rows, at which the added row is halved.
_ENOUGH_ERRORS, _ENOUGH_DISAGREEMENT = 1.0, 2.0
# Two models that differ a little on many rows add up to few such errors. The added row is also
# halved when this many rows share the variance, out of at least this many.
_ENOUGH_SUPPORT, _ENOUGH_ROWS = 10, 500
_MOST_SKEW = 3.0  # Wilson and Hilferty's approximation fails beyond about this.


class Spread(NamedTuple):
    """How much an estimate varies between samples, and how well that is known."""

    variance: float
    """NaN if the rows are too few to show it."""
    rows: float = math.nan
    """The independent rows of equal weight that the scarcer class is worth."""
    freedom: float | None = None
    """Student's degrees of freedom, if the variance rests on clusters."""
    support: float = 0.0
    """How many units carry the variance: ``(sum of influence**2)**2 / sum of influence**4``."""
    shortfall: float = 1.0
    """The factor by which uneven weights or clusters tend to make the variance too small."""
    terms: Terms = "placements"
    leeway: tuple[float, float] = (0.0, 0.0)
    """Further variance for the low end and for the high one, where a curve bends or jumps."""
    bias: float = 0.0
    """How far the estimate tends to lie above the truth. The end on that side allows for it."""

    def beyond_rounding(self) -> Spread:
        return self._replace(variance=0.0) if self.variance < ROUNDING**2 else self

    def between(self, first: Spread, second: Spread) -> Spread:
        """This spread of a difference, with what is left of the two models' own leeway and bias.

        Their leeway is taken to cancel as far as their variances do, except that a count of hits
        may jump for one model alone.
        """
        apart = first.variance + second.variance
        left = float(self.variance > 0)
        if self.terms != "hits" and apart > self.variance:
            left = self.variance / apart
        low, high = first.leeway[0] + second.leeway[1], first.leeway[1] + second.leeway[0]
        return self._replace(leeway=(left * low, left * high), bias=first.bias - second.bias)

    def toward(self, end: int) -> Spread:
        """As the low end (0) needs it, or the high one (1), which is found as its mirror image."""
        if not (self.bias or self.leeway[end]):
            return self
        bias = max(-self.bias if end else self.bias, 0.0)
        return self._replace(variance=self.variance + self.leeway[end], bias=bias)

    def unbiased(self) -> Spread:
        if self.shortfall == 1 and self.rows >= 1:
            return self
        variance, rows = self.variance * self.shortfall, max(self.rows / self.shortfall, 1.0)
        return self._replace(variance=variance, rows=rows, shortfall=1.0)


class LowEnd(NamedTuple):
    """A shifted gamma distribution, in Wilson and Hilferty's (1931) cube-root approximation."""

    mean: float
    error: float
    skew: float
    """Positive if the long tail is the low one."""

    def at(self, critical: float) -> float:
        """The quantile that stands for so many standard errors below the mean."""
        step = critical / 6 - self.skew / 36
        bend = step * self.skew
        return self.mean - self.error * 2 * step * (3 + 3 * bend + bend * bend)

    def critical(self, value: float) -> float:
        """The inverse of `at`."""
        if not self.error:
            return math.copysign(math.inf, self.mean - value)
        distance = (self.mean - value) / self.error
        root = math.cbrt(1 + self.skew * distance / 2)
        return 3 * distance / (root * root + root + 1) + self.skew / 6


def auc_end(auc: float, spread: Spread) -> LowEnd:
    """For the low end. That of ``1 - auc`` mirrors the high end."""
    spread = spread.unbiased()
    weight = _added_row(auc, spread, _ENOUGH_ERRORS)
    if spread.terms == "hits":
        weight = max(weight, _ADDED_TO_COUNT)
    mean, added = _with_worst_row(auc, spread, weight)
    variance = spread.variance + added
    return _end(mean - spread.bias, variance, _third_moment(mean, variance))


def difference_end(first: float, second: float, spread: Spread) -> LowEnd:
    """For the low end of the first AUC minus the second. Swapping them mirrors the high end."""
    if first < 1 - second:  # A row that the second model gets right would then cost more.
        first, second = 1 - second, 1 - first
    spread = spread.unbiased()
    weight = _added_row(first, spread, _ENOUGH_DISAGREEMENT)
    if spread.terms == "losses":  # Two models' losses differ on every row, so little is unseen.
        weight /= 1 + (spread.support / 4) ** 2
    else:
        weight /= 1 + min(spread.support / _ENOUGH_SUPPORT, spread.rows / _ENOUGH_ROWS) ** 4
    mean, added = _with_worst_row(first, spread, weight)
    if spread.terms == "hits":  # The few rows that only one model finds may fall either way.
        return _end(mean - second - spread.bias, spread.variance + added, 0.0)
    # Each model skews its own share of the variance, which is small if it is near 0 or 1.
    most = first * (1 - first) + second * (1 - second)
    own = spread.variance * (first * (1 - first) / most if most else 0.5)
    other = spread.variance - own
    third = _third_moment(mean, own + added) - _third_moment(second, other)
    # The variance moves with the estimate, which skews their ratio by half as much again.
    third += (_third_moment(first, own) - _third_moment(second, other)) / 2
    return _end(mean - second - spread.bias, spread.variance + added, third)


def _added_row(auc: float, spread: Spread, enough: float) -> float:
    if spread.terms == "losses":
        return _ADDED_TO_COUNT
    row_variance = spread.rows * spread.variance
    # Distinct scores spread their placements by about a third of the most that the AUC allows.
    # Much less means heavy ties, which hide more of what is rare.
    tied = max(4 * auc * (1 - auc) - 12 * row_variance, 0.0)
    return (_ADDED_ROW + _ADDED_FOR_TIES * tied) / (1 + spread.rows * row_variance / enough)


def _with_worst_row(auc: float, spread: Spread, weight: float) -> tuple[float, float]:
    """The AUC with so much of a row at placement 0, and the variance that this adds."""
    rows = spread.rows + weight
    return auc - auc * weight / rows, weight * auc * auc / (rows * (rows + 1))


def _third_moment(mean: float, variance: float) -> float:
    """Of the beta distribution with these two, negated."""
    return variance and 2 * (2 * mean - 1) * variance * variance / (mean * (1 - mean) + variance)


def _end(mean: float, variance: float, third: float) -> LowEnd:
    error = math.sqrt(variance)
    skew = error and third / variance / error
    return LowEnd(mean, error, min(max(skew, -_MOST_SKEW), _MOST_SKEW))
