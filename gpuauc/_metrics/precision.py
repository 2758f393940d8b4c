"""Average precision from a tie table."""

from __future__ import annotations

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._warnings import UndefinedMetricWarning, warn


def precision_sum(
    backend: Backend, table: Table, pos_above: float = 0, neg_above: float = 0
) -> float:
    """The sum over positives of the precision at their score.

    The table may be one range of scores, below rows that total `pos_above` and `neg_above`.
    """
    xp = backend.xp
    pos, neg = xp.astype(table.pos, xp.float64), xp.astype(table.neg, xp.float64)
    tp, fp = xp.cumulative_sum(pos) + pos_above, xp.cumulative_sum(neg) + neg_above
    return float(xp.sum(pos * (tp / (tp + fp))))


def average_precision_of_sum(total: float, total_pos: float) -> float:
    """Divide a `precision_sum` by the positives. With none it is 0, as in scikit-learn."""
    if not total_pos:
        warn("y_true has no positive rows; average precision is 0.", UndefinedMetricWarning)
        return 0.0
    return min(1.0, total / total_pos)


def table_average_precision(backend: Backend, table: Table) -> float:
    return average_precision_of_sum(precision_sum(backend, table), float(backend.xp.sum(table.pos)))
