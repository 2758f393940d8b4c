"""Curves from a tie table, point for point as scikit-learn lays them out.

Each function returns new arrays. `dtype` is that of the table's scores.
"""

from __future__ import annotations

import math

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, Array, DType
from gpuauc._metrics.merge import widen
from gpuauc._metrics.running import (
    after,
    blocks,
    both_totals,
    class_totals,
    from_origin,
    is_weighted,
)
from gpuauc._process.warnings import UndefinedMetricWarning, warn


def roc_points(
    backend: Backend, table: Table, dtype: DType, drop_intermediate: bool
) -> tuple[Array, Array, Array]:
    """FPR, TPR and falling thresholds, from the origin."""
    keep = None
    if drop_intermediate and table.pos.shape[0] > 2:
        # A point between two equal steps lies on a straight line.
        turns = (table.pos[1:-1] != table.pos[2:]) | (table.neg[1:-1] != table.neg[2:])
        keep = _with_ends(backend, turns)
    tp, fp = _true_and_false_positives(backend, table, keep)
    for totals, rate, absent in ((fp, "FPR", "negative"), (tp, "TPR", "positive")):
        if total := float(totals[-1]):
            totals /= total
        else:
            warn(f"{rate} is undefined: y_true has no {absent} rows.", UndefinedMetricWarning)
            totals[...] = math.nan
    return fp, tp, _thresholds_from_infinity(backend, table, dtype, keep)


def precision_recall_points(
    backend: Backend, table: Table, drop_intermediate: bool
) -> tuple[Array, Array, Array]:
    """Precision, recall and rising thresholds. The last point, (1, 0), has no threshold."""
    xp = backend.xp
    keep = None
    if drop_intermediate and table.pos.shape[0] > 2:
        keep = _with_ends(backend, _beside_positives(table.pos[1:]))
    tp, fp = _true_and_false_positives(backend, table, keep)
    precision = fp
    precision[:1] = 1.0
    for block in blocks(backend, tp.shape[0] - 1):
        points = slice(block.start + 1, block.stop + 1)
        precision[points] = tp[points] / (tp[points] + fp[points])
    recall = tp
    if total := float(tp[-1]):
        recall /= total
    else:
        warn("y_true has no positive rows; recall is 1 at every threshold.", UndefinedMetricWarning)
        recall[...] = 1.0
        recall[:1] = 0.0
    scores = xp.asarray(table.scores, copy=True) if keep is None else table.scores[keep]
    return xp.flip(precision), xp.flip(recall), xp.flip(scores)


def det_points(
    backend: Backend, table: Table, dtype: DType, drop_intermediate: bool
) -> tuple[Array, Array, Array]:
    """FPR, FNR and rising thresholds, between no misses and no false alarms."""
    xp = backend.xp
    both_totals(backend, table, "a DET curve")
    keep = None
    has_pos, has_neg = table.pos > 0, table.neg > 0
    if drop_intermediate and table.pos.shape[0] > 1:
        keep = _with_ends(backend, _beside_positives(table.pos))[1:]
        has_pos = has_pos[keep]
    tp, fp = _true_and_false_positives(backend, table, keep)
    thresholds = _thresholds_from_infinity(backend, table, dtype, keep)
    # Point i + 1 follows entry i. Every entry above the first negative has positives, so is kept.
    first, last = int(xp.nonzero(has_neg)[0][0]), int(xp.nonzero(has_pos)[0][-1]) + 1
    shown = slice(first, last + 1)
    fpr, fnr = fp[shown] / fp[-1], (tp[last] - tp[shown]) / tp[last]
    return xp.flip(fpr), xp.flip(fnr), xp.flip(thresholds[shown])


def confusion_points(backend: Backend, table: Table) -> tuple[Array, Array, Array, Array, Array]:
    """TN, FP, FN, TP and falling thresholds."""
    tp, fp = (totals[1:] for totals in _true_and_false_positives(backend, table, None))
    return fp[-1] - fp, fp, tp[-1] - tp, tp, backend.xp.asarray(table.scores, copy=True)


def trapezoid_area(backend: Backend, x: Array, y: Array) -> float:
    """The area under float64 points, whichever way `x` runs."""
    xp = backend.xp
    widths = x[1:] - x[:-1]
    falls = bool(xp.any(widths < 0))
    if falls and not xp.all(widths <= 0):
        raise ValueError(
            "x neither rises nor falls throughout; keep the points in their curve's order."
        )
    return float(xp.sum(xp.abs(widths) * (y[1:] + y[:-1]))) / 2


def _true_and_false_positives(
    backend: Backend, table: Table, keep: Array | None
) -> tuple[Array, Array]:
    if is_weighted(backend, table):
        class_totals(backend, table)  # Refuses weights whose sum overflows.
    return from_origin(backend, table.pos, keep), from_origin(backend, table.neg, keep)


def _thresholds_from_infinity(
    backend: Backend, table: Table, dtype: DType, keep: Array | None
) -> Array:
    scores = Column(table.scores, dtype, on_gpu=backend.on_gpu)
    pieces = (
        (block, widen(backend, scores.part(block.start, block.stop), FLOAT64))
        for block in blocks(backend, scores.size)
    )
    return after(backend, math.inf, pieces, scores.size, keep)


def _beside_positives(pos: Array) -> Array:
    """For each entry but the last, whether it or the next has positives."""
    has_pos = pos > 0
    return has_pos[:-1] | has_pos[1:]


def _with_ends(backend: Backend, inner: Array) -> Array:
    end = backend.xp.ones(1, dtype=backend.xp.bool, device=backend.device)
    return backend.xp.concat([end, inner, end])
