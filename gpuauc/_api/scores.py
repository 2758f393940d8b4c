"""`roc_auc_score` and `average_precision_score`, with scikit-learn's arguments."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, get_args

from gpuauc._api.arguments import check_some_weight, is_vector, read_columns
from gpuauc._api.binary import Method, binary_auc, binary_average_precision, check_method
from gpuauc._api.matrix import Average, Matrix, is_multiclass
from gpuauc._api.segmented import segment_aucs, segment_average_precisions, segmented_bytes
from gpuauc._api.thresholds import binary_partial_auc
from gpuauc._inputs.column import Column
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.one_vs_one import one_vs_one_mean, one_vs_one_rows
from gpuauc._metrics.options import check_choice
from gpuauc._metrics.partial import Span
from gpuauc._sample.rule import Label, NanPolicy, Rule
from gpuauc._sample.sample import Sample
from gpuauc._sharding.budget import require_memory

MultiClass: TypeAlias = Literal["raise", "ovr", "ovo"]
_AVERAGES = (*get_args(Average), None)
_MULTI_CLASS = get_args(MultiClass)


def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average | None = "macro",
    sample_weight: Any = None,
    max_fpr: float | None = None,
    multi_class: MultiClass = "raise",
    labels: Any = None,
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
    y_score : array_like
        Real scores, ranked as given: one for each row, or a column for each class or label.
        More than two dimensions are pooled by ``average="micro"``.
    average : {"macro", "weighted", "micro", "samples"} or None
        How columns are combined: their mean, their mean weighted by positives, the area of all
        cells pooled, or the mean of each row's area across its labels. None gives every column's.
    sample_weight : array_like, optional
        A finite weight of at least 0 for each row. Zero drops the row.
    max_fpr : float, optional
        Give the McClish-standardised area up to this FPR instead. Not for multiclass.
    multi_class : {"raise", "ovr", "ovo"}
        Each class against the rest, or against each other class (Hand and Till, 2001).
    labels : array_like, optional
        The class of each column, rising. Needed if a class is absent from `y_true`.
    skip_undefined : bool
        Leave the classes with no positives or no negatives out of an average.
    method : {"auto", "rank", "pairwise", "trapezoid"}
        As in `pair_counts`. Weights and `max_fpr` need ``"trapezoid"``, and ``"pairwise"`` takes
        only one column. ``"auto"`` serves every call.
    pos_label, nan_policy, decimals, backend
        As in `pair_counts`.

    Returns
    -------
    float or array
        An array, of the type of `y_score`, only for several columns with ``average=None``.

    Examples
    --------
    >>> roc_auc_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    >>> scores = [[3, 0, 0], [1, 2, 0], [0, 3, 1], [0, 1, 2]]
    >>> roc_auc_score([0, 1, 2, 2], scores, multi_class="ovr", average=None).round(2)
    array([1.  , 0.67, 1.  ])
    """
    check_method(method)
    check_choice(average, "average", _AVERAGES)
    check_choice(multi_class, "multi_class", _MULTI_CLASS)
    span = Span.up_to(max_fpr)
    if span is not None and method in ("rank", "pairwise"):
        raise ValueError(f"method={method!r} counts every pair; with max_fpr use 'trapezoid'.")
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)

    if is_vector(scores) or _is_pooled(scores, average):
        rule = Rule.of(pos_label, nan_policy, decimals, "greater")
        sample = _pooled(truth, scores, weights, rule, backend)
        with sample.scope():
            return _pooled_auc(sample, method, span)

    if method == "pairwise":
        raise ValueError("method='pairwise' takes one column of scores; use 'rank' for several.")
    one_vs_one = False
    if is_multiclass(truth, scores):
        _check_multiclass(multi_class, average, span, weights, pos_label)
        one_vs_one = multi_class == "ovo"
    rule = Rule.of(pos_label, nan_policy, decimals)
    with Matrix.opened(truth, scores, weights, labels, rule, backend) as matrix:
        if one_vs_one:
            return _one_vs_one_auc(matrix, method, average == "weighted")
        if average == "micro":
            return _pooled_auc(matrix.cells(), method, span)
        return matrix.averaged(
            lambda sample, n_columns: segment_aucs(sample, n_columns, None, method, span),
            "AUC",
            average,
            skip_undefined,
            Origin.of(y_score),
        )


def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    average: Average | None = "macro",
    pos_label: Label | None = 1,
    sample_weight: Any = None,
    labels: Any = None,
    skip_undefined: bool = False,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Any:
    """The mean, over the positives, of the precision with their score as the threshold.

    Nothing is interpolated. With no positives it is 0, with an `UndefinedMetricWarning`.

    Parameters
    ----------
    y_true, y_score, average, sample_weight, labels, skip_undefined
        As in `roc_auc_score`. Several classes are each set against the rest.
    pos_label : number or str
        The positive one of two labels. With several columns it must be 1.
    nan_policy, decimals, backend
        As in `pair_counts`.

    Examples
    --------
    >>> round(average_precision_score([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.8333
    """
    check_choice(average, "average", _AVERAGES)
    rule = Rule.of(pos_label, nan_policy, decimals)
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)

    if is_vector(scores) or _is_pooled(scores, average):
        sample = _pooled(truth, scores, weights, rule, backend)
        with sample.scope():
            return binary_average_precision(sample)

    if rule.positive != 1:
        raise ValueError(
            f"pos_label must be 1 when y_score has several columns, got {pos_label!r}."
        )
    rule = rule._replace(pos_label=None) if is_multiclass(truth, scores) else rule
    with Matrix.opened(truth, scores, weights, labels, rule, backend) as matrix:
        if average == "micro":
            return binary_average_precision(matrix.cells())
        return matrix.averaged(
            segment_average_precisions,
            "Average precision",
            average,
            skip_undefined,
            Origin.of(y_score),
        )


def _pooled(
    truth: Column, scores: Column, weights: Column | None, rule: Rule, backend: str | None
) -> Sample:
    sample = Sample.of(truth, scores, weights, rule, backend)
    if weights is not None:
        with sample.scope():
            check_some_weight(sample.backend, weights)
    return sample


def _pooled_auc(sample: Sample, method: Method, span: Span | None) -> float:
    if span is None:
        return binary_auc(sample, method)
    return binary_partial_auc(sample, span)


def _one_vs_one_auc(matrix: Matrix, method: Method, by_prevalence: bool) -> float:
    backend, classes, scores, _, rule = complete = matrix.complete()
    n_classes = scores.shape[1]
    # A paired row is a label, a score and a segment, which is made twice.
    n_bytes = 2 * scores.size * (segmented_bytes(complete) + 9 + scores.dtype.width // 8)
    require_memory(backend, n_bytes, "multi_class='ovo'", "Use multi_class='ovr'")
    is_pos, paired, segments = one_vs_one_rows(backend, classes, scores)
    sample = Sample(backend, is_pos, paired, None, rule)
    found = segment_aucs(sample, n_classes**2, segments, method)
    return one_vs_one_mean(backend, found, n_classes, by_prevalence)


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
    span: Span | None,
    weights: Column | None,
    pos_label: Label | None,
) -> None:
    if multi_class == "raise":
        raise ValueError("y_score has a column for each class, so pass multi_class='ovr' or 'ovo'.")
    if span is not None:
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
