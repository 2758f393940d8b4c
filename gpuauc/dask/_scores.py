"""The public functions of `gpuauc.dask`."""

from __future__ import annotations

from typing import Any, get_args

from gpuauc._metrics.interval import Interval
from gpuauc._metrics.partial import area_over, area_up_to
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.thresholds import Objective, OperatingPoint, threshold_rule
from gpuauc._stats.delong import DeLong
from gpuauc._stats.interval import VarianceMethod, variance_interval
from gpuauc._storage.pickling import public
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice, check_confidence_level
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc.dask._job import compute


@public
@shared_parameters
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    max_fpr: float | None = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> float:
    """The exact binary ROC-AUC of Dask collections, computed now on the current scheduler.

    Without weights it equals `gpuauc.roc_auc_score` of the same rows, bit for bit.

    Parameters
    ----------
    {dask.y_true, dask.sample_weight}
    max_fpr : float, optional
        Give the McClish-standardised area up to this FPR instead.
    pos_label : number or str, optional
        The positive one of two labels. By default, the greater.
    {nan_policy, decimals, dask.backend}

    Examples
    --------
    >>> import dask.array as da
    >>> y_true = da.from_array([0, 0, 1, 1], chunks=2)
    >>> roc_auc_score(y_true, da.from_array([0.1, 0.4, 0.35, 0.8], chunks=3))
    0.75
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals, "greater")
    return compute(area_up_to(max_fpr), y_true, y_score, sample_weight, policy, backend)


@public
@shared_parameters
def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    pos_label: Label | None = 1,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> float:
    """The binary average precision of Dask collections.

    Parameters
    ----------
    {dask.y_true, dask.sample_weight}
    {pos_label, nan_policy, decimals, dask.backend}

    Examples
    --------
    >>> import dask.array as da
    >>> y_true = da.from_array([0, 0, 1, 1], chunks=2)
    >>> round(average_precision_score(y_true, da.from_array([0.1, 0.4, 0.35, 0.8], chunks=2)), 4)
    0.8333
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    return compute(AveragePrecision(), y_true, y_score, sample_weight, policy, backend)


@public
@shared_parameters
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
    """The area of the ROC curve of Dask collections over one range of FPR or TPR.

    Parameters
    ----------
    {dask.y_true, fpr, tpr, standardize, dask.sample_weight}
    {pos_label, nan_policy, decimals, dask.backend}
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    return compute(
        area_over(fpr, tpr, standardize), y_true, y_score, sample_weight, policy, backend
    )


@public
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
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> OperatingPoint:
    """The best threshold for Dask collections, by one rule. Only the rows near it are exchanged.

    Parameters
    ----------
    {dask.y_true, max_fpr, min_tpr, min_precision, costs, maximize, equal_error, threshold}
    {dask.sample_weight, pos_label, nan_policy, decimals, dask.backend}
    """
    limits = {"max_fpr": max_fpr, "min_tpr": min_tpr, "min_precision": min_precision}
    metric = threshold_rule(
        **limits, costs=costs, maximize=maximize, equal_error=equal_error, threshold=threshold
    )
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    return compute(metric, y_true, y_score, sample_weight, policy, backend)


@public
@shared_parameters
def auc_interval(
    y_true: Any,
    y_score: Any,
    *,
    method: VarianceMethod = "auto",
    confidence_level: float = 0.95,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Interval:
    """The AUC of Dask collections, with a confidence interval.

    Parameters
    ----------
    {dask.y_true}
    method : {"auto", "delong", "delong-logit"}
        The default has DeLong's variance, and is adjusted to hold its level on few rows and near 0
        or 1. The others are the normal interval, as in R's pROC, and the same in log odds.
    {confidence_level}
    {pos_label, nan_policy, decimals, dask.backend}
    """
    check_choice(method, "method", get_args(VarianceMethod))
    level = check_confidence_level(confidence_level)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    estimate = compute(DeLong(), y_true, y_score, None, policy, backend)
    return variance_interval(method, estimate.auc, estimate.spread, level)
