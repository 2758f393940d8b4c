import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuauc._backends.numpy import NumpyBackend
from gpuauc._backends.records import Rows
from gpuauc._compute.histograms import count_keys, count_windows, new_counters
from gpuauc._compute.plan import plan_ranges
from gpuauc._compute.ranges import Ranges, summarize
from gpuauc._compute.rows import join, partition
from gpuauc._inputs.dtypes import INT64
from gpuauc._inputs.read import read_numbers
from gpuauc._metrics.area import AUC, PairCount
from gpuauc._metrics.precision import AveragePrecision
from tests.compute import cases
from tests.oracles import midrank_counts

HOST = NumpyBackend()


def as_rows(is_pos, scores, weights=None):
    weights = None if weights is None else read_numbers(weights, "")
    return Rows.classified(is_pos.view(np.uint8), read_numbers(scores, ""), weights)


def planned(rows, max_rows, n_workers=1):
    """The plan, and the windows of each refinement."""
    asked = []

    def refine(windows):
        asked.append(windows)
        return count_windows(HOST, rows, windows)

    first = count_keys(HOST, rows, new_counters(HOST))
    return plan_ranges(first, refine, rows.scores.dtype, max_rows, n_workers), asked


def counted(rows, plan):
    """The wins and ties."""
    ranges = Ranges(PairCount(), plan, rows.scores.dtype)
    pieces = partition(HOST, rows, [(keys.low, keys.high) for keys in ranges.needed])
    both = zip(pieces, ranges.needed, strict=True)
    parts = [summarize(PairCount(), HOST, *each) for each in both]
    return PairCount().combine(ranges.parts(parts))[2:]


@pytest.mark.parametrize("max_rows", [1, 37, 900, 10**9])
@pytest.mark.parametrize("kind", cases.SCORES)
def test_ranges_are_disjoint_hold_every_row_and_keep_to_the_size(kind, max_rows, rng):
    is_pos, scores = cases.make(kind, rng, 3000 if max_rows > 1 else 200)
    rows = as_rows(is_pos, scores)
    plan, _ = planned(rows, max_rows)

    keys = rows.scores.dtype.keys(scores).astype(np.uint64)
    inside = (keys >= plan.low[:, None]) & (keys <= plan.high[:, None])
    assert (inside.sum(axis=0) == 1).all()
    assert (plan.low[:-1] > plan.high[1:]).all()
    assert plan.n_rows.tolist() == inside.sum(axis=1).tolist()
    assert plan.pos.tolist() == (inside & is_pos).sum(axis=1).tolist()
    assert (plan.n_rows[plan.low < plan.high] <= max_rows).all()
    assert counted(rows, plan) == midrank_counts(is_pos, scores)[2:]


@settings(max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 2**64 - 1)), min_size=1, max_size=40),
    st.integers(1, 12),
    st.integers(1, 5),
)
def test_any_keys_give_the_exact_counts(pairs, max_rows, n_workers):
    is_pos = np.array([label for label, _ in pairs])
    scores = np.array([score for _, score in pairs], np.uint64)
    rows = as_rows(is_pos, scores)
    plan, _ = planned(rows, max_rows, n_workers)
    assert counted(rows, plan) == midrank_counts(is_pos, scores)[2:]


@pytest.mark.parametrize("n_workers", [2, 3, 8])
def test_each_worker_gets_one_range_of_about_equal_size(n_workers, rng):
    plan, asked = planned(as_rows(*cases.make("logits", rng, 100_000)), 10**9, n_workers)
    assert not asked
    assert plan.n_rows == pytest.approx([100_000 / n_workers] * n_workers, rel=0.03)


@pytest.mark.parametrize(("dtype", "n_passes"), [("f2", 0), ("f4", 1), ("f8", 3)])
def test_one_key_needs_histograms_but_no_rows(dtype, n_passes, rng):
    rows = as_rows(rng.random(500) < 0.5, np.full(500, 0.3, dtype))
    plan, asked = planned(rows, 10)
    assert len(asked) == n_passes
    for metric in (AUC(), AveragePrecision()):
        assert Ranges(metric, plan, rows.scores.dtype).needed == []


def test_neighbouring_crowded_bins_are_refined_in_one_window(rng):
    scores = rng.uniform(0.5, 1, 50_000)
    _, asked = planned(as_rows(scores > rng.random(50_000), scores), 500)
    assert [len(windows) for windows in asked] == [1]


def test_integer_weights_count_past_64_bits(rng):
    is_pos, scores = cases.make("logits", rng, 300)
    rows = as_rows(is_pos, scores, np.full(300, 2**40))
    assert rows.weights.dtype == INT64
    _, _, wins, ties = midrank_counts(is_pos, scores)
    assert counted(rows, planned(rows, 50)[0]) == (wins * 2**80, ties * 2**80)


def test_rows_that_differ_from_the_plan_are_an_error(rng):
    is_pos, scores = cases.make("logits", rng, 300)
    plan, _ = planned(as_rows(is_pos, scores), 100)
    with pytest.raises(RuntimeError, match="changed between two passes"):
        counted(as_rows(~is_pos, scores), plan)
    with pytest.raises(RuntimeError, match="changed between two passes"):
        join(HOST, [as_rows(is_pos, scores)], 299)
