"""The default intervals and tests: wide enough on few rows, and DeLong's on many."""

import math

import numpy as np
import pytest
from scipy import stats

import gpuauc
from bench import coverage
from gpuauc import auc_interval, compare_auc

pytestmark = pytest.mark.filterwarnings("ignore:The interval", "ignore:Intervals and tests rest")


@pytest.fixture(autouse=True)
def seeded(rng, monkeypatch):
    monkeypatch.setattr(coverage, "RNG", rng)
    with gpuauc.config_context(backend="numpy"):
        yield


def width(found):
    return found.high - found.low


@pytest.mark.parametrize(
    ("trial", "least"),
    [
        (coverage.one_auc("normal", (6, 8), 0.93), 0.93),
        (coverage.one_auc("normal", (300, 12), 0.97), 0.93),
        (coverage.one_auc("positives three times as spread", (15, 150), 0.96), 0.93),
        (coverage.one_auc("a rule with no false alarm", (25, 25), 0.53), 0.93),
        (coverage.gate((8, 40), 0.99, 0.03, 0.5), 0.965),
        (coverage.weighted((80, 80), 0.9, 2), 0.93),
        (coverage.clustered([10] * 12, 0.97, 0.9), 0.93),
    ],
)
def test_the_default_holds_where_delongs_does_not(trial, least):
    assert np.mean([trial("auto") for _ in range(250)]) >= least
    assert np.mean([trial("delong") for _ in range(120)]) < 0.9


@pytest.mark.parametrize("n_pos", [3, 10, 20, 50])
def test_a_rule_with_no_false_alarm_is_held_at_every_recall(n_pos):
    """The positives that it finds are binomial, so the share is exact."""
    rows, n_found = np.arange(2 * n_pos), np.arange(n_pos + 1)
    found = [auc_interval(rows < n_pos, rows < count) for count in n_found]
    for recall in np.linspace(0.01, 0.99, 99):
        held = [coverage.holds(each, (1 + recall) / 2) for each in found]
        assert stats.binom.pmf(n_found, n_pos, recall) @ held >= 0.93


@pytest.mark.parametrize("auc", [0.5, 0.8, 0.99])
@pytest.mark.parametrize("rho", [0, 0.9, 0.995])
def test_on_thousands_of_rows_the_width_is_delongs(rng, auc, rho):
    y, (first, second) = np.arange(5000) < 2000, rng.normal(size=(2, 5000))
    second = rho * first + math.sqrt(1 - rho**2) * second
    a, b = (coverage.scores("normal", auc, y, noise) for noise in (first, second))
    for options in ({}, {"clusters": np.arange(5000) % 2500}):
        for call, scores in ((auc_interval, [a]), (compare_auc, [a, b])):
            found, plain = (call(y, *scores, method=m, **options) for m in ("auto", "delong"))
            assert width(found) == pytest.approx(width(plain), rel=0.03)
            assert found.standard_error == plain.standard_error


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
@pytest.mark.parametrize("design", ["paired", "unpaired", "clustered"])
def test_the_interval_reaches_zero_at_the_level_of_the_pvalue(rng, alternative, design):
    y, n_checked = np.arange(40) % 2, 0
    options = {
        "paired": {},
        "unpaired": {"y_true_b": y},
        "clustered": {"clusters": np.arange(40) // 4},
    }
    options = options[design] | {"alternative": alternative}
    for _ in range(12):
        a, b = rng.normal(y * rng.uniform(0, 3, (2, 1)))
        if 1e-6 < (pvalue := compare_auc(y, a, b, **options).pvalue) < 0.5:
            test = compare_auc(y, a, b, confidence_level=1 - pvalue, **options)
            assert min(abs(test.low), abs(test.high)) == pytest.approx(0, abs=1e-7)
            n_checked += 1
    assert n_checked


def test_the_ends_mirror_each_other_and_nest(rng):
    for _ in range(100):
        y = np.arange(rng.integers(4, 30)) % 2
        a, b = rng.normal(y * rng.uniform(-4, 4, (2, 1))).round(rng.integers(-1, 2))
        ends = []
        for level in (0.01, 0.5, 0.95, 0.9999):
            found, flipped = (auc_interval(y, s, confidence_level=level) for s in (a, -a))
            test, swapped = (compare_auc(y, *s, confidence_level=level) for s in ((a, b), (b, a)))
            assert 0 <= found.low <= found.estimate <= found.high <= 1
            assert -1 <= test.low <= test.difference <= test.high <= 1
            assert (found.low, test.low) == pytest.approx((1 - flipped.high, -swapped.high))
            assert test.pvalue == pytest.approx(swapped.pvalue)
            ends.append([-found.low, found.high, -test.low, test.high])
        assert np.all(np.diff(ends, axis=0) >= 0)


@pytest.mark.filterwarnings("error")
def test_four_rows_prove_nothing():
    y, perfect = [0, 0, 1, 1], [1, 2, 3, 4]
    assert auc_interval(y, perfect).low < 0.5
    assert compare_auc(y, [2, 1, 4, 3], perfect).low < -0.3
    assert compare_auc(y, perfect, [5] * 4).pvalue > 0.05


def test_every_entry_point_has_the_same_default(place, rng):
    y = np.arange(30) < 8
    scores = rng.normal(2 * y)
    expected, accumulator = auc_interval(y, scores), gpuauc.Accumulator()
    accumulator.update(y, scores)
    assert gpuauc.tie_table(place(y), place(scores)).auc_interval() == expected
    assert accumulator.table().auc_interval() == expected
    for method, name in (("auto", "delong-adjusted"), ("delong", "delong")):
        report = gpuauc.evaluate(y, scores, by=np.zeros(30, int), method=method)
        summary, low = report.to_dict(), auc_interval(y, scores, method=method).low
        model = summary["models"]["score"]
        assert (summary["interval_method"], model["interval"]["low"]) == (name, low)
        assert model["slices"]["slice"][0]["interval"]["low"] == pytest.approx(low)


def test_the_band_and_the_bootstrap_hold_on_few_positives(rng):
    y, separation = np.arange(210) < 10, math.sqrt(2) * stats.norm.ppf(0.97)
    fpr = np.array([0.002, 0.05, 0.3])
    tpr, held = stats.norm.cdf(separation + stats.norm.ppf(fpr)), []
    for _ in range(80):
        table = gpuauc.tie_table(y, rng.normal(separation * y))
        band = table.roc_band(fpr=fpr, n_resamples=300, rng=rng)
        found = table.bootstrap(gpuauc.TieTable.auc, n_resamples=120, rng=rng)
        held.append([*((band.low <= tpr) & (tpr <= band.high)), coverage.holds(found, 0.97)])
    assert np.all(np.mean(held, axis=0) >= 0.93)
