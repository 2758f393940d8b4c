"""Average precision from a tie table."""

from __future__ import annotations

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.running import Steps, class_totals, steps
from gpuauc._warnings import UndefinedMetricWarning, warn


def precision_sum(
    backend: Backend, table: Table, pos_above: float = 0, neg_above: float = 0
) -> float:
    """The sum over positives of the precision at their score.

    The table may be one range of scores, below rows that total `pos_above` and `neg_above`.
    """
    total = 0.0
    for block in steps(backend, table):
        if pos_above or neg_above:
            block = block._replace(tp=block.tp + pos_above, fp=block.fp + neg_above)
        total += float(backend.xp.sum(precision_terms(block)))
    return total


def precision_terms(block: Steps) -> Array:
    """Each step's positives times its precision."""
    terms = block.tp / (block.tp + block.fp)
    terms *= block.pos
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
