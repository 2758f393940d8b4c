import tracemalloc

import numpy as np
import pytest

import gpuauc
from gpuauc import WindowAccumulator
from tests.oracles import brute_force_counts, exact_auc
from tests.streaming.data import fed, sample, weighted_auc

SIZES = [30, 50, 20, 1, 99, 100, 101, 250, 7, 60, 60]
EDGES = np.linspace(-1, 2, 13)


def _slide(accumulator, target, columns):
    """Feed batches of `SIZES`, giving after each the slice that a window of 100 holds."""
    stop = 0
    for size in SIZES:
        start, stop = stop, stop + size
        fed(accumulator, target, [columns(slice(start, stop))])
        yield slice(max(stop - 100, 0), stop)


def test_the_window_is_exactly_the_last_rows(target, rng):
    labels, scores = sample(rng, sum(SIZES))
    accumulator = WindowAccumulator(100, 12, (-1, 2), backend=target.name)
    for last in _slide(accumulator, target, lambda rows: (labels[rows], scores[rows])):
        n_pos, n_neg, wins, ties = brute_force_counts(
            labels[last], np.digitize(scores[last], EDGES)
        )
        assert accumulator.bounds() == (wins / (n_pos * n_neg), (wins + ties) / (n_pos * n_neg))


def test_the_default_bins_hold_the_windows_auc(target, rng):
    labels, scores = rng.integers(0, 2, sum(SIZES)), rng.standard_normal(sum(SIZES))
    accumulator = WindowAccumulator(100, backend=target.name)
    for last in _slide(accumulator, target, lambda rows: (labels[rows], scores[rows])):
        low, high = accumulator.bounds()
        assert low <= exact_auc(labels[last], scores[last]) <= high < low + 0.005


def test_huge_weights_leave_no_trace(target, rng):
    labels, scores = sample(rng, sum(SIZES))
    weights, bins = np.ones(sum(SIZES)), np.digitize(scores, EDGES)
    weights[80:100], weights[100:300] = 1e30, rng.random(200)

    def columns(rows):
        return labels[rows], scores[rows], *[weights[rows]] * (80 <= rows.start < 300)

    accumulator = WindowAccumulator(100, 12, (-1, 2), backend=target.name)
    for last in _slide(accumulator, target, columns):
        expected = weighted_auc(labels[last], bins[last], weights[last])
        assert sum(accumulator.bounds()) / 2 == pytest.approx(expected, abs=1e-11)


def test_a_class_that_has_left_makes_the_auc_undefined(target):
    accumulator = WindowAccumulator(2, ignore_index=9, backend=target.name)
    assert fed(accumulator, target, [([1, 0], [1.0, 0.0])]).compute() == 1.0
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="no positive rows"):
        assert np.isnan(fed(accumulator, target, [([9], [0.0])]).compute())


def test_null_rows_take_their_places_as_nans_do(backend):
    for absent in (None, np.nan):
        accumulator = WindowAccumulator(3, nan_policy="omit", backend=backend)
        accumulator.update([0, 0, 1, 1], [5.0, 0.0, 1.0, absent])
        assert accumulator.compute() == 1.0


def test_an_update_allocates_for_the_batch_alone(rng):
    accumulator = WindowAccumulator(2_000_000, backend="numpy")
    accumulator.update(*sample(rng, 2_000_000))
    batch = sample(rng, 100)
    tracemalloc.start()
    try:
        accumulator.update(*batch)
        assert tracemalloc.get_traced_memory()[1] < 50_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("window", "error"), [(0, ValueError), (1e3, TypeError), (True, TypeError)]
)
def test_a_bad_window_is_refused(window, error):
    with pytest.raises(error, match="window must be"):
        WindowAccumulator(window)
