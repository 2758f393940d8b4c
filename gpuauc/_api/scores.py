"""`roc_auc_score` and `average_precision_score`, with scikit-learn's arguments."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, get_args

from gpuauc._compute.engine import check_pairs, compute
from gpuauc._compute.matrix import Average, Matrix, is_multiclass
from gpuauc._compute.small import small_auc
from gpuauc._inputs.column import Column
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.area import METHODS, Method
from gpuauc._metrics.partial import PartialAUC, area_up_to
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.softmax import Normalization, check_normalization
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, Label, ManyLabelsError, NanPolicy
from gpuauc._validation.sample import Sample, is_vector, read_columns

MultiClass: TypeAlias = Literal["raise", "ovr", "ovo"]
_AVERAGES = (*get_args(Average), None)
_OF_COLUMNS = ("macro", "weighted", None)
_MULTI_CLASS = get_args(MultiClass)
_AVERAGE_PRECISION = AveragePrecision()


@shared_parameters
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: MultiClass = "raise",
    labels: Any = None,
    normalization: Normalization | None = None,
    skip_undefined: bool = False,
    method: Method = "auto",
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Any:
    """The exact area under the ROC curve: the chance that a positive outscores a negative.

    A tie counts half. With only one class the area is NaN, with an `UndefinedMetricWarning`.

    Parameters
    ----------
    y_true : array_like
        Binary labels, of which the greater is positive unless `pos_label` says otherwise; one
        class for each row; or a 0/1 matrix in the shape of `y_score` (multilabel).
    {matrix.y_score, average, matrix.sample_weight}
    max_fpr : float, optional
        Give the McClish-standardised area up to this FPR instead. Not for multiclass.
    multi_class : {"raise", "ovr", "ovo"}
        Each class against the rest, or against each other class (Hand and Till, 2001).
    {labels}
    normalization : {"softmax", "none"}, optional
        For multiclass scores: rank each column by the softmax of logits, or as given. Scores
        outside [0, 1] could mean either, so they need it.
    {skip_undefined}
    method : {"auto", "rank", "pairwise", "trapezoid"}
        Order the scores, compare every pair, or build the tie table: all give the same number.
        Weights and `max_fpr` need ``"trapezoid"``, and ``"pairwise"`` takes only one column.
        ``"auto"`` serves every call.
    pos_label : number or str, optional
        The positive one of two labels. By default, the greater.
    {nan_policy, decimals, backend}

    Returns
    -------
    float or array
        An array, of the type of `y_score`, only for several columns with ``average=None``.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    >>> logits = [[3, 0, 0], [1, 2, 0], [0, 3, 1], [0, 1, 2]]
    >>> options = {"multi_class": "ovr", "normalization": "softmax", "average": None}
    >>> roc_auc_score([0, 1, 2, 2], logits, **options).round(2)
    array([1.  , 0.67, 1.  ])
    """
    check_choice(method, "method", METHODS)
    check_choice(average, "average", _AVERAGES)
    check_choice(multi_class, "multi_class", _MULTI_CLASS)
    metric = area_up_to(max_fpr, method)
    if sample_weight is not None and method in ("pairwise", "rank"):
        raise ValueError(
            f"method={method!r} counts unweighted pairs; with sample_weight use 'trapezoid'."
        )
    is_plain = sample_weight is max_fpr is pos_label is decimals is None and nan_policy == "raise"
    is_plain = is_plain and normalization is None
    if is_plain and method == "auto" and (auc := small_auc(y_true, y_score, backend)) is not None:
        return auc
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    _check_normalization(normalization, truth, scores)

    if is_vector(scores) or _is_pooled(scores, average):
        policy = InputPolicy.of(pos_label, nan_policy, decimals, "greater")
        work = metric.primitive(weights is not None)
        sample = Sample.of(truth, scores, weights, policy, backend, work)
        with sample.scope():
            if method == "pairwise":
                check_pairs(sample)
            try:
                return compute(metric, sample)
            except ManyLabelsError:
                if multi_class == "raise":
                    raise
        raise ValueError(
            "y_true has more than two labels, but y_score has one score for each. multi_class="
            f"{multi_class!r} needs a column of scores for each class, as predict_proba gives."
        )

    if method == "pairwise":
        raise ValueError("method='pairwise' takes one column of scores; use 'rank' for several.")
    one_vs_one = False
    if is_multiclass(truth, scores):
        _check_multiclass(multi_class, average, isinstance(metric, PartialAUC), weights, pos_label)
        one_vs_one = multi_class == "ovo"
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    counts_columns = metric.reads_column_counts and average in _OF_COLUMNS and not one_vs_one
    with Matrix.opened(
        truth, scores, weights, labels, policy, backend, normalization, counts_columns
    ) as matrix:
        if one_vs_one:
            return matrix.one_vs_one(metric, average == "weighted")
        return matrix.averaged(metric, average, skip_undefined, Origin.of(y_score))


@shared_parameters
def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average | None = "macro",
    pos_label: Label | None = 1,
    sample_weight: Any = None,
    labels: Any = None,
    normalization: Normalization | None = None,
    skip_undefined: bool = False,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Any:
    """The mean, over the positives, of the precision with their score as the threshold.

    Nothing is interpolated. With no positives it is 0, with an `UndefinedMetricWarning`.

    Parameters
    ----------
    y_true : array_like
        Binary labels; one class for each row, each of which is set against the rest; or a 0/1
        matrix in the shape of `y_score` (multilabel).
    {matrix.y_score, average}
    pos_label : number or str
        The positive one of two labels. With several columns it must be 1.
    {matrix.sample_weight, labels}
    normalization : {"softmax", "none"}, optional
        For multiclass scores: rank each column by the softmax of logits, or as given, which is
        scikit-learn's way and the default.
    {skip_undefined, nan_policy, decimals, backend}

    Examples
    --------
    >>> round(average_precision_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.8333
    """
    check_choice(average, "average", _AVERAGES)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    _check_normalization(normalization, truth, scores)

    if is_vector(scores) or _is_pooled(scores, average):
        work = _AVERAGE_PRECISION.primitive(weights is not None)
        sample = Sample.of(truth, scores, weights, policy, backend, work)
        with sample.scope():
            return compute(_AVERAGE_PRECISION, sample)

    if policy.positive != 1:
        raise ValueError(
            f"pos_label must be 1 when y_score has several columns, got {pos_label!r}."
        )
    policy = policy._replace(pos_label=None) if is_multiclass(truth, scores) else policy
    normalization = normalization or "none"
    with Matrix.opened(
        truth, scores, weights, labels, policy, backend, normalization, average in _OF_COLUMNS
    ) as matrix:
        return matrix.averaged(_AVERAGE_PRECISION, average, skip_undefined, Origin.of(y_score))


def _check_normalization(
    normalization: Normalization | None, truth: Column, scores: Column
) -> None:
    check_normalization(normalization)
    if normalization == "softmax" and (
        is_vector(scores) or len(scores.shape) > 2 or not is_vector(truth)
    ):
        raise ValueError(
            "normalization='softmax' is for multiclass input: a class for each row of y_true, and "
            "a column of y_score for each class. Of one-hot labels, pass y_true.argmax(1)."
        )


def _is_pooled(scores: Column, average: Average | None) -> bool:
    if len(scores.shape) == 2:
        return False
    if average != "micro":
        raise ValueError(
            f"y_score has shape {scores.shape}; pass average='micro' to pool every item, "
            "or reshape it to one column for each class or label."
        )
    return True


def _check_multiclass(
    multi_class: MultiClass,
    average: Average | None,
    is_partial: bool,
    weights: Column | None,
    pos_label: Label | None,
) -> None:
    if multi_class == "raise":
        raise ValueError("y_score has a column for each class, so pass multi_class='ovr' or 'ovo'.")
    if is_partial:
        raise ValueError("max_fpr is for binary and multilabel input, not for multiclass.")
    if pos_label is not None:
        raise ValueError("pos_label is for binary and multilabel input, not for multiclass.")
    if average == "samples":
        raise ValueError("average='samples' is for multilabel input, not for multiclass.")
    if multi_class == "ovo":
        if average is None:
            raise NotImplementedError("multi_class='ovo' needs average='macro' or 'weighted'.")
        check_choice(average, "With multi_class='ovo', average", ("macro", "weighted"))
        if weights is not None:
            raise ValueError("multi_class='ovo' takes no sample_weight; 'ovr' does.")
