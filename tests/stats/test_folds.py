import numpy as np
import pytest

import gpuauc
from tests import oracles
from tests.stats.reference import binormal, host, tpr_at


def check_against_each_fold(found, y, scores, folds, names):
    fpr, tpr, spread = map(host, (found.fpr, found.tpr, found.tpr_std))
    is_foot = np.r_[fpr[1:] == fpr[:-1], False]
    sides = [(scores[y & (folds == name)], scores[~y & (folds == name)]) for name in names]
    each = [np.where(is_foot, tpr_at(*side, fpr, foot=True), tpr_at(*side, fpr)) for side in sides]
    np.testing.assert_allclose([tpr, spread], [np.mean(each, 0), np.std(each, 0)], atol=1e-13)
    assert np.all(np.diff([fpr, tpr]) >= 0)
    return fpr, tpr


@pytest.mark.parametrize("decimals", [None, 0, 1])
@pytest.mark.parametrize("n_folds", [1, 5])
def test_the_mean_curve_is_exact(place, rng, decimals, n_folds):
    y, scores = binormal(rng, 200, decimals=decimals)
    names = 10 * np.arange(n_folds) - 7
    folds, placed = rng.choice(names, 200), place(scores)
    found = gpuauc.mean_roc(place(y), placed, place(folds))
    arrays = found.fpr, found.tpr, found.tpr_std, found.auc, found.folds
    assert all(type(array) is type(placed) and array.device == placed.device for array in arrays)
    aucs = [oracles.exact_auc(y[folds == name], scores[folds == name]) for name in names]
    np.testing.assert_array_equal([host(found.folds), host(found.auc)], [names, aucs])
    assert (found.auc_mean, found.auc_std) == pytest.approx((np.mean(aucs), np.std(aucs)))
    fpr, tpr = check_against_each_fold(found, y, scores, folds, names)
    assert (fpr[0], tpr[0], fpr[-1], tpr[-1]) == (0, 0, 1, 1)
    assert np.trapezoid(tpr, fpr) == pytest.approx(np.mean(aucs), abs=1e-13)


def test_a_long_curve_has_the_mean_area(rng):
    y, scores = binormal(rng, 60_000, decimals=4)
    found = gpuauc.mean_roc(y, scores, rng.integers(0, 7, y.size))
    assert found.fpr.size > 20_000
    assert np.all(np.diff([found.fpr, found.tpr]) >= 0)
    assert np.trapezoid(found.tpr, found.fpr) == pytest.approx(found.auc_mean, abs=1e-12)


def test_vertical_steps_at_both_ends_stay_with_their_fold(place):
    """The folds are reversed, perfect and reversed."""
    y, scores = place([0, 1] * 3), place([2, 1, 1, 2, 2, 1])
    found = gpuauc.mean_roc(y, scores, ["a", "a", "b", "b", "c", "c"])
    assert found.folds.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(host(found.fpr), [0, 0, 1, 1])
    np.testing.assert_allclose(host(found.tpr), [0, 1 / 3, 1 / 3, 1], rtol=1e-15)


def test_a_grid_of_ones_own(place, rng):
    y, scores = binormal(rng, 150)
    folds, grid = np.arange(150) % 3, np.linspace(0, 1, 21)
    found = gpuauc.mean_roc(place(y), place(scores), place(folds), fpr=grid)
    fpr, tpr = check_against_each_fold(found, y, scores, folds, range(3))
    np.testing.assert_array_equal(np.unique(fpr), grid)
    assert tpr[0] == 0


def test_folds_of_one_class_are_left_out(place, rng):
    y, scores = binormal(rng, 120)
    folds = np.arange(120) % 4
    y[folds == 0], y[folds == 2] = True, False
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="undefined in 2 of 4 folds"):
        found = gpuauc.mean_roc(place(y), place(scores), place(folds))
    aucs = host(found.auc)
    np.testing.assert_array_equal(np.isnan(aucs), [True, False, True, False])
    assert found.auc_mean == pytest.approx(np.nanmean(aucs))
    check_against_each_fold(found, y, scores, folds, [1, 3])


def test_missing_values_keep_folds_with_their_rows(place, rng):
    y, scores = binormal(rng, 60)
    folds = np.arange(60.0) % 2
    scores[0] = folds[1] = np.nan
    found = gpuauc.mean_roc(place(y), place(scores), place(folds), nan_policy="omit")
    check_against_each_fold(found, y[2:], scores[2:], folds[2:], [0, 1])


@pytest.mark.parametrize(
    ("folds", "options", "message"),
    [
        ([0, 1, 0, 1], {}, "No fold has both"),
        ([0, 1, 0], {}, "folds has 3 rows but y_score has 4"),
        ([0, 0, 1, None], {}, "folds has 1 NaN or missing"),
        ([0, 0, 1, 1], {"fpr": [2]}, r"fpr must be rates within \[0, 1\]"),
    ],
)
def test_bad_input(folds, options, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.mean_roc([0, 1, 0, 1], [1, 2, 3, 4], folds, **options)
