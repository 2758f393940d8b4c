"""The intervals of an operating point of pairs, from one more pass that counts by identity."""

from __future__ import annotations

import threading

import numpy as np

from gpuauc._compute.budget import require_memory
from gpuauc._compute.tiled.pairs import Pairs, Tile
from gpuauc._compute.tiled.ranking import Ranking
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.rates import Rate
from gpuauc._metrics.thresholds import (
    AtThreshold,
    EqualError,
    MaxFPR,
    MinTPR,
    OperatingPoint,
)
from gpuauc._stats.identities import MIN_IDENTITIES, Counted, Trials, at_a_limit

# The thresholds around a limit are where the odds of an error are these multiples of the limit's.
_ODDS = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2, 1, 2, 4, 16])
_COUNT_BYTES = 32  # For an identity at a threshold: two classes' counts, and their running sums.


def clustered_interval(
    ranking: Ranking, rule: Metric[OperatingPoint], point: OperatingPoint, rate: Rate, level: float
) -> Interval:
    """Call it within the backend's scope."""
    pairs = ranking.pairs
    if pairs is None:
        raise ValueError(
            "An interval counts the pairs of each identity, and a pickle holds no embeddings. "
            "Take it before pickling."
        )
    if rate not in ("tpr", "fpr", "specificity"):
        raise ValueError(
            f"{rate} has no interval for pairs: it depends on the share that is genuine, which "
            "falls as identities are added. Ask for 'tpr', 'fpr' or 'specificity'."
        )
    if not isinstance(rule, AtThreshold | EqualError | MaxFPR | MinTPR):
        raise ValueError(
            "This threshold was optimised on these pairs, so an interval would flatter it. Pass it "
            "as threshold= for other identities, or choose it by max_fpr, min_tpr or equal_error."
        )
    trials, own = Trials.of(pairs.id_sizes, pairs.shared_ids), int(rate != "tpr")
    limited = 1 if isinstance(rule, MaxFPR) else 0 if isinstance(rule, MinTPR) else own
    sides = (0, 1) if limited != own or isinstance(rule, EqualError) else (own,)
    for side in sides:
        if (n_identities := trials[side].n_identities) < MIN_IDENTITIES - 0.5:
            raise ValueError(
                f"An interval needs at least {MIN_IDENTITIES} identities, since the pairs of one "
                f"err together. The {('genuine', 'impostor')[side]} pairs come in effect from "
                f"{n_identities:.2g}."
            )

    with np.errstate(over="ignore"):
        chosen = pairs.dtype.storage.type(np.inf if point.threshold is None else point.threshold)
    thresholds = np.array([chosen])
    if limited != own:
        assert isinstance(rule, MaxFPR | MinTPR)
        thresholds = np.union1d(thresholds, _around(ranking, limited, rule.limit))[::-1].copy()
    counted = {i: Counted(trials[i], _accepted(pairs, i == 0, thresholds)) for i in sides}

    if limited != own:
        assert isinstance(rule, MaxFPR | MinTPR)

        def rate_at(limit: float) -> float:
            moved = ranking.read(type(rule)(limit))
            return moved.fpr if own else moved.tpr

        place = int(np.count_nonzero(thresholds > chosen))
        found = at_a_limit(counted[own], counted[limited], place, rule.limit, rate_at, level)
    else:
        found = counted[own].interval(0, level)
    if isinstance(rule, EqualError):
        # The true equal error rate lies between the true FNR and FPR at any threshold.
        other = _complement(counted[1 - own].interval(0, level))
        low, high = min(found.low, other.low), max(found.high, other.high)
        found = Interval(found.estimate, low, high, found.standard_error)
    found = _complement(found) if rate == "specificity" else found
    estimate = getattr(point, rate)
    return Interval(
        estimate, min(found.low, estimate), max(found.high, estimate), found.standard_error
    )


def _complement(found: Interval) -> Interval:
    return Interval(1 - found.estimate, 1 - found.high, 1 - found.low, found.standard_error)


def _around(ranking: Ranking, side: int, limit: float) -> HostArray:
    """Infinity, and scores on either side of the one at which a class's rate is `limit`."""
    scores, *totals = map(ranking.backend.to_host, ranking.table[:3])
    rates = totals[side].cumsum() / ranking.totals[side]
    odds = _ODDS if side else 1 / _ODDS
    wanted = limit * odds / (1 - limit + limit * odds)
    entries = np.maximum(rates.searchsorted(wanted, "right") - 1, 0)
    entries = np.append(entries, min(entries.max() + 1, scores.size - 1))
    return np.append(scores[entries], scores.dtype.type(np.inf))


def _accepted(pairs: Pairs, positive: bool, thresholds: HostArray) -> HostArray:
    """Each identity's pairs of a class that reach each of some falling thresholds."""
    backend, xp, lock = pairs.backend, pairs.backend.xp, threading.Lock()
    n_ids = pairs.id_sizes[0].size
    what, n_counts = f"An interval for {n_ids:,} identities", thresholds.size * n_ids
    require_memory(backend, n_counts * _COUNT_BYTES, what, "Pass fewer of them")
    rising = backend.asarray(Column(thresholds[::-1].copy(), pairs.dtype))
    counts = xp.zeros(n_counts, dtype=xp.int64, device=backend.device)

    def add(tile: Tile, thread: int) -> None:
        scores, *ids = pairs.reaching(tile, thread, positive, float(thresholds[-1]))
        if scores.shape[0]:
            first_reached = thresholds.size - xp.searchsorted(rising, scores, side="right")
            for own in ids[:1] if positive else ids:
                places = first_reached * n_ids + own
                with lock:
                    backend.scatter_add(counts, places, xp.ones_like(places))

    pairs.each(positive, add)
    accepted: HostArray = backend.to_host(counts).reshape(-1, n_ids).cumsum(axis=0)
    return accepted
