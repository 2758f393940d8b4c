"""The area under the ROC curve, from pair counts or from a tie table."""

from __future__ import annotations

import math
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Counts, RowCounts, Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.running import Steps, class_totals, is_weighted, running_sums, steps
from gpuauc._warnings import UndefinedMetricWarning, warn

SAFE_PAIRS = 1e200
"""Where the product of the class totals is beyond this or its inverse, shares replace weights."""

_LIMB_BITS = 16
_LIMB_BLOCK = 2**30  # Products of two limbs are under 2**32, so a block's sum fits in int64.


def undefined_auc(has_positives: bool, metric: str = "AUC") -> float:
    absent = "negative" if has_positives else "positive"
    warn(f"{metric} is undefined: y_true has no {absent} rows.", UndefinedMetricWarning)
    return math.nan


def auc_of_counts(n_pos: int, n_neg: int, wins: int, ties: int) -> float:
    """The exact ratio, rounded once: Python divides integers of any size correctly."""
    if not (n_pos and n_neg):
        return undefined_auc(n_pos > 0)
    # A tie is worth half a win, so count in halves and stay in integers.
    return (2 * wins + ties) / (2 * n_pos * n_neg)


def count_table_pairs(backend: Backend, table: Table) -> Counts:
    """Twice the trapezoids' area, as wins and ties, from a table of integer counts."""
    xp = backend.xp
    n_pos, n_neg = int(xp.sum(table.pos)), int(xp.sum(table.neg))
    not_won = ties = 0
    for block, fp in running_sums(backend, table.neg):
        not_won += exact_dot(xp, table.pos[block], fp, n_pos, n_neg)
        ties += exact_dot(xp, table.pos[block], table.neg[block], n_pos, n_neg)
    return Counts(n_pos * n_neg - not_won, ties, RowCounts(n_pos, n_neg))


def table_auc(backend: Backend, table: Table) -> float:
    xp = backend.xp
    if not is_weighted(backend, table):
        wins, ties, row_counts = count_table_pairs(backend, table)
        return auc_of_counts(row_counts.n_pos, row_counts.n_neg, wins, ties)
    total_pos, total_neg = class_totals(backend, table)
    if not (total_pos and total_neg):
        return undefined_auc(total_pos > 0)
    if not 1 / SAFE_PAIRS < total_pos * total_neg < SAFE_PAIRS:
        table = table._replace(pos=table.pos / total_pos, neg=table.neg / total_neg)
    won = lost = 0.0
    for block in steps(backend, table):
        block_won, block_lost = won_and_lost(block)
        won, lost = won + float(xp.sum(block_won)), lost + float(xp.sum(block_lost))
    return won / (won + lost)


def won_and_lost(block: Steps) -> tuple[Array, Array]:
    """Twice the pairs that each step adds below the ROC curve, and twice those above it.

    The AUC is the first's share of both, which is exactly 1, 0 or 1/2 for a perfect, reversed or
    constant model, and exact for whole weights.
    """
    pos, neg, tp, fp = block
    return neg * (2 * tp - pos), pos * (2 * fp - neg)


def exact_dot(xp: Any, left: Array, right: Array, left_total: int, right_max: int) -> int:
    """The dot product of non-negative int64 arrays, however large it is."""
    if left_total * right_max < 2**63:
        return int(xp.sum(left * right))
    mask, size = (1 << _LIMB_BITS) - 1, left.shape[0]
    total = 0
    for start in range(0, size, _LIMB_BLOCK):
        block = slice(start, min(start + _LIMB_BLOCK, size))
        for i in range(0, left_total.bit_length(), _LIMB_BITS):
            limb = (left[block] >> i) & mask
            for j in range(0, right_max.bit_length(), _LIMB_BITS):
                total += int(xp.sum(limb * ((right[block] >> j) & mask))) << (i + j)
    return total
