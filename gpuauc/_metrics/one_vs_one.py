"""Hand and Till's (2001) AUC of several classes, with every ordered pair of them as a segment.

Segment ``a * n_classes + b`` ranks the rows of class a (positive) and class b by column a.
"""

from __future__ import annotations

import math

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import MAX_SEGMENTS
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, INT32
from gpuauc._metrics.segments import PerSegment
from gpuauc._process.warnings import UndefinedMetricWarning, warn

MAX_CLASSES = math.isqrt(MAX_SEGMENTS)


def one_vs_one_rows(
    backend: Backend, classes: Column, scores: Column
) -> tuple[Column, Column, Column]:
    """Flat labels, scores and segments, from each row's int32 column and a matrix of scores.

    A row is a positive, with its own column's score, against every class; and a negative in every
    column. That makes twice as many rows as the matrix has cells.
    """
    xp = backend.xp
    n_rows, n_classes = shape = scores.shape
    if n_classes > MAX_CLASSES:
        raise ValueError(f"multi_class='ovo' takes {MAX_CLASSES:,} classes, not {n_classes:,}.")
    own, cells = backend.asarray(classes), xp.reshape(backend.asarray(scores), (-1,))
    starts = xp.arange(0, n_rows * n_classes, n_classes, device=backend.device)
    own_scores = xp.broadcast_to(xp.take(cells, starts + own)[:, None], shape)
    others = xp.arange(n_classes, dtype=xp.int32, device=backend.device)
    halves = own[:, None] * n_classes + others, others * n_classes + own[:, None]
    is_pos = xp.zeros(2 * n_rows * n_classes, dtype=xp.bool, device=backend.device)
    is_pos[: n_rows * n_classes] = True
    paired = xp.concat([xp.reshape(own_scores, (-1,)), cells])
    return (
        Column(is_pos, BOOL, classes.name, backend.on_gpu),
        Column(paired, scores.dtype, scores.name, backend.on_gpu),
        Column(xp.reshape(xp.concat(halves), (-1,)), INT32, "", backend.on_gpu),
    )


def one_vs_one_mean(
    backend: Backend, found: PerSegment, n_classes: int, by_prevalence: bool
) -> float:
    """The mean over the pairs of two classes that both have rows, perhaps weighted by those."""
    xp = backend.xp
    is_pair = xp.arange(n_classes**2, device=backend.device) % (n_classes + 1) != 0
    counted = found.defined & is_pair
    values = found.values[counted]
    if not values.shape[0]:
        warn("AUC is undefined: y_true has only one class.", UndefinedMetricWarning)
        return math.nan
    if not by_prevalence:
        return float(xp.mean(values))
    rows = xp.astype((found.n_pos + found.n_neg)[counted], xp.float64)
    return float(xp.sum(values * rows) / xp.sum(rows))
