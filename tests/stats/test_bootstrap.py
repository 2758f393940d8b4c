import itertools
import math
import tracemalloc
from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

import gpuauc
from gpuauc._process import progress
from gpuauc._stats import bootstrap
from tests.stats.reference import binormal, host, repeated_table, resample_rows


def resampled_tables(table, n_resamples, rng):
    """Each resample's scores, pos and neg."""
    seen = []

    def record(resample):
        seen.append([host(array) for array in (resample.scores, resample.pos, resample.neg)])
        return len(seen)

    table.bootstrap(record, method="percentile", n_resamples=n_resamples, rng=rng)
    return seen[1:]


@pytest.fixture(params=["rows", "pieces", "entries"])
def sampler(request, monkeypatch):
    """Each way of drawing, on data small enough to check."""
    if request.param == "pieces":
        monkeypatch.setattr(bootstrap, "_PIECE", 4)
    if request.param == "entries":
        monkeypatch.setattr(bootstrap, "_ROWS_PER_BINOMIAL", 0)


@pytest.mark.usefixtures("sampler")
def test_counts_are_multinomial_within_each_class(rng):
    pos, neg = np.array([1, 0, 3, 1, 0]), np.array([0, 2, 0, 5, 1])
    y, scores = np.repeat([1, 0], [5, 8]), np.repeat([4, 3, 2, 1, 0] * 2, [*pos, *neg])
    drawn = np.zeros((2, 3000, 5), int)
    for i, (values, *counts) in enumerate(resampled_tables(gpuauc.tie_table(y, scores), 3000, rng)):
        assert np.all(sum(counts) > 0)
        drawn[:, i, 4 - values] = counts
    for counts, found in zip((pos, neg), drawn, strict=True):
        n = counts.sum()
        assert np.all(found.sum(axis=1) == n)
        assert not found[:, counts == 0].any()
        outcomes = [k for k in itertools.product(range(n + 1), repeat=3) if sum(k) == n]
        expected = 3000 * stats.multinomial(n, counts[counts > 0] / n).pmf(outcomes)
        observed = np.array([np.sum(np.all(found[:, counts > 0] == k, axis=1)) for k in outcomes])
        rare = expected < 5
        pooled = (np.r_[values[~rare], values[rare].sum()] for values in (observed, expected))
        assert stats.chisquare(*pooled).pvalue > 1e-3


@pytest.mark.usefixtures("sampler")
def test_a_seed_gives_the_same_resamples_on_every_backend(place, rng):
    y, scores = binormal(rng, 24, decimals=1)
    tables = gpuauc.tie_table(place(y), place(scores)), gpuauc.tie_table(y, scores, backend="numpy")
    np.testing.assert_equal(*(resampled_tables(table, 5, 7) for table in tables))
    found, expected = (
        table.auc_interval(method="bootstrap", n_resamples=9, rng=7) for table in tables
    )
    assert found == expected


@pytest.mark.usefixtures("sampler")
def test_the_base_rate_varies_by_default(rng):
    """The average precision of equal scores is the base rate, which is binomial."""
    y = np.arange(120) < 30
    table = gpuauc.tie_table(y, np.zeros(120))
    found = table.bootstrap(gpuauc.TieTable.average_precision, n_resamples=200, rng=rng)
    assert found.standard_error == pytest.approx(math.sqrt(0.25 * 0.75 / 120), rel=0.15)


def test_the_seed_decides(rng):
    y, scores = binormal(rng, 100)

    def interval(seed):
        return gpuauc.auc_interval(y, scores, method="bootstrap", rng=seed)

    assert interval(1) == interval(1) == interval(np.random.default_rng(1)) != interval(2)
    assert interval(None) != interval(None)


@pytest.mark.parametrize(("positives", "decimals"), [(0.4, None), (0.4, 0), (0.03, None)])
def test_matches_resampling_the_rows(rng, positives, decimals):
    y, scores = binormal(rng, 400, positives, decimals=decimals)
    sides = zip(*(resample_rows(rng, y, scores) for _ in range(4000)), strict=True)
    pos, neg = map(np.array, sides)
    aucs = stats.mannwhitneyu(pos, neg, axis=1, method="asymptotic").statistic / (
        y.sum() * (~y).sum()
    )
    found = gpuauc.auc_interval(
        y, scores, method="bootstrap", n_resamples=4000, confidence_level=0.9, rng=rng
    )
    assert found.estimate == gpuauc.roc_auc_score(y, scores)
    # From 4,000 draws each, two deviations differ by 1.6%, and two ends by 0.05 deviations.
    assert found.standard_error == pytest.approx(aucs.std(), rel=0.06)
    assert [found.low, found.high] == pytest.approx(
        np.quantile(aucs, [0.05, 0.95]), abs=0.2 * aucs.std()
    )


def test_the_short_cut_for_auc_draws_what_the_general_way_does(rng):
    table = gpuauc.tie_table(*binormal(rng, 150_000, decimals=6))
    quick = table.auc_interval(method="bootstrap", n_resamples=5, rng=3)
    general = table.bootstrap(gpuauc.TieTable.auc, method="percentile", n_resamples=5, rng=3)
    assert astuple(quick) == pytest.approx(astuple(general), rel=1e-12)


def test_any_statistic(rng):
    from sklearn.metrics import average_precision_score

    y, scores = binormal(rng, 80, decimals=1)
    table = gpuauc.tie_table(y, scores)
    replicates = [
        average_precision_score(
            np.repeat([1, 0], values.size), np.tile(values, 2), sample_weight=np.r_[pos, neg]
        )
        for values, pos, neg in resampled_tables(table, 40, 5)
    ]
    found = table.bootstrap(
        gpuauc.TieTable.average_precision, method="percentile", n_resamples=40, rng=5
    )
    ends = np.percentile(replicates, [2.5, 97.5])
    expected = average_precision_score(y, scores), *ends, np.std(replicates, ddof=1)
    assert astuple(found) == pytest.approx(expected, rel=1e-12)


def test_trillions_of_rows_cost_no_more_than_their_table(rng):
    table = repeated_table(*binormal(rng, 100, decimals=1), 40)
    found = table.auc_interval(method="bootstrap", rng=rng)
    assert found.standard_error == pytest.approx(table.auc_interval().standard_error, rel=0.06)


def test_memory_does_not_grow_with_the_resamples(rng):
    table = gpuauc.tie_table(*binormal(rng, 20_000), backend="numpy")
    tracemalloc.start()
    table.auc_interval(method="bootstrap", n_resamples=500, rng=rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2**20  # The resampled rows' indices alone would be 80 MB.


def test_progress(rng, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "REDRAW_SECONDS", 0)
    y, scores = binormal(rng, 50)
    gpuauc.auc_interval(y, scores, method="bootstrap", n_resamples=10)
    assert not capsys.readouterr().err
    with gpuauc.config_context(progress=True):
        gpuauc.auc_interval(y, scores, method="bootstrap", n_resamples=10)
    assert "resampling [####################] 100%" in capsys.readouterr().err


def test_a_statistic_that_is_sometimes_undefined(rng):
    table = gpuauc.tie_table(*binormal(rng, 50))
    values = iter([0.5, 0.4, math.nan, 0.6, math.inf])
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="not finite in 2 of 4 resamples"):
        found = table.bootstrap(lambda _: next(values), n_resamples=4)
    np.testing.assert_equal(astuple(found), (0.5, math.nan, math.nan, math.nan))


@pytest.mark.parametrize(("y", "rows"), [([0, 0, 1], "1 row"), ([0, 0, 0], "0 rows")])
def test_a_class_of_under_two_rows_gives_nan(y, rows):
    with pytest.warns(gpuauc.UndefinedMetricWarning, match=f"the positive class has {rows},"):
        found = gpuauc.tie_table(y, [1, 2, 3]).bootstrap(len)
    np.testing.assert_equal(astuple(found), (3, math.nan, math.nan, math.nan))


@pytest.mark.parametrize(
    ("statistic", "message"),
    [
        ("auc", "must be a function of a TieTable"),
        (gpuauc.TieTable.roc_curve, "one number, got tuple"),
    ],
)
def test_bad_statistics(statistic, message):
    with pytest.raises(TypeError, match=message):
        gpuauc.tie_table([0, 1, 0, 1], [1, 2, 3, 4]).bootstrap(statistic)
