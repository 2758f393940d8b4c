"""`metric_interval` and `compare_models`."""

import math
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import gpuauc
from bench import metric_coverage
from gpuauc import UndefinedMetricWarning, compare_models, metric_interval
from gpuauc._compute.measures import KINDS, Measure
from tests.stats.metrics import MAX_FPR, ORACLES, arguments, two_models

every_metric = pytest.mark.parametrize("metric", KINDS)
LOSSES = "log_loss", "brier_score"
SMOOTH = "auc", "average_precision", "partial_auc", *LOSSES


def close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(astuple(found), astuple(expected), rtol=tolerance, atol=1e-12)


@every_metric
def test_estimates_on_every_backend(place, rng, metric):
    groups, weights = rng.integers(0, 40, 400), rng.uniform(0.5, 2, 400)
    for decimals, kind in (None, None), (1, None), (2, "sampling"):
        y, a, b = two_models(rng, 400, decimals=decimals)
        used = weights if kind else np.ones(400)
        first, second = (ORACLES[metric](y, scores, used, groups) for scores in (a, b))
        given = arguments(metric, place(groups))
        given |= {"sample_weight": place(weights), "weight_type": kind} if kind else {}
        found = metric_interval(place(y), place(a), **given)
        test = compare_models(place(y), place(a), place(b), **given)
        assert (found.estimate, test.difference) == pytest.approx((first, first - second))
        assert found.low < found.estimate < found.high
        assert (test.pvalue < 0.05) == (test.low > 0 or test.high < 0)


def derivatives(of_weights, weights, units):
    """By the logarithm of each unit's weight."""
    moved = (weights * np.exp(1e-6 * (units == unit)) for unit in np.unique(units))
    return (np.array([of_weights(each) for each in moved]) - of_weights(weights)) / 1e-6


@pytest.mark.parametrize("metric", [*SMOOTH, "grouped_auc"])
def test_the_variance_is_that_of_the_numerical_derivatives(rng, metric):
    ids = np.arange(200) // 8
    y, a, b = two_models(rng, 200, decimals=1)
    y[::8], y[1::8] = True, False
    weights, oracle = rng.uniform(0.7, 1.3, 200), ORACLES[metric]
    given = arguments(metric, ids) | {"sample_weight": weights, "weight_type": "sampling"}
    of_a, of_b = (derivatives(lambda w, s=s: oracle(y, s, w, ids), weights, ids) for s in (a, b))
    found = (
        metric_interval(y, a, clusters=ids, **given),
        compare_models(y, a, b, clusters=ids, **given),
    )
    for result, terms in zip(found, (of_a, of_a - of_b), strict=True):
        assert result.standard_error == pytest.approx(math.sqrt(terms @ terms * 25 / 24), rel=1e-4)


@pytest.mark.parametrize("average", ["macro", "weighted", "micro"])
@pytest.mark.parametrize("metric", ["auc", "average_precision"])
def test_averages_keep_the_columns_correlation(rng, metric, average):
    ids = np.arange(240) // 8
    y, a, _ = two_models(rng, (240, 3), rate=[0.2, 0.4, 0.7])
    y[::8], y[1::8] = True, False

    def oracle(weights):
        if average == "micro":
            return ORACLES[metric](y.ravel(), a.ravel(), weights.repeat(3), None)
        each = [ORACLES[metric](y[:, i], a[:, i], weights, None) for i in range(3)]
        return np.average(each, weights=weights @ y if average == "weighted" else None)

    terms = derivatives(oracle, np.ones(240), ids)
    found = metric_interval(y, a, metric=metric, average=average, clusters=ids)
    assert found.estimate == pytest.approx(oracle(np.ones(240)))
    assert found.standard_error == pytest.approx(math.sqrt(terms @ terms * 30 / 29), rel=1e-4)


def quick(metric, y, scores, groups):
    """Our point estimates are quick to resample, and other tests hold them to scikit-learn's."""
    if metric == "grouped_auc":
        return gpuauc.grouped_auc(y, scores, groups, backend="numpy").mean
    if metric in ("log_loss", "brier_score"):
        errors = np.abs(y - scores)
        return np.mean(errors**2 if metric == "brier_score" else -np.log1p(-errors))
    table = gpuauc.tie_table(y, scores, backend="numpy")
    if metric == "partial_auc":
        return table.partial_auc(fpr=(0, MAX_FPR), standardize=True)
    return (
        table.operating_point(max_fpr=MAX_FPR).tpr if metric == "tpr" else getattr(table, metric)()
    )


@every_metric
def test_against_a_plain_bootstrap(rng, metric):
    y, a, b = two_models(rng, 2000)
    groups, size = np.arange(2000) // 10, 10 if metric == "grouped_auc" else 1
    draws = rng.integers(0, 2000 // size, (250, 2000 // size, 1)) * size + np.arange(size)
    values = np.array(
        [[quick(metric, y[i], s[i], groups) for s in (a, b)] for i in draws.reshape(250, -1)]
    )
    found = metric_interval(y, a, **arguments(metric, groups))
    test = compare_models(y, a, b, **arguments(metric, groups))
    for result, replicates in (found, values[:, 0]), (test, values[:, 0] - values[:, 1]):
        # The bootstrap's own error is 4.5%, and a slope of the curve is rough too.
        assert result.standard_error == pytest.approx(replicates.std(), rel=0.2)
        assert result.high - result.low == pytest.approx(3.92 * replicates.std(), rel=0.25)


@pytest.mark.parametrize(
    "population",
    [
        metric_coverage.Population("normal", (20, 20), 0.65),
        metric_coverage.Population("five levels", (20, 100), 0.85, blur=1.3),
        metric_coverage.Population("normal", (20, 80), 0.85, cluster=4),
    ],
)
def test_the_level_holds_from_20_positives(rng, monkeypatch, population):
    monkeypatch.setattr(metric_coverage, "TRUE_POSITIVES", 10_000)
    measures = metric_coverage.measures_of(population)[:-2]
    for held, rejected in metric_coverage.shares(population, measures, 500, rng):
        assert held >= 0.93
        assert rejected <= 0.07


def test_the_bias_of_average_precision_is_allowed_for_in_a_mean_over_many_labels(rng, monkeypatch):
    monkeypatch.setattr(metric_coverage, "TRUE_POSITIVES", 50_000)
    population = metric_coverage.Population(size=(20, 80), auc=0.65, columns=30, average="macro")
    ((held, _),) = metric_coverage.shares(population, [Measure("average_precision")], 60, rng)
    assert held >= 0.93


@every_metric
@pytest.mark.parametrize("average", [None, "weighted"])
def test_each_slice_is_as_if_alone(rng, metric, average):
    population = metric_coverage.Population(
        size=(160, 240), cluster=5, columns=2 if average else 1, average=average
    )
    y, (a, b) = population.draw(rng, 1200, 0.4)
    design, samples = metric_coverage.design_of(population, y, [a, b], None, np.arange(1200) // 400)
    measure = Measure.of(metric, MAX_FPR, has_groups=True)
    first, second = (measure.influences(design, sample) for sample in samples)
    ids, own = np.arange(400) // 5, slice(400, 800)
    given = arguments(metric, ids) | {"clusters": ids, "average": average or "macro"}
    close(measure.intervals(design, first, 0.95)[1], metric_interval(y[own], a[own], **given))
    test = compare_models(y[own], a[own], b[own], **given)
    close(measure.comparisons(design, first, second, 0.95)[1], test)


@every_metric
def test_weights(rng, metric):
    y, a, b = two_models(rng, 400, decimals=2)
    groups, times = np.arange(400) // 8, rng.integers(0, 4, 400)

    def test(weights, kind):
        given = arguments(metric, groups)
        return compare_models(y, a, b, sample_weight=weights, weight_type=kind, **given)

    *columns, ids = (column.repeat(times) for column in (y, a, b, groups))
    close(test(times, "frequency"), compare_models(*columns, **arguments(metric, ids)))
    close(test(np.full(400, 0.25), "sampling"), test(None, None))
    for scale in 2.0**-900, 2.0**900:
        close(test(times * scale, "sampling"), test(times, "sampling"))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.float64])
def test_the_short_cut_of_average_precision(target, rng, dtype):
    y, *models = two_models(rng, 3000)
    a, b = ((200 * scores).astype(dtype) for scores in models)
    for function, scores in (metric_interval, [a]), (compare_models, [a, b]):
        found = function(
            *map(target.place, [y, *scores]), metric="average_precision", backend=target.name
        )
        close(found, function(y, *scores, metric="average_precision", backend="numpy"))


def test_the_auc_case(rng):
    y, a, b = two_models(rng, (300, 2))
    for given, column in ({}, 0), ({"clusters": np.arange(300) // 5}, 0), ({}, slice(None)):
        truth, first, second = (each[:, column] for each in (y, a, b))
        assert metric_interval(truth, first, metric="auc", **given) == gpuauc.auc_interval(
            truth, first, **given
        )
        test = compare_models(truth, first, second, metric="auc", **given)
        assert test == gpuauc.compare_auc(truth, first, second, **given)


@every_metric
def test_directions(rng, metric):
    y, good, _ = two_models(rng, 1500)
    given, chance = arguments(metric, np.arange(1500) // 10), rng.permutation(good)
    side, other = ("greater", "less") if KINDS[metric].higher_is_better else ("less", "greater")
    test = compare_models(y, good, chance, alternative=side, **given)
    assert test.pvalue < 1e-6
    assert compare_models(y, good, chance, alternative=other, **given).pvalue > 0.999
    assert (test.statistic > 0) == (test.difference > 0) == (side == "greater")
    limit = math.inf if metric == "log_loss" else 1
    assert (test.high if side == "greater" else -test.low) == limit
    same = compare_models(y, good, good, **given)
    assert (same.difference, same.statistic, same.pvalue) == (0, 0, 1)


@pytest.mark.parametrize("metric", [name for name in KINDS if name not in LOSSES])
def test_multiclass_is_one_against_the_rest(place, rng, metric):
    classes = rng.integers(0, 3, 300)
    logits = rng.standard_normal((2, 300, 3)) + np.eye(3)[classes]
    chances, given = softmax(logits, axis=2), arguments(metric, np.arange(300) // 6)
    expected = compare_models(np.eye(3)[classes], *chances, **given)
    close(compare_models(place(classes), *map(place, chances), **given), expected)
    close(
        compare_models(place(classes), *map(place, logits), normalization="softmax", **given),
        expected,
    )
    with pytest.raises(ValueError, match="score_b has values outside"):
        compare_models(classes, chances[0], logits[1], **given)


def test_multiclass_by_name_with_rows_omitted(rng):
    classes, ids = rng.integers(0, 3, 300), np.arange(300) // 5
    a, b = softmax(rng.standard_normal((2, 300, 3)) + np.eye(3)[classes], axis=2)
    names, kept = np.array(["cat", "dog", "eel"]), np.arange(300) % 50 > 0
    given = {"metric": "average_precision", "average": "weighted"}
    expected = compare_models(classes[kept], a[kept], b[kept], clusters=ids[kept], **given)
    b[~kept, 1] = np.nan
    frames = pd.DataFrame(a, columns=names), pd.DataFrame(b, columns=names).iloc[:, ::-1]
    close(
        compare_models(names[classes], *frames, clusters=ids, nan_policy="omit", **given), expected
    )


@every_metric
@pytest.mark.parametrize("shape", [200, (200, 2)])
def test_a_nan_in_the_second_model(rng, metric, shape):
    y, a, b = two_models(rng, shape)
    b, groups = b.astype(np.float32), np.arange(200) // 5
    b[0] = np.nan
    with pytest.raises(ValueError, match="score_b has"):
        compare_models(y, a, b, **arguments(metric, groups))
    found = compare_models(y, a, b, nan_policy="omit", **arguments(metric, groups))
    close(found, compare_models(y[1:], a[1:], b[1:], **arguments(metric, groups[1:])))


@pytest.mark.parametrize("weighting", ["uniform", "positives", "pairs"])
def test_the_weighting_of_groups(rng, weighting):
    (y, a, _), groups = two_models(rng, 600), rng.integers(0, 100, 600).astype(str)
    found = metric_interval(y, a, metric="grouped_auc", groups=groups, weighting=weighting)
    assert found.estimate == pytest.approx(
        gpuauc.grouped_auc(y, a, groups, weighting=weighting).mean
    )


def test_a_model_that_only_tells_the_users_apart_loses_by_grouped_auc(rng):
    users = np.arange(4000) // 20
    keen, liking = 2 * rng.standard_normal(200)[users], rng.standard_normal(4000)
    y = keen + liking + rng.logistic(size=4000) > 0
    assert compare_models(y, keen, liking, metric="auc", clusters=users).low > 0
    assert compare_models(y, keen, liking, metric="grouped_auc", groups=users).high < -0.1


def test_a_tpr_that_may_jump_has_an_interval_that_spans_the_jump():
    # The one useful threshold passes 9.8% of the negatives, and might pass over 10% of new ones.
    y, flagged = np.arange(1000) < 500, (np.arange(1000) < 400) | (np.arange(1000) > 950)
    found = metric_interval(y, flagged, metric="tpr", max_fpr=0.1)
    assert (found.estimate, found.low) == (0.8, 0)
    assert metric_interval(y, flagged, metric="tpr", max_fpr=0.3).low > 0.7


@every_metric
def test_too_few_rows(place, metric):
    given, scores = arguments(metric, np.array([0, 0, 1, 1])), place(np.array([0.1, 0.6, 0.4, 0.3]))
    for y in [0, 0, 0, 0], [1, 1, 1, 1], [0, 1, 0, 0]:
        with pytest.warns(UndefinedMetricWarning):
            found = metric_interval(place(np.array(y)), scores, **given)
        assert math.isnan(found.estimate) == (
            len(set(y)) == 1 and not KINDS[metric].of_probabilities
        )
        assert np.isnan(astuple(found)[1:]).all()


def test_an_infinite_loss_is_not_clipped(place):
    y, fair, sure = map(place, np.array([[0, 0, 1, 1], [0, 0.5, 0.5, 1], [0.5, 0.5, 0, 1]]))
    assert metric_interval(y, fair, metric="log_loss").estimate == pytest.approx(math.log(2) / 2)
    with pytest.warns(UndefinedMetricWarning, match="infinite: y_score"):
        assert metric_interval(y, sure, metric="log_loss").estimate == math.inf
    with pytest.warns(UndefinedMetricWarning, match="infinite: score_b"):
        test = compare_models(y, fair, sure, metric="log_loss")
    assert test.difference == -math.inf
    assert math.isnan(test.pvalue)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"metric": "f1"}, r"one of 'auc', .*'tpr' \(with max_fpr=\).*'brier_score'; got 'f1'"),
        ({"metric": ["auc"]}, "metric must be one of"),
        ({"metric": "tpr"}, "'tpr' needs max_fpr=. The choices are 'auc', "),
        ({"metric": "grouped_auc"}, "needs groups=. The choices are"),
        ({"metric": "partial_auc", "max_fpr": 0}, r"max_fpr must be in \(0, 1\]"),
        ({"metric": "auc", "max_fpr": 0.1}, "max_fpr is for metric='partial_auc' or 'tpr'"),
        ({"metric": "eer", "groups": [0] * 4}, "pass clusters="),
        ({"metric": "auc", "weighting": "pairs"}, "weighting is for metric='grouped_auc'"),
        (
            {"metric": "grouped_auc", "groups": [0, 0, 1, 1], "clusters": [0, 1, 2, 2]},
            "whole groups",
        ),
        ({"metric": "log_loss"}, "has the value 4.0; pass probabilities"),
        ({"metric": "brier_score"}, "has the value 4.0; pass probabilities"),
        ({"metric": "eer", "sample_weight": [1] * 4}, "needs a weight_type"),
        ({"metric": "auc", "normalization": "softmax"}, "is for multiclass input"),
    ],
)
def test_refusals(given, words):
    with pytest.raises(ValueError, match=words):
        metric_interval([0, 1, 0, 1], [1, 2, 3, 4], **given)
    with pytest.raises(ValueError, match=words):
        compare_models([0, 1, 0, 1], [0.5] * 4, [1, 2, 3, 4], **given)


@every_metric
def test_rows_that_cannot_fit_are_refused(rng, metric):
    y, a, b = two_models(rng, 50_000)
    with (
        gpuauc.config_context(memory_limit=2**18),
        pytest.raises(MemoryError, match="memory_limit"),
    ):
        compare_models(y, a, b, **arguments(metric, np.arange(y.size) // 10))


def test_a_few_large_groups_may_lack_the_one_that_fails(rng):
    groups, y = np.arange(4000) // 200, np.arange(4000) % 2
    scores = 1.5 * y + rng.standard_normal(4000)
    found = metric_interval(y, scores, metric="grouped_auc", groups=groups)
    # One sample in eight would look like this if the model were at chance in a tenth of all groups.
    assert found.low < 0.9 * found.estimate + 0.1 * 0.5


@every_metric
def test_a_weighted_average_leaves_out_a_label_with_no_positives(rng, metric):
    y, a, b = two_models(rng, (300, 3), rate=[0.3, 0.6, 0])
    given = arguments(metric, np.arange(300) // 6) | {"average": "weighted"}
    found = compare_models(y, a, b, **given)
    expected = compare_models(y[:, :2], a[:, :2], b[:, :2], **given)
    assert astuple(found)[::3] == pytest.approx(astuple(expected)[::3])
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=1e-3)


def chances_of_classes(rng, n_rows, n_classes):
    kind = rng.integers(0, n_classes, n_rows)
    return kind, *softmax(rng.normal(np.eye(n_classes)[kind], size=(2, n_rows, n_classes)), axis=2)


@pytest.mark.parametrize("metric", LOSSES)
def test_classes_have_scikit_learns_loss(place, rng, metric):
    from sklearn import metrics

    oracle = metrics.log_loss if metric == "log_loss" else metrics.brier_score_loss
    kind, a, b = chances_of_classes(rng, 200, 5)
    weights = rng.integers(0, 3, 200)
    given = {"metric": metric, "sample_weight": place(weights), "weight_type": "frequency"}
    test = compare_models(place(kind), place(a), place(b), average="weighted", **given)
    first, second = (oracle(kind, p, sample_weight=weights) for p in (a, b))
    assert test.difference == pytest.approx(first - second)

    losses = np.sum((np.eye(5)[kind] - a) ** 2, axis=1)
    losses = -np.log(a[np.arange(200), kind]) if metric == "log_loss" else losses
    found = metric_interval(kind, np.log(a), metric=metric, normalization="softmax")
    assert found.estimate == pytest.approx(oracle(kind, a))
    assert found.standard_error == pytest.approx(losses.std(ddof=1) / math.sqrt(200))


def test_a_loss_of_classes_takes_an_absent_class_and_no_rows_that_miss_one(rng):
    kind, chances, _ = chances_of_classes(rng, 100, 4)
    wrong = np.eye(4)[(kind % 3 + 1) % 3] * 0.9 + 0.025
    found = metric_interval(kind % 3, wrong, metric="brier_score", labels=range(4))
    assert 1 < found.low < found.estimate < found.high <= 2
    with pytest.raises(ValueError, match=r"A row of y_score adds up to 1\.2,"):
        metric_interval(kind, chances + 0.05, metric="log_loss")
