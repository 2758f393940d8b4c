"""`auc_interval` and `compare_auc`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, get_args

from gpuauc._compute.budget import require_room_for_design, require_room_to_place
from gpuauc._compute.engine import compute
from gpuauc._compute.tables import compute_table
from gpuauc._docstrings import shared_parameters
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._metrics.ids import number_ids
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.running import class_totals
from gpuauc._stats.bootstrap import Resampling, bootstrap_auc
from gpuauc._stats.delong import DeLong, placed_estimates
from gpuauc._stats.design import weighted_estimates
from gpuauc._stats.inference import (
    Alternative,
    Comparison,
    Estimate,
    compare,
    compare_unpaired,
    few_clusters,
)
from gpuauc._stats.interval import IntervalMethod, delong_interval, interval_options
from gpuauc._validation.aligned import align, match_samples, shared_scope
from gpuauc._validation.options import check_choice, check_confidence_level
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample, read_columns
from gpuauc._validation.weights import WeightType, check_weight_type, checked_weights
from gpuauc._warnings import warn

_BOOTSTRAP_ENTRY_BYTES = 96  # Running counts: the table's own, two resamples', and their indices.
_MOST_COPIES = 2**53  # Whole numbers in float64 add exactly up to here.


@shared_parameters
def auc_interval(
    y_true: Any,
    y_score: Any,
    *,
    method: IntervalMethod = "delong",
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

    If a class has fewer than two rows (or clusters) the interval
    is NaN, with a warning. One of zero width, as a perfect model has, also warns, as does
    one that rests on few clusters, or that is cut off at 0 or 1.

    Parameters
    ----------
    {y_true, y_score}
    method : {"delong", "delong-logit", "bootstrap"}
        The normal interval with DeLong's variance [1]_; the same on the scale of log odds, which
        is better for a small class or an AUC near 0 or 1; or the percentile interval of a bootstrap
        that resamples each class to its own size. The bootstrap needs the memory of the tie table,
        and takes neither `clusters` [2]_ nor sampling weights.
    {confidence_level, clusters, sample_weight, weight_type, n_resamples, rng}
    {pos_label, nan_policy, decimals, backend}

    References
    ----------
    .. [1] DeLong, DeLong and Clarke-Pearson (1988), Biometrics 44:837.
    .. [2] Obuchowski (1997), Biometrics 53:567.

    Examples
    --------
    >>> y = [0, 0, 0, 0, 1, 1, 1, 1]
    >>> found = auc_interval(y, [1, 2, 4, 6, 3, 5, 7, 8], method="delong-logit")
    >>> found.estimate, round(found.low, 2), round(found.high, 2)
    (0.8125, 0.33, 0.97)
    """
    level, resampling = interval_options(method, confidence_level, n_resamples, rng)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    check_weight_type(weight_type, sample_weight is not None)
    labels, scores, weights = read_columns(y_true, y_score, sample_weight)
    if resampling is not None:
        if clusters is not None:
            raise ValueError("method='bootstrap' resamples rows; with clusters use 'delong'.")
        if weight_type == "sampling":
            raise ValueError("method='bootstrap' takes no sampling weights; use 'delong'.")
        return _bootstrap(Sample.of(labels, scores, weights, policy, backend), resampling)
    if clusters is None and weights is None:
        sample = Sample.of(labels, scores, None, policy, backend, DeLong().primitive(False))
        return delong_interval(method, *_estimate(sample)[:2], level)
    samples = match_samples(labels, [scores], weights, policy, backend, "placements")
    (auc,), variance, freedom = _placed(samples, clusters, weight_type)
    return delong_interval(method, auc, variance, level, freedom)


@shared_parameters
def compare_auc(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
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
    """DeLong's test of whether two AUCs differ.

    Models that rank the rows alike give a p-value of 1. If a class has fewer than two rows (or
    clusters), all but the difference is NaN, with a warning. The paired test holds 9 bytes a row
    for each model, beside the memory of a sort. Only it takes `clusters` and weights, and
    ``nan_policy="omit"`` there drops a row from both models.

    Parameters
    ----------
    {y_true}
    score_a, score_b : array_like
        Two models' scores for the same rows. Their dtypes may differ.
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
    (0.4375, 0.049)
    """
    level = check_confidence_level(confidence_level)
    check_choice(alternative, "alternative", get_args(Alternative))
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    labels = read_labels(y_true, "y_true")
    scores = [read_numbers(score_a, "score_a"), read_numbers(score_b, "score_b")]
    weights = None if sample_weight is None else read_numbers(sample_weight, "sample_weight")
    check_weight_type(weight_type, weights is not None)
    if y_true_b is None:
        samples = match_samples(labels, scores, weights, policy, backend, "placements")
        (auc_a, auc_b), variance, freedom = _placed(samples, clusters, weight_type)
        return compare(auc_a, auc_b, variance, level, alternative, freedom)
    if clusters is not None or weights is not None:
        name = "sample_weight" if clusters is None else "clusters"
        raise ValueError(f"{name} is for the paired test, and y_true_b asks for the unpaired one.")
    work = DeLong().primitive(False)
    first = Sample.of(labels, scores[0], None, policy, backend, work)
    second = Sample.of(read_labels(y_true_b, "y_true_b"), scores[1], None, policy, backend, work)
    return compare_unpaired(_estimate(first), _estimate(second), level, alternative)


def _estimate(sample: Sample) -> Estimate:
    with sample.scope():
        return compute(DeLong(), sample)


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


def _placed(
    samples: Sequence[Sample], clusters: Any, weight_type: WeightType | None
) -> tuple[list[float], float, float | None]:
    """As `placed_estimates`, of the rows that have a value in every column."""
    ids = None if clusters is None else read_ids(clusters, "clusters", samples[0].labels)
    backend = samples[0].backend
    with shared_scope(samples):
        require = require_room_to_place if weight_type is None else require_room_for_design
        require(samples, ids is not None)
        samples, ids = align(samples, ids)
        numbered = None if ids is None else number_ids(backend, ids)
        if weight_type is None:
            models = [sample.run(backend.placements) for sample in samples]
            aucs, variance, freedom = placed_estimates(backend, models, numbered)
        else:
            aucs, variance, freedom = weighted_estimates(samples, weight_type, numbered)
    if numbered is not None and (few := few_clusters(numbered.n_segments, freedom)):
        warn(
            f"{few} Clusters mark rows that are not independent, such as one patient's. For "
            "subgroups, such as the sexes, pass no clusters, and call evaluate with by=."
        )
    return aucs, variance, freedom
