import math

import numpy as np
import pytest
from scipy import stats

import gpuauc
from tests.stats.reference import binormal, host, repeated_table, tpr_at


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


@pytest.mark.parametrize("decimals", [None, 0])
def test_matches_weighing_the_rows(rng, decimals):
    y, scores = binormal(rng, 30, 0.5, decimals=decimals)
    fpr, n_draws = np.array([0.05, 0.25, 0.4, 0.9]), 4000

    def heights(added):
        """With a negative at `added` and a positive at its opposite, and Dirichlet weights."""
        sides = np.append(scores[~y], added), np.append(scores[y], -added)
        cuts = np.append(np.inf, np.unique(np.concatenate(sides))[::-1])
        x, z = (rng.dirichlet(np.ones(s.size), n_draws) @ (s[:, None] >= cuts) for s in sides)
        return np.array([np.interp(fpr, *curve) for curve in zip(x, z, strict=True)])

    table, drawn = gpuauc.tie_table(y, scores), (heights(99), heights(-99))
    for level in (0.3, 0.9):
        band = table.roc_band(fpr=fpr, confidence_level=level, n_resamples=40_000, rng=rng)
        for ends, own, share in zip(
            (band.low, band.high), drawn, (1 - level, 1 + level), strict=True
        ):
            # Four standard errors of a share of 4,000 draws are at most 0.032.
            free = ends != band.tpr
            assert np.all(np.mean(own < ends - 1e-9, axis=0)[free] < share / 2 + 0.032)
            assert np.all(np.mean(own < ends + 1e-9, axis=0)[free] > share / 2 - 0.032)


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


def test_a_perfect_model_on_few_positives_has_clopper_and_pearsons_end(rng):
    y = np.arange(1020) >= 1000
    band = gpuauc.tie_table(y, np.arange(1020)).roc_band(fpr=[0.3], n_resamples=40_000, rng=rng)
    assert (band.low, band.high) == (pytest.approx([0.025 ** (1 / 20)], abs=0.005), [1])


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
