import tracemalloc
import warnings
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuauc import BinnedAccumulator, WindowAccumulator
from gpuauc._streaming import stores
from tests.oracles import brute_force_counts, exact_auc, midrank_counts
from tests.streaming.data import batches, fed, sample, weighted_auc


def _sigmoid(z):
    return 1 / (1 + np.exp(-z))


def test_bounds_count_pairs_within_a_bin_as_lost_and_as_won(target, rng):
    labels, scores = sample(rng, 2000)
    scores[:4] = np.inf, -np.inf, -1, 2
    n_pos, n_neg, wins, ties = brute_force_counts(
        labels, np.digitize(scores, np.linspace(-1, 2, 13))
    )
    accumulator = BinnedAccumulator(12, (-1, 2), backend=target.name)
    low, high = fed(accumulator, target, batches(rng, 5, labels, scores)).bounds()
    assert (low, high) == (wins / (n_pos * n_neg), (wins + ties) / (n_pos * n_neg))
    with pytest.warns(UserWarning, match="only known to lie in .* more bins, or a range"):
        assert accumulator.compute() == (low + high) / 2


def test_batches_that_wait_fill_the_buffer_or_pass_it_by(target, rng, monkeypatch):
    monkeypatch.setattr(stores, "_BUFFER_ROWS", 100)
    ends = np.cumsum([50, 50, 1, 51, 40, 40, 21, 300, 7])
    labels, scores = sample(rng, ends[-1])
    parts = list(zip(np.split(labels, ends[:-1]), np.split(scores, ends[:-1]), strict=True))
    n_pos, n_neg, wins, ties = brute_force_counts(labels, np.digitize(scores, np.arange(-2, 3)))
    accumulator = fed(BinnedAccumulator(4, (-2, 2), backend=target.name), target, parts[:5])
    accumulator.bounds()
    low, high = fed(accumulator, target, parts[5:]).bounds()
    assert (low, high) == (wins / (n_pos * n_neg), (wins + ties) / (n_pos * n_neg))


@pytest.mark.parametrize("options", [{}, {"range": (-1, 1)}, {"bins": 1, "range": (0, 1e-40)}])
def test_bounds_hold_across_dtypes_at_the_ends_of_the_floats(target, rng, options):
    ends = [0.0, 1e-300, 1e-45, 5e-40, 1e-39, 1.1754e-38, 2e-38, 1, 1 + 1e-9, 3e38, 1e300, np.inf]
    doubles = np.array(ends + [-end for end in ends])
    with np.errstate(over="ignore"):
        groups = [doubles, *(doubles.astype(dtype) for dtype in ("float32", "float16"))]
    groups.append(np.array([0, 1, 2**24 + 1, -(2**31)], np.int32))
    # With positives above a cut and negatives below it, one pair out of order lowers `high`.
    for cut in (-1e-39, 0.0, 7e-40, 1.0, 3.2e38):
        parts = [(group.astype(np.float64) > cut, group) for group in groups]
        assert (
            fed(BinnedAccumulator(**options, backend=target.name), target, parts).bounds()[1] == 1
        )


@settings(max_examples=150, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False), min_size=1, max_size=8),
    st.lists(st.floats(allow_nan=False, width=32), min_size=1, max_size=8),
    st.sampled_from([{}, {"bins": 7, "range": (-3.3, 1e9)}]),
)
def test_bounds_hold_the_exact_auc_of_any_scores(pos, neg, options):
    accumulator = BinnedAccumulator(**options)
    accumulator.update([1] * len(pos), pos)
    accumulator.update([0] * len(neg), np.array(neg, np.float32))
    low, high = accumulator.bounds()
    assert low <= exact_auc([1] * len(pos) + [0] * len(neg), pos + neg) <= high


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [lambda z: z, lambda z: _sigmoid(z - 12)], ids=["z", "tiny"])
def test_logits_and_tiny_probabilities_need_no_set_up(target, rng, shape, dtype):
    labels, scores = rng.integers(0, 2, 10_000), shape(rng.standard_normal(10_000)).astype(dtype)
    accumulator = fed(BinnedAccumulator(backend=target.name), target, [(labels, scores)])
    low, high = accumulator.bounds()
    n_pos, n_neg, wins, ties = midrank_counts(labels, scores)
    assert low <= (2 * wins + ties) / (2 * n_pos * n_neg) <= high < low + 1e-3
    with warnings.catch_warnings(action="error"):
        assert accumulator.compute() == (low + high) / 2


def test_memory_is_constant_and_under_16_mib(rng):
    labels, scores = sample(rng, 10_000)
    tracemalloc.start()
    try:
        accumulator = BinnedAccumulator(backend="numpy")
        for _ in range(300):
            accumulator.update(labels, scores)
        accumulator.bounds()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 9.3 * 2**20
    assert peak < 16 * 2**20


def test_crowded_scores_warn_and_the_remedy_works(rng):
    labels, scores = rng.integers(0, 2, 5000), 1000 + rng.standard_normal(5000)
    crowded, ranged = BinnedAccumulator(), BinnedAccumulator(range=(990, 1010))
    for accumulator in (crowded, ranged):
        accumulator.update(labels, scores)
    with pytest.warns(UserWarning, match="Pass a range around the scores"):
        crowded.compute()
    with warnings.catch_warnings(action="error"):
        assert ranged.compute() == pytest.approx(exact_auc(labels, scores), abs=1e-3)


def test_weights_may_start_and_stop(target, rng):
    labels, scores = sample(rng, 900)
    weights = np.ones(900)
    weights[300:600] = rng.random(300) * 5
    parts = [
        (labels[:300], scores[:300]),
        (labels[300:600], scores[300:600], weights[300:600]),
        (labels[600:], scores[600:]),
    ]
    low, high = fed(BinnedAccumulator(12, (-1, 2), backend=target.name), target, parts).bounds()
    bins = np.digitize(scores, np.linspace(-1, 2, 13))
    assert low == pytest.approx(weighted_auc(labels, bins - labels / 2, weights), abs=1e-11)
    assert high == pytest.approx(weighted_auc(labels, bins + labels / 2, weights), abs=1e-11)


@pytest.mark.parametrize("weighted", [(), (0,), (1,)])
def test_merging_equals_one_stream(target, rng, weighted):
    labels, scores = sample(rng, 1000)
    parts = [
        (labels[i::2], scores[i::2], *[rng.integers(1, 5, 500)] * (i in weighted)) for i in (0, 1)
    ]
    first, second, both = (
        fed(BinnedAccumulator(backend=target.name), target, some)
        for some in (parts[:1], parts[1:], parts)
    )
    assert first.merge(second).bounds() == both.bounds()


def test_other_bins_do_not_merge():
    with pytest.raises(ValueError, match=r"other has range=\(0.0, 2.0\) but this has range="):
        BinnedAccumulator(10, (0, 1)).merge(BinnedAccumulator(10, (0, 2)))


@pytest.mark.parametrize(
    ("bins", "span", "error", "message"),
    [
        (10, None, ValueError, "bins needs range"),
        (0, (0, 1), ValueError, "bins must be at least 1, got 0"),
        (10**12, (0, 1), ValueError, "bins must be at most 67,108,864"),
        (2.5, (0, 1), TypeError, "bins must be an integer"),
        (10, 1, TypeError, "range must be two numbers"),
        (10, (1, 1), ValueError, "range must be finite, with low below high"),
        (10, (0, np.inf), ValueError, "range must be finite"),
        (10, (np.nan, 1), ValueError, "range must be finite"),
        (10, (-1e308, 1e308), ValueError, "range must be finite"),
    ],
)
def test_bad_bins_are_refused(bins, span, error, message):
    with pytest.raises(error, match=message):
        BinnedAccumulator(bins, span)


@pytest.mark.filterwarnings("ignore:So many scores share a bin", "ignore:AUC is in doubt")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("window", [None, 300])
@pytest.mark.parametrize("options", [{}, {"bins": 30, "range": (-1.1, 2.2)}], ids=["bits", "range"])
def test_the_table_has_the_exact_counts_at_its_thresholds(backend, rng, options, window, weighted):
    edges = np.linspace(-1.1, 2.2, 31)
    special = [*edges, *np.nextafter(edges, -9), -np.inf, np.inf, 0, 1e-40, -1e-42]
    scores = np.append(rng.normal(0, 2, 400), special).astype("f8" if options else "f4")
    labels, weights = rng.integers(0, 2, scores.size), rng.integers(1, 5, scores.size) / 4
    make = BinnedAccumulator if window is None else partial(WindowAccumulator, window)
    accumulator = make(**options, backend=backend)
    accumulator.update(labels, scores, weights if weighted else None)
    table, kept = accumulator.table(), slice(-window if window else None, None)
    predicted = (scores[kept] >= table.scores[:, None]) * (weights[kept] if weighted else 1)
    assert table.pos.cumsum().tolist() == (predicted @ labels[kept]).tolist()
    assert table.neg.cumsum().tolist() == (predicted @ (1 - labels[kept])).tolist()
    assert (table.pos + table.neg > 0).all()
    assert table.auc() == pytest.approx(accumulator.compute(), abs=1e-12)
    if options:
        np.testing.assert_allclose(table.scores[::-1], [-np.inf, *edges], rtol=0, atol=1e-15)
