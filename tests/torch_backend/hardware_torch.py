"""The torch backend on a real GPU, of NVIDIA or AMD."""

import contextlib

import pytest
import torch

import gpuauc
from tests.torch_backend.calls import CALLS, assert_same, draw, expected_of
from tests.torch_backend.modes import deterministic


@pytest.mark.parametrize("mode", [contextlib.nullcontext, deterministic])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint32], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_a_metric_agrees_with_numpy(name, dtype, mode):
    with gpuauc.config_context(backend="torch"), mode():
        got = CALLS[name](draw(dtype, "cuda"))
    assert_same(got, expected_of(name, dtype))


@pytest.mark.parametrize("mode", [contextlib.nullcontext, deterministic])
@pytest.mark.parametrize("kind", [gpuauc.Accumulator, gpuauc.BinnedAccumulator])
def test_an_update_never_waits(kind, mode):
    data, accumulator = draw(torch.float32, "cuda"), kind(backend="torch")
    accumulator.update(data.y, data.s)  # The first checks the primitives, and so waits.
    torch.cuda.set_sync_debug_mode("error")
    try:
        with mode():
            accumulator.update(data.y, data.s)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert accumulator.compute() == pytest.approx(gpuauc.roc_auc_score(data.y, data.s), abs=1e-3)


def test_allocations_stay_within_the_limit():
    scores = torch.randn(10**8, device="cuda")
    labels, limit = scores > torch.randn_like(scores), 2**28
    expected = gpuauc.roc_auc_score(labels, scores, backend="torch")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with gpuauc.config_context(memory_limit=limit):
        assert gpuauc.roc_auc_score(labels, scores, backend="torch") == expected
    assert torch.cuda.max_memory_allocated() - before < limit + 2**22
