"""`metric_interval` and `compare_models`: an interval, and a paired test, for any metric."""

from __future__ import annotations

from typing import Any, get_args

from gpuauc._compute.estimates import Study
from gpuauc._compute.measures import KINDS, Measure, MetricName
from gpuauc._compute.segments import Weighting
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.softmax import Normalization
from gpuauc._stats.inference import Alternative, Comparison
from gpuauc._stats.structure import LabelAverage
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice, check_confidence_level
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.weights import WeightType


@shared_parameters
def metric_interval(
    y_true: Any,
    y_score: Any,
    *,
    metric: MetricName,
    max_fpr: float | None = None,
    groups: Any = None,
    weighting: Weighting = "size",
    average: LabelAverage = "macro",
    labels: Any = None,
    normalization: Normalization | None = None,
    clusters: Any = None,
    sample_weight: Any = None,
    weight_type: WeightType | None = None,
    confidence_level: float = 0.95,
    rng: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Interval:
    """A metric with a confidence interval, from each row's influence on it. Nothing is resampled.

    If a class has fewer than two rows (or clusters) the interval is NaN, with a warning.

    Parameters
    ----------
    {study.y_true}
    y_score : array_like
        A real score for each label: for the two losses, a probability.
    {study.metric, study.max_fpr, study.groups, study.weighting, study.average, labels}
    {study.normalization, clusters, sample_weight, weight_type, confidence_level, study.rng}
    {pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> found = metric_interval([0, 0, 1, 0, 1, 1] * 20, range(120), metric="tpr", max_fpr=0.5)
    >>> round(found.estimate, 2), found.low < 0.5 < found.high
    (0.53, True)
    """
    measure = _measure(metric, max_fpr, groups, weighting)
    level = check_confidence_level(confidence_level)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    study = Study.read(
        measure,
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
        groups=groups,
    )
    return study.interval(level)


@shared_parameters
def compare_models(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
    metric: MetricName,
    max_fpr: float | None = None,
    groups: Any = None,
    weighting: Weighting = "size",
    average: LabelAverage = "macro",
    labels: Any = None,
    normalization: Normalization | None = None,
    clusters: Any = None,
    sample_weight: Any = None,
    weight_type: WeightType | None = None,
    confidence_level: float = 0.95,
    alternative: Alternative = "two-sided",
    rng: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Comparison:
    """A paired test of whether two models differ in a metric, with an interval for the difference.

    The difference is the first model's value minus the second's. So for the EER and the losses, it
    is negative if the first is better. ``nan_policy="omit"`` drops a row from both models.

    Parameters
    ----------
    {study.y_true}
    score_a, score_b : array_like
        Two models' scores for the same rows: for the two losses, probabilities.
    {study.metric, study.max_fpr, study.groups, study.weighting, study.average, labels}
    {study.normalization, clusters, sample_weight, weight_type, confidence_level}
    alternative : {"two-sided", "greater", "less"}
        ``"greater"`` asks whether the value of `score_a` is the greater, be that better or worse.
    {study.rng, pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> y = [0, 0, 1, 1] * 25
    >>> test = compare_models(y, [0.1, 0.4, 0.6, 0.9] * 25, [0.5] * 100, metric="brier_score")
    >>> round(test.difference, 3), test.pvalue < 0.001
    (-0.165, True)
    """
    measure = _measure(metric, max_fpr, groups, weighting)
    level = check_confidence_level(confidence_level)
    check_choice(alternative, "alternative", get_args(Alternative))
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    scores = {"score_a": score_a, "score_b": score_b}
    study = Study.read(
        measure,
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
        groups=groups,
    )
    return study.comparison(level, alternative)


def _measure(metric: MetricName, max_fpr: Any, groups: Any, weighting: Weighting) -> Measure:
    """An argument that the metric would ignore is refused, since its caller expects an effect."""
    measure = Measure.of(metric, max_fpr, groups is not None, weighting=weighting)
    given = [("max_fpr", "max_fpr", max_fpr is not None), ("groups", "groups", groups is not None)]
    for name, need, is_given in [*given, ("weighting", "groups", weighting != "size")]:
        if is_given and measure.kind.needs != need:
            takers = " or ".join(repr(key) for key, kind in KINDS.items() if kind.needs == need)
            advice = " For rows that are not independent, pass clusters=." * (name == "groups")
            raise ValueError(f"{name} is for metric={takers}, not for {metric!r}.{advice}")
    return measure
