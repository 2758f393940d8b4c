"""The rates of a confusion matrix, and their intervals at a given or a chosen threshold."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Sequence
from typing import Literal, TypeAlias

from gpuauc._metrics.interval import Interval

Rate: TypeAlias = Literal["tpr", "fpr", "specificity", "precision", "npv", "f1"]
RateMethod: TypeAlias = Literal["auto", "wilson"]
LimitedRate: TypeAlias = Literal["fpr", "tpr"]

TN, FP, FN, TP = range(4)
"""A row's outcome: twice its class, plus 1 if it is predicted positive."""

PROPORTIONS: dict[Rate, tuple[int, tuple[int, ...]]] = {
    "tpr": (TP, (FN,)),
    "fpr": (FP, (TN,)),
    "specificity": (TN, (FP,)),
    "precision": (TP, (FP,)),
    "npv": (TN, (FN,)),
    "f1": (TP, (FP, FN)),
}
"""The outcome that is counted, and the others in the denominator. F1 is no proportion itself, but
it is ``2 J / (1 + J)`` of this one, which is Jaccard's index."""

_CRITICAL_VALUES = (0.675, 1.282, 1.645, 1.96, 2.242, 2.576, 3.291, 3.891)
"""Those of the usual confidence levels from 50% to 99.99%, rounded up."""


def proportion(outcomes: Sequence[float], rate: Rate) -> tuple[float, float]:
    """The proportion behind a rate, and its denominator. It is NaN if that is 0."""
    counted, others = PROPORTIONS[rate]
    total = outcomes[counted] + sum(outcomes[other] for other in others)
    return outcomes[counted] / total if total else math.nan, total


def rate_of(outcomes: Sequence[float], rate: Rate) -> float:
    if rate == "f1":
        outcomes = [*outcomes[:TP], 2 * outcomes[TP]]
    return proportion(outcomes, rate)[0]


def wilson_interval(
    outcomes: Sequence[float], rate: Rate, critical: float, n_trials: float | None = None
) -> Interval:
    """`n_trials` is the effective size of the denominator, if its rows are not all independent."""
    share, total = proportion(outcomes, rate)
    if not total:
        return Interval(*[math.nan] * 4)
    size = n_trials or total
    error, pull = math.sqrt(share * (1 - share) / size), critical**2 / (2 * size)
    margin = math.hypot(critical * error, pull)
    # In these forms nothing cancels, so a proportion of 0 or 1 is itself an end.
    low, high = (
        share**2 / (share + pull + margin),
        1 - (1 - share) ** 2 / (1 - share + pull + margin),
    )
    return _of_rate(outcomes, rate, low, high, error)


def exact_interval(
    outcomes: Sequence[float], rate: Rate, tail: float, n_trials: float | None = None
) -> Interval:
    """Clopper and Pearson's interval; with an effective `n_trials`, Korn and Graubard's."""
    from scipy.special import betaincinv

    share, total = proportion(outcomes, rate)
    if not total:
        return Interval(*[math.nan] * 4)
    size = n_trials or total
    hits, misses = share * size, (1 - share) * size
    low = float(betaincinv(hits, misses + 1, tail)) if hits else 0.0
    high = 1 - float(betaincinv(misses, hits + 1, tail)) if misses else 1.0
    return _of_rate(outcomes, rate, low, high, math.sqrt(share * (1 - share) / size))


def _of_rate(
    outcomes: Sequence[float], rate: Rate, low: float, high: float, error: float
) -> Interval:
    """From the interval of the rate's `proportion`."""
    if rate == "f1":
        share = proportion(outcomes, rate)[0]
        low, high, error = 2 * low / (1 + low), 2 * high / (1 + high), 2 * error / (1 + share) ** 2
    return Interval(rate_of(outcomes, rate), low, high, error)


def chosen_tail(tail: float, n_rows: float) -> float:
    """The stricter tail for a threshold that was tuned on these rows, and so flatters its rates.

    Thresholds whose counts differ twofold are nearly separate chances to be lucky, so this is
    Bonferroni's correction for that many.
    """
    return tail / max(math.log2(n_rows), 1.0)


@functools.lru_cache(maxsize=8)
def plausible_counts(limit: float, n_rows: int) -> tuple[int, ...]:
    """How many of a class's rows may pass the threshold whose true rate is `limit`.

    The count is binomial. These are its low and its high quantile at each of `_CRITICAL_VALUES` in
    turn, by Cornish and Fisher's expansion.
    """
    mean, error = limit * n_rows, math.sqrt(n_rows * limit * (1 - limit))
    counts = []
    for z in _CRITICAL_VALUES:
        centre = mean + (z * z - 1) * (1 - 2 * limit) / 6 * min(error, 1.0)
        counts += [min(round(centre - z * error), math.floor(mean))]
        counts += [max(round(centre + z * error), math.ceil(mean))]
    return tuple(min(max(count, 0), n_rows) for count in counts)


def limited_interval(
    outcomes: Sequence[float],
    rate: Rate,
    tail: float,
    limited: LimitedRate,
    neighbours: Sequence[tuple[float, float]],
) -> Interval:
    """The interval of a rate where the true curve meets a limit on FPR or on TPR.

    `neighbours` are the true and false positives at the limit's `plausible_counts`. How far the
    rate moves between them is added in quadrature to its margins at a fixed threshold.
    """
    fixed = exact_interval(outcomes, rate, tail)
    if rate == limited or (rate, limited) == ("specificity", "fpr"):
        return fixed
    if math.isnan(fixed.estimate):
        return fixed
    tn, fp, fn, tp = outcomes
    critical = -statistics.NormalDist().inv_cdf(tail)
    index = sum(z < critical for z in _CRITICAL_VALUES)
    ends = neighbours[2 * index : 2 * index + 2] or [(0, 0), (tp + fn, fp + tn)]
    moves = [rate_of((tn + fp - f, f, fn + tp - t, t), rate) - fixed.estimate for t, f in ends]
    if any(map(math.isnan, moves)):  # The rate's denominator may be empty, so it may be anything.
        moves = [-fixed.estimate, 1 - fixed.estimate]
    down, up = min(0.0, *moves), max(0.0, *moves)
    return Interval(
        fixed.estimate,
        max(fixed.estimate - math.hypot(fixed.estimate - fixed.low, down), 0.0),
        min(fixed.estimate + math.hypot(fixed.high - fixed.estimate, up), 1.0),
        math.hypot(fixed.standard_error, (up - down) / (2 * critical)),
    )
