"""Streams, whose batches may differ in dtype, and may weigh nothing."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

import gpuauc
from tests.compute import cases
from tests.oracles import exact_auc


def mixed(rng, n_rows, backend, weighted):
    """An accumulator of three dtypes, and its rows. Weights come with one batch only."""
    y, w = rng.random((3, n_rows)) < 0.4, np.ones((3, n_rows))
    s = [(rng.standard_normal(n_rows) + y[i]).astype(f"f{2 << i}") for i in range(3)]
    s[2][:100] = s[0][:100]
    w[1] = rng.random(n_rows) if weighted else 1
    stream = gpuauc.Accumulator(backend=backend)
    for i in range(3):
        stream.update(y[i], s[i], w[i] if weighted and i == 1 else None)
    return stream, y.ravel(), np.concatenate(s), w.ravel()


@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_mixed_dtypes_at_any_limit(weighted, limit, target, rng):
    stream, y, s, w = mixed(rng, 1500, target.name, weighted)
    with gpuauc.config_context(memory_limit=limit):
        found = stream.compute()
    if weighted:
        assert found == pytest.approx(cases.reference("roc_auc_score", y, s, w), abs=1e-12)
    else:
        assert found == exact_auc(y, s)


def test_mixed_dtypes_keep_to_the_limit(rng):
    stream, *_ = mixed(rng, 400_000, "numpy", weighted=False)
    expected, limit = stream.compute(), 8 * 2**20
    tracemalloc.start()
    try:
        with gpuauc.config_context(memory_limit=limit):
            assert stream.compute() == expected
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < limit + 6 * 2**20  # Histograms and plans are outside it.


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "make", [gpuauc.Accumulator, gpuauc.BinnedAccumulator, partial(gpuauc.WindowAccumulator, 9)]
)
def test_a_batch_may_weigh_nothing_but_a_result_may_not(make, dtype):
    stream = make()
    stream.update([1, 0], np.array([0.25, 0.5], dtype), [0, 0])
    for result in (stream.compute, stream.table):
        with pytest.raises(ValueError, match="0 in every row"):
            result()
    stream.update([0, 1], [0.25, 0.5])
    assert stream.table().auc() == 1
    assert stream.compute() == pytest.approx(1, abs=1e-9)  # Weighted bounds allow for rounding.
