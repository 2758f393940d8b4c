"""scikit-learn's curves, and `auc`. Their arrays have the type and device of `y_score`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._compute.tables import compute_table
from gpuauc._dispatch import choose
from gpuauc._inputs.dtypes import Array, DType
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.curves import (
    confusion_points,
    det_points,
    precision_recall_points,
    roc_points,
    trapezoid_area,
)
from gpuauc._validation.classes import one_column_advice
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample, is_vector, read_columns

_POINT_BYTES = 56  # A DET curve, which takes the most, holds six 64-bit arrays and some masks.


@shared_parameters
def roc_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Label | None = None,
    sample_weight: Any = None,
    drop_intermediate: bool = True,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> tuple[Array, Array, Array]:
    """The false and true positive rates of ``score >= threshold``, at each distinct score.

    Parameters
    ----------
    {y_true, curve.y_score, curve.pos_label, sample_weight, roc.drop_intermediate}
    {nan_policy, decimals, backend}

    Returns
    -------
    fpr, tpr : array of float64
        Rising from 0 to 1. The rate of an absent class is NaN, with an `UndefinedMetricWarning`.
    thresholds : array of float64
        Falling. The first is infinity, which stands for predicting nothing.

    Examples
    --------
    >>> fpr, tpr, thresholds = roc_curve([0, 0, 1, 1], [1, 3, 2, 4])
    >>> fpr, tpr
    (array([0. , 0. , 0.5, 0.5, 1. ]), array([0. , 0.5, 0.5, 1. , 1. ]))
    >>> thresholds
    array([inf,  4.,  3.,  2.,  1.])
    """
    fpr, tpr, thresholds = _curve(
        lambda backend, table, dtype: roc_points(backend, table, dtype, drop_intermediate),
        y_true,
        y_score,
        sample_weight,
        InputPolicy.of(pos_label, nan_policy, decimals, "rest"),
        backend,
    )
    return fpr, tpr, thresholds


@shared_parameters
def precision_recall_curve(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Label | None = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> tuple[Array, Array, Array]:
    """The precision and recall of ``score >= threshold``, at each distinct score.

    Parameters
    ----------
    {y_true, curve.y_score, curve.pos_label, sample_weight, drop_intermediate}
    {nan_policy, decimals, backend}

    Returns
    -------
    precision, recall : array of float64
        Recall falls. They end at precision 1 and recall 0, which has no threshold.
    thresholds : array
        Rising, in the dtype of the scores.

    Examples
    --------
    >>> precision, recall, thresholds = precision_recall_curve([0, 1, 1], [2, 1, 3])
    >>> precision.round(2), recall, thresholds
    (array([0.67, 0.5 , 1.  , 1.  ]), array([1. , 0.5, 0.5, 0. ]), array([1, 2, 3]))
    """
    precision, recall, thresholds = _curve(
        lambda backend, table, _: precision_recall_points(backend, table, drop_intermediate),
        y_true,
        y_score,
        sample_weight,
        InputPolicy.of(pos_label, nan_policy, decimals, "rest"),
        backend,
    )
    return precision, recall, thresholds


@shared_parameters
def det_curve(
    y_true: Any,
    y_score: Any,
    pos_label: Label | None = None,
    sample_weight: Any = None,
    drop_intermediate: bool = False,
    *,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> tuple[Array, Array, Array]:
    """The detection error tradeoff: false positive against false negative rates.

    Both classes must be present.

    Parameters
    ----------
    {y_true, curve.y_score, curve.pos_label, sample_weight, drop_intermediate}
    {nan_policy, decimals, backend}

    Returns
    -------
    fpr, fnr, thresholds : array of float64
        Thresholds rise, from the highest with no false negative to the lowest with no false
        positive, which may be infinity.

    Examples
    --------
    >>> det_curve([0, 0, 1, 1], [1, 3, 2, 4])
    (array([0.5, 0.5, 0. ]), array([0. , 0.5, 0.5]), array([2., 3., 4.]))
    """
    fpr, fnr, thresholds = _curve(
        lambda backend, table, dtype: det_points(backend, table, dtype, drop_intermediate),
        y_true,
        y_score,
        sample_weight,
        InputPolicy.of(pos_label, nan_policy, decimals, "rest"),
        backend,
    )
    return fpr, fnr, thresholds


@shared_parameters
def confusion_matrix_at_thresholds(
    y_true: Any,
    y_score: Any,
    *,
    pos_label: Label | None = None,
    sample_weight: Any = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> tuple[Array, Array, Array, Array, Array]:
    """The four outcomes of ``score >= threshold``, at each distinct score.

    Parameters
    ----------
    {y_true, curve.y_score, curve.pos_label, sample_weight}
    {nan_policy, decimals, backend}

    Returns
    -------
    tns, fps, fns, tps : array of float64
        Rows, or their weights.
    thresholds : array
        Falling, in the dtype of the scores.

    Examples
    --------
    >>> tns, fps, fns, tps, thresholds = confusion_matrix_at_thresholds([0, 1, 1], [2, 1, 3])
    >>> fps, tps, thresholds
    (array([0., 1., 1.]), array([1., 1., 2.]), array([3, 2, 1]))
    """
    tns, fps, fns, tps, thresholds = _curve(
        lambda backend, table, _: confusion_points(backend, table),
        y_true,
        y_score,
        sample_weight,
        InputPolicy.of(pos_label, nan_policy, decimals, "rest"),
        backend,
    )
    return tns, fps, fns, tps, thresholds


@shared_parameters
def auc(x: Any, y: Any, *, backend: str | None = None) -> float:
    """The area under any curve, by the trapezoidal rule in float64.

    Parameters
    ----------
    x, y : array_like
        At least two points. `x` never falls, or never rises.
    {backend}

    Examples
    --------
    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    xs, ys = read_numbers(x, "x"), read_numbers(y, "y")
    if not (is_vector(xs) and is_vector(ys) and xs.size == ys.size):
        raise ValueError(f"x and y must be 1-D and of one length, got {xs.shape} and {ys.shape}.")
    if xs.size < 2:
        raise ValueError(f"An area needs at least 2 points, and x has {xs.size}.")
    for column in (xs, ys):
        if column.missing is not None:
            raise ValueError(f"{column.name} has missing values; drop those points first.")
    # No primitive is run, so no number of points on the host is worth a compiler or a copy.
    anchor = xs if xs.on_gpu else ys
    chosen = choose(backend, 0, anchor)
    with chosen.scope(anchor):
        return trapezoid_area(chosen, *(chosen.asarray(chosen.to_float64(c)) for c in (xs, ys)))


def _curve(
    points: Callable[[Backend, Table, DType], tuple[Array, ...]],
    y_true: Any,
    y_score: Any,
    sample_weight: Any,
    policy: InputPolicy,
    backend: str | None,
) -> list[Array]:
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    if not is_vector(scores):
        advice = (
            "pass one class's column, or pool maps and masks with tie_table and use its methods"
        )
        if is_vector(truth) and scores.shape[1:] == (2,):
            advice = one_column_advice("y_score")
        raise ValueError(
            f"y_score has shape {scores.shape}, and a curve takes one score for each row; {advice}."
        )
    sample = Sample.of(truth, scores, weights, policy, backend)
    dtype = sample.key_dtype.decoded
    with sample.scope():
        table = compute_table(sample, _POINT_BYTES)
        return list(map(Origin.of(y_score).restore, points(sample.backend, table, dtype)))
