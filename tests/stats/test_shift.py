import math
from dataclasses import astuple

import numpy as np
import pytest
from scipy import stats

import gpuauc


def distances(reference_counts, current_counts):
    """PSI is the sum of the divergences in both directions."""
    kl = stats.entropy(current_counts, reference_counts)
    return kl + stats.entropy(reference_counts, current_counts), kl


@pytest.mark.parametrize("bins", [2, 10, 13])
@pytest.mark.parametrize("decimals", [1, 9])
def test_matches_scipy(place, rng, bins, decimals):
    reference = rng.normal(0, 1, 1001).round(decimals)
    current = rng.normal(0.3, 1.2, 700).round(decimals)
    edges = np.quantile(reference, np.arange(1, bins) / bins, method="inverted_cdf")
    counts = [np.bincount(np.digitize(x, edges, right=True)) for x in (reference, current)]
    expected = *distances(*counts), stats.ks_2samp(reference, current, method="asymp").statistic
    found = gpuauc.score_shift(place(reference), place(current), bins=bins)
    assert astuple(found) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("scores", [[0.5], [1, 1, 1], [-math.inf, 0, 0, math.inf], range(100)])
def test_no_shift_is_zero(place, scores):
    assert astuple(gpuauc.score_shift(place(scores), place(np.tile(scores, (2, 1))))) == (0, 0, 0)


@pytest.mark.parametrize("moved", [0.1, 0.9])
def test_a_constant_that_moves_either_way_is_seen(place, moved):
    found = gpuauc.score_shift(place([0.5] * 50), place([moved] * 20))
    assert astuple(found) == pytest.approx((*distances([50, 0.5], [0.5, 20]), 1))


def test_more_bins_than_rows():
    found = gpuauc.score_shift([1, 2, 3], [1, 1, 2, 3, 4], bins=10**12)
    assert astuple(found)[:2] == pytest.approx(distances([1, 1, 1, 0.5], [2, 1, 1, 1]))


def test_dtypes_are_compared_exactly(place):
    assert gpuauc.score_shift(place(np.float32([0.1])), place(np.float64([0.1]))).ks == 1
    assert gpuauc.score_shift(place([2**60]), place([2**60 + 1])).ks == 1
    assert gpuauc.score_shift(place([1, 2]), place([1.0, 2.5])).ks == 0.5


def test_omit_and_decimals(place):
    reference, current = place([1.2, math.nan, 1.9]), [None, 0.9, 2.1]
    assert astuple(gpuauc.score_shift(reference, current, nan_policy="omit", decimals=0)) == (
        0,
        0,
        0,
    )


@pytest.mark.parametrize(
    ("reference", "current", "options", "message"),
    [
        ([], [1], {}, r"reference has no rows\."),
        ([1], [math.nan], {}, "current has 1 NaN"),
        ([1], [math.nan], {"nan_policy": "omit"}, "current has no rows without a missing value"),
        ([1], [2], {"bins": 1}, "bins must be at least 2"),
    ],
)
def test_bad_input(reference, current, options, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.score_shift(reference, current, **options)
