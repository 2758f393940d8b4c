import itertools
import logging
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import gpuauc
from gpuauc import Accumulator
from gpuauc._dispatch import payback
from gpuauc._inputs.transfer import to_numpy
from tests.oracles import exact_auc, midrank_counts
from tests.streaming.data import batches, fed, sample, weighted_auc


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int16", "int64"])
def test_any_split_in_any_order_gives_the_one_shot_auc(target, rng, dtype):
    labels, scores = sample(rng, 1500, dtype)
    for n_batches in (1, 3, 20):
        parts = batches(rng, n_batches, labels, scores)
        shuffled = [parts[i] for i in rng.permutation(n_batches)]
        auc = fed(Accumulator(backend=target.name), target, shuffled).compute()
        assert type(auc) is float
        assert auc == exact_auc(labels, scores)


def test_any_merge_tree_gives_the_one_shot_auc(target, rng):
    labels, scores = sample(rng, 2000)
    parts = batches(rng, 7, labels, scores)
    leaves = [fed(Accumulator(backend=target.name), target, [part]) for part in parts]
    leaves.append(Accumulator(backend=target.name))
    while len(leaves) > 1:
        other = leaves.pop(rng.integers(len(leaves)))
        leaves[rng.integers(len(leaves))].merge(other)
    assert leaves[0].compute() == exact_auc(labels, scores)


def test_batches_are_not_squashed_one_by_one(target):
    parts = [([0, 1], [-0.6, 0.9]), ([0, 0], [0.8, 0.75]), ([1, 0], [1.1, -2])]
    assert fed(Accumulator(backend=target.name), target, parts).compute() == 1.0


def test_compute_between_updates_disturbs_nothing(target, rng):
    labels, scores = sample(rng, 1800)
    accumulator = Accumulator(backend=target.name)
    for stop in range(300, 1801, 300):
        fed(accumulator, target, [(labels[stop - 300 : stop], scores[stop - 300 : stop])])
        assert accumulator.compute() == exact_auc(labels[:stop], scores[:stop])


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_batches_with_and_without_weights_mix(target, rng, dtype):
    labels, scores = sample(rng, 900, dtype)
    weights = rng.random(900) * (rng.random(900) > 0.1)
    weights[:300] = 1
    accumulator = Accumulator(backend=target.name)
    fed(accumulator, target, batches(rng, 3, labels[300:], scores[300:], weights[300:]))
    later = weighted_auc(labels[300:], scores[300:], weights[300:])
    assert accumulator.compute() == pytest.approx(later, abs=1e-12)
    fed(accumulator, target, [(labels[:300], scores[:300])])
    assert accumulator.compute() == pytest.approx(weighted_auc(labels, scores, weights), abs=1e-12)


@pytest.mark.parametrize(
    ("dtypes", "common"),
    [
        (["float16", "float32", "float64"], "float64"),
        (["float16", ml_dtypes.bfloat16], "float32"),
        (["uint8", "int8", "bool"], "int16"),
        (["int32", "float32"], "float64"),
        (["uint32", "int8", "float32"], "float64"),
    ],
)
def test_dtypes_mix_in_any_order_where_one_holds_them_all(backend, rng, dtypes, common):
    parts = [(rng.integers(0, 2, 200), (rng.random(200) * 9).astype(dtype)) for dtype in dtypes]
    labels = np.concatenate([labels for labels, _ in parts])
    scores = np.concatenate([scores.astype(np.float64) for _, scores in parts])
    for order in itertools.permutations(parts):
        accumulator = Accumulator(backend=backend)
        for part in order:
            accumulator.update(*part)
        assert accumulator.compute() == exact_auc(labels, scores)
    assert accumulator.table().scores.dtype == common


def test_float32_subnormals_survive_widening(target):
    tiny = np.array([1e-45, 3e-45], np.float32)
    parts = [([0, 1], tiny), ([0], np.array([2e-45]))]
    assert fed(Accumulator(backend=target.name), target, parts).compute() == 1.0


def test_dtypes_that_nothing_holds_are_refused(backend):
    integers, floats = Accumulator(backend=backend), Accumulator(backend=backend)
    integers.update([0, 1], [2**60, 2**60 + 1])
    floats.update([1], [0.5])
    with pytest.raises(TypeError, match="batches of int64 and float64, and no dtype holds"):
        integers.update([1], [0.5])
    with pytest.raises(TypeError, match="batches of int64 and float64, and no dtype holds"):
        integers.merge(floats)
    integers.update([], [])  # An empty list is float64, but has no scores.
    assert integers.compute() == 1.0


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_table_totals_every_batch_in_the_callers_array_type(target, rng, dtype):
    labels, scores = sample(rng, 800, dtype)
    accumulator = fed(Accumulator(backend=target.name), target, batches(rng, 4, labels, scores))
    table = accumulator.table()
    fed(accumulator, target, [(labels, scores)])
    distinct = np.unique(scores)[::-1]
    assert type(table.scores) is type(target.place(scores))
    assert to_numpy(table.scores).tolist() == distinct.tolist()
    assert to_numpy(table.pos).tolist() == [labels[scores == s].sum() for s in distinct]
    assert to_numpy(table.neg).tolist() == [(1 - labels)[scores == s].sum() for s in distinct]


def test_merge_copies_and_can_double(backend):
    first, second = Accumulator(backend=backend), Accumulator(backend=backend)
    second.update([0, 1], [1.0, 2.0])
    assert first.merge(second) is first
    first.update([0], [3.0])
    assert (first.compute(), second.compute()) == (0.5, 1.0)
    assert first.merge(first).table().neg.tolist() == [2, 0, 2]


def _bytes_kept(parts):
    tracemalloc.start()
    try:
        accumulator, kept = Accumulator(backend="numpy"), []
        for part in parts:
            accumulator.update(*part)
            kept.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    return np.array(kept)


@pytest.mark.parametrize("batch", [300, 10_000])
def test_a_float32_row_takes_at_most_six_bytes(rng, batch):
    kept = _bytes_kept([sample(rng, batch)] * 1000)
    per_row = kept / (batch * np.arange(1, 1001))
    assert per_row[-1] >= 5
    assert per_row[-200:].max() <= 6


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_scores_take_constant_memory(rng, dtype):
    labels, scores = sample(rng, 20_000)
    assert _bytes_kept([(labels, scores.astype(dtype))] * 100).max() < 1.1 * 2**20


def test_a_long_stream_of_small_batches_earns_compiled_code(rng, caplog, monkeypatch):
    labels, scores = sample(rng, 24_000)
    half_way = payback.Job("batch", 32, 11_000).saved_by_compiling
    for cost in ("LOADING_NUMBA", "COMPILING"):
        monkeypatch.setattr(payback, cost, half_way)
    accumulator = Accumulator(backend="auto")
    with caplog.at_level(logging.DEBUG, "gpuauc"):
        for start in range(0, 24_000, 2_000):
            accumulator.update(labels[start : start + 2_000], scores[start : start + 2_000])
    fastest = "numba" if "numba" in gpuauc.available_backends() else "numpy"
    assert [message.split()[1] for message in caplog.messages] == ["numpy"] * 5 + [fastest] * 7
    n_pos, n_neg, wins, ties = midrank_counts(labels, scores)
    assert accumulator.compute() == (2 * wins + ties) / (2 * n_pos * n_neg)


@pytest.mark.parametrize("mixed", [False, True])
def test_a_table_keeps_to_the_memory_limit(mixed, rng):
    y, s = rng.random(200_000) < 0.5, rng.standard_normal(200_000, np.float32)
    distinct, rounded = gpuauc.Accumulator(backend="numpy"), gpuauc.Accumulator(backend="numpy")
    for stream, scores in ((distinct, s), (rounded, s.round(1))):
        stream.update(y, scores)
        if mixed:
            stream.update(y[:10], scores[:10].astype(np.float64))
    with gpuauc.config_context(memory_limit=2**20):
        with pytest.raises(MemoryError, match=r"y_score has at least [\d,]+ distinct values"):
            distinct.table()
        table = rounded.table()
    assert table.scores.tolist() == np.unique(s.round(1))[::-1].tolist()
    assert table.pos.sum() == y.sum() + mixed * y[:10].sum()
