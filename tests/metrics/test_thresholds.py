"""Partial areas, operating points, KS and the equal error rate."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from scipy.stats import ks_2samp
from sklearn.datasets import load_breast_cancer

import gpuauc
from gpuauc import UndefinedMetricWarning, operating_point, partial_auc, tie_table
from tests.metrics.samples import (
    TOLERANCE,
    both_labels,
    call,
    some_weights,
    tied_scores,
)
from tests.metrics.strategies import properties, seeds

# From R's pROC 1.18.0, with direction="<": auc(partial.auc=...), raw and by McClish's formula, over
# each of RANGES; then coords(best.method="youden") as the lowest score called positive, TP and FP.
RANGES = [{"fpr": (0, 0.1)}, {"fpr": (0.05, 0.2)}, {"tpr": (0.9, 1)}]
PROC = {
    "mean radius": (
        [0.07367607420326619, 0.12541010979863637, 0.05822102425876008],
        [0.8614530221224537, 0.9063242278043293, 0.7801106539934741],
        (15.05, 161, 11),
    ),
    "mean texture": (
        [0.011333967549283857, 0.05586451561756776, 0.03190502616140795],
        [0.5333366713120203, 0.6413886309240677, 0.6416054008495156],
        (19.32, 160, 101),
    ),
    "worst concavity": (
        [0.05002510438137517, 0.11955697373288932, 0.066929602029491],
        [0.7369742335861852, 0.8840265666014834, 0.8259452738394264],
        (0.2606, 190, 60),
    ),
    "rating": (
        [0.05599053414469236, 0.11249999999999993, 0.04239858012170384],
        [0.7683712323404861, 0.8571428571428572, 0.6968346322194939],
        (4, 44, 13),
    ),
}


def marker(name):
    if name == "rating":  # Hanley and McNeil (1982), Radiology 143:29.
        counts = [33, 6, 6, 11, 2, 3, 2, 2, 11, 33]
        return np.repeat([0] * 5 + [1] * 5, counts), np.repeat([1, 2, 3, 4, 5] * 2, counts)
    cancer = load_breast_cancer()  # Wolberg, Street and Mangasarian; malignant is positive.
    return cancer.target == 0, cancer.data[:, list(cancer.feature_names).index(name)]


def sample(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(2, 30)
    return rng, both_labels(rng, n_rows), tied_scores(rng, n_rows), some_weights(rng, n_rows)


def every_point(labels, scores, weights):
    """Threshold, TP and FP as fractions, from "predict nothing" down, by applying each one."""
    weights = np.ones(len(labels)) if weights is None else weights
    points = [(None, Fraction(0), Fraction(0))]
    for threshold in sorted(set(scores[weights > 0].tolist()), reverse=True):
        called = weights * (scores >= threshold)
        points.append((threshold, Fraction(called @ labels), Fraction(called @ (1 - labels))))
    return points


def roc_polyline(labels, scores, weights):
    points = every_point(labels, scores, weights)
    _, n_pos, n_neg = points[-1]
    return [(fp / n_neg, tp / n_pos) for _, tp, fp in points]


def integral(polyline, low, high):
    area = 0
    for (x0, y0), (x1, y1) in itertools.pairwise(polyline):
        left, right = max(x0, low), min(x1, high)
        if left < right:
            area += (right - left) * (y0 + (y1 - y0) * ((left + right) / 2 - x0) / (x1 - x0))
    return area


@pytest.mark.parametrize("name", PROC)
def test_partial_areas_and_youden_points_are_procs(target, name):
    raw, mcclish, youden = PROC[name]
    labels, scores = marker(name)
    for standardize, areas in [(False, raw), (True, mcclish)]:
        for span, expected in zip(RANGES, areas, strict=True):
            found = call(target, partial_auc, labels, scores, standardize=standardize, **span)
            assert found == pytest.approx(expected, abs=1e-12)
    point = call(target, operating_point, labels, scores, maximize="youden")
    assert (point.threshold, point.tp, point.fp) == youden


@properties
@given(seed=seeds)
def test_a_partial_area_is_the_integral_in_fractions(target, seed):
    rng, labels, scores, weights = sample(seed)
    ends = sorted(rng.choice([0, 1e-30, 0.25, 0.5, 1, *rng.random(3)], 2, replace=False).tolist())
    low, high = map(Fraction, ends)
    roc = roc_polyline(labels, scores, weights)
    table = call(target, tie_table, labels, scores, sample_weight=weights)
    for axis, curve, diagonal in [
        ("fpr", roc, [(0, 0), (1, 1)]),
        ("tpr", [(tpr, 1 - fpr) for fpr, tpr in roc], [(0, 1), (1, 0)]),
    ]:
        area, chance = (integral(line, low, high) for line in (curve, diagonal))
        assert table.partial_auc(**{axis: ends}) == pytest.approx(float(area), abs=TOLERANCE)
        standardized = (1 + (area - chance) / (high - low - chance)) / 2
        found = table.partial_auc(**{axis: ends}, standardize=True)
        assert found == pytest.approx(float(standardized), rel=TOLERANCE, abs=TOLERANCE)


def test_a_million_equal_steps_add_no_error():
    n_pairs = 500_003
    labels, scores = np.arange(2 * n_pairs) % 2, np.arange(2 * n_pairs) // 2
    found = partial_auc(labels, scores, fpr=(0.5, 0.9), backend="numpy")
    assert found == pytest.approx((0.9**2 - 0.5**2) / 2, abs=1e-14)


@properties
@given(seed=seeds)
def test_an_operating_point_is_the_best_of_every_threshold(target, seed):
    rng, labels, scores, weights = sample(seed)
    points = every_point(labels, scores, weights)
    _, n_pos, n_neg = points[-1]
    limit, costs = rng.choice([0, 0.25, 0.5, 1, rng.random()]), rng.integers(1, 4, 2).tolist()
    rules = [
        ({"max_fpr": limit}, lambda tp, fp: (fp / n_neg <= limit, tp, -fp)),
        ({"min_tpr": limit}, lambda tp, fp: (tp / n_pos >= limit, -fp, tp)),
        ({"min_precision": limit}, lambda tp, fp: (tp + fp > 0 and tp / (tp + fp) >= limit, tp)),
        ({"costs": costs}, lambda tp, fp: (True, -costs[0] * fp - costs[1] * (n_pos - tp))),
        ({"costs": (0, 1)}, lambda tp, fp: (True, tp)),
        ({"maximize": "youden"}, lambda tp, fp: (True, tp / n_pos - fp / n_neg)),
        ({"maximize": "f1"}, lambda tp, fp: (True, 2 * tp / (tp + fp + n_pos))),
    ]
    table = call(target, tie_table, labels, scores, sample_weight=weights)
    for rule, merit in rules:
        threshold, tp, fp = max(points, key=lambda point: merit(*point[1:]))  # The first of equals.
        if not merit(tp, fp)[0]:
            with pytest.raises(ValueError, match="No threshold reaches"):
                table.operating_point(**rule)
            continue
        found = table.operating_point(**rule)
        assert (found.threshold, found.tp, found.fp) == (threshold, tp, fp), rule
        assert (found.fn, found.tn) == (n_pos - tp, n_neg - fp)
        assert (found.tpr, found.fpr) == (float(tp / n_pos), float(fp / n_neg))
        assert found.precision == float(tp / (tp + fp)) if tp + fp else math.isnan(found.precision)
        assert type(found.tp) is type(found.tn) is (int if weights is None else float)


@pytest.mark.parametrize(
    "scores",
    [
        np.array([0.1, 0.2, 0.3, 0.4], np.float32),
        np.array([0, 1e-45, 3e-45, 1], np.float32),
        np.array([-np.inf, 0, np.inf, np.inf]),
        np.array([2**62, 2**62 + 1, 2**62 + 2, 2**62 + 3]),
        np.array([0, 2**64 - 3, 2**64 - 2, 2**64 - 1], np.uint64),
        np.array([False, False, True, True]),
    ],
    ids=lambda scores: scores.dtype.name,
)
def test_a_threshold_reproduces_its_counts_in_the_callers_units(target, scores):
    point = call(target, operating_point, np.array([0, 0, 1, 1]), scores, max_fpr=0)
    assert type(point.threshold) is (float if scores.dtype.kind == "f" else int)
    assert (scores >= point.threshold).tolist() == [False, False, True, True]
    assert (point.tp, point.fp) == (2, 0)


def test_a_threshold_applies_after_rounding(target):
    scores = np.array([0.14, 0.16, 0.24], np.float32)
    point = call(target, operating_point, np.array([0, 1, 1]), scores, min_tpr=1, decimals=1)
    assert point.threshold == 0.2


def test_a_limit_met_exactly_is_met(backend):
    labels, scores = [0, 0, 0, 1] + [0] * 7, range(11, 0, -1)
    assert operating_point(labels, scores, max_fpr=0.3, backend=backend).fpr == 0.3
    assert operating_point(labels, scores, max_fpr=0.29, backend=backend).threshold is None


@pytest.mark.parametrize("weight", [1e-300, 1e-25, 0.1, 1e20, 1e300])
@pytest.mark.parametrize("rule", [{"maximize": "youden"}, {"costs": (1, 1)}])
def test_equal_weights_break_no_tie_between_thresholds(backend, weight, rule):
    labels, weights = [1, 0] * 50, np.full(100, weight)
    point = operating_point(labels, -np.arange(100), sample_weight=weights, backend=backend, **rule)
    assert point.threshold == 0


@properties
@given(seed=seeds)
def test_ks_and_the_equal_error_rate(target, seed):
    _, labels, scores, weights = sample(seed)
    roc = roc_polyline(labels, scores, weights)
    table = call(target, tie_table, labels, scores, sample_weight=weights)
    assert table.ks() == pytest.approx(float(max(abs(y - x) for x, y in roc)), abs=TOLERANCE)
    if weights is None:
        wide = scores.astype(np.float64)  # SciPy 1.18 answers in the dtype that it is given.
        with np.errstate(all="ignore"):
            peer = ks_2samp(wide[labels == 1], wide[labels == 0], method="asymp")
        assert table.ks() == pytest.approx(peer.statistic, abs=TOLERANCE)
    # FPR + TPR rises strictly along the curve, and is 1 where the two errors are equal.
    eer = np.interp(1, [float(x + y) for x, y in roc], [float(x) for x, _ in roc])
    assert table.eer() == pytest.approx(eer, abs=TOLERANCE)


def test_one_class_gives_nan_or_an_error(backend):
    table = tie_table([1, 1], [1, 2], backend=backend)
    for metric in (table.ks, table.eer, lambda: table.partial_auc(fpr=(0, 0.5))):
        with pytest.warns(UndefinedMetricWarning, match="no negative rows"):
            assert math.isnan(metric())
    with pytest.raises(ValueError, match="no negative rows"):
        table.operating_point(max_fpr=0.1)


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (partial_auc, {}, ValueError, "Pass one range"),
        (partial_auc, {"fpr": (0, 1), "tpr": (0, 1)}, ValueError, "Pass one range"),
        (partial_auc, {"fpr": 0.1}, TypeError, r"fpr must be two numbers, \(low, high\), got 0.1"),
        (partial_auc, {"tpr": (0.5, 0.5)}, ValueError, "tpr must have 0 <= low < high <= 1"),
        (partial_auc, {"fpr": (0, math.nan)}, ValueError, "fpr must have"),
        (operating_point, {}, ValueError, "exactly one of max_fpr.*got none"),
        (operating_point, {"max_fpr": 0, "min_tpr": 0}, ValueError, "got max_fpr and min_tpr"),
        (operating_point, {"max_fpr": 5}, ValueError, r"max_fpr must be in \[0, 1\], got 5"),
        (operating_point, {"min_tpr": "0.5"}, TypeError, "min_tpr must be a number"),
        (operating_point, {"maximize": "f2"}, ValueError, "'youden' or 'f1', got 'f2'"),
        (operating_point, {"costs": [[0, 1], [5, 0]]}, TypeError, "per false positive"),
        (operating_point, {"costs": (0, 0)}, ValueError, "not both 0"),
        (operating_point, {"costs": (-1, 1)}, ValueError, "at least 0"),
        (operating_point, {"min_precision": 0.6}, ValueError, "highest precision is 0.5"),
    ],
)
def test_bad_options(function, options, error, message):
    with pytest.raises(error, match=message):
        function([1, 0], [1, 2], **options)


def test_the_record_is_public():
    assert isinstance(operating_point([0, 1], [1, 2], max_fpr=0), gpuauc.OperatingPoint)
