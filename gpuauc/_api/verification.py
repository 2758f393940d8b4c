"""`verification`: the metrics of every pair of embeddings."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from typing import Any

from gpuauc._api.sets import Sets, read_sets
from gpuauc._api.table import TieTable
from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._compute.tiled.embeddings import Similarity
from gpuauc._compute.tiled.intervals import clustered_interval
from gpuauc._compute.tiled.matrix import load_matrices
from gpuauc._compute.tiled.near import NearCosinesError
from gpuauc._compute.tiled.overlap import SharedRows, shared_samples
from gpuauc._compute.tiled.pairs import Pairs
from gpuauc._compute.tiled.ranking import Ranking
from gpuauc._inputs.dtypes import DTYPES, Array, HostArray
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.area import AUC
from gpuauc._metrics.detection import MinDCF
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.metric import HOST, Metric, Result
from gpuauc._metrics.partial import area_over
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.rates import Rate
from gpuauc._metrics.thresholds import (
    AtThreshold,
    EqualError,
    EqualErrorRate,
    Objective,
    OperatingPoint,
    threshold_rule,
)
from gpuauc._storage.pickling import check_version, public
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.embeddings import count_genuine, shared_numbers


@public
class Verification:
    """How well similarity tells genuine pairs, the positives, from impostors. See `verification`.

    Its methods take the arguments of `TieTable`'s, and give what those would for the list of all
    pairs. TPR is the true accept rate, and FPR the false accept rate. A curve leaves out the points
    within each run of impostors, which lie on a straight line.

    It keeps a copy of the embeddings, for the questions that need another pass. Its pickle holds
    only scores and counts, as NumPy arrays.

    Attributes
    ----------
    n_genuine, n_impostor : int
        The pairs with equal ids, and with different ones.
    """

    __slots__ = ("_equal_error", "_origin", "_ranking")
    _ranking: Ranking
    _origin: Origin
    _equal_error: Table | None

    def __init__(self) -> None:
        raise TypeError("A Verification is made by gpuauc.verification.")

    @property
    def n_genuine(self) -> int:
        return int(self._ranking.totals[0])

    @property
    def n_impostor(self) -> int:
        return int(self._ranking.totals[1])

    def __repr__(self) -> str:
        return (
            f"<Verification of {self.n_genuine:,} genuine and {self.n_impostor:,} impostor pairs>"
        )

    def __getstate__(self) -> dict[str, Any]:
        with self._scope():
            table = tuple(map(self._ranking.backend.to_host, self._ranking.whole_table()[:3]))
        return {"version": 1, "table": table, "equal_error": self._around_equal_error()[:3]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_version(state["version"], 1, "Verification")
        table = Table(*state["table"])
        self._ranking = Ranking(HOST, DTYPES[table.scores.dtype.name], table, None)
        self._origin, self._equal_error = Origin(), Table(*state["equal_error"])

    def auc(self) -> float:
        """The area under the ROC curve."""
        return self._read(AUC())

    def eer(self) -> float:
        """The equal error rate: where the ROC curve, interpolated, has ``FPR = 1 - TPR``."""
        return self._read(EqualErrorRate())

    @shared_parameters
    def min_dcf(self, *, p_target: float = 0.01, c_miss: float = 1.0, c_fa: float = 1.0) -> float:
        """The lowest normalised detection cost, as `TieTable.min_dcf` defines it.

        Parameters
        ----------
        {p_target, c_miss}
        """
        return self._read(MinDCF.of(p_target, c_miss, c_fa))

    def average_precision(self) -> float:
        """The mean, over the genuine pairs, of the precision at their score."""
        return self._read(AveragePrecision())

    @shared_parameters
    def partial_auc(
        self,
        *,
        fpr: tuple[float, float] | None = None,
        tpr: tuple[float, float] | None = None,
        standardize: bool = False,
    ) -> float:
        """The area of the ROC curve over one range, with the curve interpolated at its ends.

        Parameters
        ----------
        {fpr, tpr, standardize}
        """
        return self._read(area_over(fpr, tpr, standardize))

    @shared_parameters
    def operating_point(
        self,
        *,
        max_fpr: float | None = None,
        min_tpr: float | None = None,
        min_precision: float | None = None,
        costs: tuple[float, float] | None = None,
        maximize: Objective | None = None,
        equal_error: bool = False,
        threshold: float | None = None,
    ) -> OperatingPoint:
        """A threshold by one rule. TAR at a FAR is ``operating_point(max_fpr=far).tpr``.

        `equal_error` and `threshold` take another pass over the pairs, if their point lies within
        a run of impostors. So does the point's `interval`, which is clustered by identity, and for
        which the point keeps this object alive.

        Parameters
        ----------
        {max_fpr, min_tpr, min_precision, costs, maximize, equal_error, threshold}
        """
        metric = threshold_rule(
            max_fpr=max_fpr,
            min_tpr=min_tpr,
            min_precision=min_precision,
            costs=costs,
            maximize=maximize,
            equal_error=equal_error,
            threshold=threshold,
        )
        if isinstance(metric, EqualError):
            point = metric.of_table(HOST, self._around_equal_error())
        elif isinstance(metric, AtThreshold):
            pairs = self._ranking.pairs
            if pairs and pairs.similarity == "euclidean" and 0 < metric.threshold < math.inf:
                raise ValueError(
                    "Scores are negated distances, so none reaches a positive threshold. To accept "
                    f"up to that distance, pass threshold={-metric.threshold!r}."
                )
            with self._scope():
                point = metric.of_table(HOST, self._ranking.around_threshold(metric.threshold))
        else:
            point = self._read(metric)

        def interval(rate: Rate, level: float) -> Interval:
            with self._scope():
                return clustered_interval(self._ranking, metric, point, rate, level)

        # A copy, so that no cycle keeps the embeddings once the caller drops the point.
        return copy.copy(point)._with_intervals(interval)

    @shared_parameters
    def roc_curve(self, *, drop_intermediate: bool = True) -> tuple[Array, Array, Array]:
        """``fpr, tpr, thresholds``, from infinity down.

        Parameters
        ----------
        {roc.drop_intermediate}
        """
        return self._whole().roc_curve(drop_intermediate=drop_intermediate)

    @shared_parameters
    def det_curve(self, *, drop_intermediate: bool = False) -> tuple[Array, Array, Array]:
        """``fpr, fnr, thresholds``, with thresholds rising.

        Parameters
        ----------
        {drop_intermediate}
        """
        return self._whole().det_curve(drop_intermediate=drop_intermediate)

    def _read(self, metric: Metric[Result]) -> Result:
        with self._scope():
            return self._ranking.read(metric)

    def _around_equal_error(self) -> Table:
        if self._equal_error is None:
            with self._scope():
                self._equal_error = self._ranking.around_equal_error()
        return self._equal_error

    def _whole(self) -> TieTable:
        with self._scope():
            return self._wrapped(self._ranking.whole_table())

    def _wrapped(self, table: Table) -> TieTable:
        return TieTable._of(self._ranking.backend, table, self._ranking.dtype, self._origin)

    def _scope(self) -> Any:
        return self._wrapped(self._ranking.table)._scope()


@shared_parameters
def verification(
    embeddings: Any,
    ids: Any,
    *,
    against: Any = None,
    against_ids: Any = None,
    similarity: Similarity = "cosine",
    shared_rows: SharedRows = "auto",
    backend: str | None = None,
) -> Verification:
    """Score every pair of embeddings, without storing the pairs. Equal ids make a pair genuine.

    Results are exact for the scores as the matrix product computes them: in float32 for floats of
    up to 32 bits, and otherwise in float64. Embeddings of whole numbers take float64 too, so their
    products round nothing. Near duplicates are scored at the precision that ranks them. Memory
    follows the embeddings and the genuine pairs.

    Parameters
    ----------
    embeddings : array_like
        A finite vector in each row: a matrix, or a column of lists or arrays. Each unordered pair
        of rows is scored once.
    ids : array_like of int or str
        The identity of each row. Several columns, such as a data frame's, make an id together.
    against, against_ids : array_like, optional
        A second set, such as a gallery. Each of the first set is then paired with each of these,
        except with itself. A set against itself gives the result of one set.
    {similarity, shared_rows, backend}

    Raises
    ------
    ValueError
        If no pair is genuine or none is an impostor, or there are more than ``max_pairs``.

    Examples
    --------
    >>> found = verification([[1, 0], [4, 3], [3, 4], [0, 1]], ["ann", "ann", "bo", "bo"])
    >>> found
    <Verification of 2 genuine and 4 impostor pairs>
    >>> found.auc(), found.operating_point(max_fpr=0.25).threshold
    (0.75, 0.8)
    """
    sets = read_sets(embeddings, ids, against, against_ids, similarity, shared_rows)
    chosen = sets.choose(backend, "pairs")
    with chosen.scope(sets.anchor):
        numbers = shared_numbers(chosen, sets.ids)
        result = object.__new__(Verification)
        result._ranking, result._equal_error = (
            _rank(chosen, sets, numbers, similarity, shared_rows),
            None,
        )
    result._origin = sets.origin
    return result


def _rank(
    backend: Backend,
    sets: Sets,
    ids: list[HostArray],
    similarity: Similarity,
    shared_rows: SharedRows,
) -> Ranking:
    columns = sets.vectors
    matrices, shared = load_matrices(backend, columns), []
    if len(columns) > 1:
        shared = shared_samples(backend, matrices, ids, shared_rows)
    n_genuine = count_genuine(ids, sets.n_pairs, shared[0].size if shared else 0)
    if shared and shared[0].size == ids[0].size == ids[1].size:  # One set, given twice.
        kept = slice(1, 2) if columns[1].dtype.width > columns[0].dtype.width else slice(1)
        matrices, ids, shared, n_genuine = matrices[kept], ids[kept], [], n_genuine // 2
    arguments = backend, matrices, ids, similarity, n_genuine, shared
    with suppress(NearCosinesError):
        return Ranking.of(Pairs(*arguments))
    return Ranking.of(Pairs(*arguments, has_near_cosines=True))
