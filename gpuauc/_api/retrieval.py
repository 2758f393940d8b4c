"""`retrieval`: how early each query's matches come among all the candidates."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from gpuauc._api.sets import Sets, read_sets
from gpuauc._backends.contract import Backend
from gpuauc._compute.tiled.embeddings import Similarity
from gpuauc._compute.tiled.matches import rules_of_leaving_out
from gpuauc._compute.tiled.matrix import load_matrices
from gpuauc._compute.tiled.near import NearCosinesError
from gpuauc._compute.tiled.overlap import SharedRows
from gpuauc._compute.tiled.queries import Queries
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.retrieval import QueryRanks
from gpuauc._storage.pickling import check_version, public
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.embeddings import read_cameras, shared_numbers
from gpuauc._validation.options import real, whole_number

_MAX_CURVE = 10**8


@public
class Retrieval:
    """The ranks of each query's matches. See `retrieval`.

    Each figure is a mean over the queries that have a match, and over the orders of tied scores.
    It keeps a few numbers for each query and no embeddings, and pickles as NumPy arrays.

    Attributes
    ----------
    n_queries : int
        The rows of ``embeddings``.
    n_skipped : int
        Those of them that have no match. They count only in `identification_rate`.
    first_rank, average_precision : array of float64
        For each query, the rank of its best match, from 1, and the mean precision at its matches.
        They are NaN where it has none.
    """

    __slots__ = ("_hits", "_origin", "_ranks")
    _ranks: QueryRanks
    _origin: Origin
    _hits: HostArray | None

    def __init__(self) -> None:
        raise TypeError("A Retrieval is made by gpuauc.retrieval.")

    @property
    def n_queries(self) -> int:
        return self._ranks.top_score.size

    @property
    def n_skipped(self) -> int:
        return int(np.count_nonzero(~self._ranks.has_match))

    @property
    def first_rank(self) -> Array:
        return self._by_query(self._ranks.first_rank())

    @property
    def average_precision(self) -> Array:
        return self._by_query(self._ranks.average_precision)

    def __repr__(self) -> str:
        return f"<Retrieval of {self.n_queries:,} queries, {self.n_skipped:,} with no match>"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, **self._ranks._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], 1, "Retrieval")
        self._ranks = QueryRanks._make(state[name] for name in QueryRanks._fields)
        self._origin, self._hits = Origin(), None

    def recall_at(self, k: int) -> float:
        """The share of queries with a match among their first `k` candidates: rank-k accuracy."""
        k, curve = whole_number(k, "k", 1), self._curve()
        return float(curve[min(k, curve.size) - 1])

    def cmc(self, max_rank: int) -> Array:
        """The cumulative match characteristic: `recall_at` 1, 2 and so on to `max_rank`."""
        max_rank = whole_number(max_rank, "max_rank", 1, _MAX_CURVE)
        curve = self._curve()[:max_rank]
        return self._origin.restore(np.append(curve, np.ones(max_rank - curve.size)))

    def mean_average_precision(self) -> float:
        """The mean precision at a query's matches, however far down they are."""
        return self._mean(self._ranks.average_precision)

    def mean_reciprocal_rank(self) -> float:
        """One over the rank of a query's first match."""
        hits = self._first_hits()
        return self._mean(hits / np.arange(1, hits.size + 1))

    def r_precision(self) -> float:
        """The share of matches among the first R candidates of a query that has R matches."""
        return self._mean(self._ranks.r_precision)

    def map_at_r(self) -> float:
        """Average precision in which a match beyond those R candidates counts as 0."""
        return self._mean(self._ranks.map_at_r)

    def identification_rate(self, *, max_fpir: float, rank: int = 1) -> float:
        """Open set: the share of queries whose best match is within `rank` and above a threshold.

        Parameters
        ----------
        max_fpir : float
            The threshold is the lowest at which at most this share of the queries with no match
            get any candidate. Nothing is interpolated, so tied scores pass or fail together.
        rank : int
            How many candidates are returned.
        """
        if not 0 <= real(max_fpir, "max_fpir") <= 1:
            raise ValueError(f"max_fpir must be in [0, 1], got {max_fpir!r}.")
        rank = whole_number(rank, "rank", 1)
        if not self.n_skipped:
            raise ValueError(
                "Every query has a match, so none can show a false positive. Add queries whose id "
                "is not in the gallery, or call recall_at for the closed set."
            )
        return self._mean(self._ranks.first_hits(self._ranks.passes(max_fpir))[:rank])

    def _first_hits(self) -> HostArray:
        if self._hits is None:
            self._hits = self._ranks.first_hits(self._ranks.has_match)
        return self._hits

    def _curve(self) -> HostArray:
        """The CMC curve, up to the rank at which it reaches 1."""
        shares = self._first_hits()[:-1].cumsum() / (self.n_queries - self.n_skipped)
        return np.append(np.minimum(shares, 1), 1)

    def _mean(self, terms: HostArray) -> float:
        return min(math.fsum(terms.tolist()) / (self.n_queries - self.n_skipped), 1.0)

    def _by_query(self, values: HostArray) -> Array:
        return self._origin.restore(np.where(self._ranks.has_match, values, np.nan))


@shared_parameters
def retrieval(
    embeddings: Any,
    ids: Any,
    *,
    against: Any = None,
    against_ids: Any = None,
    cameras: Any = None,
    against_cameras: Any = None,
    similarity: Similarity = "cosine",
    shared_rows: SharedRows = "auto",
    backend: str | None = None,
) -> Retrieval:
    """Rank all the candidates for each query. Those with the query's id are its matches.

    Every match gets its exact rank, with no top-k and no sort of the similarity matrix. Scores are
    computed as in `verification`. Tied scores count as the mean over their orders, so constant
    embeddings score as chance does. Memory follows the embeddings, and some queries' matches.

    Parameters
    ----------
    embeddings : array_like
        A query in each row: a matrix, or a column of lists or arrays. Without `against`, each
        row's candidates are all the others.
    ids : array_like of int or str
        The identity or class of each row. Several columns make an id together.
    against, against_ids : array_like, optional
        The gallery. A query that is also in it is not its own candidate.
    cameras, against_cameras : array_like of int or str, optional
        A match from the query's own camera is left out, as in person re-identification.
    {similarity, shared_rows, backend}

    Raises
    ------
    ValueError
        If no query has a match, all rows have one id, or there are more pairs than ``max_pairs``.

    Examples
    --------
    >>> found = retrieval([[1, 0], [4, 3], [3, 4], [0, 1]], ["ann", "ann", "bo", "bo"])
    >>> found.first_rank
    array([1., 2., 2., 1.])
    >>> found.recall_at(1), found.mean_average_precision()
    (0.5, 0.75)
    """
    sets = read_sets(embeddings, ids, against, against_ids, similarity, shared_rows)
    camera_columns = read_cameras(cameras, against_cameras, sets.vectors)
    chosen = sets.choose(backend, "count_by_row")
    result = object.__new__(Retrieval)
    with chosen.scope(sets.anchor):
        result._ranks = _rank(chosen, sets, camera_columns, similarity, shared_rows)
    result._origin, result._hits = sets.origin, None
    return result


def _rank(
    backend: Backend,
    sets: Sets,
    cameras: list[Column],
    similarity: Similarity,
    shared_rows: SharedRows,
) -> QueryRanks:
    ids, matrices = shared_numbers(backend, sets.ids), load_matrices(backend, sets.vectors)
    left_out = rules_of_leaving_out(
        backend, matrices, ids, shared_numbers(backend, cameras), shared_rows
    )
    arguments = backend, matrices, ids, similarity, left_out
    with suppress(NearCosinesError):
        return Queries(*arguments).ranks()
    return Queries(*arguments, has_near_cosines=True).ranks()
