"""Curves of several columns, on the host: at set thresholds, and averaged over the columns.

A curve is its two rates and its thresholds, in the order of `roc_points` or of
`precision_recall_points`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.metric import HOST
from gpuauc._metrics.thresholds import EqualErrorRate
from gpuauc._process.warnings import UndefinedMetricWarning, warn

Curve: TypeAlias = tuple[HostArray, HostArray, HostArray]


def roc_at(totals: HostArray, first_bins: HostArray, thresholds: HostArray) -> Curve:
    """From one column's ``(bins, 2)`` totals, and the lowest bin that each threshold predicts."""
    above = _totals_above(totals)
    for total, rate, absent in zip(above[0], ("FPR", "TPR"), ("negative", "positive"), strict=True):
        if not total:
            warn(f"{rate} is undefined: y_true has no {absent} rows.", UndefinedMetricWarning)
    fpr, tpr = _ratio(above[first_bins[::-1]], above[0]).T.copy()
    return fpr, tpr, thresholds[::-1].copy()


def precision_recall_at(totals: HostArray, first_bins: HostArray, thresholds: HostArray) -> Curve:
    """Takes the arguments of `roc_at`. Precision is NaN where nothing is predicted."""
    above = _totals_above(totals)
    (fp, tp), all_pos = above[first_bins].T, above[0, 1]
    if not all_pos:
        warn("y_true has no positive rows; recall is 1 at every threshold.", UndefinedMetricWarning)
    recall = tp / all_pos if all_pos else np.ones_like(tp)
    return np.append(_ratio(tp, tp + fp), 1.0), np.append(recall, 0.0), thresholds.copy()


def mean_roc_points(curves: Sequence[Curve]) -> Curve:
    """The mean of the highest TPR that each curve has, at every FPR of every curve."""
    fpr, _, thresholds = (np.sort(np.concatenate(field)) for field in zip(*curves, strict=True))
    total = np.zeros_like(fpr)
    for x, y, _ in curves:
        order = np.lexsort((y, x))
        # At a repeated x, `interp` takes the last y.
        total += np.interp(fpr, x[order], y[order]) if np.isfinite(x + y).all() else math.nan
    return fpr, total / len(curves), thresholds[::-1]


def mean_precision_recall_points(curves: Sequence[Curve]) -> Curve:
    """The mean precision with which the curves first reach every recall of every curve.

    The area under its steps is the mean of the curves' average precisions.
    """
    _, recall, thresholds = (np.sort(np.concatenate(field)) for field in zip(*curves, strict=True))
    total = np.zeros_like(recall)
    for precision, own, cuts in curves:
        order = np.append(cuts.size, np.argsort(cuts)[::-1])
        total += precision[order][np.minimum(own[order].searchsorted(recall), cuts.size)]
    return total[::-1] / len(curves), recall[::-1], thresholds


def curve_eer(fpr: HostArray, tpr: HostArray) -> float:
    """The equal error rate of a ROC curve that is given by its rising points."""
    if not np.isfinite(fpr + tpr).all():
        return math.nan
    neg, pos = (np.diff(rate, prepend=0.0, append=1.0) for rate in (fpr, tpr))
    return EqualErrorRate().of_table(HOST, Table(None, pos, neg))


def _totals_above(totals: HostArray) -> HostArray:
    """Each class's total from each bin upward, and last of all zero."""
    return np.vstack([totals[::-1].cumsum(axis=0)[::-1], [0, 0]]).astype(np.float64)


def _ratio(parts: HostArray, wholes: HostArray) -> HostArray:
    ratio: HostArray = parts / np.where(wholes > 0, wholes, math.nan)
    return ratio
