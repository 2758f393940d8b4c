"""Weights in the partition, and where they must leave it. These also run on a real GPU."""

from fractions import Fraction

import numpy as np
import pytest

from gpuauc._backends.cupy import weighted as module
from tests.contract.cases import SHAPES, draw_case, spoiled, weighted
from tests.contract.test_short_cuts import check_weighted_count, runs
from tests.cupy_backend.test_partition import PARTITION, SAMPLED, of_keys


@pytest.fixture
def sorts(monkeypatch):
    """An item for each call that has gone to the sort."""
    calls, by_sorting = [], module._by_sorting
    monkeypatch.setattr(module, "_by_sorting", lambda *a: calls.append(1) or by_sorting(*a))
    return calls


def check_precision(target, case, pos_above=0.0, neg_above=0.0):
    got = target.backend.short_cuts.weighted_precision.kernel(
        case.rows(target), pos_above, neg_above
    )
    is_pos, scores, weights = case.kept()
    tp, fp, total = Fraction(pos_above), Fraction(neg_above), 0
    for neg, pos in runs(is_pos, scores, map(Fraction, weights.tolist())):
        tp, fp = tp + pos, fp + neg
        total += float(pos) * float(tp / (tp + fp))
    totals = float(tp - Fraction(pos_above)), float(fp - Fraction(neg_above))
    assert got[:3] == pytest.approx((*totals, total / totals[0]), rel=1e-12, abs=0)
    assert got.row_counts == case.row_counts()


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_with_bad_rows(limited, rng, sorts, shape):
    target = limited(**SAMPLED, large_bucket_rows=2000)
    case, weights = spoiled(rng, draw_case(rng, 5003, "float32", shape)), rng.lognormal(size=5003)
    for bad in (0, -1, np.nan, np.inf):
        weights[rng.random(5003) < 0.02] = bad
    check_weighted_count(target, case._replace(weights=weights))
    check_precision(target, case._replace(weights=weights), 3.5, 800)
    assert not sorts


@pytest.mark.parametrize("limits", [{}, {"spilled_share": 1e-3}, {"large_bucket_rows": 3000}])
def test_several_batches_repeat_bit_for_bit(limited, rng, sorts, limits):
    """The emulator runs threads in another order each time, and the grids differ too."""
    case = of_keys(rng, 2**31 + rng.integers(0, 2**17, 20_011))._replace(weights=rng.random(20_011))
    targets = [limited(**SAMPLED | limits, striding_blocks=n) for n in (1, 3)]
    first, second = (check_weighted_count(target, case) for target in targets)
    assert first == second
    first, second = (
        target.backend.short_cuts.weighted_precision.kernel(case.rows(target)) for target in targets
    )
    assert first == second is not None
    assert not sorts


@pytest.mark.parametrize("scale", [1, 1e-42])  # The second makes them subnormal.
def test_float32_weights_are_read_as_they_are(limited, rng, sorts, scale):
    case = spoiled(rng, draw_case(rng, 5003, "float32", "narrow"))
    weights = (rng.random(5003) * scale).astype(np.float32)
    for bad in (0, -0.0, -1, np.nan, np.inf):
        weights[rng.random(5003) < 0.02] = bad
    check_weighted_count(limited(**SAMPLED), case._replace(weights=weights))
    check_precision(limited(**SAMPLED), case._replace(weights=weights))
    assert not sorts
    check_weighted_count(limited(), case._replace(weights=weights))
    assert sorts


def test_whole_weights_and_perfect_models_are_exact(limited, rng, sorts):
    target, case = limited(**SAMPLED), draw_case(rng, 3000, "float32", "narrow")
    weights = rng.integers(1, 1000, 3000).astype(float)
    got = check_weighted_count(target, case._replace(weights=weights))
    assert got[:2] == (weights @ case.labels, weights @ (1 - case.labels))
    case = case._replace(weights=rng.random(3000))
    perfect = case._replace(scores=case.scores + case.labels)
    assert check_weighted_count(target, perfect).lost == 0
    assert target.backend.short_cuts.weighted_precision.kernel(perfect.rows(target)).mean == 1
    constant = check_weighted_count(target, case._replace(scores=np.ones(3000, np.float32)))
    assert constant.won == constant.lost
    assert not sorts


@pytest.mark.parametrize("scale", [1e-280, 1e300])
def test_weights_of_any_common_scale(limited, rng, sorts, scale):
    case = draw_case(rng, 900, "float32")._replace(weights=rng.uniform(1, 2, 900) * scale)
    check_weighted_count(limited(**SAMPLED), case)
    check_precision(limited(**SAMPLED), case)
    assert not sorts


def test_whole_weights_of_a_very_light_class_need_no_sort(limited, rng, sorts):
    case = draw_case(rng, 3000, "float32", "narrow", positives=0.01)
    case = case._replace(weights=np.where(case.labels, 1, 1e9))
    check_weighted_count(limited(**SAMPLED), case)
    check_precision(limited(**SAMPLED), case)
    assert not sorts


def light_positives(rng, case):
    return np.where(case.labels, 1e-13, 1) * rng.uniform(1, 2, case.labels.size)


def a_giant_that_the_sample_misses(rng, case):
    weights = rng.uniform(1, 2, case.labels.size)
    sampled = [(i * 0x9E3779B97F4A7C15 % 2**64) * weights.size >> 64 for i in range(2**14)]
    weights[np.setdiff1d(np.arange(weights.size), sampled)[:2]] = 1e5, 1e30
    return weights


def subnormal(rng, case):
    return rng.integers(1, 9, case.labels.size) * 5e-324


@pytest.mark.parametrize("draw", [light_positives, a_giant_that_the_sample_misses, subnormal])
def test_weights_that_rounding_would_spoil_are_sorted(limited, rng, sorts, draw):
    target, case = limited(**SAMPLED), draw_case(rng, 20_000, "float32", "narrow")
    case = case._replace(weights=draw(rng, case))
    check_weighted_count(target, case)
    assert sorts
    assert target.backend.short_cuts.weighted_precision.kernel(case.rows(target)) is None


def test_keys_that_spread_too_far_are_sorted(limited, rng, sorts):
    target = limited(**PARTITION)
    case = weighted(rng, draw_case(rng, 9000, "float32", "whole range"), "float64")
    check_weighted_count(target, case)
    assert sorts
    assert target.backend.short_cuts.weighted_precision.kernel(case.rows(target)) is None


def test_rows_below_a_weight_that_their_scale_cannot_hold(limited, rng):
    target = limited(**SAMPLED)
    case = draw_case(rng, 500, "float32")._replace(weights=np.full(500, 1e-200))
    assert (
        target.backend.short_cuts.weighted_precision.kernel(case.rows(target), 1e200, 1e200) is None
    )
