"""Intervals of the rates at a threshold that a rule chose."""

import pickle

import numpy as np
import pytest
from scipy import stats

import gpuauc

RATES = ("tpr", "fpr", "specificity", "precision", "npv", "f1")
SEPARATION = 1.8


def points(rng, n_pos, n_neg, n_trials, **rule):
    y = np.arange(n_pos + n_neg) < n_pos
    for _ in range(n_trials):
        yield gpuauc.operating_point(y, rng.normal(SEPARATION * y), backend="numpy", **rule)


def holds(found, truth):
    return found.low <= truth <= found.high


@pytest.mark.parametrize(("n_pos", "n_neg", "limit"), [(2000, 500, 0.01), (20, 20, 0.01)])
def test_a_limit_gives_the_interval_of_the_true_curve_there(rng, n_pos, n_neg, limit):
    tpr = stats.norm.cdf(SEPARATION + stats.norm.ppf(limit))
    found = list(points(rng, n_pos, n_neg, 300, max_fpr=limit))
    assert np.mean([holds(point.interval("tpr"), tpr) for point in found]) >= 0.93
    assert np.mean([holds(point.interval("tpr", method="wilson"), tpr) for point in found]) < 0.7
    mirrored = points(rng, n_neg, n_pos, 300, min_tpr=1 - limit)
    assert np.mean([holds(point.interval("specificity"), tpr) for point in mirrored]) >= 0.93


def test_on_many_rows_the_width_is_the_delta_methods(rng):
    (point,) = points(rng, 200_000, 200_000, 1, max_fpr=0.1)
    cut = stats.norm.isf(0.1)
    tpr, slope = stats.norm.sf(cut - SEPARATION), np.divide(*stats.norm.pdf(cut, [SEPARATION, 0]))
    error = np.sqrt((tpr * (1 - tpr) + slope**2 * 0.1 * 0.9) / 200_000)
    found = point.interval("tpr")
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.06)
    assert found.standard_error == pytest.approx(error, rel=0.06)


@pytest.mark.parametrize("rule", [{"maximize": "youden"}, {"maximize": "f1"}])
def test_a_tuned_threshold_gives_the_interval_of_its_rates_on_new_rows(rng, rule):
    found = list(points(rng, 60, 60, 300, **rule))
    for rate, mean in (("tpr", SEPARATION), ("fpr", 0)):
        held = [holds(p.interval(rate), stats.norm.sf(p.threshold, mean)) for p in found]
        assert np.mean(held) >= 0.95


@pytest.mark.parametrize("decimals", [None, 1])
@pytest.mark.parametrize(
    "rule", [{"max_fpr": 0}, {"max_fpr": 0.02}, {"max_fpr": 1}, {"min_tpr": 0.9}, {"min_tpr": 1}]
)
def test_every_route_and_a_pickle_give_the_same_intervals(place, rng, rule, decimals):
    y = rng.random(6000) < 0.3
    scores = rng.normal(SEPARATION * y).astype("f4")
    scores = scores if decimals is None else scores.round(decimals)
    expected = gpuauc.tie_table(y, scores, backend="numpy").operating_point(**rule)
    found = [gpuauc.operating_point(place(y), place(scores), **rule)]
    with gpuauc.config_context(memory_limit=2**17):
        found.append(gpuauc.operating_point(y, scores, backend="numpy", **rule))
    for point in [*found, pickle.loads(pickle.dumps(expected))]:
        for rate in RATES:
            for level in (0.5, 0.95, 0.9999, 0.999999):
                ours, theirs = (p.interval(rate, confidence_level=level) for p in (point, expected))
                np.testing.assert_equal(vars(ours), vars(theirs))


def test_a_pickle_of_the_first_version_takes_its_threshold_as_given():
    stored = pickle.loads(FIRST_VERSION)
    assert (stored.threshold, stored.tp, stored.fn) == (4, 10, 10)
    found = stored.interval("tpr")
    assert (found.low, found.high) == pytest.approx(stats.binomtest(10, 20).proportion_ci())


# As release 0.1.0 wrote it.
FIRST_VERSION = bytes.fromhex(
    "8004958e000000000000008c06677075617563948c0e4f7065726174696e67506f696e749493942981947d94288c"
    "0776657273696f6e944b018c097468726573686f6c64944b048c0374707294473fe00000000000008c0366707294"
    "4700000000000000008c09707265636973696f6e94473ff00000000000008c027470944b0a8c026670944b008c02"
    "746e944b148c02666e944b0a75622e"
)
