"""The rates of a confusion matrix, and Wilson's (1927) interval for each."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from gpuauc._metrics.interval import Interval

Rate: TypeAlias = Literal["tpr", "fpr", "specificity", "precision", "npv", "f1"]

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
    if rate == "f1":
        low, high, error = 2 * low / (1 + low), 2 * high / (1 + high), 2 * error / (1 + share) ** 2
    return Interval(rate_of(outcomes, rate), low, high, error)
