"""What the ranks of a query's matches mean. Tied scores count as the mean over their orders."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.by_row import last_reached
from gpuauc._backends.defaults.keys import values_of
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, Array, DType, HostArray

_COARSE_STEP = 2.0**-46  # Multiples of it add exactly up to 128, which no harmonic number reaches.


class QueryRanks(NamedTuple):
    """Host arrays with an item for each query. With no match, all but `top_score` are 0."""

    n_ahead: HostArray
    """The non-matches that score above its best match."""
    n_tied: HostArray
    """The non-matches that tie with that match."""
    n_best: HostArray
    """The matches that do, itself included."""
    top_score: HostArray
    """That match's score. With no match, the highest of any candidate."""
    average_precision: HostArray
    map_at_r: HostArray
    r_precision: HostArray

    @classmethod
    def zeros(cls, n_queries: int) -> QueryRanks:
        return cls(*np.zeros((3, n_queries), np.int64), *np.zeros((4, n_queries)))

    @property
    def has_match(self) -> HostArray:
        return self.n_best > 0

    def first_rank(self) -> HostArray:
        """The matches of a tie cut its non-matches into runs of equal mean length."""
        ranks: HostArray = self.n_ahead + 1 + self.n_tied / (self.n_best + 1)
        return ranks

    def first_hits(self, is_counted: HostArray) -> HostArray:
        """How many of some queries have their first match at each rank, from 1 to the last."""
        ahead, tied, best = (field[is_counted] for field in self[:3])
        is_sure, n_ranks = tied == 0, int((ahead + tied).max(initial=0)) + 1
        hits = np.bincount(ahead[is_sure], minlength=n_ranks).astype(np.float64)
        ties = np.stack([ahead, tied, best], axis=1)[~is_sure]
        for (start, n_tied, n_best), n_queries in zip(
            *(found.tolist() for found in np.unique(ties, axis=0, return_counts=True)), strict=True
        ):
            # At each place of the tie: the chance of a match, if none has come before it.
            chances = n_best / np.arange(n_tied + n_best, n_best - 1, -1)
            chances[1:] *= np.cumprod(1 - chances[:-1])
            hits[start : start + n_tied + 1] += n_queries * chances
        return hits

    def passes(self, max_fpir: float) -> HostArray:
        """Whose best match reaches the lowest threshold that keeps within this rate of alarms."""
        alarms = np.sort(self.top_score[~self.has_match])[::-1]
        n_allowed = np.count_nonzero(np.arange(1, alarms.size + 1) / alarms.size <= max_fpir)
        highest_refused = alarms[n_allowed] if n_allowed < alarms.size else -np.inf
        is_passed: HostArray = self.has_match & (self.top_score > highest_refused)
        return is_passed


class Reciprocals:
    """Sums of ``1 / rank`` over runs of ranks, from two running sums.

    One running sum would lose a short run's digits. The coarse one here is exact, and the fine one
    holds only what that leaves.
    """

    def __init__(self, backend: Backend, n_ranks: int) -> None:
        terms = np.append(0, 1 / np.arange(1, n_ranks + 1))
        coarse = np.round(terms / _COARSE_STEP) * _COARSE_STEP
        self._xp = backend.xp
        self._sums = [
            backend.asarray(Column(part.cumsum(), FLOAT64)) for part in (coarse, terms - coarse)
        ]

    def after(self, n_ahead: Array, length: Array) -> Array:
        take = self._xp.take
        coarse, fine = (take(sums, n_ahead + length) - take(sums, n_ahead) for sums in self._sums)
        return coarse + fine


def rank_matches(
    backend: Backend,
    dtype: DType,
    edges: Array,
    counts: Array,
    highest: Array,
    reciprocals: Reciprocals,
) -> QueryRanks:
    """From `count_by_row` of all non-matches. A row's edges are its matches' keys, and
    then infinities."""
    xp, (n_queries, width) = backend.xp, edges.shape

    def real(values: Array) -> Array:
        return xp.astype(values, xp.float64)

    def pick(values: Array, places: Array) -> Array:
        return xp.take(xp.reshape(values, (-1,)), places)

    # At first, every match is put behind the non-matches that tie with it.
    n_matches = xp.count_nonzero(edges < dtype.infinity, axis=1)
    n_found = xp.clip(n_matches[:, None] - xp.arange(width, device=backend.device), 0, None)
    between = counts[:, :, 0] + counts[:, :, 1]
    ranks = n_found + xp.flip(xp.cumulative_sum(xp.flip(between, axis=1), axis=1), axis=1)
    precisions = real(n_found) / real(xp.clip(ranks, 1, None))
    is_early = real((ranks <= n_matches[:, None]) & (n_found > 0))
    terms = [precisions, precisions * is_early, is_early]

    # Then each such tie adds what the mean of its orders gains, at the last of its edges.
    is_tie = counts[:, :, 1] > 0
    (places,) = xp.nonzero(xp.reshape(is_tie, (-1,)))
    if places.shape[0]:
        rows, n_tied = places // width, pick(counts, 2 * places + 1)
        n_own = places - last_reached(backend, edges, rows, pick(edges, places) - 1)
        tie = n_own, pick(n_found, places) - 1, xp.take(n_matches, rows)
        last_start = pick(ranks, places) - 1
        means = _tie_sums(backend, reciprocals, last_start - n_tied, n_own + n_tied, *tie)
        worst = _tie_sums(backend, reciprocals, last_start, n_own, *tie)
        for term, mean, least in zip(terms, means, worst, strict=True):
            term[is_tie] += mean - least

    best = xp.arange(n_queries, device=backend.device) * width + xp.clip(n_matches - 1, 0, None)
    best_keys, has_match = pick(edges, best), n_matches > 0
    fields = (
        pick(counts, 2 * best),
        pick(counts, 2 * best + 1),
        xp.count_nonzero((edges == best_keys[:, None]) & has_match[:, None], axis=1),
        values_of(backend, xp.where(has_match, best_keys, highest), dtype),
        *(xp.sum(term, axis=1) / real(xp.clip(n_matches, 1, None)) for term in terms),
    )
    return QueryRanks(*map(backend.to_host, fields))


def _tie_sums(
    backend: Backend,
    reciprocals: Reciprocals,
    n_ahead: Array,
    size: Array,
    n_own: Array,
    n_found: Array,
    n_matches: Array,
) -> tuple[Array, Array, Array]:
    """For the `n_own` matches of a tie: the mean sum of their precisions, the same within the first
    `n_matches` ranks, and how many are within those. Of the `n_ahead` of it, `n_found` match.

    Given a match at place i of the tie, each earlier place holds one with the chance `slope`. So
    its precision is ``(n_found + 1 + (i - 1) * slope) / (n_ahead + i)``.
    """
    xp = backend.xp
    early = xp.minimum(xp.clip(n_matches - n_ahead, 0, None), size)
    ahead, total, own, found = (xp.astype(n, xp.float64) for n in (n_ahead, size, n_own, n_found))
    share, slope = own / total, (own - 1) / xp.clip(total - 1, 1.0, None)
    rest = found + 1 - (ahead + 1) * slope
    whole, first = (
        share * (slope * xp.astype(length, xp.float64) + rest * reciprocals.after(n_ahead, length))
        for length in (size, early)
    )
    return whole, first, share * xp.astype(early, xp.float64)
