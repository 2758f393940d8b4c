"""A real memory pool that runs out, and host rows that cross the bus many times."""

import cupy
import pytest

import gpuauc
from bench import data

LIMIT = 64 * 2**20


@pytest.fixture
def pool():
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(size=0)
    pool.free_all_blocks()


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("memory_limit", [None, LIMIT // 2, 2**50])
def test_rows_larger_than_the_pool(memory_limit, on_device, pool):
    labels, scores = data.probabilities(30_000_000)
    expected = gpuauc.roc_auc_score(labels, scores, backend="numpy")
    if on_device:
        labels, scores = cupy.asarray(labels), cupy.asarray(scores)
    pool.set_limit(size=pool.total_bytes() + LIMIT)
    with gpuauc.config_context(memory_limit=memory_limit):
        assert gpuauc.roc_auc_score(labels, scores, backend="cupy") == expected
