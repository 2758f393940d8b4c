"""`partial_auc` and `operating_point`: a part of the ROC curve, and a point on it."""

from __future__ import annotations

from typing import Any

from gpuauc._api.binary import binary_table
from gpuauc._metrics.partial import STEP_BYTES, Span, table_partial_auc
from gpuauc._metrics.thresholds import Criterion, Objective, OperatingPoint, table_operating_point
from gpuauc._sample.rule import Label, NanPolicy, Rule
from gpuauc._sample.sample import Sample

_POINT_BYTES = 40  # For each threshold: two running totals, and the terms of its merit.


def partial_auc(
    y_true: Any,
    y_score: Any,
    *,
    fpr: tuple[float, float] | None = None,
    tpr: tuple[float, float] | None = None,
    standardize: bool = False,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> float:
    """The area of the ROC curve over one range, with the curve interpolated at its ends.

    With only one class it is NaN, with an `UndefinedMetricWarning`.

    Parameters
    ----------
    y_true, y_score, sample_weight, pos_label, nan_policy, decimals, backend
        As in `tie_table`.
    fpr : (low, high), optional
        Integrate TPR over this range of FPR.
    tpr : (low, high), optional
        Or integrate specificity, 1 - FPR, over this range of TPR.
    standardize : bool
        Rescale so that chance gives 0.5 and a perfect model 1 (McClish, 1989). A curve below the
        diagonal gives less than 0.5, and can give less than 0.

    Examples
    --------
    >>> partial_auc([0, 0, 1, 1], [1, 3, 2, 4], fpr=(0, 0.5))
    0.25
    """
    span = Span.of(fpr, tpr, standardize)
    rule = Rule.of(pos_label, nan_policy, decimals)
    sample = Sample.read(y_true, y_score, sample_weight, rule, backend)
    with sample.scope():
        return binary_partial_auc(sample, span)


def binary_partial_auc(sample: Sample, span: Span) -> float:
    """Call it within the sample's scope."""
    # On the host, a block is too short to count.
    table = binary_table(sample, STEP_BYTES if sample.backend.on_gpu else 0)
    return table_partial_auc(sample.backend, table, span)


def operating_point(
    y_true: Any,
    y_score: Any,
    *,
    max_fpr: float | None = None,
    min_tpr: float | None = None,
    min_precision: float | None = None,
    costs: tuple[float, float] | None = None,
    maximize: Objective | None = None,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> OperatingPoint:
    """The best threshold by one rule. A limit is always met, and nothing is interpolated.

    Parameters
    ----------
    y_true, y_score, sample_weight, pos_label, nan_policy, decimals, backend
        As in `tie_table`.
    max_fpr : float, optional
        The highest TPR with at most this FPR, at the lowest FPR that gives it.
    min_tpr : float, optional
        The lowest FPR with at least this TPR, at the highest TPR that it allows.
    min_precision : float, optional
        The highest TPR with at least this precision, at the lowest FPR that gives it.
    costs : (per false positive, per false negative), optional
        The lowest total cost.
    maximize : {"youden", "f1"}, optional
        The highest TPR - FPR, or the highest F1. Here and for `costs`, the highest of equally
        good thresholds wins.

    Raises
    ------
    ValueError
        If no threshold reaches `min_precision`, or a class is absent.

    Examples
    --------
    >>> point = operating_point([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8], max_fpr=0.5)
    >>> point.threshold, point.tpr, point.fpr
    (0.35, 1.0, 0.5)
    """
    criterion = Criterion.of(
        max_fpr=max_fpr,
        min_tpr=min_tpr,
        min_precision=min_precision,
        costs=costs,
        maximize=maximize,
    )
    rule = Rule.of(pos_label, nan_policy, decimals)
    sample = Sample.read(y_true, y_score, sample_weight, rule, backend)
    with sample.scope():
        return table_operating_point(sample.backend, binary_table(sample, _POINT_BYTES), criterion)
