"""The questions of `verification`, asked of a list of trials."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

import gpuauc
from gpuauc._inputs.transfer import to_numpy
from tests.tiled import oracles


def trials(rng, size, levels):
    y = rng.random(size) < rng.choice([0.1, 0.5])
    y[:2] = False, True
    return y, (rng.integers(0, levels, size) + y * rng.integers(0, levels // 2 + 1, size)) / 4


def test_every_backend_equals_brute_force(target, rng):
    y, s = trials(rng, 12_000, 3000)
    given = target.place(y), target.place(s)
    point = gpuauc.operating_point(*given, equal_error=True, backend=target.name)
    assert (point.threshold, point.tp, point.fp) == oracles.equal_error(y, s)
    table = gpuauc.tie_table(*given, backend=target.name)
    assert table.operating_point(equal_error=True) == point
    assert table.min_dcf() == pytest.approx(oracles.min_dcf(y, s), abs=1e-14)
    np.testing.assert_array_equal(list(map(to_numpy, table.det_curve())), metrics.det_curve(y, s))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([0.001, 0.5, 0.95]), st.sampled_from([1, 10]))
def test_few_rows_with_ties_and_weights(seed, p_target, c_miss):
    rng = np.random.default_rng(seed)
    y, s = trials(rng, rng.integers(2, 20), rng.choice([1, 4, 50]))
    repeats = rng.integers(1, 4, y.size)
    rows = np.repeat(y, repeats), np.repeat(s, repeats)
    threshold, cost = oracles.equal_error(*rows)[0], oracles.min_dcf(*rows, p_target, c_miss, 2)
    for table in (gpuauc.tie_table(*rows), gpuauc.tie_table(y, s, sample_weight=repeats / 10)):
        assert table.operating_point(equal_error=True).threshold == threshold
        found = table.min_dcf(p_target=p_target, c_miss=c_miss, c_fa=2)
        assert found == pytest.approx(cost, abs=1e-12)


def test_the_cost_is_0_for_a_perfect_model_and_1_for_a_useless_one():
    y = [0, 0, 0, 1]
    costs = [gpuauc.tie_table(y, s).min_dcf() for s in ([1, 2, 3, 4], [4, 3, 2, 1], [1] * 4)]
    assert costs == [0, 1, 1]
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no negative rows"):
        assert np.isnan(gpuauc.tie_table([1, 1], [1, 2]).min_dcf())


@pytest.mark.parametrize(
    ("method", "options", "error", "message"),
    [
        ("min_dcf", {"p_target": 1}, ValueError, r"p_target must be in \(0, 1\), got 1"),
        ("min_dcf", {"c_fa": 0}, ValueError, "c_fa must be finite and above 0"),
        ("min_dcf", {"c_miss": "1"}, TypeError, "c_miss must be a number"),
        ("min_dcf", {"c_miss": 1e-200, "c_fa": 1e200}, ValueError, "too far apart"),
        ("operating_point", {"equal_error": "no"}, TypeError, "must be True or False"),
        ("operating_point", {"equal_error": False}, ValueError, "got none"),
        ("operating_point", {"equal_error": True, "max_fpr": 0}, ValueError, "max_fpr and equal"),
    ],
)
def test_bad_options_are_named(method, options, error, message):
    with pytest.raises(error, match=message):
        getattr(gpuauc.tie_table([0, 1], [1, 2]), method)(**options)


def test_pair_counts_pools_a_label_matrix_only_if_asked():
    labels, scores = [[1, 0], [0, 1]], [[4, 1], [3, 2]]
    with pytest.raises(ValueError, match='average="micro"'):
        gpuauc.pair_counts(labels, scores)
    assert gpuauc.pair_counts(labels, scores, average="micro").wins == 3
