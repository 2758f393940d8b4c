"""Intervals and tests, from an estimate and its variance or from its bootstrap replicates."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.interval import Interval
from gpuauc._pickling import public_result
from gpuauc._warnings import UndefinedMetricWarning, warn

Alternative: TypeAlias = Literal["two-sided", "greater", "less"]

# With fewer clusters than this, in effect, a test's error rate depends on how they are distributed.
FEW_CLUSTERS = 20


@public_result
@dataclass(frozen=True)
class Comparison:
    """A test of whether two AUCs differ.

    Attributes
    ----------
    difference : float
        The first AUC minus the second.
    low, high : float
        The confidence interval of the difference, within [-1, 1]. A one-sided test has one end
        at -1 or 1.
    standard_error : float
        Of the difference.
    statistic : float
        ``difference / standard_error``: z for a paired test, t for a clustered or unpaired one.
    pvalue : float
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
    n_rows: int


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
        f"Intervals and tests rest on {count}. They are widened for that, but are rough with fewer "
        f"than {FEW_CLUSTERS}."
    )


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


def percentiles(replicates: HostArray, level: float) -> HostArray:
    """The low and high ends of the percentile interval, along the first axis."""
    return np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2], axis=0)


def percentile_interval(estimate: float, replicates: HostArray, level: float) -> Interval:
    if n_undefined := np.count_nonzero(~np.isfinite(replicates)):
        warn(
            f"The interval is undefined: the statistic is not finite in {n_undefined:,} of "
            f"{replicates.size:,} resamples.",
            UndefinedMetricWarning,
        )
        return no_interval(estimate)
    low, high = map(float, percentiles(replicates, level))
    if low == high:
        warn_of_zero_width()
    return Interval(estimate, low, high, float(np.std(replicates - low, ddof=1)))


def compare(
    auc_a: float,
    auc_b: float,
    variance: float,
    level: float,
    alternative: Alternative,
    freedom: float | None = None,
) -> Comparison:
    """A z test of a difference with this variance, or a t test if it has degrees of `freedom`."""
    difference, error = auc_a - auc_b, math.sqrt(variance)
    if math.isnan(error):
        return Comparison(difference, *[math.nan] * 5)
    if error:
        statistic = difference / error
    else:
        statistic = math.copysign(math.inf, difference) if difference else 0.0
        # Two models that rank alike do have equal AUCs, unless the data was merely too easy.
        if difference or auc_a in (0, 1):
            warn_of_zero_width()

    if alternative == "two-sided":
        pvalue = 2 * _upper_tail(abs(statistic), freedom)
        margin = critical_value((1 - level) / 2, freedom) * error
    else:
        pvalue = _upper_tail(statistic if alternative == "greater" else -statistic, freedom)
        margin = critical_value(1 - level, freedom) * error
    low = -1.0 if alternative == "less" else _within_one(difference - margin)
    high = 1.0 if alternative == "greater" else _within_one(difference + margin)
    # With neither a difference nor any variation, every outcome is as extreme as this one.
    return Comparison(
        difference, low, high, error, statistic, pvalue if error or difference else 1.0
    )


def compare_unpaired(
    a: Estimate, b: Estimate, level: float, alternative: Alternative
) -> Comparison:
    """Welch's t test of two independent AUCs."""
    variance, freedom = a.variance + b.variance, None
    if variance > 0:
        freedom = 1 / sum((part.variance / variance) ** 2 / (part.n_rows - 1) for part in (a, b))
    return compare(a.auc, b.auc, variance, level, alternative, freedom)


def _within_one(value: float) -> float:
    return min(max(value, -1.0), 1.0)


# The normal distribution comes from the standard library, since importing SciPy takes longer than
# a paired test of millions of rows. Both work from the tail, which keeps a tiny p-value's digits.


def _upper_tail(statistic: float, freedom: float | None) -> float:
    if freedom is None:
        return math.erfc(statistic / math.sqrt(2)) / 2
    from scipy.special import stdtr

    return float(stdtr(freedom, -statistic))


def critical_value(tail: float, freedom: float | None = None) -> float:
    if freedom is None:
        return -statistics.NormalDist().inv_cdf(tail)
    from scipy.special import stdtrit

    return -float(stdtrit(freedom, tail))
