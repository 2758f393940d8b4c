"""`partial_auc` and `operating_point`: a part of the ROC curve, and a point on it."""

from __future__ import annotations

from typing import Any, get_args

from gpuauc._compute.engine import compute
from gpuauc._compute.matrix import Average, Matrix
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.partial import area_over
from gpuauc._metrics.thresholds import Objective, OperatingPoint, threshold_rule
from gpuauc._validation.classes import Pooling, check_pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy, too_many_digits_error
from gpuauc._validation.sample import Sample, check_same_rows, is_vector, read_columns


@shared_parameters
def partial_auc(
    y_true: Any,
    y_score: Any,
    *,
    fpr: tuple[float, float] | None = None,
    tpr: tuple[float, float] | None = None,
    standardize: bool = False,
    average: Average | None = "macro",
    skip_undefined: bool = False,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Any:
    """The area of the ROC curve over one range, with the curve interpolated at its ends.

    With only one class it is NaN, with an `UndefinedMetricWarning`. The columns of a label matrix
    are averaged, as in `roc_auc_score`.

    Parameters
    ----------
    {y_true, y_score}
    {fpr, tpr, standardize, average, skip_undefined}
    {matrix.sample_weight, pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> partial_auc([0, 0, 1, 1], [1, 3, 2, 4], fpr=(0, 0.5))
    0.25
    """
    metric = area_over(fpr, tpr, standardize)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    check_choice(average, "average", (*get_args(Average), None))
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    check_same_rows(truth, scores, "score")
    if len(truth.shape) == len(scores.shape) == 2 and not is_vector(scores):
        with Matrix.opened(truth, scores, weights, None, policy, backend) as matrix:
            return matrix.averaged(metric, average, skip_undefined, Origin.of(y_score))
    work = metric.primitive(weights is not None)
    sample = Sample.of(truth, scores, weights, policy, backend, work)
    with sample.scope():
        sample.require_weight()
        return compute(metric, sample)


@shared_parameters
def operating_point(
    y_true: Any,
    y_score: Any,
    *,
    max_fpr: float | None = None,
    min_tpr: float | None = None,
    min_precision: float | None = None,
    costs: tuple[float, float] | None = None,
    maximize: Objective | None = None,
    equal_error: bool = False,
    threshold: float | None = None,
    average: Pooling = None,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> OperatingPoint:
    """A threshold, given or chosen by one rule. A limit is always met, with no interpolation.

    Parameters
    ----------
    {y_true, y_score}
    {max_fpr, min_tpr, min_precision, costs, maximize, equal_error, threshold, pooled.average}
    {sample_weight, pos_label, nan_policy, decimals, backend}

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
        equal_error=equal_error,
        threshold=threshold,
    )
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    work = metric.primitive(sample_weight is not None)
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    check_pooling(truth, average)
    if scores.inexact == "moved apart" and decimals is None:
        raise too_many_digits_error(scores.name, "no float can be a threshold between some scores")
    sample = Sample.of(truth, scores, weights, policy, backend, work, pooled=average is None)
    with sample.scope():
        return compute(metric, sample)
