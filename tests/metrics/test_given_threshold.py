"""`operating_point(threshold=)`, and the further rates of any point."""

import math

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import gpuauc
from gpuauc import operating_point


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i8", "u8", "bool"])
def test_the_counts_are_those_of_numpys_comparison(target, rng, dtype):
    y, tenths = rng.random(200) < 0.4, rng.integers(0, 12, 200)
    scores = (tenths / 10 if dtype[0] == "f" else tenths).astype(dtype)
    table = gpuauc.tie_table(y, target.place(scores), backend=target.name)
    for threshold in (0.7, 0, -0.0, 1, 2.5, -300, 300, math.inf, -math.inf):
        point = table.operating_point(threshold=threshold)
        called = scores >= threshold
        expected = [np.sum((y == a) & (called == b)) for a in (0, 1) for b in (0, 1)]
        assert [point.tn, point.fp, point.fn, point.tp] == expected
        assert point.threshold == threshold


def test_a_large_integer_is_not_rounded():
    scores = np.array([0, 1, 2, 3]) + 2**62
    assert operating_point([0, 1, 0, 1], scores, threshold=2**62 + 2).fp == 1
    assert operating_point([0, 1, 0, 1], scores, threshold=2**62 + 3).fp == 0


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rule", [{"threshold": 0.4}, {"max_fpr": 0.3}])
def test_the_rates_are_scikit_learns(backend, rng, rule, weighted):
    y, w = rng.random(300) < 0.4, rng.random(300) if weighted else None
    scores = rng.normal(y)
    point = operating_point(y, scores, sample_weight=w, backend=backend, **rule)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        y, scores >= point.threshold, sample_weight=w
    )
    found = point.npv, point.precision, point.specificity, point.tpr, point.f1, point.fpr
    assert found == pytest.approx((*precision, *recall, f1[1], 1 - recall[0]))


@pytest.mark.parametrize("counts", [(81, 17, 182, 9), (0, 0, 20, 29), (20, 5, 0, 0)])
@pytest.mark.parametrize(("method", "scipys"), [("auto", "exact"), ("wilson", "wilson")])
def test_intervals_are_scipys(counts, method, scipys):
    tp, fp, tn, fn = counts
    point = operating_point(
        np.repeat([1, 0, 0, 1], counts), np.repeat([1, 1, 0, 0], counts), threshold=1
    )
    proportions = {"tpr": (tp, fn), "fpr": (fp, tn), "specificity": (tn, fp)}
    proportions |= {"precision": (tp, fp), "npv": (tn, fn), "f1": (tp, fp + fn)}
    for rate, (hits, misses) in proportions.items():
        found, ends = point.interval(rate, confidence_level=0.9, method=method), np.full(2, np.nan)
        if hits + misses:
            ends = np.array(stats.binomtest(hits, hits + misses).proportion_ci(0.9, scipys))
        ends = 2 * ends / (1 + ends) if rate == "f1" else ends
        expected = pytest.approx((getattr(point, rate), *ends), nan_ok=True)
        assert (found.estimate, found.low, found.high) == expected


def test_refusals():
    rows = [0, 1], [1, 2]
    with pytest.raises(ValueError, match="threshold must be a number, got nan"):
        operating_point(*rows, threshold=math.nan)
    with pytest.raises(TypeError, match="threshold must be a number"):
        operating_point(*rows, threshold="0.5")
    with pytest.raises(ValueError, match="got max_fpr and threshold"):
        operating_point(*rows, threshold=0, max_fpr=0.1)
    with pytest.raises(ValueError, match="no negative rows"):
        operating_point([1, 1], [1, 2], threshold=0)
    with pytest.raises(ValueError, match="rate must be one of"):
        operating_point(*rows, threshold=0).interval("accuracy")
    with pytest.raises(ValueError, match="weight_type"):
        operating_point(*rows, threshold=0, sample_weight=[1, 1]).interval("tpr")
