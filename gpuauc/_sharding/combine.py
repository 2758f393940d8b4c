"""A metric from a plan and the rows of its ranges.

The plan, read as a tie table, settles every pair of rows in different ranges, and takes those
within a range for ties. Counting a range's rows corrects that.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc._backends.records import Counts, Rows, Table
from gpuauc._metrics.area import auc_of_counts, count_table_pairs, table_auc
from gpuauc._metrics.precision import average_precision_of_sum, precision_sum
from gpuauc._metrics.running import class_totals
from gpuauc._sharding.plan import KeyRange, Plan
from gpuauc._sharding.rows import changed_rows_error

Metric: TypeAlias = Literal["auc", "average_precision"]

_HOST = NumpyBackend()
_WEIGHT_TOLERANCE = 1e-6  # Far more than summing the same weights in another order can change.


class Correction(NamedTuple):
    """What one range's rows add to the plan's own answer. Corrections add up in any order."""

    wins: int = 0
    ties: int = 0
    term: float = 0.0
    """Added to a weighted AUC, or to the `precision_sum`."""


def open_ranges(plan: Plan, metric: Metric) -> list[KeyRange]:
    """The ranges within which the order of the rows can change the metric, falling."""
    is_open = (plan.low < plan.high) & (plan.n_rows > 1) & (plan.pos > 0)
    if metric == "auc":
        is_open &= plan.neg > 0
    return plan.ranges(is_open)


def plan_totals(plan: Plan) -> tuple[float, float]:
    """The positives and the negatives in all."""
    return class_totals(_HOST, _coarse_table(plan))


def count_range(
    backend: Backend, rows: Rows, keys: KeyRange, metric: Metric, totals: tuple[float, float]
) -> Correction:
    """Count all the rows of one open range. `totals` are the `plan_totals`."""
    if metric == "auc" and rows.weights is None:
        return pair_correction(backend.rank_count(rows), keys)
    table = backend.tie_table(rows)
    if metric == "auc" and isinstance(keys.pos, int):
        return pair_correction(count_table_pairs(backend, table), keys)
    for found, planned in ((table.pos, keys.pos), (table.neg, keys.neg)):
        if not math.isclose(float(backend.xp.sum(found)), planned, rel_tol=_WEIGHT_TOLERANCE):
            raise changed_rows_error()
    if metric == "auc":
        share_of_pairs = (keys.pos / totals[0]) * (keys.neg / totals[1])
        return Correction(term=(table_auc(backend, table) - 0.5) * share_of_pairs)
    tp, fp = keys.pos_above + keys.pos, keys.neg_above + keys.neg
    exact = precision_sum(backend, table, keys.pos_above, keys.neg_above)
    return Correction(term=exact - keys.pos * (tp / (tp + fp)))


def pair_correction(counts: Counts, keys: KeyRange) -> Correction:
    """From the pairs within an open range, however they were counted."""
    wins, ties, row_counts = counts
    if (row_counts.n_pos, row_counts.n_neg) != (keys.pos, keys.neg):
        raise changed_rows_error()
    return Correction(wins, ties - row_counts.n_pos * row_counts.n_neg)


def combine_counts(plan: Plan, corrections: Sequence[Correction]) -> Counts:
    """The pairs of all rows, whose totals are integers."""
    wins, ties, row_counts = count_table_pairs(_HOST, _coarse_table(plan))
    wins += sum(correction.wins for correction in corrections)
    return Counts(wins, ties + sum(correction.ties for correction in corrections), row_counts)


def combine(plan: Plan, corrections: Sequence[Correction], metric: Metric) -> float:
    """The metric of all rows, given a correction for each of the `open_ranges`."""
    table, terms = _coarse_table(plan), [correction.term for correction in corrections]
    if metric == "average_precision":
        total = math.fsum([precision_sum(_HOST, table), *terms])
        return average_precision_of_sum(total, plan_totals(plan)[0])
    if plan.pos.dtype == np.float64:
        return float(np.clip(math.fsum([table_auc(_HOST, table), *terms]), 0, 1))
    wins, ties, row_counts = combine_counts(plan, corrections)
    return auc_of_counts(row_counts.n_pos, row_counts.n_neg, wins, ties)


def _coarse_table(plan: Plan) -> Table:
    return Table(plan.low, plan.pos, plan.neg)
