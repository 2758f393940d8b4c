import math
from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

import gpuauc
from tests.stats.reference import binormal, difference_variance, obuchowski_covariance

pytestmark = pytest.mark.filterwarnings("ignore:Intervals and tests rest on")


def clustered_rows(rng, n_rows=240, n_clusters=30):
    """Uneven clusters, some with one class only, each with its own offset."""
    clusters = rng.geometric(3 / n_clusters, n_rows) % n_clusters
    y = rng.random(n_rows) < rng.beta(0.6, 0.6, n_clusters)[clusters]
    a = y + rng.standard_normal(n_clusters)[clusters] + rng.standard_normal(n_rows)
    return y, a.round(1), (a + rng.standard_normal(n_rows)).round(1), clusters


def test_matches_the_paper_term_by_term(place, rng):
    y, a, b, clusters = clustered_rows(rng)
    assert len({*clusters[y]}) < len({*clusters}) > len({*clusters[~y]})
    found = gpuauc.auc_interval(place(y), place(a), clusters=place(clusters))
    assert found.estimate == gpuauc.roc_auc_score(y, a)
    expected = obuchowski_covariance(y, a, a, clusters)
    assert found.standard_error**2 == pytest.approx(expected, rel=1e-11)
    test = gpuauc.compare_auc(place(y), place(a), place(b), clusters=place(clusters))
    expected = difference_variance(obuchowski_covariance, y, a, b, clusters)
    assert test.standard_error**2 == pytest.approx(expected, rel=1e-11)


def test_a_cluster_for_each_row_gives_delongs_variance(place, rng):
    *rows, _ = clustered_rows(rng)
    (y, a, b), own = map(place, rows), place(rng.permutation(240))
    for function, scores in [(gpuauc.auc_interval, [a]), (gpuauc.compare_auc, [a, b])]:
        expected = pytest.approx(function(y, *scores).standard_error, rel=1e-11)
        assert function(y, *scores, clusters=own).standard_error == expected


@pytest.mark.parametrize(
    ("positives", "negatives", "freedom", "count"),
    [
        ([9] * 2, [20] * 2, 1, "only 2 clusters"),
        ([9] * 7, [20] * 7, 6, "only 7 clusters"),
        ([30, 2], [20] * 2, 1, "only 2 clusters"),
        ([9] * 5, [40, 10, 10, 10, 10], 80**2 / 2000 - 1, "5 clusters, .* count as 3"),
        ([9] * 4 + [0] * 36, [5] * 40, 3, "40 clusters, .* count as 4"),
    ],
)
def test_few_clusters_take_students_t_and_warn(place, rng, positives, negatives, freedom, count):
    ids = np.concatenate([np.repeat(np.arange(len(n)), n) for n in (positives, negatives)])
    y = np.arange(ids.size) < sum(positives)
    a, b = 0.3 * y + rng.standard_normal((2, y.size))
    rows, options = [place(y), place(a)], {"clusters": place(ids), "confidence_level": 0.6}
    options["method"] = "delong"
    with pytest.warns(UserWarning, match=f"rest on {count}.*For subgroups"):
        found = gpuauc.auc_interval(*rows, **options)
    with pytest.warns(UserWarning, match=f"rest on {count}"):
        test = gpuauc.compare_auc(*rows, place(b), **options)
    t = stats.t(freedom)
    assert found.high - found.estimate == pytest.approx(t.ppf(0.8) * found.standard_error)
    assert test.difference - test.low == pytest.approx(t.ppf(0.8) * test.standard_error)
    assert test.pvalue == pytest.approx(2 * t.sf(abs(test.statistic)))


@pytest.mark.filterwarnings("error")
def test_twenty_equal_clusters_are_enough_not_to_warn(rng):
    y, ids = np.arange(200) % 2, np.arange(200) // 10
    found = gpuauc.auc_interval(y, y + rng.standard_normal(200), clusters=ids, method="delong")
    assert found.high - found.estimate == pytest.approx(
        stats.t.ppf(0.975, 19) * found.standard_error
    )


def test_copies_of_a_row_add_no_information(place, rng):
    y, scores = binormal(rng, 50)
    copies = [place(np.repeat(column, 20)) for column in (y, scores, np.arange(50))]
    expected = gpuauc.auc_interval(y, scores).standard_error
    found = gpuauc.auc_interval(*copies[:2], clusters=copies[2])
    assert found.standard_error == pytest.approx(expected, rel=1e-11)
    assert gpuauc.auc_interval(*copies[:2]).standard_error < expected / 4


@pytest.mark.parametrize(
    "rename",
    [lambda i: [f"user {k}" for k in i], lambda i: 2**62 - 2**40 * i, lambda i: -1.0 * i],
    ids=["text", "sparse", "whole floats"],
)
def test_ids_are_only_names(place, rng, rename):
    y, a, _, clusters = clustered_rows(rng)
    found = gpuauc.auc_interval(place(y), place(a), clusters=rename(clusters))
    expected = obuchowski_covariance(y, a, a, clusters)
    assert found.standard_error**2 == pytest.approx(expected, rel=1e-11)


def test_an_id_for_each_image(place, rng):
    y, a, _, _ = clustered_rows(rng)
    patients = np.array([4, 1, 4, 2, 3, 3, 9, 1])
    a += y * np.repeat(patients - 4, 30)  # The model suits some patients, and not others.
    expected = obuchowski_covariance(y, a, a, np.repeat(patients, 30))
    stack = [place(column.reshape(8, 5, 6)) for column in (y, a)]
    for ids in (patients, np.repeat(patients, 30).reshape(8, 5, 6)):
        found = gpuauc.auc_interval(*stack, clusters=place(ids))
        assert found.standard_error**2 == pytest.approx(expected, rel=1e-11)


def test_missing_values_keep_ids_with_their_rows(place, rng):
    y, a, _, clusters = clustered_rows(rng)
    expected = obuchowski_covariance(y[2:], a[2:], a[2:], clusters[2:])
    ids = [None, *map(str, clusters[1:])]
    with pytest.raises(ValueError, match="clusters has 1 NaN or missing value"):
        gpuauc.auc_interval(place(y), place(a), clusters=ids)
    a[1] = np.nan
    found = gpuauc.auc_interval(place(y), place(a), clusters=ids, nan_policy="omit")
    assert found.standard_error**2 == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("clusters", [[7, 7, 7, 7], [1, 2, 3, 2]])
def test_a_class_within_one_cluster_gives_nan(place, clusters):
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="the positive class has 1 cluster"):
        found = gpuauc.auc_interval(place([0, 1, 0, 1]), place([1, 2, 3, 4]), clusters=clusters)
    np.testing.assert_equal(astuple(found), (0.75, math.nan, math.nan, math.nan))


@pytest.mark.parametrize(
    ("clusters", "message"),
    [([1, 2, 3], "clusters has 3 rows but y_score has 4"), ([1, 2, 3, 0.5], "the value 0.5")],
)
def test_bad_ids(clusters, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.auc_interval([0, 1, 0, 1], [1, 2, 3, 4], clusters=clusters)


def test_two_clusters_that_agree_say_no_more_than_their_rows(place, rng):
    y, a, b, _ = (np.tile(column, 2) for column in clustered_rows(rng))
    plain = gpuauc.compare_auc(y, a, b)
    found = gpuauc.compare_auc(place(y), place(a), place(b), clusters=np.arange(480) // 240)
    assert found.standard_error == pytest.approx(plain.standard_error, rel=1e-11)
    assert found.pvalue > plain.pvalue
