"""`auc_interval` and `compare_auc`: the AUC case of `decisions`, with methods of its own."""

from __future__ import annotations

from typing import Any, get_args

from gpuauc._compute.estimates import Study, plain_auc
from gpuauc._compute.measures import Measure
from gpuauc._compute.tables import compute_table
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.softmax import Normalization
from gpuauc._stats.bootstrap import Resampling, bootstrap_auc
from gpuauc._stats.inference import (
    Alternative,
    Comparison,
    TestMethod,
    compare,
    unpaired_spread,
)
from gpuauc._stats.interval import IntervalMethod, interval_options
from gpuauc._stats.structure import LabelAverage, average_of
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice, check_confidence_level
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample
from gpuauc._validation.weights import WeightType, checked_weights

_AUC = Measure("auc")
_BOOTSTRAP_ENTRY_BYTES = 96  # Running counts: the table's own, two resamples', and their indices.
_MOST_COPIES = 2**53  # Whole numbers in float64 add exactly up to here.


@shared_parameters
def auc_interval(
    y_true: Any,
    y_score: Any,
    *,
    method: IntervalMethod = "auto",
    average: LabelAverage = "macro",
    labels: Any = None,
    normalization: Normalization | None = None,
    confidence_level: float = 0.95,
    clusters: Any = None,
    sample_weight: Any = None,
    weight_type: WeightType | None = None,
    n_resamples: int = 2000,
    rng: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Interval:
    """The AUC with a confidence interval, within [0, 1].

    If a class has fewer than two rows (or clusters) the interval is NaN, with a warning.

    Parameters
    ----------
    {study.y_true}
    y_score : array_like
        A real score for each label, ranked as given.
    method : {"auto", "delong", "delong-logit", "bootstrap"}
        The default has DeLong's variance [1]_, and is adjusted to hold its level on few rows and
        near 0 or 1. The others are not: the normal interval, as in R's pROC; the same on the scale
        of log odds; and the percentiles of a bootstrap that resamples each class to its own size.
        The bootstrap takes neither several labels a row, `clusters` [2]_ nor sampling weights.
    {study.average, labels, study.normalization}
    {confidence_level, clusters, sample_weight, weight_type, n_resamples, rng}
    {pos_label, nan_policy, decimals, backend}

    References
    ----------
    .. [1] DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837.
    .. [2] Obuchowski (1997), Biometrics 53:567.

    Examples
    --------
    >>> y = [0, 0, 0, 0, 1, 1, 1, 1]
    >>> found = auc_interval(y, [1, 2, 4, 6, 3, 5, 7, 8])
    >>> found.estimate, round(found.low, 2), round(found.high, 2)
    (0.8125, 0.32, 1.0)
    """
    level, resampling = interval_options(method, confidence_level, n_resamples, rng)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    study = Study.read(
        _AUC,
        y_true,
        {"y_score": y_score},
        policy,
        backend,
        average=average,
        clusters=clusters,
        sample_weight=sample_weight,
        weight_type=weight_type,
        labels=labels,
        normalization=normalization,
    )
    if resampling is None:
        return study.interval(level, method)
    if clusters is not None or study.average:
        raise ValueError(
            "method='bootstrap' resamples single labels; with clusters or several labels a row, "
            "use 'auto'."
        )
    if weight_type == "sampling":
        raise ValueError("method='bootstrap' takes no sampling weights; use 'auto'.")
    sample = Sample.of(study.labels, study.scores[0], study.weights, policy, backend)
    return _bootstrap(sample, resampling)


@shared_parameters
def compare_auc(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
    method: TestMethod = "auto",
    average: LabelAverage = "macro",
    labels: Any = None,
    normalization: Normalization | None = None,
    y_true_b: Any = None,
    clusters: Any = None,
    sample_weight: Any = None,
    weight_type: WeightType | None = None,
    confidence_level: float = 0.95,
    alternative: Alternative = "two-sided",
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Comparison:
    """A test of whether two AUCs differ, with an interval for the difference.

    Models that rank the rows alike give a p-value of 1. If a class has fewer than two rows (or
    clusters), all but the difference is NaN, with a warning. The paired test holds 9 bytes a row
    for each model, beside the memory of a sort. Only it takes several labels a row, `clusters`
    and weights, and ``nan_policy="omit"`` there drops a row from both models.

    Parameters
    ----------
    {study.y_true}
    score_a, score_b : array_like
        Two models' scores for the same rows. Their dtypes may differ.
    method : {"auto", "delong"}
        DeLong's test, adjusted to hold its level on few rows and near 0 or 1; or as in R's pROC.
    {study.average, labels, study.normalization}
    y_true_b : array_like, optional
        The labels of `score_b`, if it scores other, independent rows. The test is then unpaired:
        Student's t, with Welch's degrees of freedom.
    {clusters, sample_weight, weight_type, confidence_level}
    alternative : {"two-sided", "greater", "less"}
        ``"greater"`` asks whether the AUC of `score_a` is the greater.
    {pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> y = [0, 0, 0, 0, 1, 1, 1, 1]
    >>> found = compare_auc(y, [1, 2, 4, 6, 3, 5, 7, 8], [5, 2, 7, 6, 3, 1, 4, 8])
    >>> found.difference, round(found.pvalue, 3)
    (0.4375, 0.124)
    """
    level = check_confidence_level(confidence_level)
    check_choice(method, "method", get_args(TestMethod))
    check_choice(alternative, "alternative", get_args(Alternative))
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    scores = {"score_a": score_a} | ({"score_b": score_b} if y_true_b is None else {})
    study = Study.read(
        _AUC,
        y_true,
        scores,
        policy,
        backend,
        average=average,
        clusters=clusters,
        sample_weight=sample_weight,
        weight_type=weight_type,
        labels=labels,
        normalization=normalization,
    )
    if y_true_b is None:
        return study.comparison(level, alternative, method)
    if clusters is not None or sample_weight is not None:
        name = "sample_weight" if clusters is None else "clusters"
        raise ValueError(f"{name} is for the paired test, and y_true_b asks for the unpaired one.")
    other_labels = read_labels(y_true_b, "y_true_b")
    if study.average or average_of(other_labels, average):
        raise ValueError(
            "The unpaired test, which y_true_b asks for, takes one label a row; test each column "
            "apart, or flatten the arrays if their items are independent."
        )
    a = plain_auc(study.labels, study.scores[0], policy, backend)
    b = plain_auc(other_labels, read_numbers(score_b, "score_b"), policy, backend)
    return compare(method, a.auc, b.auc, unpaired_spread(a, b), level, alternative)


def _bootstrap(sample: Sample, resampling: Resampling) -> Interval:
    """Any weights are frequencies."""
    backend, xp = sample.backend, sample.backend.xp
    with sample.scope():
        table = compute_table(sample, _BOOTSTRAP_ENTRY_BYTES)
        if sample.weights is not None:
            checked_weights(backend, sample.weights, "frequency")
            if sum(class_totals(backend, table)) >= _MOST_COPIES:
                raise ValueError("method='bootstrap' takes frequencies that add up to under 2**53.")
            pos, neg = (xp.astype(side, xp.int64) for side in (table.pos, table.neg))
            table = table._replace(pos=pos, neg=neg)
        return bootstrap_auc(backend, table, resampling)
