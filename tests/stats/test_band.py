import itertools
import math

import numpy as np
import pytest
from scipy import stats

import gpuauc
from tests.stats.reference import binormal, host, repeated_table, resample_rows, tpr_at


@pytest.mark.parametrize("decimals", [None, 0])
def test_the_curve_and_its_band(place, rng, decimals):
    y, scores = binormal(rng, 200, 0.5, decimals=decimals)
    placed = place(scores)
    band = gpuauc.tie_table(place(y), placed).roc_band(n_resamples=200, rng=1)
    assert {type(array) for array in vars(band).values()} == {type(placed)}
    assert band.low.device == placed.device
    fpr, tpr, low, high = map(host, vars(band).values())
    np.testing.assert_array_equal(fpr, np.arange(101) / 100)
    np.testing.assert_allclose(tpr, tpr_at(scores[y], scores[~y], fpr), rtol=1e-13)
    assert np.all((low >= 0) & (low <= tpr) & (tpr <= high) & (high <= 1))
    assert np.all(np.diff([low, high]) >= 0)
    assert low[-1] == 1
    same = gpuauc.tie_table(y, scores, backend="numpy").roc_band(n_resamples=200, rng=1)
    np.testing.assert_array_equal([low, high], [same.low, same.high])


@pytest.mark.filterwarnings("ignore:The interval has zero width")
@pytest.mark.parametrize("fpr", [0, 0.25, 0.4, 0.9])
def test_every_percentile_is_that_of_all_possible_resamples(rng, fpr):
    pos, neg = np.array([3, 2, 1]), np.array([3, 2, 2, 0])
    heights = np.array(
        [
            tpr_at(np.array(p), np.array(n), [fpr])[0]
            for p in itertools.product(pos, repeat=3)
            for n in itertools.product(neg, repeat=4)
        ]
    )
    table = gpuauc.tie_table([1] * 3 + [0] * 4, [*pos, *neg])
    for level in (0.3, 0.5, 0.7, 0.9):
        band = table.roc_band(fpr=[fpr], confidence_level=level, n_resamples=40_000, rng=rng)
        for end, share in [(band.low[0], (1 - level) / 2), (band.high[0], (1 + level) / 2)]:
            # Four standard errors of a share of 40,000 draws are at most 0.01.
            assert (
                np.mean(heights < end - 1e-9) - 0.01 < share < np.mean(heights < end + 1e-9) + 0.01
            )


@pytest.mark.parametrize("decimals", [None, 0])
def test_matches_resampling_the_rows(rng, decimals):
    y, scores = binormal(rng, 300, 0.5, decimals=decimals)
    fpr = [0.05, 0.2, 0.51]
    heights = np.array([tpr_at(*resample_rows(rng, y, scores), fpr) for _ in range(2000)])
    band = gpuauc.tie_table(y, scores).roc_band(fpr=fpr, n_resamples=20_000, rng=rng)
    errors = [band.low, band.high] - np.quantile(heights, [0.025, 0.975], axis=0)
    # A percentile of 2,000 draws errs by 0.06 deviations, and TPR moves in steps of 1/150.
    assert np.all(np.abs(errors) < 0.2 * heights.std(axis=0) + 1 / 150)


def test_a_trillion_rows_give_the_asymptotic_width(rng):
    """On the diagonal through one tie, TPR is a linear function of four multinomial shares."""
    y, scores = [1, 1, 1, 1, 0, 0, 0, 0], [2, 2, 1, 0, 2, 1, 1, 0]
    band = repeated_table(y, scores, 37).roc_band(fpr=[0.5], n_resamples=20_000, rng=rng)
    variance = np.var([1, 1, 0.5, 0]) + 0.5**2 * np.var([1, 0.5, 0.5, 0])
    width = 2 * stats.norm.ppf(0.975) * math.sqrt(variance / 2**39)
    assert band.tpr == [0.625]
    assert band.high - band.low == pytest.approx([width], rel=0.03)


def test_a_rate_just_short_of_a_step_by_rounding_gets_its_top():
    assert 0.29 * 100 < 29
    table = gpuauc.tie_table([0] * 29 + [1, 1] + [0] * 71, -np.arange(102))
    np.testing.assert_array_equal(table.roc_band(fpr=[0.2899, 0.29], rng=0).tpr, [0, 1])


def test_a_perfect_model_warns():
    with pytest.warns(UserWarning, match="zero width"):
        band = gpuauc.tie_table([0, 0, 1, 1], [1, 2, 3, 4]).roc_band(n_resamples=10)
    np.testing.assert_array_equal([band.low, band.tpr, band.high], 1)


@pytest.mark.parametrize(
    ("y", "tpr", "message"),
    [([0, 1, 0], 1, "has 1 row"), ([0, 0, 0], math.nan, "no positive rows")],
)
def test_a_class_of_under_two_rows_gives_nan(y, tpr, message):
    with pytest.warns(gpuauc.UndefinedMetricWarning, match=message):
        band = gpuauc.tie_table(y, [1, 2, 3]).roc_band(fpr=[0.5])
    np.testing.assert_array_equal([band.tpr, band.low, band.high], [[tpr], [math.nan], [math.nan]])


@pytest.mark.parametrize(
    "fpr", [[], [[0.1, 0.2]], [0.5, 0.1], [-0.1], [1.5], [0, math.nan, 1], [0, None]]
)
def test_bad_grids(fpr):
    with pytest.raises(ValueError, match="fpr must be"):
        gpuauc.tie_table([0, 1, 0, 1], [1, 2, 3, 4]).roc_band(fpr=fpr)
