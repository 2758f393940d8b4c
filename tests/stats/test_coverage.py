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


def test_delong(rng):
    intervals = [gpuauc.auc_interval(*binormal(rng, 300)) for _ in range(3000)]
    assert share_holding(TRUE_AUC, intervals) == about_95_percent(3000)


def test_bootstrap(rng):
    intervals = [
        gpuauc.auc_interval(*binormal(rng, 200), method="bootstrap", n_resamples=400, rng=rng)
        for _ in range(1000)
    ]
    assert share_holding(TRUE_AUC, intervals) == about_95_percent(1000)


def test_clusters_restore_the_coverage_that_the_plain_interval_loses(rng):
    samples = [images(rng) for _ in range(1000)]
    clustered = [gpuauc.auc_interval(*sample, clusters=np.arange(100)) for sample in samples]
    assert share_holding(TRUE_AUC, clustered) == about_95_percent(1000)
    assert share_holding(TRUE_AUC, [gpuauc.auc_interval(*sample) for sample in samples]) < 0.6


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
