"""Intervals for the rates of pairs, whose independent units are the identities.

A rate's variance is the jackknife's, leaving out one identity and all its pairs at a time. Errors
gather in a few identities, which a sample may lack, so that variance is often far too small. Each
end of an interval therefore adds part of one such identity, and is a quantile of the beta
distribution with the resulting mean and variance.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.interval import Interval

MIN_IDENTITIES = 5
_LOOK_ALIKES = 3  # Three identities, which make three pairs of them.
_UNSEEN = 0.5  # Of an identity. For rates that are 0 or 1 in each, this is near Jeffreys' interval.


class Trials(NamedTuple):
    """The pairs of one class, by identity."""

    sizes: HostArray
    """Each identity's pairs. An impostor pair is in two."""
    total: float
    n_identities: float
    """Kish's effective number: as many as there are, if they are of one size."""
    lump: float
    """The pairs that may all err together: an identity's, or those among three look-alikes."""
    are_impostors: bool = False

    @classmethod
    def of(cls, rows: Sequence[HostArray], shared_ids: HostArray) -> tuple[Trials, Trials]:
        """The genuine pairs and the impostors, from each identity's rows in one set or two."""
        first, last = rows[0].astype(np.float64), rows[-1].astype(np.float64)
        if len(rows) == 1:
            genuine, impostor = first * (first - 1) / 2, first * (first.sum() - first)
        else:
            genuine = first * last - np.bincount(shared_ids, minlength=first.size)
            impostor = first * (last.sum() - last) + last * (first.sum() - first)
        n_genuine, lump = float(genuine.sum()), _typical(genuine)
        n_identities = min(side.sum() / _typical(side) for side in (first, last))
        between_two = _typical(first) * _typical(last)
        if len(rows) > 1:  # Each of the two may be in either set.
            between_two += float(first @ last) ** 2 / (first.sum() * last.sum())
        return (
            cls(genuine, n_genuine, n_genuine / lump, lump),
            cls(impostor, impostor.sum() / 2, n_identities, _LOOK_ALIKES * between_two, True),
        )

    def rate(self, accepted: HostArray) -> float:
        return float(accepted.sum() / self.sizes.sum())

    def influences(self, accepted: HostArray) -> HostArray:
        """How far the rate falls without each identity."""
        excess: HostArray = accepted - self.rate(accepted) * self.sizes
        return excess / np.maximum(self.total - self.sizes, 1)

    def interval(self, accepted: HostArray, level: float) -> Interval:
        """Of the share that is accepted, given each identity's accepted pairs."""
        from scipy.special import betaincinv, ndtri, stdtrit

        rate, influences = self.rate(accepted), self.influences(accepted)
        variance, tail = float(influences @ influences), (1 - level) / 2
        student = float(stdtrit(max(self.n_identities - 1, 1), tail) / ndtri(tail)) ** 2
        ends = []
        for worst, quantile in ((0, tail), (1, 1 - tail)):
            # The unseen identity moves the rate as a lump of errors would, or as far as any seen.
            lump = abs(worst - rate) * self.lump / (self.total + self.lump)
            seen = float(influences.max() if worst else -influences.min())
            # False accepts grow with the square of the look-alikes, so one more adds more still.
            pull = lump + 2 * seen if worst and self.are_impostors else max(lump, seen)
            pull = min(pull, abs(worst - rate))
            mean = rate + (_UNSEEN if worst else -_UNSEEN) * pull
            spread = student * variance + _UNSEEN * pull**2
            size = mean * (1 - mean) / spread - 1 if spread else 0
            ends.append(betaincinv(mean * size, (1 - mean) * size, quantile) if size > 0 else worst)
        return Interval(rate, float(min(ends[0], rate)), float(max(ends[1], rate)), variance**0.5)


class Counted(NamedTuple):
    """One class's pairs, and each identity's accepted ones: a row for each of some thresholds."""

    trials: Trials
    accepted: HostArray

    def interval(self, threshold: int, level: float) -> Interval:
        return self.trials.interval(self.accepted[threshold], level)


def at_a_limit(
    own: Counted,
    limited: Counted,
    chosen: int,
    limit: float,
    rate_at: Callable[[float], float],
    level: float,
) -> Interval:
    """One class's rate where the other's meets a limit, with the doubt about that threshold.

    The thresholds fall, and `chosen` is the one that meets the limit on these pairs. `rate_at`
    gives the first rate at the threshold where the second, on these pairs, has a given value.
    """
    from scipy.special import ndtri

    found = own.interval(chosen, level)
    around = [limited.interval(i, level) for i in range(limited.accepted.shape[0])]
    rates = np.array([each.estimate for each in around])
    highs = np.maximum.accumulate([each.high for each in around])
    lows = np.minimum.accumulate([each.low for each in around][::-1])[::-1]
    # The true threshold lies among those whose intervals hold the limit.
    least = rate_at(float(np.interp(limit, highs, rates))) if highs[0] < limit else 0.0
    most = rate_at(float(np.interp(limit, lows, rates))) if lows[-1] > limit else 1.0

    # The two doubts add up further if an identity that raises one rate lowers the other.
    first, second = (side.trials.influences(side.accepted[chosen]) for side in (own, limited))
    scale = math.sqrt((first @ first) * (second @ second))
    together = max(-float(first @ second) / scale, 0.0) if scale else 0.0

    def reach(end: float, moved: float) -> float:
        a, b = abs(end - found.estimate), max(moved, 0.0)
        return math.sqrt(a * a + b * b + 2 * together * a * b)

    low = max(found.estimate - reach(found.low, found.estimate - least), 0.0)
    high = min(found.estimate + reach(found.high, most - found.estimate), 1.0)
    return Interval(found.estimate, low, high, (high - low) / (2 * float(ndtri((1 + level) / 2))))


def _typical(sizes: HostArray) -> float:
    """The size of the identity to which the average item belongs."""
    return float(sizes @ sizes / sizes.sum())
