"""Intervals and tests with weights, against repeated rows, derivatives and simulation."""

import dataclasses
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import gpuauc
from gpuauc import auc_interval, compare_auc
from gpuauc._compute import budget

pytestmark = pytest.mark.filterwarnings("ignore:.*(rest on|cut off)")


def same(found, expected):
    assert dataclasses.astuple(found) == pytest.approx(dataclasses.astuple(expected), rel=1e-9)


@pytest.fixture
def rows(rng):
    y = rng.random(120) < 0.4
    return y, (rng.normal(size=120) + y).round(1), (rng.normal(size=120) + y).astype(np.float32)


@pytest.mark.parametrize("n_clusters", [None, 6, 60])
def test_a_frequency_repeats_its_row(target, rows, rng, n_clusters):
    times = rng.integers(0, 5, 120)
    ids = n_clusters and rng.integers(0, n_clusters, 120)
    y, a, b = map(target.place, rows)
    options = {"sample_weight": times, "weight_type": "frequency", "backend": target.name}
    repeated = [np.repeat(column, times) for column in rows]
    plain = {"clusters": n_clusters and np.repeat(ids, times), "backend": "numpy"}
    same(auc_interval(y, a, clusters=ids, **options), auc_interval(*repeated[:2], **plain))
    same(compare_auc(y, a, b, clusters=ids, **options), compare_auc(*repeated, **plain))


@pytest.mark.parametrize("method", ["delong-logit", "bootstrap"])
def test_frequencies_by_the_other_methods(rows, rng, method):
    times, options = rng.integers(0, 5, 120), {"method": method, "n_resamples": 50, "rng": 0}
    found = auc_interval(*rows[:2], sample_weight=times, weight_type="frequency", **options)
    same(found, auc_interval(*(np.repeat(column, times) for column in rows[:2]), **options))


@pytest.mark.parametrize("clusters", [None, np.arange(120) // 3])
@pytest.mark.parametrize("weight", [1, 5e-324, 0.3, 1e300])
def test_equal_sampling_weights_change_nothing(rows, weight, clusters):
    options = {"sample_weight": np.full(120, weight), "weight_type": "sampling"}
    for call, columns in ((auc_interval, rows[:2]), (compare_auc, rows)):
        same(call(*columns, clusters=clusters, **options), call(*columns, clusters=clusters))


def test_the_variance_is_that_of_the_aucs_derivatives(target, rows, rng):
    """The infinitesimal jackknife: each weight times the AUC's slope in it, from scikit-learn."""
    y, a, b = (column[:40] for column in rows)
    w = rng.uniform(0.5, 2, 40) * (np.arange(40) > 2)
    steps = 1e-5 * np.eye(40) * w

    def influences(s):
        up, down = ([roc_auc_score(y, s, sample_weight=w + k * d) for d in steps] for k in (1, -1))
        return np.subtract(up, down) / 2e-5

    def error(terms):
        sides = terms[y & (w > 0)], terms[~y & (w > 0)]
        return sum(side.size * side.var(ddof=1) for side in sides) ** 0.5

    of_a, of_b = influences(a), influences(b)
    options = {"sample_weight": target.place(w), "weight_type": "sampling", "backend": target.name}
    found = auc_interval(y, target.place(a), **options)
    assert found.estimate == pytest.approx(roc_auc_score(y, a, sample_weight=w), rel=1e-12)
    assert found.standard_error == pytest.approx(error(of_a), rel=1e-6)
    test = compare_auc(y, target.place(a), target.place(b), **options)
    assert test.standard_error == pytest.approx(error(of_a - of_b), rel=1e-6)


def surveyed(rng, clustered):
    """Two models with an AUC of 0.76. Low scorers are kept a fifth as often, and weigh 5."""
    ids = np.arange(1200) // 15
    y = rng.random(ids.size) < 0.4
    shared = 0.3**0.5 * rng.normal(size=(2, 80, 2))[:, ids, y * 1] if clustered else 0
    a, b = y + shared + (0.7**0.5 if clustered else 1) * rng.normal(size=(2, ids.size))
    chance = np.where(a > 0.5, 1, 0.2)
    kept = rng.random(ids.size) < chance
    options = {"sample_weight": 1 / chance[kept], "clusters": ids[kept] if clustered else None}
    return (y[kept], a[kept], b[kept]), options


@pytest.mark.parametrize("clustered", [False, True])
def test_coverage_after_downsampling(rng, clustered):
    truth, n_trials = stats.norm.cdf(0.5**0.5), 600
    held = np.zeros(3)
    for _ in range(n_trials):
        columns, options = surveyed(rng, clustered)
        found = auc_interval(*columns[:2], weight_type="sampling", **options)
        test = compare_auc(*columns, weight_type="sampling", **options)
        options["clusters"] = None
        wrong = auc_interval(*columns[:2], weight_type="frequency", **options)
        held += found.low < truth < found.high, test.pvalue > 0.05, wrong.low < truth < wrong.high
    # Three standard errors of a rate in this many trials are 0.027.
    assert held[:2] / n_trials == pytest.approx([0.95, 0.95], abs=0.027)
    assert held[2] / n_trials < 0.9


def test_models_that_rank_alike_do_not_differ(target, rows, rng):
    y, a, _ = rows
    options = {"sample_weight": rng.random(120), "weight_type": "sampling", "backend": target.name}
    assert compare_auc(y, a, np.exp(a), **options).pvalue == 1
    assert compare_auc(y, a + 99 * y, y, **options).pvalue == 1


def test_omitted_rows_take_their_weights(rows, rng):
    y, a, b = rows
    w, options = rng.random(120), {"weight_type": "sampling", "nan_policy": "omit"}
    found = compare_auc(y, a, np.append(np.nan, b[1:]), sample_weight=w, **options)
    same(found, compare_auc(y[1:], a[1:], b[1:], sample_weight=w[1:], **options))


@pytest.mark.parametrize(
    ("weights", "words"),
    [([1, 1, 0, 0], "no positive"), ([1, 1, 0, 9], "has 1 row")],
)
def test_too_little_weight_gives_nan(weights, words):
    with pytest.warns(gpuauc.UndefinedMetricWarning, match=words):
        found = auc_interval([0, 0, 1, 1], range(4), sample_weight=weights, weight_type="sampling")
    assert np.isnan(found.low)


def test_a_row_with_nearly_all_the_weight_leaves_nearly_nothing_known(rows):
    found = auc_interval(*rows[:2], sample_weight=[1e4] + [1] * 119, weight_type="sampling")
    assert found.high - found.low > 0.6


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ([1, 2, 3, 4], {}, "needs a weight_type.*'frequency' if.*'sampling' if"),
        (None, {"weight_type": "sampling"}, "but there is none"),
        ([1, 2, 3, 4], {"weight_type": "survey"}, "weight_type must be one of"),
        ([1, 2.5, 3, 4], {"weight_type": "frequency"}, "2.5 is no whole number"),
        ([1, -2, 3, np.nan], {"weight_type": "sampling"}, "2 negative or non-finite"),
        ([0, 0, 0, 0], {"weight_type": "sampling"}, "0 in every row"),
        ([1e308] * 4, {"weight_type": "sampling"}, "more than float64 holds"),
        ([1, 2, 3], {"weight_type": "sampling"}, "has 3 rows"),
    ],
)
def test_bad_weights(weights, options, message):
    for call, scores in ((auc_interval, [range(4)]), (compare_auc, [range(4)] * 2)):
        with pytest.raises(ValueError, match=message):
            call([0, 1, 0, 1], *scores, sample_weight=weights, **options)


def test_what_takes_no_sampling_weights():
    y, options = [0, 1, 0, 1], {"sample_weight": [1] * 4, "weight_type": "sampling"}
    with pytest.raises(ValueError, match="takes no sampling weights"):
        auc_interval(y, range(4), method="bootstrap", **options)
    with pytest.raises(ValueError, match="sample_weight is for the paired test"):
        compare_auc(y, range(4), range(4), y_true_b=y, **options)


@pytest.mark.parametrize("clustered", [False, True])
def test_the_memory_asked_for_is_enough(rng, monkeypatch, clustered):
    y, (a, b, w) = rng.random(200_000) < 0.95, rng.random((3, 200_000))
    ids = np.arange(y.size) if clustered else None
    options = {"sample_weight": w, "weight_type": "sampling", "clusters": ids, "backend": "numpy"}
    with gpuauc.config_context(memory_limit=2**20), pytest.raises(MemoryError, match="subsample"):
        compare_auc(y, a, b, **options)
    asked = []
    monkeypatch.setattr(budget, "require_memory", lambda _, n_bytes, *__: asked.append(n_bytes))
    tracemalloc.start()
    compare_auc(y, a, b, **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < max(asked)
