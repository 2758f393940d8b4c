import math
import pickle
from dataclasses import astuple

import numpy as np
import pytest
from scipy import optimize, special
from sklearn import metrics
from sklearn.calibration import calibration_curve

import gpuauc
from gpuauc import UndefinedMetricWarning, calibration_summary
from gpuauc._compute.segments import run_segmented
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32
from gpuauc._stats.reliability import summarize_segments
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample
from tests.stats.metrics import two_models


def logistic_fit(y, chances, weights):
    """The slope and intercept at which the likelihood is level."""
    x = np.stack([special.logit(chances), np.ones(y.size)], axis=1)
    return optimize.root(
        lambda at: (weights * (y - special.expit(x @ at))) @ x, [0, 0], tol=1e-13
    ).x


@pytest.mark.parametrize(("decimals", "is_weighted"), [(None, False), (1, False), (2, True)])
def test_against_scikit_learn_and_scipy(place, rng, decimals, is_weighted):
    y, p, _ = two_models(rng, 1000, decimals=decimals)
    weights = rng.lognormal(size=1000) if is_weighted else np.ones(1000)
    found = calibration_summary(
        place(y), place(p), sample_weight=place(weights) if is_weighted else None
    )
    rate, loss = np.average(y, weights=weights), metrics.log_loss(y, p, sample_weight=weights)
    below = np.array([weights[p < each].sum() for each in p]) / weights.sum()
    gaps = np.bincount((10 * below + 1e-9).astype(int), weights * (p - y))
    expected = (
        loss,
        loss / metrics.log_loss(y, np.full(1000, rate), sample_weight=weights),
        metrics.brier_score_loss(y, p, sample_weight=weights),
        np.average(p, weights=weights) / rate,
        np.abs(gaps).sum() / weights.sum(),
        *logistic_fit(y, p, weights),
    )
    assert astuple(found) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("bins", [1, 7, 20])
def test_the_bins_are_scikit_learns_quantiles(rng, bins):
    y, p, _ = two_models(rng, 1400)
    observed, predicted = calibration_curve(y, p, n_bins=bins, strategy="quantile")
    assert calibration_summary(y, p, bins=bins).ece == pytest.approx(
        np.abs(observed - predicted).mean()
    )


@pytest.mark.parametrize(
    ("slope", "shift", "rate"), [(30, 0, 0.3), (-0.01, 3, 0.5), (1, -40, 0.002)]
)
def test_the_fit_of_a_model_that_is_far_off(rng, slope, shift, rate):
    y, p, _ = two_models(rng, 5000, rate)
    own_slope, level = logistic_fit(y, p, 1)
    logits = slope * special.logit(p) + shift
    shift -= max(logits.max() - 5, 0)  # Near 1, a probability loses its logit's digits.
    found = calibration_summary(y, special.expit(slope * special.logit(p) + shift))
    expected = own_slope / slope, level - own_slope * shift / slope
    assert (found.slope, found.intercept) == pytest.approx(expected, rel=1e-7)


def test_each_segment_is_as_if_alone(target, place, rng):
    (y, p, _), slices = two_models(rng, 900, decimals=2), rng.choice([0, 1, 3], 900)
    sample = Sample.read(place(y), place(p), None, InputPolicy(), target.name)
    with sample.scope():
        numbers = sample.backend.load(Column(slices.astype(np.int32), INT32))
        table = run_segmented(sample, sample.backend.tie_table, 5, numbers)
        found = np.array(list(summarize_segments(sample.backend, table).values())).T
    assert np.isnan(found[[2, 4]]).all()
    for i in 0, 1, 3:
        assert found[i] == pytest.approx(
            astuple(calibration_summary(y[slices == i], p[slices == i]))
        )


def test_certainty(place, rng):
    y, p, _ = two_models(rng, 200)
    plain, y, p = calibration_summary(y, p), np.append(y, [0, 1]), np.append(p, [0, 1])
    right = calibration_summary(place(y), place(p))
    assert (right.log_loss, right.slope) == pytest.approx((plain.log_loss * 200 / 202, plain.slope))
    for row in -1, -2:
        wrong = np.where(np.arange(202) == 202 + row, 1 - p, p)
        with pytest.warns(UndefinedMetricWarning, match="log loss is infinite"):
            found = calibration_summary(place(y), place(wrong))
        assert found.log_loss == found.normalized_entropy == math.inf
        assert math.isnan(found.slope)
        assert found.brier_score == pytest.approx(metrics.brier_score_loss(y, wrong))


@pytest.mark.parametrize("p", [[0.1, 0.2, 0.7, 0.8], [0.9, 0.5, 0.5, 0.2], [0.3] * 4, [0, 0, 1, 1]])
def test_no_finite_fit(p):
    with pytest.warns(UndefinedMetricWarning, match="no finite pair fits best"):
        found = calibration_summary([0, 0, 1, 1], p)
    assert np.isnan(astuple(found)).tolist() == [False] * 5 + [True] * 2


def test_one_class():
    with pytest.warns(UndefinedMetricWarning, match="no positive rows"):
        found = calibration_summary([0, 0], [0.5, 0.5])
    assert found.log_loss == pytest.approx(math.log(2))
    assert np.isnan([found.normalized_entropy, found.predicted_over_observed, found.slope]).all()


@pytest.mark.parametrize(
    ("p", "given", "words"),
    [
        ([0.5, 1.5], {}, "y_prob has the value 1.5"),
        ([-1e-9, 0.5], {}, "y_prob has the value -1e-09"),
        ([math.nan, 0.5], {}, "y_prob has 1 "),
        ([0.5, 0.5], {"bins": 0}, "bins must be at least 1"),
        ([0.5, 0.5], {"sample_weight": [0, 0]}, "leaves no rows"),
    ],
)
def test_refusals(p, given, words):
    with pytest.raises(ValueError, match=words):
        calibration_summary([0, 1], p, **given)


def test_it_pickles_by_its_public_name(rng):
    found = calibration_summary(*two_models(rng, 100)[:2])
    stored = pickle.dumps(found)
    assert b"gpuauc._" not in stored
    assert pickle.loads(stored) == found
    assert type(found) is gpuauc.CalibrationSummary
