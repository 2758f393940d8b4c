"""`pair_counts`: the integers behind an AUC."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpuauc._compute.engine import check_pairs, compute
from gpuauc._metrics.area import METHODS, Method, PairCount, auc_of_counts, undefined
from gpuauc._storage.pickling import public_result
from gpuauc._validation.classes import Pooling, check_pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample, read_columns


@public_result
@dataclass(frozen=True)
class PairCounts:
    """How the pairs of a positive and a negative row turned out, in Python integers.

    Attributes
    ----------
    n_pos, n_neg : int
        The rows of each class.
    wins, ties : int
        The pairs in which the positive has the higher score, and those with equal scores.
    """

    n_pos: int
    n_neg: int
    wins: int
    ties: int

    @property
    def auc(self) -> float:
        """``(wins + ties / 2) / (n_pos * n_neg)``; NaN, with a warning, if a class is absent."""
        return auc_of_counts(self.n_pos, self.n_neg, self.wins, self.ties)

    @property
    def u(self) -> float:
        """The Mann-Whitney U of the positives, ``wins + ties / 2``."""
        return (2 * self.wins + self.ties) / 2

    @property
    def rank_sum(self) -> float:
        """The sum of the positives' ranks among all rows, from 1, with ties given midranks."""
        return (2 * self.wins + self.ties + self.n_pos * (self.n_pos + 1)) / 2

    @property
    def gini(self) -> float:
        """``2 * auc - 1``, rounded once."""
        pairs = self.n_pos * self.n_neg
        if not pairs:
            return undefined(self.n_pos, self.n_neg)
        return (2 * self.wins + self.ties - pairs) / pairs


@shared_parameters
def pair_counts(
    y_true: Any,
    y_score: Any,
    *,
    method: Method = "auto",
    average: Pooling = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> PairCounts:
    """Count the pairs of a positive and a negative row that the scores win and tie.

    Parameters
    ----------
    {y_true, y_score}
    method : {"auto", "rank", "pairwise", "trapezoid"}
        ``"rank"``, which ``"auto"`` means here, orders the scores. ``"pairwise"`` compares every
        pair, in tiles. ``"trapezoid"`` builds the tie table. All give the same integers.
    {pooled.average}
    {pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> counts = pair_counts([1, 1, 0, 0], [3, 2, 2, 1])
    >>> counts
    PairCounts(n_pos=2, n_neg=2, wins=3, ties=1)
    >>> counts.auc
    0.875
    """
    check_choice(method, "method", METHODS)
    metric = PairCount(method)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    truth, scores, _ = read_columns(y_true, y_score, None)
    work = metric.primitive(False)
    sample = Sample.of(truth, scores, None, policy, backend, work, pooled=average is None)
    check_pooling(truth, average)
    with sample.scope():
        if method == "pairwise":
            check_pairs(sample)
        counts: Any = compute(metric, sample)
    return PairCounts(*counts)
