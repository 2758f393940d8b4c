import math
import subprocess
import sys
from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

import gpuauc
from tests import oracles
from tests.stats.reference import (
    binormal,
    delong_covariance,
    difference_variance,
    repeated_table,
)

Undefined = gpuauc.UndefinedMetricWarning


def two_models(rng, n_rows=300, decimals=1):
    y, a = binormal(rng, n_rows, decimals=decimals)
    return y, a, (a + rng.standard_normal(n_rows)).round(decimals)


@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_variances_match_the_pair_matrix(place, rng, decimals):
    y, a, b = two_models(rng, decimals=decimals)
    found = gpuauc.auc_interval(place(y), place(a))
    assert found.estimate == oracles.exact_auc(y, a)
    assert found.standard_error**2 == pytest.approx(delong_covariance(y, a, a), rel=1e-11)
    test = gpuauc.compare_auc(place(y), place(a), place(b))
    assert test.difference == oracles.exact_auc(y, a) - oracles.exact_auc(y, b)
    expected = difference_variance(delong_covariance, y, a, b)
    assert test.standard_error**2 == pytest.approx(expected, rel=1e-11)
    assert {type(value) for value in astuple(found) + astuple(test)} == {float}


def test_many_blocks_match_midranks(rng):
    y, a, b = two_models(rng, 70_001, decimals=6)

    def placements(scores):
        overall = stats.rankdata(scores)
        return [(overall[side] - stats.rankdata(scores[side])) / np.sum(~side) for side in (y, ~y)]

    def variance(sides):
        return sum(np.var(side, ddof=1) / side.size for side in sides)

    found = gpuauc.auc_interval(y, a)
    assert found.standard_error**2 == pytest.approx(variance(placements(a)), rel=1e-11)
    expected = variance(x - z for x, z in zip(placements(a), placements(b), strict=True))
    for clusters in (None, rng.permutation(y.size)):
        test = gpuauc.compare_auc(y, a, b, clusters=clusters)
        assert test.standard_error**2 == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("doublings", [19, 45])
def test_huge_counts_keep_a_sensible_width(place, rng, doublings):
    """200 rows taken 2**19 times are 1.05e8 rows; 2**45 times, far more pairs than int64 holds."""
    y, scores = binormal(rng, 200, decimals=1)
    found = repeated_table(place(y), place(scores), doublings).auc_interval()
    psi = (np.sign(scores[y][:, None] - scores[~y]) + 1) / 2
    sides = psi.mean(axis=1), psi.mean(axis=0)
    variance = sum(np.var(side) / (side.size * 2**doublings - 1) for side in sides)
    assert found.estimate == oracles.exact_auc(y, scores)
    assert found.standard_error == pytest.approx(math.sqrt(variance), rel=1e-11, abs=0)
    assert found.low < found.estimate < found.high


def test_a_hundred_million_rows(rng):
    y, scores = binormal(rng, 1000, decimals=1)
    few = gpuauc.auc_interval(y, scores)
    many = gpuauc.auc_interval(
        np.tile(y, 10**5), np.tile((10 * scores).round().astype("i1"), 10**5)
    )
    assert many.estimate == few.estimate
    assert many.high - many.low == pytest.approx((few.high - few.low) / 10**2.5, rel=0.005)


def test_confidence_level_scales_the_margin(rng):
    y, scores = binormal(rng, 500)
    for level in (0.5, 0.99):
        found = gpuauc.auc_interval(y, scores, method="delong", confidence_level=level)
        ends = stats.norm.interval(level, found.estimate, found.standard_error)
        assert (found.low, found.high) == pytest.approx(ends, rel=1e-13)


def test_intervals_are_cut_to_what_is_possible_and_never_flipped(place):
    y, scores = np.array([0, 0, 0, 1, 1, 1]), np.array([1, 2, 4, 3, 5, 6])
    good, bad = (gpuauc.auc_interval(place(y), place(x)) for x in (scores, -scores))
    assert (good.estimate, good.high, bad.estimate, bad.low) == (8 / 9, 1.0, 1 / 9, 0.0)
    assert gpuauc.compare_auc(place(y), place(scores), place(-scores)).high == 1.0
    assert gpuauc.compare_auc(place(y), place(-scores), place(scores)).low == -1.0


@pytest.mark.parametrize(
    "options",
    [
        {"method": "delong"},
        {"method": "bootstrap", "n_resamples": 20},
        {"method": "delong", "clusters": [0, 1, 2] * 2},
    ],
)
@pytest.mark.parametrize(("slope", "auc"), [(1, 1.0), (-1, 0.0), (0, 0.5)])
def test_zero_width_warns(place, options, slope, auc):
    with pytest.warns(UserWarning, match="zero width, which is misleading") as caught:
        found = gpuauc.auc_interval(
            place([0, 0, 0, 1, 1, 1]), place(slope * np.arange(6)), **options
        )
    assert astuple(found) == (auc, auc, auc, 0.0)
    n_warnings = 1 + ("clusters" in options)  # Few clusters have their own.
    assert [warning.filename for warning in caught] == [__file__] * n_warnings


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_models_that_rank_alike_give_p_of_one(place, rng, alternative):
    y, scores = binormal(rng, 100, decimals=1)
    alike = place(np.exp(scores).astype(np.float32))
    for clusters in (None, np.arange(100) % 70):
        test = gpuauc.compare_auc(
            place(y), place(scores), alike, alternative=alternative, clusters=clusters
        )
        assert (test.difference, test.standard_error, test.statistic, test.pvalue) == (0, 0, 0, 1)


@pytest.mark.parametrize("y_true_b", [None, [0, 0, 1, 1]])
def test_a_test_with_no_variation_warns(y_true_b):
    y, perfect = [0, 0, 1, 1], [1, 2, 3, 4]
    with pytest.warns(UserWarning, match="zero width"):
        test = gpuauc.compare_auc(y, perfect, [5] * 4, y_true_b=y_true_b, method="delong")
    assert astuple(test) == (0.5, 0.5, 0.5, 0.0, math.inf, 0.0)
    with pytest.warns(UserWarning, match="zero width"):
        assert (
            gpuauc.compare_auc(y, perfect, perfect, y_true_b=y_true_b, method="delong").pvalue == 1
        )


@pytest.mark.parametrize("unpaired", [False, True])
def test_one_sided_tests(rng, unpaired):
    y, a, b = two_models(rng)

    def test(**options):
        return gpuauc.compare_auc(y, a, b, y_true_b=y if unpaired else None, **options)

    both, greater, less = (
        test(confidence_level=0.9),
        test(alternative="greater"),
        test(alternative="less"),
    )
    assert both.difference > 0
    assert (greater.pvalue, less.pvalue) == pytest.approx((both.pvalue / 2, 1 - both.pvalue / 2))
    assert (greater.low, greater.high) == pytest.approx((both.low, 1))
    assert (less.low, less.high) == pytest.approx((-1, both.high))


@pytest.mark.parametrize(
    ("y", "auc", "message"),
    [
        ([0, 0, 1, 0], 2 / 3, "the positive class has 1 (row|cluster),"),
        ([1, 0, 1, 1], 2 / 3, "the negative class has 1 (row|cluster),"),
        ([0, 0, 0, 0], math.nan, "no positive rows"),
        ([1, 1, 1, 1], math.nan, "no negative rows"),
    ],
)
def test_a_class_of_under_two_rows_gives_nan(place, y, auc, message):
    y, scores = place(y), place([1, 2, 3, 4])
    other = {"score_b": [1, 3, 2, 4], "y_true_b": [0, 0, 1, 1]}
    calls = [
        (auc, lambda: gpuauc.auc_interval(y, scores)),
        (auc, lambda: gpuauc.auc_interval(y, scores, method="bootstrap")),
        (auc, lambda: gpuauc.auc_interval(y, scores, clusters=[1, 2, 3, 4])),
        (auc - auc, lambda: gpuauc.compare_auc(y, scores, scores)),
        (auc - 0.75, lambda: gpuauc.compare_auc(y, scores, **other)),
    ]
    for estimate, call in calls:
        with pytest.warns(Undefined, match=message) as caught:
            first, *rest = astuple(call())
        assert len(caught) == 1
        np.testing.assert_equal([first, *rest], [estimate] + [math.nan] * len(rest))


def test_omit_drops_a_row_from_both_models(place, rng):
    y, a, b = two_models(rng, 60)
    expected = gpuauc.compare_auc(y[3:], a[3:], b[3:])
    labels = np.ma.masked_array(np.where(y, "ill", "well"), np.arange(60) == 0)
    a[1] = b[2] = np.nan
    found = gpuauc.compare_auc(labels, place(a), place(b), pos_label="ill", nan_policy="omit")
    assert astuple(found) == pytest.approx(astuple(expected), rel=1e-12)
    with pytest.raises(ValueError, match="score_b has 1 NaN"):
        gpuauc.compare_auc(place(y[2:]), place(a[2:]), place(b[2:]))


def test_decimals_round_both_models(place, rng):
    y, a, b = two_models(rng, 80, decimals=9)
    found = gpuauc.compare_auc(place(y), place(a), place(b), decimals=0)
    expected = gpuauc.compare_auc(y, a.round(), b.round())
    assert astuple(found) == pytest.approx(astuple(expected), rel=1e-12)


def test_the_paired_test_and_the_interval_do_not_import_scipy():
    code = (
        "import sys, gpuauc; y = [0, 1, 0, 1]; gpuauc.auc_interval(y, [1, 2, 3, 4]);"
        "gpuauc.compare_auc(y, [1, 2, 3, 4], [2, 1, 3, 4], backend='numpy');"
        "print('scipy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_placements_beyond_the_memory_limit_are_refused(rng):
    y, a, b = two_models(rng, 5000)
    with gpuauc.config_context(memory_limit=50_000), pytest.raises(MemoryError, match="5,000 rows"):
        gpuauc.compare_auc(y, a, b)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "wald"}, ValueError, "method must be one of 'auto', .* got 'wald'"),
        ({"confidence_level": 95}, ValueError, r"confidence_level must be in \(0, 1\).*got 95"),
        ({"confidence_level": math.nan}, ValueError, "confidence_level must be in"),
        ({"confidence_level": "95%"}, TypeError, "confidence_level must be a number"),
        ({"method": "bootstrap", "n_resamples": 1}, ValueError, "n_resamples must be at least 2"),
        ({"method": "bootstrap", "n_resamples": 1e3}, TypeError, "n_resamples must be an integer"),
        (
            {"method": "bootstrap", "clusters": [1, 2, 1, 2]},
            ValueError,
            "with clusters or several labels a row, use 'auto'",
        ),
    ],
)
def test_bad_interval_options(options, error, message):
    with pytest.raises(error, match=message):
        gpuauc.auc_interval([0, 1, 0, 1], [1, 2, 3, 4], **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alternative": "better"}, "alternative must be one of 'two-sided', .* got 'better'"),
        ({"confidence_level": 1}, "confidence_level must be in"),
        ({"score_b": [1, 2, 3]}, "score_b has 3 rows but y_true has 4"),
        ({"y_true_b": [0, 1]}, "score_b has 4 rows but y_true_b has 2"),
        ({"y_true_b": [0, 1, 2, 1]}, "y_true_b has more than two labels"),
        ({"y_true_b": [0, 1, 0, 1], "clusters": [1, 2, 1, 2]}, "clusters is for the paired test"),
        (
            {"score_b": [math.nan] * 4, "nan_policy": "omit"},
            "score_a and score_b have no rows without",
        ),
    ],
)
def test_bad_comparisons(options, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.compare_auc([0, 1, 0, 1], [1, 2, 3, 4], **{"score_b": [2, 1, 3, 4], **options})


@pytest.mark.parametrize("method", ["auc_interval", "roc_band", "bootstrap"])
def test_a_weighted_table_is_refused(method):
    table = gpuauc.tie_table([0, 1, 0, 1], [1, 2, 3, 4], sample_weight=[1, 2, 1, 2])
    with pytest.raises(ValueError, match=f"{method} does not support sample_weight"):
        getattr(table, method)(*[gpuauc.TieTable.auc] * (method == "bootstrap"))


@pytest.mark.filterwarnings("error")
def test_the_logit_interval_is_normal_in_log_odds(place, rng):
    y, scores = binormal(rng, 80, decimals=1)
    plain = gpuauc.auc_interval(y, scores)
    auc, error = plain.estimate, plain.standard_error
    ends = stats.logistic.cdf(
        stats.norm.interval(0.9, stats.logistic.ppf(auc), error / (auc * (1 - auc)))
    )
    rows, options = (place(y), place(scores)), {"method": "delong-logit", "confidence_level": 0.9}
    for found in (
        gpuauc.auc_interval(*rows, **options),
        gpuauc.tie_table(*rows).auc_interval(**options),
    ):
        assert astuple(found) == pytest.approx((auc, *ends, error), rel=1e-12)


def test_an_interval_that_is_cut_off_points_to_the_default():
    y, scores = [0, 0, 0, 0, 1, 1, 1, 1], [1, 2, 4, 6, 3, 5, 7, 8]
    with pytest.warns(UserWarning, match="cut off at 1.*method='auto'"):
        assert gpuauc.auc_interval(y, scores, method="delong").high == 1
    assert gpuauc.auc_interval(y, scores, method="delong-logit").high < 1
    with pytest.warns(UserWarning, match="zero width"):
        assert astuple(gpuauc.auc_interval(y, y, method="delong-logit")) == (1, 1, 1, 0)
