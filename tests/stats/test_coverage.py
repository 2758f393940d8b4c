"""Seeded simulations. A tolerance is three binomial standard errors, plus 0.01 for the method."""

import math

import numpy as np
import pytest
from scipy import stats

import gpuauc
from tests.stats.reference import binormal

TRUE_AUC = stats.norm.cdf(1 / math.sqrt(2))


def about_95_percent(n_trials):
    return pytest.approx(0.95, abs=0.01 + 3 * math.sqrt(0.95 * 0.05 / n_trials))


def share_holding(truth, intervals):
    return np.mean([(found.low <= truth) & (truth <= found.high) for found in intervals], axis=0)


def images(rng, n_images=100, n_pixels=40):
    """Unit normal scores, 1 higher for positives, with half their variance shared in an image."""
    y = rng.random((n_images, n_pixels)) < rng.uniform(0.1, 0.7, (n_images, 1))
    shared = np.where(y, *rng.standard_normal((2, n_images, 1)))
    return y, y + (shared + rng.standard_normal(y.shape)) / math.sqrt(2)


def test_the_default(rng):
    intervals = [gpuauc.auc_interval(*binormal(rng, 300)) for _ in range(2000)]
    assert share_holding(TRUE_AUC, intervals) == about_95_percent(2000)


def test_bootstrap(rng):
    intervals = [
        gpuauc.auc_interval(*binormal(rng, 200), method="bootstrap", n_resamples=400, rng=rng)
        for _ in range(1000)
    ]
    assert share_holding(TRUE_AUC, intervals) == about_95_percent(1000)


def test_clusters_restore_the_coverage_that_the_plain_interval_loses(rng):
    samples = [images(rng) for _ in range(1000)]
    clustered = [gpuauc.auc_interval(*sample) for sample in samples]
    assert share_holding(TRUE_AUC, clustered) == about_95_percent(1000)
    plain = [gpuauc.auc_interval(y.ravel(), scores.ravel()) for y, scores in samples]
    assert share_holding(TRUE_AUC, plain) < 0.6


@pytest.mark.parametrize("paired", [True, False])
def test_equal_models_differ_one_time_in_twenty(rng, paired):
    def pvalue():
        y, a = binormal(rng, 300)
        if paired:
            b = y + 0.8 * (a - y) + 0.6 * rng.standard_normal(300)
            return gpuauc.compare_auc(y, a, b).pvalue
        y_b, b = binormal(rng, 200)
        return gpuauc.compare_auc(y, a, b, y_true_b=y_b).pvalue

    assert np.mean([pvalue() > 0.05 for _ in range(2000)]) == about_95_percent(2000)


def test_band(rng):
    fpr = np.array([0.05, 0.2, 0.5])
    bands = [
        gpuauc.tie_table(*binormal(rng, 2000)).roc_band(fpr=fpr, n_resamples=500, rng=rng)
        for _ in range(1000)
    ]
    for share in share_holding(stats.norm.cdf(1 + stats.norm.ppf(fpr)), bands):
        assert share == about_95_percent(1000)


def false_alarms(rng, sizes, n_trials):
    """How often a test at the 5% level parts two equal models, whose skill varies by cluster."""
    ids = np.repeat(np.arange(len(sizes)), sizes)
    y = np.arange(ids.size) % 2

    def model():
        return y * rng.normal(1, 0.5, len(sizes))[ids] + rng.standard_normal(ids.size)

    tests = [gpuauc.compare_auc(y, model(), model(), clusters=ids) for _ in range(n_trials)]
    return np.mean([test.pvalue < 0.05 for test in tests])


@pytest.mark.filterwarnings("ignore:Intervals and tests rest on")
@pytest.mark.parametrize("n_clusters", [2, 5, 10])
def test_few_equal_clusters_hold_the_level(rng, n_clusters):
    assert false_alarms(rng, [300 // n_clusters] * n_clusters, 600) <= 0.06


@pytest.mark.filterwarnings("ignore:Intervals and tests rest on")
@pytest.mark.parametrize("sizes", [[240, 60], [10, 20, 40, 80, 160], [180] + [20] * 9])
def test_few_unequal_clusters_hold_the_level(rng, sizes):
    assert false_alarms(rng, sizes, 600) <= 0.06


@pytest.mark.filterwarnings("ignore:The interval")
def test_log_odds_restore_the_coverage_of_a_high_auc_on_few_rows(rng):
    y = np.arange(60) % 2
    samples = y * math.sqrt(2) * stats.norm.ppf(0.95) + rng.standard_normal((1500, 60))
    plain, logit = (
        share_holding(0.95, [gpuauc.auc_interval(y, scores, method=method) for scores in samples])
        for method in ("delong", "delong-logit")
    )
    assert plain < 0.91
    assert logit == about_95_percent(1500)
