"""Average precision from a tie table."""

from __future__ import annotations

from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.running import class_totals, running_sums
from gpuauc._warnings import UndefinedMetricWarning, warn


def precision_sum(
    backend: Backend, table: Table, pos_above: float = 0, neg_above: float = 0
) -> float:
    """The sum over positives of the precision at their score.

    The table may be one range of scores, below rows that total `pos_above` and `neg_above`.
    """
    xp, total = backend.xp, 0.0
    sides = running_sums(backend, table.pos), running_sums(backend, table.neg)
    for (block, tp), (_, fp) in zip(*sides, strict=True):
        if pos_above or neg_above:
            tp, fp = _floats(xp, tp) + pos_above, _floats(xp, fp) + neg_above
        total += float(xp.sum(precision_terms(xp, table.pos[block], tp, fp)))
    return total


def precision_terms(xp: Any, pos: Array, tp: Array, fp: Array) -> Array:
    """Each entry's positives times the precision at its score."""
    terms = _floats(xp, tp) / _floats(xp, tp + fp)
    terms *= _floats(xp, pos)
    return terms


def average_precision_of_sum(total: float, total_pos: float) -> float:
    """Divide a `precision_sum` by the positives. With none it is 0, as in scikit-learn."""
    if not total_pos:
        warn("y_true has no positive rows; average precision is 0.", UndefinedMetricWarning)
        return 0.0
    return min(1.0, total / total_pos)


def table_average_precision(backend: Backend, table: Table) -> float:
    total_pos, _ = class_totals(backend, table)
    return average_precision_of_sum(precision_sum(backend, table), total_pos)


def _floats(xp: Any, array: Array) -> Array:
    return xp.astype(array, xp.float64, copy=False)
