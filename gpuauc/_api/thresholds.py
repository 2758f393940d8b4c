"""`partial_auc` and `operating_point`: a part of the ROC curve, and a point on it."""

from __future__ import annotations

from typing import Any

from gpuauc._compute.engine import compute
from gpuauc._metrics.partial import area_over
from gpuauc._metrics.thresholds import Objective, OperatingPoint, threshold_rule
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample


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
    metric = area_over(fpr, tpr, standardize)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    work = metric.primitive(sample_weight is not None)
    sample = Sample.read(y_true, y_score, sample_weight, policy, backend, work)
    with sample.scope():
        return compute(metric, sample)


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
    metric = threshold_rule(
        max_fpr=max_fpr,
        min_tpr=min_tpr,
        min_precision=min_precision,
        costs=costs,
        maximize=maximize,
    )
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    work = metric.primitive(sample_weight is not None)
    sample = Sample.read(y_true, y_score, sample_weight, policy, backend, work)
    with sample.scope():
        return compute(metric, sample)
