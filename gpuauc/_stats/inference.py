"""Intervals and tests, from an estimate and its variance or from its bootstrap replicates."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.interval import Interval
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc._stats.adjusted import Spread, auc_end, difference_end
from gpuauc._storage.pickling import public_result

Alternative: TypeAlias = Literal["two-sided", "greater", "less"]
TestMethod: TypeAlias = Literal["auto", "delong"]

# With fewer clusters than this, in effect, a test's error rate depends on how they are distributed.
FEW_CLUSTERS = 20


@public_result
@dataclass(frozen=True)
class Comparison:
    """A test of whether two models differ in a metric.

    Attributes
    ----------
    difference : float
        The first model's value minus the second's, whether higher or lower is better.
    low, high : float
        The confidence interval of the difference. A one-sided test has one end at -1 or 1, or for
        log loss at infinity.
    standard_error : float
        Of the difference.
    statistic : float
        The z that gives `pvalue`, or the t of a clustered or unpaired test. It is ``difference /
        standard_error`` with ``method="delong"``, and tends to that on many rows.
    pvalue : float
        Under ``1 - confidence_level`` just when the interval leaves out 0.
    """

    difference: float
    low: float
    high: float
    standard_error: float
    statistic: float
    pvalue: float


class Estimate(NamedTuple):
    auc: float
    variance: float
    n_pos: int
    n_neg: int

    @property
    def spread(self) -> Spread:
        return Spread(self.variance, min(self.n_pos, self.n_neg))


def can_vary(n_pos: int, n_neg: int, unit: str = "row") -> bool:
    """Whether each class has the two rows, or other units, that a variance needs. Warns if not."""
    if (fewest := min(n_pos, n_neg)) < 2:
        scarce = "positive" if n_pos == fewest else "negative"
        warn(
            f"The variance is undefined: the {scarce} class has {fewest} {unit}{'s' * (not fewest)}"
            ", and needs at least 2.",
            UndefinedMetricWarning,
        )
    return fewest >= 2


def no_interval(estimate: float) -> Interval:
    return Interval(estimate, math.nan, math.nan, math.nan)


def warn_of_zero_width() -> None:
    warn(
        "The interval has zero width, which is misleading: the data shows no variation, as when "
        "a model is perfect or its scores are all equal, but new data may."
    )


def are_few(freedom: float | None) -> bool:
    """Whether a variance with these degrees of freedom rests on few clusters."""
    return freedom is not None and round(freedom + 1) < FEW_CLUSTERS


def few_clusters(n_clusters: int, freedom: float | None, unit: str = "clusters") -> str | None:
    """What to tell the user if the clusters `are_few`."""
    if freedom is None or not are_few(freedom):
        return None
    count = f"only {n_clusters:,} {unit}"
    if (effective := round(freedom + 1)) < n_clusters:
        count = f"{n_clusters:,} {unit}, so uneven in size or class that they count as {effective}"
    return (
        f"Intervals and tests rest on {count}. With fewer than {FEW_CLUSTERS}, they are much "
        "wider for it."
    )


def adjusted_interval(auc: float, spread: Spread, level: float) -> Interval:
    """The default, which `gpuauc._stats.adjusted` explains."""
    if math.isnan(spread.variance):
        return no_interval(auc)
    critical = critical_value((1 - level) / 2, spread.freedom)
    low = auc_end(auc, spread.toward(0)).at(critical)
    high = 1 - auc_end(1 - auc, spread.toward(1)).at(critical)
    low, high = min(max(low, 0.0), auc), max(min(high, 1.0), auc)
    return Interval(auc, low, high, math.sqrt(spread.variance))


def normal_interval(
    auc: float, variance: float, level: float, freedom: float | None = None
) -> Interval:
    """The AUC plus and minus so many standard errors, cut to [0, 1].

    How many comes from Student's t, if the variance has degrees of `freedom`.
    """
    error = math.sqrt(variance)
    if math.isnan(error):
        return no_interval(auc)
    if not error:
        warn_of_zero_width()
    margin = critical_value((1 - level) / 2, freedom) * error
    return Interval(auc, max(auc - margin, 0.0), min(auc + margin, 1.0), error)


def logit_interval(
    auc: float, variance: float, level: float, freedom: float | None = None
) -> Interval:
    """`normal_interval` of the AUC's log odds, by the delta method, turned back into AUCs."""
    error = math.sqrt(variance)
    if not (error > 0 and 0 < auc < 1):
        return normal_interval(auc, variance, level, freedom)
    # The ends' odds are the AUC's, times and divided by this.
    ratio = math.exp(-critical_value((1 - level) / 2, freedom) * error / (auc * (1 - auc)))
    low, high = auc * ratio / (auc * ratio + (1 - auc)), auc / (auc + (1 - auc) * ratio)
    return Interval(auc, low, high, error)


def percentile_interval(
    estimate: float, replicates: HostArray, level: float, times: Sequence[HostArray | int] = (1,)
) -> Interval:
    """It spans the percentiles of the replicates as they are counted by each of `times`."""
    if n_undefined := np.count_nonzero(~np.isfinite(replicates)):
        warn(
            f"The interval is undefined: the statistic is not finite in {n_undefined:,} of "
            f"{replicates.size:,} resamples.",
            UndefinedMetricWarning,
        )
        return no_interval(estimate)
    tails = (1 - level) / 2, (1 + level) / 2
    ends = [np.quantile(replicates.repeat(each), tails) for each in times]
    low, high = float(np.min(ends)), float(np.max(ends))
    if low == high:
        warn_of_zero_width()
    return Interval(estimate, low, high, float(np.std(replicates - low, ddof=1)))


def compare(
    method: TestMethod,
    auc_a: float,
    auc_b: float,
    spread: Spread,
    level: float,
    alternative: Alternative,
) -> Comparison:
    """A z test of a difference, or a t test if its spread has degrees of freedom."""
    difference, error, freedom = auc_a - auc_b, math.sqrt(spread.variance), spread.freedom
    if math.isnan(error):
        return Comparison(difference, *[math.nan] * 5)
    critical = critical_value((1 - level) / (1 + (alternative == "two-sided")), freedom)
    if method == "auto":
        below = difference_end(auc_a, auc_b, spread.toward(0))
        above = difference_end(auc_b, auc_a, spread.toward(1))
        low, high = below.at(critical), -above.at(critical)
        if critical >= 0:
            low, high = min(low, difference), max(high, difference)
        # The critical value at which the interval would just reach 0.
        reach = max((below if difference > 0 else above).critical(0.0), 0.0)
        statistic = math.copysign(reach, difference) if reach and difference else 0.0
    else:
        low, high = difference - critical * error, difference + critical * error
        if error:
            statistic = difference / error
        else:
            statistic = math.copysign(math.inf, difference) if difference else 0.0
            # Two models that rank alike do have equal AUCs, unless the data was merely too easy.
            if difference or auc_a in (0, 1):
                warn_of_zero_width()

    if alternative == "two-sided":
        pvalue = 2 * _upper_tail(abs(statistic), freedom)
    else:
        pvalue = _upper_tail(statistic if alternative == "greater" else -statistic, freedom)
    low = -1.0 if alternative == "less" else _within_one(low)
    high = 1.0 if alternative == "greater" else _within_one(high)
    # With neither a difference nor any variation, every outcome is as extreme as this one.
    return Comparison(
        difference, low, high, error, statistic, pvalue if error or difference else 1.0
    )


def unpaired_spread(a: Estimate, b: Estimate) -> Spread:
    """Of the difference of two independent AUCs, with Welch's degrees of freedom."""
    variance, freedom = a.variance + b.variance, None
    if variance > 0:
        terms = ((each.variance / variance) ** 2 / (each.n_pos + each.n_neg - 1) for each in (a, b))
        freedom = 1 / sum(terms)
    return Spread(variance, min(a.spread.rows, b.spread.rows), freedom)


def _within_one(value: float) -> float:
    return min(max(value, -1.0), 1.0)


# The normal distribution comes from the standard library, since importing SciPy takes longer than
# a paired test of millions of rows. Both work from the tail, which keeps a tiny p-value's digits.


def _upper_tail(statistic: float, freedom: float | None) -> float:
    if freedom is None:
        return math.erfc(statistic / math.sqrt(2)) / 2
    from scipy.special import stdtr

    return float(stdtr(freedom, -statistic))


@functools.lru_cache(maxsize=256)
def critical_value(tail: float, freedom: float | None = None) -> float:
    if freedom is None:
        return -statistics.NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, tail))
