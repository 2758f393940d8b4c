"""The real CuPy's pools and streams, beside other libraries."""

import gc
import inspect
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import gpuauc
from gpuauc import _backends
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32
from gpuauc._inputs.read import read_numbers
from tests import targets
from tests.core.processes import run_script

MIB = 2**20
LABELS = np.arange(300_000) % 2 == 0
SCORES = np.arange(300_000, dtype=np.float32) // 2


@pytest.fixture
def cupy(mock_device, monkeypatch):
    targets.skip_self_checks(monkeypatch)
    import cupy

    gc.collect()
    cupy.get_default_memory_pool().free_all_blocks()
    return cupy


@pytest.fixture
def torch(cupy, monkeypatch):
    from tests.first_contact import fake_torch

    monkeypatch.setitem(sys.modules, "torch", fake_torch.module())
    return sys.modules["torch"]


def free(cupy):
    return cupy.cuda.runtime.memGetInfo()[0]


def foreign(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)


@pytest.mark.parametrize("library", ["NumPy", "another", "CuPy"])
def test_scratch_stays_in_the_pool_only_for_cupys_own_arrays(cupy, library):
    scores = SCORES if library == "NumPy" else cupy.asarray(SCORES)
    scores = foreign(scores) if library == "another" else scores
    before = free(cupy)
    assert gpuauc.roc_auc_score(LABELS, scores, backend="cupy") == 0.5
    table = gpuauc.tie_table(LABELS, scores, backend="cupy")
    assert table.auc() == 0.5
    accumulator = gpuauc.Accumulator(backend="cupy")
    accumulator.update(LABELS, scores)
    assert accumulator.compute() == 0.5
    del table, accumulator
    low, high = (5, 99) if library == "CuPy" else (0, 1)
    assert low <= (before - free(cupy)) / MIB < high


def test_a_large_array_outside_the_pool_can_have_the_pools_idle_memory(cupy, mock_device):
    backend = _backends.probe("cupy")
    with mock_device.memory_cap(10 * MIB):
        cupy.empty(8 * MIB, np.uint8)
        with backend.scope(read_numbers(SCORES, "")):
            assert backend.free_memory() == 10 * MIB
            backend.xp.empty(9 * MIB, dtype=np.uint8)
            with pytest.raises(MemoryError, match="no room for 11,534,336"):
                backend.xp.empty(11 * MIB, dtype=np.uint8)


def test_the_pool_in_use_counts_as_free_and_is_kept(cupy):
    backend, pool = _backends.probe("cupy"), cupy.cuda.MemoryPool()
    cupy.empty(3 * MIB, np.uint8)  # Idle in the default pool, which another cannot reach.
    with cupy.cuda.using_allocator(pool.malloc), backend.scope(read_numbers(SCORES, "")):
        cupy.empty(8 * MIB, np.uint8)
        assert backend.free_memory() == free(cupy) + 8 * MIB
        pool.set_limit(9 * MIB)
        assert backend.free_memory() == 9 * MIB
    with cupy.cuda.using_allocator(lambda size: pool.malloc(size)):  # As RMM's is.
        assert backend.free_memory() == free(cupy)


def test_a_limit_on_the_default_pool_holds_for_host_data(cupy):
    backend, pool = _backends.probe("cupy"), cupy.get_default_memory_pool()
    pool.set_limit(pool.total_bytes() + 2 * MIB)
    try:
        with backend.scope(read_numbers(SCORES, "")), pytest.raises(MemoryError):
            backend.xp.empty(3 * MIB, dtype=np.uint8)
    finally:
        pool.set_limit(0)


def test_an_allocator_plugged_into_torch(cupy, torch):
    def throw():
        raise RuntimeError("std::bad_alloc")

    backend = _backends.probe("cupy")
    with backend.scope(Column(torch.Tensor(cupy.asarray(SCORES)), FLOAT32, on_gpu=True)):
        assert backend.free_memory() == free(cupy)
        for torch.cuda.failure, message in [(throw, "bad_alloc"), (lambda: 0, "no room")]:
            with pytest.raises(MemoryError, match=message):
                backend.xp.empty(100)


def test_a_tensor_on_another_gpu_than_the_scores(cupy, torch):
    backend = _backends.probe("cupy")
    with cupy.cuda.Device(1):
        column = Column(torch.Tensor(cupy.asarray(SCORES[:9])), FLOAT32, on_gpu=True)
    assert backend.load(column).values.tolist() == SCORES[:9].tolist()


def test_the_stand_in_refuses_what_torch_does():
    source = inspect.getsource(pytest.importorskip("torch").Tensor.__dlpack__)
    assert "per-thread default stream is not supported" in source
    assert "Can't export tensors on a different CUDA device index" in source


PER_THREAD = """
import sys, numpy as np
from tests import mock_device
mock_device.plug_in()
import cupy
from gpuauc import _backends
from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, UINT8
from tests.first_contact import fake_torch
from tests.mock_device import streams

torch = sys.modules["torch"] = fake_torch.module()
backend = _backends.probe("cupy")
labels = Column(torch.Tensor(cupy.asarray(np.uint8([0, 1, 1]))), UINT8, on_gpu=True)
scores = Column(torch.Tensor(cupy.asarray(np.float32([2, 1, 3]))), FLOAT32, on_gpu=True)
default, per_thread = streams.find(streams.LEGACY), streams.find(streams.PER_THREAD)
assert per_thread.n_enqueued and not default.n_enqueued

before = per_thread.n_enqueued
with backend.scope(scores):
    assert backend.rank_count(Rows(backend.load(labels), backend.load(scores)))[:2] == (1, 0)
assert default.n_enqueued and per_thread.n_enqueued == before
assert torch.cuda.streams == {0}
print(backend.load(labels).values.tolist())  # As beside scores that are no tensor.
"""


@pytest.mark.usefixtures("mock_device")
def test_torchs_default_stream_is_not_taken_for_cupys_per_thread_one():
    assert run_script(PER_THREAD, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM="1") == "[0, 1, 1]"
