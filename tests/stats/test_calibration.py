import math
import pickle

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit
from sklearn.calibration import _SigmoidCalibration
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss

import gpuauc
from tests.stats.reference import binormal, host

METHODS = ["isotonic", "platt"]
# scikit-learn's own solver for the sigmoid stops within about 1e-7.
RIVALS = {
    "isotonic": (IsotonicRegression(out_of_bounds="clip"), 1e-12),
    "platt": (_SigmoidCalibration(), 1e-6),
}


def some_weights(rng, size):
    return rng.exponential(size=size) * (rng.random(size) < 0.8)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_brier_score_matches_scikit_learn(place, rng, dtype, weighted):
    y, scores = binormal(rng, 500)
    p, weights = expit(scores).astype(dtype), some_weights(rng, 500) if weighted else None
    found = gpuauc.brier_score(
        place(y), place(p), sample_weight=place(weights) if weighted else None
    )
    expected = brier_score_loss(y, p.astype(float), sample_weight=weights)
    assert found == pytest.approx(expected, rel=1e-12)


def test_brier_score_omits_whole_blocks(rng):
    y, scores = binormal(rng, 70_000)
    p = expit(scores)
    p[:40_000] = np.nan
    found = gpuauc.brier_score(np.where(y, "a", "b"), p, pos_label="a", nan_policy="omit")
    assert found == pytest.approx(brier_score_loss(y[40_000:], p[40_000:]), rel=1e-12)


@pytest.mark.parametrize(
    ("p", "weights", "message"),
    [
        ([0.5, 1.5], None, "y_prob has the value 1.5; pass probabilities"),
        ([-math.inf, 1], None, "y_prob has the value -inf"),
        ([0.5, math.nan], None, "y_prob has 1 NaN"),
        ([0.5, 0.5], [0, 0], "sample_weight is 0 in every row"),
        ([0.5, 0.5], [1e308, 1e308], "sample_weight adds up to more than float64 holds"),
        ([0.5, 0.5], [1, -1], "sample_weight has 1 negative"),
    ],
)
def test_bad_probabilities(place, p, weights, message):
    with pytest.raises(ValueError, match=message):
        gpuauc.brier_score(place([0, 1]), place(p), sample_weight=weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("decimals", [None, 1])
@pytest.mark.parametrize("method", METHODS)
def test_calibration_matches_scikit_learn(place, rng, method, decimals, weighted):
    y, scores = binormal(rng, 400, decimals=decimals)
    weights = some_weights(rng, 400) if weighted else None
    calibrator = gpuauc.calibrate(place(y), place(scores), method=method, sample_weight=weights)
    new = np.r_[scores, np.linspace(-6, 6, 200)]
    placed = place(new.reshape(20, 30))
    found = calibrator(placed)
    assert (type(found), found.device, found.shape) == (type(placed), placed.device, (20, 30))
    rival, tolerance = RIVALS[method]
    expected = rival.fit(scores, y, weights).predict(new)
    np.testing.assert_allclose(host(found).ravel(), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "shape",
    [
        lambda y, x: x,
        lambda y, x: -x,
        lambda y, x: x + 20 * y,
        lambda y, x: 0 * x,
        lambda y, x: 1.0 * (x > 2),
    ],
    ids=["usual", "reversed", "separated", "constant", "mostly one value"],
)
def test_awkward_scores_over_many_blocks(rng, method, shape):
    y, scores = binormal(rng, 40_000)
    scores = shape(y, scores)
    rival, tolerance = RIVALS[method]
    found = gpuauc.calibrate(y, scores, method=method)(scores)
    np.testing.assert_allclose(found, rival.fit(scores, y).predict(scores), rtol=0, atol=tolerance)


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e7)])
def test_the_sigmoid_does_not_depend_on_the_scores_units(rng, scale, offset):
    y, scores = binormal(rng, 500)
    moved = scale * scores + offset
    expected = gpuauc.calibrate(y, scores, method="platt")(scores)
    np.testing.assert_allclose(
        gpuauc.calibrate(y, moved, method="platt")(moved), expected, atol=1e-8
    )


@pytest.mark.parametrize("outlier", [1e3, -1e3, 1e5, -1e5, 1e9, -1e9, 3e38, -3e38])
def test_the_sigmoid_is_the_most_likely_one_despite_an_outlier(rng, outlier):
    y, scores = binormal(rng, 5000)
    y[0], scores[0] = outlier > 0, outlier
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))

    def best_with(log_slope):
        logits = np.exp(log_slope) * scores
        return expit(logits + brentq(lambda b: np.sum(expit(logits + b) - targets), -50, 50))

    # The log loss is convex, so its derivative along the best intercepts changes sign once.
    expected = best_with(brentq(lambda at: (best_with(at) - targets) @ scores, -120, 2))
    found = gpuauc.calibrate(y, scores, method="platt")(scores)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_parameters_reproduce_the_map(rng):
    y, scores = binormal(rng, 200)
    isotonic, platt = (gpuauc.calibrate(y, scores, method=method) for method in METHODS)
    assert [isotonic.method, platt.method] == METHODS
    knots, line = isotonic.parameters, platt.parameters
    np.testing.assert_allclose(
        isotonic(scores), np.interp(scores, knots["scores"], knots["probabilities"])
    )
    np.testing.assert_allclose(platt(scores), expit(line["slope"] * scores + line["intercept"]))
    knots["probabilities"][:] = 0
    assert isotonic(scores).max() > 0


def test_infinite_scores(place):
    y, scores = place([0, 0, 1, 0, 1, 1]), place([-math.inf, 1, 2, 3, 4, math.inf])
    np.testing.assert_array_equal(host(gpuauc.calibrate(y, scores)(scores)), [0, 0, 0.5, 0.5, 1, 1])
    with pytest.raises(ValueError, match="only method='isotonic' can fit"):
        gpuauc.calibrate(y, scores, method="platt")
    ends = host(gpuauc.calibrate(y, place(np.arange(6)), method="platt")(scores))[[0, -1]]
    np.testing.assert_array_equal(ends, [0, 1])


@pytest.mark.parametrize("method", METHODS)
def test_the_fits_options_apply_to_later_scores_and_survive_pickling(place, rng, method):
    y, scores = binormal(rng, 100)
    with pytest.raises(ValueError, match="y_score has 2 NaN or missing values"):
        gpuauc.calibrate(y, scores, method=method)([0.2, math.nan, None])
    fitted = gpuauc.calibrate(place(y), place(scores), method=method, decimals=0, nan_policy="omit")
    found = pickle.loads(pickle.dumps(fitted))([0.2, math.nan, None, 0.8])
    zero, one = gpuauc.calibrate(y, scores.round(), method=method)([0, 1])
    np.testing.assert_allclose(found, [zero, math.nan, math.nan, one], rtol=1e-9)


def test_refusals():
    with pytest.raises(ValueError, match="method must be 'isotonic' or 'platt', got 'sigmoid'"):
        gpuauc.calibrate([0, 1], [1, 2], method="sigmoid")
    with pytest.raises(ValueError, match="no negative rows, and calibration needs both"):
        gpuauc.calibrate([1, 1], [1, 2])
    for low, high in [(-1e308, 1e308), (0.0, 1e-310)]:
        with pytest.raises(ValueError, match=r"y_score runs from .* only method='isotonic'"):
            gpuauc.calibrate([0, 1], [low, high], method="platt")
    with pytest.raises(TypeError, match=r"made by gpuauc\.calibrate"):
        gpuauc.Calibrator()
    fitted = gpuauc.calibrate([0, 1], [1, 2])
    with pytest.raises(ValueError, match="pickled by a newer gpuauc"):
        fitted.__setstate__(fitted.__getstate__() | {"version": 2})
