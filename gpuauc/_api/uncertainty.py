"""`auc_interval` and `compare_auc`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, get_args

from gpuauc._compute.budget import require_room_to_place
from gpuauc._compute.engine import compute
from gpuauc._compute.tables import compute_table
from gpuauc._docstrings import shared_parameters
from gpuauc._inputs.column import Column
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._metrics.ids import number_ids
from gpuauc._stats.bootstrap import bootstrap_auc
from gpuauc._stats.delong import DeLong, placed_estimates
from gpuauc._stats.inference import (
    Alternative,
    Comparison,
    Estimate,
    Interval,
    check_confidence_level,
    compare,
    compare_unpaired,
    few_clusters,
)
from gpuauc._stats.interval import IntervalMethod, delong_interval, interval_options
from gpuauc._validation.aligned import align, match_samples, shared_scope
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample, read_columns
from gpuauc._warnings import warn

_BOOTSTRAP_ENTRY_BYTES = 96  # Running counts: the table's own, two resamples', and their indices.


@shared_parameters
def auc_interval(
    y_true: Any,
    y_score: Any,
    *,
    method: IntervalMethod = "delong",
    confidence_level: float = 0.95,
    clusters: Any = None,
    n_resamples: int = 2000,
    rng: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Interval:
    """The AUC with a confidence interval, within [0, 1].

    Sample weights are not supported. If a class has fewer than two rows (or clusters) the interval
    is NaN, with a warning. One of zero width, as a perfect model has, also warns, as does
    one that rests on few clusters, or that is cut off at 0 or 1.

    Parameters
    ----------
    {y_true, y_score}
    method : {"delong", "delong-logit", "bootstrap"}
        The normal interval with DeLong's variance [1]_; the same on the scale of log odds, which
        is better for a small class or an AUC near 0 or 1; or the percentile interval of a bootstrap
        that resamples each class to its own size. The bootstrap needs the memory of the tie table,
        and takes no `clusters` [2]_.
    {confidence_level, clusters, n_resamples, rng}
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
    labels, scores, _ = read_columns(y_true, y_score, None)
    if clusters is not None:
        if resampling is not None:
            raise ValueError("method='bootstrap' resamples rows; with clusters use 'delong'.")
        (auc,), variance, freedom = _placed(labels, [scores], clusters, policy, backend)
        return delong_interval(method, auc, variance, level, freedom)
    work = DeLong().primitive(False) if resampling is None else "table"
    sample = Sample.of(labels, scores, None, policy, backend, work)
    if resampling is None:
        return delong_interval(method, *_estimate(sample)[:2], level)
    with sample.scope():
        table = compute_table(sample, _BOOTSTRAP_ENTRY_BYTES)
        return bootstrap_auc(sample.backend, table, resampling)


@shared_parameters
def compare_auc(
    y_true: Any,
    score_a: Any,
    score_b: Any,
    *,
    y_true_b: Any = None,
    clusters: Any = None,
    confidence_level: float = 0.95,
    alternative: Alternative = "two-sided",
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Comparison:
    """DeLong's test of whether two AUCs differ. Sample weights are not supported.

    Models that rank the rows alike give a p-value of 1. If a class has fewer than two rows (or
    clusters), all but the difference is NaN, with a warning. The paired test holds 9 bytes a row
    for each model, beside the memory of a sort. Only it takes `clusters`, and
    ``nan_policy="omit"`` there drops a row from both models.

    Parameters
    ----------
    {y_true}
    score_a, score_b : array_like
        Two models' scores for the same rows. Their dtypes may differ.
    y_true_b : array_like, optional
        The labels of `score_b`, if it scores other, independent rows. The test is then unpaired:
        Student's t, with Welch's degrees of freedom.
    {clusters, confidence_level}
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
    if y_true_b is None:
        (auc_a, auc_b), variance, freedom = _placed(labels, scores, clusters, policy, backend)
        return compare(auc_a, auc_b, variance, level, alternative, freedom)
    if clusters is not None:
        raise ValueError("clusters is for the paired test, and y_true_b asks for the unpaired one.")
    work = DeLong().primitive(False)
    first = Sample.of(labels, scores[0], None, policy, backend, work)
    second = Sample.of(read_labels(y_true_b, "y_true_b"), scores[1], None, policy, backend, work)
    return compare_unpaired(_estimate(first), _estimate(second), level, alternative)


def _estimate(sample: Sample) -> Estimate:
    with sample.scope():
        return compute(DeLong(), sample)


def _placed(
    labels: Column,
    scores: Sequence[Column],
    clusters: Any,
    policy: InputPolicy,
    requested: str | None,
) -> tuple[list[float], float, float | None]:
    """`placed_estimates` of the rows that have a value in every column."""
    ids = None if clusters is None else read_labels(clusters, "clusters")
    samples = match_samples(labels, scores, None, policy, requested, "placements")
    backend = samples[0].backend
    with shared_scope(samples):
        require_room_to_place(samples, ids is not None)
        samples, ids = align(samples, ids)
        numbered = None if ids is None else number_ids(backend, ids)
        models = [sample.run(backend.placements) for sample in samples]
        aucs, variance, freedom = placed_estimates(backend, models, numbered)
    if numbered is not None and (few := few_clusters(numbered.n_segments, freedom)):
        warn(
            f"{few} Clusters mark rows that are not independent, such as one patient's. For "
            "subgroups, such as the sexes, pass no clusters, and make a call for each one's rows."
        )
    return aucs, variance, freedom
