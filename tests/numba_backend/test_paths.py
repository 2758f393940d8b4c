"""Inputs that lead the Numba backend down each of its paths, most of which need many rows."""

import functools
import math
import operator
import threading

import numpy as np
import pytest

import gpuauc
from gpuauc._backends.numba_cpu import cached, pairs, partition, piecewise, table, threads, ties
from gpuauc._backends.numpy import NumpyBackend
from tests import targets
from tests.contract.cases import Case, segmented, spoiled, weighted
from tests.contract.test_counts import check_counts
from tests.contract.test_curve_short_cuts import check_focused_table, check_placement_sums
from tests.contract.test_short_cuts import check_precision_sum, check_weighted_count
from tests.contract.test_tie_table import check_table
from tests.oracles import midrank_counts

pytestmark = pytest.mark.skipif("numba" not in targets.DECLARED, reason="numba is not declared")
ROWS = 600_000  # Enough for 32-bit keys to leave 16 bits in their buckets.


@pytest.fixture
def target(monkeypatch):
    """All rows are partitioned, however few they or their distinct scores are."""
    monkeypatch.setattr(cached, "_MOST_ROWS", -1)
    monkeypatch.setattr(ties, "_FEWEST_ROWS", math.inf)
    return targets.set_up("numba", monkeypatch)


def bucket_of(rng, n_rows, n_keys):
    """Keys that share their top bits, among two far outliers."""
    keys = rng.integers(0, n_keys, n_rows).astype(np.uint32) + 2**31
    keys[:2] = 0, 2**32 - 1
    return keys


def with_share(rng, keys, share, key):
    return np.where(rng.random(keys.size) < share, keys.dtype.type(key), keys)


SHAPES = {
    "sparse buckets": lambda rng: rng.integers(0, 2**32, ROWS, np.uint32),
    "middling buckets": lambda rng: rng.integers(0, 2**26, ROWS, np.uint32),
    "dense buckets": lambda rng: bucket_of(rng, ROWS, 2**20),
    "hundreds of rows a key": lambda rng: bucket_of(rng, ROWS, 500),
    "a byte overflows": lambda rng: with_share(rng, bucket_of(rng, ROWS, 2**19), 0.002, 2**31 + 9),
    "a lane overflows": lambda rng: np.where(
        rng.random(ROWS) < 0.2, bucket_of(rng, ROWS, 2**11), bucket_of(rng, ROWS, 2**23)
    ),
    "far apart ties": lambda rng: rng.integers(0, 2**15, ROWS, np.uint32) << 13,
    "the highest key": lambda rng: with_share(rng, bucket_of(rng, ROWS, 2**16), 0.1, 2**32 - 1),
    "a narrow band": lambda rng: rng.integers(2**30 - 999, 2**30 + 2**17, ROWS, np.uint32),
    "every scale": lambda rng: (
        rng.integers(0, 2**64, ROWS, np.uint64) >> rng.integers(0, 64, ROWS, np.uint64)
    ),
    "wide ties": lambda rng: with_share(rng, rng.integers(0, 2**62, ROWS, np.uint64), 0.7, 2**61),
}


def draw(rng, shape, positives=0.4):
    scores = SHAPES[shape](rng)
    return Case((rng.random(ROWS) < positives).astype(np.uint8), scores, scores.dtype.name)


@pytest.mark.parametrize("positives", [0.01, 0.6])
@pytest.mark.parametrize("shape", SHAPES)
def test_counts(target, rng, shape, positives):
    check_counts(target, draw(rng, shape, positives), oracle=midrank_counts)


@pytest.mark.parametrize("shape", SHAPES)
def test_tables(target, rng, shape):
    check_table(target, draw(rng, shape))


def check_against_numpy(case, target):
    """The piecewise sums against those of NumPy's table, in Python's integers."""
    rows = case.rows(target)
    _, pos, neg, _, row_counts = NumpyBackend().tie_table(rows)
    tp, fp = pos.cumsum(), neg.cumsum()
    precisions = map(int, np.ldexp(tp / (tp + fp), 96)[pos > 0])
    total = sum(map(operator.mul, precisions, pos[pos > 0].tolist()))
    assert target.backend.short_cuts.precision_sum.kernel(rows, 0, 0) == (total, row_counts)
    of_pos, of_neg = (2 * fp - neg).astype(object), (2 * tp - pos).astype(object)
    sums = neg @ of_neg, pos @ of_pos**2, neg @ of_neg**2
    assert target.backend.short_cuts.placement_sums.kernel(rows) == (*sums, row_counts)
    *placed, positives_total = target.backend.placements(rows)
    for got, expected in zip(placed, NumpyBackend().placements(rows)[:-1], strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    assert positives_total == (
        pos @ (2 * neg.sum() - of_pos) if rows.size < table._NARROW_ROWS else None
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_short_cut_sums_and_placements(target, rng, shape):
    case = draw(rng, shape, rng.choice([0.0005, 0.4]))
    check_against_numpy(case, target)
    check_focused_table(target, rng, case)


def test_squared_placements_past_64_bits(target):
    n = 3_000_000
    case = Case(np.arange(2 * n) // n, np.arange(2 * n, dtype=np.float32) // n, "float32")
    assert target.backend.short_cuts.placement_sums.kernel(case.rows(target))[:3] == (
        2 * n * n,
        0,
        4 * n**3,
    )
    assert 4 * n**3 > 2**64


def test_the_counts_for_more_rows_than_32_bits_hold(target, rng, monkeypatch):
    for module in (piecewise, partition, table):
        monkeypatch.setattr(module, "_NARROW_ROWS", 10)
    case = draw(rng, "dense buckets")
    check_against_numpy(case, target)
    check_focused_table(target, rng, case)


def test_no_bit_of_a_weighted_count_depends_on_the_threads(target, rng):
    rows = draw(rng, "middling buckets")._replace(weights=rng.random(ROWS)).rows(target)
    counts = set()
    for n_threads in (1, 2, 7):
        with gpuauc.config_context(threads=n_threads):
            counts.add(target.backend.short_cuts.weighted_count.kernel(rows))
    assert len(counts) == 1


@pytest.mark.parametrize("fault", ["nan labels", "nan scores", "both", "ignored", "minus zero"])
@pytest.mark.parametrize("positive", [0, 1])
def test_blocks_with_one_negative_label(target, rng, fault, positive):
    """`spoiled` adds a third label, for which every block's label range is searched."""
    labels, scores = rng.integers(0, 2, (2, 5000)).astype(np.float32)
    odd = rng.random((2, 5000)) < 0.1
    if fault != "nan scores":
        labels[odd[0]] = {"ignored": -100, "minus zero": -0.0}.get(fault, -np.nan)
    if fault != "nan labels":
        scores[odd[1]] = np.nan
    scores[:1024][labels[:1024] != positive] = np.nan  # Blocks in which no negative is left.
    labels[:512][labels[:512] == 1 - positive] = 7
    case = Case(labels, scores, "float32", "float32", positive, -100)
    check_counts(target, case)
    check_table(target, weighted(rng, case, "float64"))


@pytest.mark.parametrize("shape", ["hundreds of rows a key", "every scale", "wide ties"])
def test_large_buckets_are_partitioned_again(target, rng, shape, monkeypatch):
    monkeypatch.setattr(pairs, "_SHARED_ROWS", (20_000, 20_000))
    check_counts(target, draw(rng, shape), oracle=midrank_counts)


@pytest.mark.parametrize("shape", ["hundreds of rows a key", "dense buckets"])
def test_the_sums_for_more_pairs_than_int64_holds(target, rng, shape, monkeypatch):
    monkeypatch.setattr(pairs, "MAX_SEGMENT_ROWS", 10)
    monkeypatch.setattr(partition, "_NARROW_ROWS", 10)
    monkeypatch.setattr(pairs, "_SHARED_ROWS", (100_000, 100_000))
    check_counts(target, draw(rng, shape), oracle=midrank_counts)


@pytest.mark.parametrize("n_threads", [1, 3, 16])
def test_threads_and_steps_change_nothing(target, rng, n_threads, monkeypatch):
    monkeypatch.setattr(threads, "ROWS_PER_THREAD", 100)
    monkeypatch.setattr(threads, "ROWS_PER_STEP", 1_777)
    monkeypatch.setattr(piecewise, "_LONGEST_PIECE", 999)
    scores = rng.normal(size=60_001).astype(np.float32)
    case = spoiled(rng, Case(rng.integers(0, 2, scores.size), scores, "float32"))
    with gpuauc.config_context(threads=n_threads):
        check_counts(target, case, oracle=midrank_counts)
        check_counts(target, case, "pairwise_count", midrank_counts)
        check_table(target, segmented(rng, case, 7, "columns"))
        check_precision_sum(target, case, 5, 7)
        check_placement_sums(target, case)
        check_focused_table(target, rng, case)
        check_weighted_count(target, case._replace(weights=rng.random(scores.size)))


def test_the_whole_float_range_with_rows_to_skip(target, rng):
    scores = rng.integers(0, 2**32, ROWS, np.uint32).view(np.float32)
    case = spoiled(rng, Case(rng.integers(0, 2, ROWS), scores, "float32"))
    check_counts(target, case, oracle=midrank_counts)


def test_a_long_tie_of_weights_is_summed_without_drift():
    n_rows = 3_000_000
    table = gpuauc.tie_table(
        np.ones(n_rows, bool), np.zeros(n_rows), sample_weight=np.full(n_rows, 0.1), backend="numba"
    )
    # Added one by one, these are off by 6e-11.
    assert table.pos[0] == pytest.approx(math.fsum([0.1] * n_rows), rel=1e-15, abs=0)


@pytest.mark.parametrize("n_scores", [1, 10**6])
def test_float32_weights_give_the_float_of_their_float64_copy(rng, n_scores):
    y, s = rng.random(2 * ROWS) < 0.5, rng.integers(0, n_scores, 2 * ROWS).astype(np.float32)
    w = rng.choice(np.array([0, -0.0, 1e-44, 0.1, 3], np.float32), y.size)
    y[0], s[0] = True, 2**30
    auc = functools.partial(gpuauc.roc_auc_score, y, s, backend="numba")
    assert auc(sample_weight=w) == auc(sample_weight=w.astype(np.float64))
    w[[5, 600, -1]] = -1e-44, np.inf, np.nan
    with pytest.raises(ValueError, match="3 negative or non-finite"):
        auc(sample_weight=w)


def test_every_thread_works_at_once():
    meeting = threading.Barrier(16, timeout=60)
    seen = []
    threads.over_rows(lambda *step: seen.append((meeting.wait(), *step)[1:]), 160, 16)
    assert sorted(seen) == [(part, 10 * part, 10 * part + 10) for part in range(16)]


def test_an_interrupt_stops_the_other_threads():
    interrupted, steps = threading.Event(), []

    def work(part, start, stop):
        if part == 0:
            interrupted.set()
            raise KeyboardInterrupt
        interrupted.wait()
        steps.append(start)
        threading.Event().wait(0.01)

    with pytest.raises(KeyboardInterrupt):
        threads.over_rows(work, 2_000 * threads.ROWS_PER_STEP, 2)
    assert len(steps) < 1_000
